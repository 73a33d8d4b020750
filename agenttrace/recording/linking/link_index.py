"""The index of earlier calls that linking searches: recent calls in bounded memory, and all others in the store."""

from collections import OrderedDict, deque
from contextlib import suppress
from operator import attrgetter

from agenttrace.analysis.linking.index import MAX_LINK_CANDIDATES, LinkEntry
from agenttrace.analysis.linking.keys import LinkKey
from agenttrace.domain.call import AnalyzedCall, Session
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.linking.bloom_filter import BloomFilter
from agenttrace.recording.linking.cluster import ClusterCoordinator
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.tables import peers
from agenttrace.storage.tables.links import find_links

MAX_CACHE_BYTES = 24 * 1024 * 1024
_CALL_OVERHEAD_BYTES = 12_000
"""The estimated memory use of a call, excluding its content."""
_MAX_LOADED_ANCESTORS = 32
_MAX_UNIQUE_ENTRIES = 10_000

_get_block_data = attrgetter("data")
_get_start_time = attrgetter("started_at")

type _Batch = list[tuple[AnalyzedCall, list[LinkKey]]]


class LinkIndex:
    """Implements `CallIndex`.

    A call is *pinned* in memory from when it is linked until its final rows are in the store. It then moves to a
    first-in, first-out cache of `MAX_CACHE_BYTES`.
    """

    def __init__(self, db: Database, cluster: ClusterCoordinator | None, *, is_reloadable: bool) -> None:
        """If `cluster` is None, only this process writes the calls that it can continue.

        If `is_reloadable` is False, the store has no content, so calls stay cached until the size limit evicts them.
        """
        self._is_reloadable = is_reloadable
        self._db = db
        self._cluster = cluster
        self._bloom_filter = BloomFilter(is_complete=cluster is None)
        self._known_join_count = cluster.join_count if cluster else 0
        self._has_had_peers = False
        self._loader = CallLoader(db, self._get_call_from_memory)
        # Not a `cachetools` cache, which is four times slower, and rejects a call larger than the limit.
        self._cache: OrderedDict[str, tuple[AnalyzedCall, list[LinkKey], int]] = OrderedDict()
        """Each call with its links and its estimated size in bytes, oldest first."""
        self._cache_bytes = 0
        self._pinned_calls: dict[str, AnalyzedCall] = {}
        self._unwritten_entries: dict[int, list[LinkEntry]] = {}
        self._unique_entries: dict[int, LinkEntry] = {}
        """The recent keys that have exactly one entry, as most do. Looking them up needs no query."""
        self._current_batch: _Batch = []
        self._sent_batches: deque[tuple[_Batch, int]] = deque()
        """The batches that were sent to the writer and have not been released, with their estimated sizes in bytes."""
        self._sent_bytes = 0
        self._released_batch_count = 0
        self._is_store_unavailable = False

    def find_entries(self, *link: int) -> list[LinkEntry]:
        key = link[0]
        if not self._check_for_peers() and not self._bloom_filter.may_contain(key):
            return []
        if unique_entry := self._unique_entries.get(key):
            return [unique_entry] if unique_entry[: len(link) - 1] == link[1:] else []
        try:
            entries = [LinkEntry(*row) for row in find_links(self._db, link, MAX_LINK_CANDIDATES)]
        except StoreUnavailableError:
            entries = []
            self._on_store_unavailable()
        if unwritten_entries := self._unwritten_entries.get(key):
            matches = [entry for entry in reversed(unwritten_entries) if entry[: len(link) - 1] == link[1:]]
            candidates = {*entries, *matches[:MAX_LINK_CANDIDATES]}
            entries = sorted(candidates, key=_get_start_time, reverse=True)[:MAX_LINK_CANDIDATES]
        return entries

    def get_call(self, call_id: str) -> AnalyzedCall | None:
        call = self._get_call_from_memory(call_id)
        with suppress(StoreUnavailableError):
            if call is None and (call := self._loader.load_call(call_id, _MAX_LOADED_ANCESTORS)):
                self._cache_call(call, [])
                self._refresh_call(call)
            elif call and self._has_had_peers:
                self._refresh_call(call)
        return call

    def get_or_add_session(self, new_session: Session) -> Session:
        with suppress(StoreUnavailableError):
            # `sessions` has weak references, so the loaded session must be returned before it can be collected.
            if session := self._loader.load_session(new_session.id):
                return session
        return self._loader.sessions.setdefault(new_session.id, new_session)

    def pin_call(self, call: AnalyzedCall) -> None:
        """Keep a newly linked call in memory until its final rows are in the store."""
        self._pinned_calls[call.id] = call
        if not call.previous:
            self._loader.traces[call.trace.id] = call.trace
            self._loader.sessions[call.trace.session.id] = call.trace.session
        elif self._is_reloadable:
            # Only a branch needs the predecessor again, and it can be reloaded for that.
            self._evict_call(call.previous.id)

    def index_call(self, call: AnalyzedCall, links: list[LinkKey]) -> None:
        """Index `call` under `links`, whose rows must be in the batch that is flushed next."""
        for link in links:
            entry = LinkEntry(link.outline_hash, link.history_hash, call.ordered_at or call.started_at, call.id)
            if self._bloom_filter.may_contain(link.key):
                self._unique_entries.pop(link.key, None)
            else:
                self._unique_entries[link.key] = entry
            # This is needed even while the filter is loading, because the store may not have the key yet.
            self._bloom_filter.add(link.key)
            self._unwritten_entries.setdefault(link.key, []).append(entry)
        if len(self._unique_entries) > _MAX_UNIQUE_ENTRIES:
            self._unique_entries.clear()
        self._current_batch.append((call, links))

    def on_batch_sent(self, size_bytes: int) -> None:
        memory_bytes = 2 * size_bytes + _CALL_OVERHEAD_BYTES * len(self._current_batch)
        self._sent_batches.append((self._current_batch, memory_bytes))
        self._sent_bytes += memory_bytes
        self._current_batch = []

    def on_batch_dropped(self) -> None:
        """Forget the dropped calls, so that no later call is stored as the successor of one that is not stored."""
        self._release_batch(self._current_batch)
        self._current_batch = []
        self._clear_cache()

    def release_batches(self, completed_count: int, *, is_spooling: bool) -> None:
        """Unpin the calls of the first `completed_count` batches. During an outage, keep up to `MAX_CACHE_BYTES`."""
        while self._sent_batches:
            is_in_store = self._released_batch_count < completed_count and not self._is_store_unavailable
            is_over_limit = (is_spooling or self._is_store_unavailable) and self._sent_bytes > MAX_CACHE_BYTES
            if not (is_in_store or is_over_limit):
                return
            batch, memory_bytes = self._sent_batches.popleft()
            self._released_batch_count += 1
            self._sent_bytes -= memory_bytes
            self._release_batch(batch)

    def on_store_available(self) -> None:
        self._is_store_unavailable = False
        self.load_more_keys()

    def on_content_deleted(self) -> None:
        if self._is_reloadable:
            self._clear_cache()

    def load_more_keys(self) -> bool:
        """Load a page of the store's link keys into the Bloom filter. Return True if more remain."""
        if self._check_for_peers():
            return False
        self._bloom_filter.load_more_keys(self._db)
        return not self._bloom_filter.is_complete

    def _check_for_peers(self) -> bool:
        """Return True if other proxies use the store now. If any may have written links, reset the key shortcuts."""
        if not self._cluster:
            return False
        if self._cluster.other_peers or self._cluster.join_count != self._known_join_count:
            self._known_join_count = self._cluster.join_count
            self._has_had_peers = True
            self._bloom_filter.invalidate()
            self._unique_entries.clear()
        return bool(self._cluster.other_peers)

    def _refresh_call(self, call: AnalyzedCall) -> None:
        """Update `call` from the store: another process may have continued it, retried it, or started a sub-agent."""
        trace = call.trace
        session = trace.session
        is_continued, is_retried = lookups.get_successor_flags(
            self._db, session.id, trace.id, call.step, call.id, call.span_id, call.attempt
        )
        call.is_continued = call.is_continued or is_continued
        call.is_retried = call.is_retried or is_retried
        tool_spans = call.result.requested_tools
        span_ids = [tool_span.span_id for tool_span in tool_spans]
        if shared_state := peers.get_shared_trace_state(self._db, trace.id, span_ids):
            session.steps = max(session.steps, shared_state.session_step_count)
            if shared_state.updated_at > trace.updated_at:
                trace.verdict = shared_state.verdict
            for tool_span in tool_spans:
                tool_span.has_child = tool_span.has_child or tool_span.span_id in shared_state.parent_span_ids

    def _on_store_unavailable(self) -> None:
        """Pin and index the cached calls again, so that their conversations can continue during the outage."""
        if self._is_store_unavailable:
            return
        self._is_store_unavailable = True
        for call, links, _ in self._cache.values():
            self._pinned_calls[call.id] = call
            self.index_call(call, links)
        self._clear_cache()

    def _release_batch(self, batch: _Batch) -> None:
        """Drop the batch's unwritten entries, unpin its ended calls, and cache those that may still be needed."""
        for call, links in batch:
            for link in links:
                entries = self._unwritten_entries[link.key]
                # A plain tuple compares equal to a `LinkEntry`, and is faster to create.
                entry = link.outline_hash, link.history_hash, call.ordered_at or call.started_at, call.id
                entries.remove(entry)  # type: ignore[arg-type]
                if not entries:
                    del self._unwritten_entries[link.key]
            is_unpinned = call.result.ended_at and self._pinned_calls.pop(call.id, None)
            if is_unpinned and not (call.is_continued and self._is_reloadable):
                self._cache_call(call, links)

    def _get_call_from_memory(self, call_id: str) -> AnalyzedCall | None:
        if cache_entry := self._cache.get(call_id):
            return cache_entry[0]
        return self._pinned_calls.get(call_id)

    def _cache_call(self, call: AnalyzedCall, links: list[LinkKey]) -> None:
        blocks = (*call.request.fields.values(), *call.history)
        size_bytes = _CALL_OVERHEAD_BYTES + 2 * sum(map(len, map(_get_block_data, blocks)))
        self._cache[call.id] = call, links, size_bytes
        self._cache_bytes += size_bytes
        while self._cache_bytes > MAX_CACHE_BYTES and len(self._cache) > 1:
            self._evict_call(next(iter(self._cache)))

    def _evict_call(self, call_id: str) -> None:
        if cache_entry := self._cache.pop(call_id, None):
            self._cache_bytes -= cache_entry[2]

    def _clear_cache(self) -> None:
        self._cache.clear()
        self._cache_bytes = 0
