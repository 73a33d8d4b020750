"""Determines which tool results are still in a call's context after the client removed or shortened messages."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter
from sys import maxsize
from typing import NamedTuple

from agenttrace.dialects import get_dialect_by_name
from agenttrace.domain.blocks import parse_block
from agenttrace.domain.tokens import estimate_tokens
from agenttrace.queries.histories import CallHistory, iter_histories
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.sequences import count_common_prefix

_EXCERPT_LENGTH = 80
"""It must equal the length of the excerpt in a tool span's `result`."""


class CarriedResult(NamedTuple):
    """A tool result in a call's context."""

    tool_name: str
    tokens: int
    tool_call_id: str | None
    excerpt: str | None
    """It identifies a result that has no unique `tool_call_id`."""
    history_prefix_length: int | None = None
    """The length of a prefix of the last searched history that contains this and all earlier results, but no other."""


class RetainedResults(NamedTuple):
    """The tool results in one call's context."""

    results: list[CarriedResult]
    tokens_by_tool: dict[str, int]
    searched_history: list[str]
    """The digests of the history in which `results` were last located."""

    def truncate_and_extend(self, kept_count: int, added_results: list[CarriedResult]) -> RetainedResults:
        """Return a copy with the first `kept_count` results, followed by `added_results`."""
        tokens_by_tool = self.tokens_by_tool.copy()
        for result in self.results[kept_count:]:
            tokens_by_tool[result.tool_name] -= result.tokens
            if not tokens_by_tool[result.tool_name]:
                del tokens_by_tool[result.tool_name]
        for result in added_results:
            tokens_by_tool[result.tool_name] = tokens_by_tool.get(result.tool_name, 0) + result.tokens
        return RetainedResults(self.results[:kept_count] + added_results, tokens_by_tool, self.searched_history)


type _LocatedResult = tuple[CarriedResult, int]
"""A result and the 1-based number of the history entry that contains it, or 0 if none does."""


class RetainedResultTracker:
    """Searches the histories of one trace. Calls must be queried in order, and nothing is read before the first."""

    def __init__(self, db: Database, previous_ids: dict[str, str | None]) -> None:
        """`previous_ids` maps the trace's call ids, oldest first, to their predecessors."""
        self._db = db
        self._histories = self._iter_histories(previous_ids)
        self._results_by_digest: dict[str, list[tuple[str | None, str, int]]] = {}
        """The tool call id, excerpt and tokens of each result in a history entry."""

    def find_retained_results(
        self, retained: RetainedResults, new_results: list[CarriedResult], call_id: str, dialect_name: str
    ) -> RetainedResults:
        """Return the results of `retained` that are in the history of `call_id`, with their size there.

        Return `retained` itself if the history is not stored. `new_results` first appear in this call, and must not
        be mistaken for earlier results with the same excerpt.
        """
        history = next(history.digests for history in self._histories if history.call_id == call_id)
        # A result that was located in the unchanged prefix of the history is still there.
        unchanged_count = count_common_prefix(retained.searched_history, history)
        results = retained.results
        kept_count = len(results)
        while kept_count and (results[kept_count - 1].history_prefix_length or maxsize) > unchanged_count:
            kept_count -= 1
        start = (results[kept_count - 1].history_prefix_length or 0) if kept_count else 0
        if not history or not self._load_entries(history[start:], dialect_name):
            return retained
        located = self._locate_results(results + new_results, kept_count, history, start)[: len(results) - kept_count]
        remaining = [(result, entry_number) for result, entry_number in located if entry_number and result.tokens]
        return retained.truncate_and_extend(kept_count, _set_prefix_lengths(remaining))._replace(
            searched_history=history
        )

    def _iter_histories(self, previous_ids: dict[str, str | None]) -> Iterator[CallHistory]:
        # As a generator, this defers the query: most traces never edit their history.
        yield from iter_histories(previous_ids, lookups.load_payloads(self._db, list(previous_ids)))

    def _load_entries(self, digests: list[str], dialect_name: str) -> bool:
        """Parse the tool results in the entries that are not cached yet, and return whether all are stored."""
        dialect = get_dialect_by_name(dialect_name)
        missing = list(set(digests).difference(self._results_by_digest))
        artifacts = lookups.load_artifacts(self._db, missing)
        for digest, data in artifacts.items():
            message = parse_block(dialect, dialect.history_field or "", data, is_entry=True).message
            self._results_by_digest[digest] = [
                (result.call_id, make_excerpt(result.text, _EXCERPT_LENGTH), estimate_tokens(result.text))
                for result in (message.tool_results if message else ())
            ]
        return len(artifacts) == len(missing)

    def _locate_results(
        self, results: list[CarriedResult], first_index: int, history: list[str], start: int
    ) -> list[_LocatedResult]:
        """Locate each of `results[first_index:]` in `history[start:]`."""
        by_id: dict[str, tuple[int, int]] = {}
        by_excerpt: dict[str | None, list[int]] = {}
        for entry_number, digest in enumerate(history[start:], start + 1):
            for tool_call_id, excerpt, tokens in self._results_by_digest[digest]:
                by_excerpt.setdefault(excerpt, []).append(entry_number)
                if tool_call_id:
                    by_id[tool_call_id] = entry_number, tokens
        id_counts = Counter(map(attrgetter("tool_call_id"), results))
        located = []
        for result in reversed(results[first_index:]):
            # Gemini has no tool call ids, and some providers reuse them.
            if by_id and result.tool_call_id and id_counts[result.tool_call_id] == 1:
                entry_number, tokens = by_id.get(result.tool_call_id, (0, 0))
                located.append((result if tokens == result.tokens else result._replace(tokens=tokens), entry_number))
            else:
                candidates = by_excerpt.get(result.excerpt)
                located.append((result, candidates.pop() if candidates else 0))
        return located[::-1]


def _set_prefix_lengths(located: list[_LocatedResult]) -> list[CarriedResult]:
    """Return the results with `history_prefix_length` set where such a prefix exists.

    It may not, because the results of parallel tool calls can share an entry or arrive in a different order.
    """
    entry_numbers = [entry_number for _, entry_number in located]
    prefix_maxima = accumulate(entry_numbers, max)
    suffix_minima = [*accumulate(reversed(entry_numbers[1:]), min, initial=maxsize)][::-1]
    return [
        CarriedResult(*result[:-1], prefix_maximum if prefix_maximum < suffix_minimum else None)
        for (result, _), prefix_maximum, suffix_minimum in zip(located, prefix_maxima, suffix_minima, strict=False)
    ]
