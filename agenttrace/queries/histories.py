"""Rebuilds the histories of a series of calls, each of which is stored as slices of its predecessor's history."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agenttrace.storage.payload import Payload, expand_slices


class CallHistory(NamedTuple):
    call_id: str
    digests: list[str]
    """The artifact of each history entry. It is empty if the call has no payload."""
    previous_digests: list[str]
    """The history of the call that it continues."""


def iter_histories(previous_ids: Mapping[str, str | None], payloads: Mapping[str, Payload]) -> Iterator[CallHistory]:
    """Yield the history of each call in `previous_ids`, which maps call ids, oldest first, to their predecessors.

    A history is kept in memory only until its last successor has been yielded.
    """
    successor_counts = Counter(previous_ids.values())
    histories: dict[str | None, list[str]] = {}
    for call_id, previous_id in previous_ids.items():
        previous_digests = histories.get(previous_id, [])
        successor_counts[previous_id] -= 1
        if not successor_counts[previous_id]:
            histories.pop(previous_id, None)
        digests = expand_slices(payloads[call_id].history, previous_digests, str) if call_id in payloads else []
        if successor_counts[call_id]:
            histories[call_id] = digests
        yield CallHistory(call_id, digests, previous_digests)
