"""The linker's interface for looking up earlier calls. The recorder implements it with a cache and the store."""

from typing import NamedTuple, Protocol

from agenttrace.domain.call import AnalyzedCall, Session

MAX_LINK_CANDIDATES = 9
"""The maximum number of entries that a lookup returns. A key with this many is too common to identify a call."""


class LinkEntry(NamedTuple):
    outline_hash: int
    history_hash: int
    started_at: float
    call_id: str


class CallIndex(Protocol):
    def find_entries(self, *link: int) -> list[LinkEntry]:
        """Return the entries that match `link`: a complete `LinkKey`, or its first one or two fields.

        For a complete key, the newest entry is first.
        """

    def get_call(self, call_id: str) -> AnalyzedCall | None: ...

    def get_or_add_session(self, new_session: Session) -> Session:
        """Return the existing session with the id of `new_session`, or else add and return `new_session`."""


def load_indexed_calls(index: CallIndex, entries: list[LinkEntry]) -> list[AnalyzedCall]:
    """Return the calls that `entries` refer to, skipping those that cannot be loaded."""
    return [call for entry in entries if (call := index.get_call(entry.call_id))]
