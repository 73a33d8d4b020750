"""An index of the recorded requests by their structure key, which equivalent requests share.

Exact matching does not use this index, so nothing is loaded until a request has no exact match. From a large recording,
only the traces that a request could belong to are loaded: those with a matching title, and the one that it continues.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from itertools import batched, chain, islice

from agenttrace.domain.blocks import Block
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.stored_requests import StoredRequestLoader
from agenttrace.replay.matching.candidates import CandidateBucket, IndexedRequest
from agenttrace.replay.matching.distance import compute_distance, compute_length_difference, compute_sort_key
from agenttrace.replay.matching.normalization import (
    NormalizedRequest,
    RequestNormalizer,
    RewrittenTexts,
    undo_rewrites,
)
from agenttrace.replay.source import ReplaySource
from agenttrace.storage import lookups
from agenttrace.storage.payload import Payload
from agenttrace.storage.rows import CallRow
from agenttrace.storage.tables import replay_calls
from agenttrace.storage.tables.replay_calls import AnsweredCallRef
from agenttrace.utils.formatting import make_excerpt

MAX_EAGERLY_LOADED_CALLS = 1000
"""A recording with at most this many calls is loaded completely on first use."""
_MAX_FULLY_RANKED_CALLS = 300
"""In a larger recording, `find_nearest` ranks only a shortlist."""
_LOAD_BATCH_SIZE = 2000
_MAX_PREFETCHED_CALLS = 64
_MAX_SHORTLISTED_CANDIDATES = 50
_MAX_TITLES_PER_REQUEST = 50
_TITLE_LENGTH = 120
_MAX_NEIGHBORS = 8
"""The number of entries taken on each side of a position in a sorted list, and of traces taken per title."""
_MAX_SHORTLISTED_CALLS_PER_TRACE = 3
_PLACEHOLDER_TAG = re.compile(r"(\[redacted:\w+):[0-9a-f]*")


class RecordedRequestIndex:
    def __init__(self, source: ReplaySource, normalizer: RequestNormalizer) -> None:
        self._source = source
        self._normalizer = normalizer
        self._request_loader = StoredRequestLoader(source.db)
        self._entries_by_id: dict[str, IndexedRequest] = {}
        self._buckets_by_key: dict[bytes, CandidateBucket] = defaultdict(CandidateBucket)
        self._entries_by_trace: dict[str, list[IndexedRequest]] = defaultdict(list)
        self._successors_by_id: dict[str | None, list[IndexedRequest]] = defaultdict(list)
        self._sorted_entries: list[IndexedRequest] = []
        self._is_sorted = True
        self._loaded_titles: set[str] = set()

    def find_candidates(
        self,
        request: NormalizedRequest,
        previous_call: AnsweredCallRef | None,
        rewritten_texts: RewrittenTexts,
        bound_words: Set[str],
    ) -> list[IndexedRequest]:
        """Return the calls that may be equivalent to `request`, in the order in which equal requests are answered.

        Unused calls come first, beginning with the successors of `previous_call`, and otherwise in recorded order.
        """
        self._load_for_request(request, previous_call, rewritten_texts)
        key = request.compute_key()
        if not (bucket := self._buckets_by_key.get(key)):
            return []
        used_ids = self._source.used_call_ids
        successors = {entry for entry in self.get_successors(previous_call) if entry.key == key}
        return sorted(
            successors.union(bucket.find_candidates(request, bound_words)),
            key=lambda entry: (
                entry.recorded.call_id in used_ids,
                entry not in successors,
                entry.recorded.started_at,
                entry.recorded.step,
            ),
        )

    def get_successors(self, call: AnsweredCallRef | None) -> list[IndexedRequest]:
        return self._successors_by_id.get(call.call_id, []) if call else []

    def find_nearest(self, request: NormalizedRequest, previous_call: AnsweredCallRef | None) -> IndexedRequest | None:
        """Return the most similar recorded request, preferring an unused one in a tie, or None if there is none."""
        self._load_for_request(request, previous_call, ())
        if len(self._source.calls) <= _MAX_FULLY_RANKED_CALLS:
            entries = list(self._entries_by_id.values())
        else:
            entries = self._build_shortlist(request, previous_call)
        used_ids = self._source.used_call_ids
        return min(
            entries,
            key=lambda entry: (compute_distance(entry.normalized, request), entry.recorded.call_id in used_ids),
            default=None,
        )

    def _build_shortlist(
        self, request: NormalizedRequest, previous_call: AnsweredCallRef | None
    ) -> list[IndexedRequest]:
        """Return the entries of a large recording that are likely to be nearest to `request`."""
        titles = [similar for title in _list_titles(request, ()) for similar in self._iter_similar_titles(title)]
        self._load_titles(titles)
        neighbors = self._find_neighbors(request)
        trace_ids = [trace_id for title in titles for trace_id in self._trace_ids_by_title[title][:_MAX_NEIGHBORS]]
        trace_ids += [entry.recorded.trace_id for entry in neighbors]
        if previous_call:
            trace_ids.append(previous_call.trace_id)
        bucket = self._buckets_by_key[request.compute_key()]
        shortlist = [*neighbors, *bucket.find_candidates(request, frozenset())[:_MAX_SHORTLISTED_CANDIDATES]]
        for trace_id in dict.fromkeys(trace_ids):
            entries = self._entries_by_trace[trace_id]
            ranked = sorted(entries, key=lambda entry: compute_length_difference(entry.normalized, request))
            shortlist += ranked[:_MAX_SHORTLISTED_CALLS_PER_TRACE]
        return shortlist

    def _find_neighbors(self, request: NormalizedRequest) -> list[IndexedRequest]:
        """Return the loaded entries that have the longest common prefix with `request`."""
        entries = self._sorted_entries
        if not self._is_sorted:
            entries.sort(key=lambda entry: compute_sort_key(entry.normalized))
            self._is_sorted = True
        index = bisect_left(entries, compute_sort_key(request), key=lambda entry: compute_sort_key(entry.normalized))
        return entries[max(index - _MAX_NEIGHBORS, 0) : index + _MAX_NEIGHBORS]

    @cached_property
    def _unloaded_calls_by_trace(self) -> dict[str, list[AnsweredCallRef]]:
        calls_by_trace = defaultdict(list)
        for call in self._source.calls:
            calls_by_trace[call.trace_id].append(call)
        return calls_by_trace

    @cached_property
    def _trace_ids_by_title(self) -> dict[str, list[str]]:
        trace_ids = defaultdict(list)
        for trace_id, title in replay_calls.list_trace_titles(self._source.db, self._source.session_id):
            if trace_id in self._unloaded_calls_by_trace or trace_id in self._entries_by_trace:
                trace_ids[_normalize_title(title)].append(trace_id)
        return dict(trace_ids)

    @cached_property
    def _masked_titles_by_prefix(self) -> dict[str, list[str]]:
        """The titles that have a placeholder or are truncated, by the text before that."""
        titles = defaultdict(list)
        for title in self._trace_ids_by_title:
            if "[redacted:" in title or (title.endswith("…") and len(title) < _TITLE_LENGTH):
                titles[title.partition("[redacted:")[0].removesuffix("…")].append(title)
        return dict(titles)

    @cached_property
    def _adjacent_titles(self) -> dict[str, tuple[str | None, str | None]]:
        """Maps each title to the previous and the next title, in order of first occurrence."""
        padded = [None, *self._trace_ids_by_title, None]
        return dict(zip(self._trace_ids_by_title, zip(padded, padded[2:], strict=False), strict=True))

    @cached_property
    def _sorted_titles_by_step(self) -> dict[int, list[str]]:
        """The sorted titles (step 1) and sorted reversed titles (step -1), to find one that differs at either end."""
        return {step: sorted([title[::step] for title in self._trace_ids_by_title]) for step in (1, -1)}

    def _iter_similar_titles(self, title: str) -> Iterator[str]:
        for step, titles in self._sorted_titles_by_step.items():
            index = bisect_left(titles, title[::step])
            yield from (similar[::step] for similar in titles[max(index - _MAX_NEIGHBORS, 0) : index + _MAX_NEIGHBORS])

    def _iter_prefetch_titles(self, title: str) -> Iterator[str]:
        """Yield the titles after `title` if the replay is following the recorded order.

        One query for many calls is much cheaper than one query per call.
        """
        previous_title, next_title = self._adjacent_titles.get(title, (None, None))
        remaining = _MAX_PREFETCHED_CALLS if previous_title in self._loaded_titles else 0
        while next_title is not None and len(trace_ids := self._trace_ids_by_title[next_title]) <= remaining:
            remaining -= sum(len(self._unloaded_calls_by_trace.get(trace_id, ())) or 1 for trace_id in trace_ids)
            if remaining >= 0:
                yield next_title
            next_title = self._adjacent_titles[next_title][1]

    def _load_for_request(
        self, request: NormalizedRequest, previous_call: AnsweredCallRef | None, rewritten_texts: RewrittenTexts
    ) -> None:
        if len(self._source.calls) <= MAX_EAGERLY_LOADED_CALLS:
            self._load_traces(list(self._unloaded_calls_by_trace))
            return
        titles = _list_titles(request, rewritten_texts)
        if masked_titles := self._masked_titles_by_prefix:
            # Any part of a title may have been masked in the recording.
            prefixes = {title[:length] for title in titles for length in range(len(title))}
            self._load_titles([title for prefix in prefixes for title in masked_titles.pop(prefix, ())])
        titles = [title for title in titles if title not in self._loaded_titles]
        self._load_titles([*titles, *chain.from_iterable(map(self._iter_prefetch_titles, titles))])
        if previous_call and previous_call.trace_id in self._unloaded_calls_by_trace:
            self._load_traces([previous_call.trace_id])

    def _load_titles(self, titles: Iterable[str]) -> None:
        """Load the traces that have one of `titles`."""
        unloaded = [
            title
            for title in dict.fromkeys(titles)
            if title in self._trace_ids_by_title and title not in self._loaded_titles
        ]
        if unloaded:
            self._load_traces([trace_id for title in unloaded for trace_id in self._trace_ids_by_title[title]])
            self._loaded_titles.update(unloaded)

    def _load_traces(self, trace_ids: Iterable[str]) -> None:
        calls = [call for trace_id in trace_ids for call in self._unloaded_calls_by_trace.pop(trace_id, ())]
        calls.sort(key=lambda call: call.started_at)
        db = self._source.db
        for batch in batched(calls, _LOAD_BATCH_SIZE, strict=False):
            call_ids = [call.call_id for call in batch]
            rows = {row.id: row for row in db.select_in(CallRow, "id", call_ids)}
            payloads = lookups.load_payloads(db, call_ids)
            self._request_loader.fetch_artifacts(payloads.values())
            for call in batch:
                if call.call_id in payloads and call.call_id in rows:
                    self._add_entry(call, rows[call.call_id], payloads[call.call_id])

    def _add_entry(self, call: AnsweredCallRef, row: CallRow, payload: Payload) -> None:
        """Index `call`, unless its request can no longer be reconstructed from the store."""
        previous_id = row.previous_id or ""
        previous_entry = self._entries_by_id.get(previous_id)
        previous_history: list[Block] = []
        if payload.needs_previous:
            predecessor = previous_entry or CallLoader(self._source.db).load_call(previous_id, predecessor_count=0)
            if not predecessor:
                return
            previous_history = predecessor.history
        if not (loaded := self._request_loader.load_request(row, payload, previous_history)):
            return
        request, history = loaded
        previous_request = previous_entry.normalized if previous_entry else None
        normalized = self._normalizer.normalize(request, row.started_at, previous_request)
        entry = self._entries_by_id[row.id] = IndexedRequest(call, normalized, normalized.compute_key(), history)
        self._buckets_by_key[entry.key].entries.append(entry)
        self._entries_by_trace[call.trace_id].append(entry)
        self._successors_by_id[row.previous_id].append(entry)
        self._sorted_entries.append(entry)
        self._is_sorted = False


def _normalize_title(title: str) -> str:
    """Remove the placeholder tags, which depend on the store's key and may be truncated."""
    return _PLACEHOLDER_TAG.sub(r"\1", title) if "[redacted:" in title else title


def _list_titles(request: NormalizedRequest, rewritten_texts: RewrittenTexts) -> list[str]:
    """Return the titles that the trace of `request` could have.

    A trace's title is one of the user texts in its first request, which its later requests resend.
    """
    blocks = (
        normalized for normalized in chain(request.fields.values(), request.history) if normalized.block.role == "user"
    )
    messages = (
        each.block.message for normalized in blocks for each in dict.fromkeys([normalized, normalized.original])
    )
    texts = (text for message in messages if message for text in message.parts)
    titles = [
        _normalize_title(make_excerpt(undo_rewrites(text, rewritten_texts)))
        for text in islice(texts, _MAX_TITLES_PER_REQUEST)
    ]
    return titles or [" ".join(request.endpoint[:2])]
