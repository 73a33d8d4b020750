"""The recorded calls that are available to one replay, indexed by match key."""

from bisect import bisect

from agenttrace.errors import AgentTraceError
from agenttrace.privacy.crypto import StoreKey, to_bytes
from agenttrace.queries.tree import TraceNode, load_session_tree
from agenttrace.replay.references import resolve_or_import_ref
from agenttrace.settings import Settings
from agenttrace.storage.content_removal import require_full_content
from agenttrace.storage.store import Store
from agenttrace.storage.tables.replay_calls import AnsweredCallRef, list_answered_calls
from agenttrace.storage.tables.tool_runs import list_replayable_tool_runs
from agenttrace.utils import jsonio


class ReplaySource:
    def __init__(self, store: Store, ref: str, settings: Settings) -> None:
        self.db = db = store.db
        self._store_key = StoreKey(store.key)
        session, trace = (None, None) if ref == "all" else resolve_or_import_ref(store, ref, settings)
        if session:
            require_full_content(session, "replayed")
        self.session_id = session.id if session else None
        """None if `ref` is "all"."""
        self.routes: dict[str, str] = jsonio.loads(session.routes) if session and session.routes else {}
        self.calls = list_answered_calls(db, self.session_id)
        if trace:
            subtree = load_session_tree(db, trace.session_id, trace.id)
            trace_ids = {node.id for node in subtree if isinstance(node, TraceNode)}
            self.calls = [call for call in self.calls if call.trace_id in trace_ids]
        if not self.calls and not list_replayable_tool_runs(db, self.session_id):
            raise AgentTraceError(
                f"Cannot replay {ref!r}: it contains no call with a recorded response. "
                "Run `agenttrace sessions` to list the available sessions."
            )
        self.used_call_ids: set[str] = set()
        self._calls_by_key: dict[str, list[AnsweredCallRef]] = {}
        self._next_index_by_key: dict[str, int] = {}
        """For each match key, an index into its list in `_calls_by_key` before which all calls have been used."""
        for call in self.calls:
            self._calls_by_key.setdefault(call.match_key, []).append(call)

    def compute_tag(self, value: str) -> str:
        """Return the tag that a placeholder of any kind has for `value` under this store's key."""
        return self._store_key.build_placeholder("", to_bytes(value)).rpartition(":")[2].removesuffix("]")

    def get_exact_matches(self, match_key: str) -> list[AnsweredCallRef]:
        """Return all calls with `match_key`, including those that have been used."""
        return self._calls_by_key.get(match_key, [])

    def find_unused_exact_match(self, match_key: str) -> AnsweredCallRef | None:
        """Return the first unused call with `match_key`, or None. Equal requests are answered in recorded order."""
        calls = self.get_exact_matches(match_key)
        index = self._next_index_by_key.get(match_key, 0)
        while index < len(calls) and calls[index].call_id in self.used_call_ids:
            index = self._next_index_by_key[match_key] = index + 1
        return calls[index] if index < len(calls) else None

    def release_call(self, call: AnsweredCallRef) -> None:
        """Make a used call available again."""
        self.used_call_ids.discard(call.call_id)
        self._next_index_by_key.pop(call.match_key, None)

    def deprioritize_calls(self, session_id: str, start_time: float, end_time: float) -> None:
        """Move the session's unused calls between `start_time` and `end_time` behind the other calls with their keys.

        Use this for calls that the replay may never repeat, such as those made by a tool whose result was replayed.
        """
        start = bisect(self.calls, start_time, key=lambda call: call.started_at)
        end = bisect(self.calls, end_time, key=lambda call: call.started_at)
        for call in self.calls[start:end]:
            if call.session_id == session_id and call.call_id not in self.used_call_ids:
                self._calls_by_key[call.match_key].remove(call)
                self._calls_by_key[call.match_key].append(call)

    def list_unused_calls(self) -> list[AnsweredCallRef]:
        return [call for call in self.calls if call.call_id not in self.used_call_ids]
