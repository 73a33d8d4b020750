"""The payload: the stored details of a call that are not columns of its row."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct

from agenttrace.dialects.types import Reply
from agenttrace.storage.packing import DamagedContentError, pack, unpack

KEYFRAME_INTERVAL = 128
"""Every this many calls, a history is stored without slices, which bounds the chain that a reader must follow."""


class Payload(Struct, omit_defaults=True):
    """Stored as compressed JSON, so the field names are a format. All values are masked."""

    upstream_url: str = ""
    """The URL that the request was forwarded to, without credentials. Empty for a replayed or imported call."""
    query: str = ""
    request_headers: list[tuple[str, str]] = []
    declared_agent: str | None = None
    fields: dict[str, str] = {}
    """The artifact hash of each request field other than the history."""
    history: list[str | tuple[int, int]] = []
    """Each entry is an artifact hash, or a `(start, end)` slice of the previous call's history."""
    inherited: int = 0
    """The number of leading history entries that the provider stored and the client did not send."""
    bare: bool = False
    """Whether the history was sent as a single value instead of a list."""
    depth: int = 0
    """The number of calls that precede this one in its conversation."""
    response_headers: list[tuple[str, str]] = []
    reply: Reply | None = None
    timing: list[tuple[int, int]] = []
    """For each chunk, its end offset in the body and the milliseconds since the request started."""
    responded_ms: int | None = None
    cut: bool = False
    """Whether the connection was closed before the response body was complete."""
    unreplayable: str | None = None
    """Why the stored body differs from the one that was sent, or None if it can be replayed."""
    recipe: Any = None
    """The `RestorePlan` that restores the masked values in the response body."""
    sealed: bytes | None = None
    """The encrypted masked values that occur in the response but not in the request."""

    @property
    def needs_previous(self) -> bool:
        """Whether the history contains slices, and so cannot be expanded without the previous call's history."""
        return not all(isinstance(entry, str) for entry in self.history)


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Payload).decode


def encode_payload(payload: Payload) -> bytes:
    return pack(_encode(payload))


def decode_payload(data: bytes) -> Payload:
    """Raise `DamagedContentError` if `data` cannot be decoded."""
    try:
        return _decode(unpack(data))
    except msgspec.DecodeError, UnicodeDecodeError:
        raise DamagedContentError from None


def expand_slices[T](
    entries: Iterable[str | tuple[int, int]], previous_items: list[T], resolve_hash: Callable[[str], T]
) -> list[T]:
    """Return the history that `entries` encodes. Slices index `previous_items`, and hashes go to `resolve_name`."""
    items: list[T] = []
    for entry in entries:
        if isinstance(entry, str):
            items.append(resolve_hash(entry))
        elif items:
            items += previous_items[entry[0] : entry[1]]
        else:
            items = previous_items[entry[0] : entry[1]]
    return items
