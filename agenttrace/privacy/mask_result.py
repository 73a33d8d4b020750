"""The result of masking one value or body."""

from typing import Any

from msgspec import Struct

type RestorePlan = list[dict[str, Any]]
"""One entry per masked value. `agenttrace.privacy.restore` documents the format, which is stored."""


class MaskResult(Struct, frozen=True):
    data: bytes
    values: dict[str, str] = {}
    """Maps each placeholder to its original value. The request's own credentials are excluded."""
    restore_plan: RestorePlan | None = None
    """None if nothing was masked."""
    contextual_secrets: frozenset[bytes] = frozenset()
    """The values that were detected by their context, such as `PASSWORD=`, and not by their format."""
    match_count: int = 0
    """The number of masked occurrences, including repeats of one value."""
    located_secrets: frozenset[bytes] = frozenset()
    """The values that were masked only because other data had identified them as secrets."""

    def __repr__(self) -> str:
        return f"MaskResult({self.data!r})"  # Omit the original values: a repr may be logged.
