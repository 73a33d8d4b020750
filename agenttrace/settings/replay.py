"""Settings for replay and request matching."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from agenttrace.settings.base import SettingsSection
from agenttrace.settings.patterns import validate_pattern

_JSON_PATH_PATTERN = re.compile(r"[^.\[\]]+(\.[^.\[\]]+|\[(\d+|\*)\])*")


class ReplaySettings(SettingsSection, frozen=True):
    match: Annotated[
        Literal["equivalent", "exact"],
        Meta(
            description="How requests are matched to the recording. `equivalent` allows the date, the working "
            "directory and generated ids to differ. `exact` does not."
        ),
    ] = "equivalent"
    on_miss: Annotated[
        Literal["refuse", "live"],
        Meta(
            description="What to do with a request that is not in the recording. `refuse` returns an error. "
            "`live` forwards it, and all later requests, to the provider."
        ),
    ] = "refuse"
    from_step: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="First step of the recording that is forwarded to the provider instead of replayed."),
    ] = None
    pace: Annotated[bool, Meta(description="Send the chunks of each reply with their recorded timing.")] = False
    volatile_patterns: Annotated[
        tuple[str, ...],
        Meta(
            description="RE2 patterns for additional values that may differ in any message, such as `run-[0-9]+`. "
            "Replies are rewritten with the new value. If a pattern has a group named `value`, only that group may "
            "differ."
        ),
    ] = ()
    volatile_paths: Annotated[
        tuple[str, ...],
        Meta(description="Paths in the request body whose values may differ, such as `seed` or `messages[*].name`."),
    ] = ()
    cassette_key: Annotated[
        Annotated[str, Meta(min_length=16)] | None,
        Meta(
            description="Shared secret, at least 16 characters long, that encrypts masked values in "
            "`export --sealed` and decrypts them on import."
        ),
    ] = None

    def __post_init__(self) -> None:
        for path in self.volatile_paths:
            if not _JSON_PATH_PATTERN.fullmatch(path):
                raise ValueError(
                    f"`{path}` is not a path. Use the form that a miss report prints, with `[*]` for any index"
                )
        for pattern in self.volatile_patterns:
            validate_pattern(pattern, pattern)

    @property
    def may_go_live(self) -> bool:
        return self.on_miss == "live" or self.from_step is not None

    @property
    def provider_access_description(self) -> str:
        """A phrase for the start-up message, which states whether the replay can reach a provider."""
        return "may forward requests to the provider" if self.may_go_live else "contacts no provider"
