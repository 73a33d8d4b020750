"""Narrowing of the recorded requests with one structure to those that a request can be equivalent to."""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

from agenttrace.domain.blocks import Block
from agenttrace.replay.matching.features import WORD_PATTERN
from agenttrace.replay.matching.normalization import NormalizedBlock, NormalizedRequest
from agenttrace.storage.tables.replay_calls import AnsweredCallRef

_MAX_UNINDEXED_ENTRIES = 8
_SAMPLED_LEADING_BLOCK_COUNT = 4


@dataclass(eq=False)
class IndexedRequest:
    recorded: AnsweredCallRef
    normalized: NormalizedRequest
    key: bytes
    history: list[Block]
    """The complete history, including the part that the provider stored."""

    @cached_property
    def values(self) -> tuple[str, ...]:
        return self.normalized.list_values()


class CandidateBucket:
    """The recorded requests that share a structure key.

    Each is indexed under its rarest stable word, which any equivalent request must contain too.
    """

    def __init__(self) -> None:
        self.entries: list[IndexedRequest] = []
        self._indexed_count = 0
        self._word_counts: Counter[str] = Counter()
        self._entries_by_word: dict[str, list[IndexedRequest]] = defaultdict(list)

    def find_candidates(self, request: NormalizedRequest, bound_words: Set[str]) -> list[IndexedRequest]:
        """Return the entries that may be equivalent to `request`.

        `bound_words` are the words of the recorded values that have been bound, which `request` need not contain.
        """
        if len(self.entries) <= _MAX_UNINDEXED_ENTRIES:
            return self.entries
        self._index_new_entries()
        indexed_words = self._entries_by_word.keys()
        words = {""}.union(indexed_words & bound_words, *[block.original_words for block in _sample_blocks(request)])
        return [entry for word in indexed_words & words for entry in self._entries_by_word[word]]

    def _index_new_entries(self) -> None:
        entries = self.entries[self._indexed_count :]
        self._indexed_count = len(self.entries)
        for entry in entries:
            self._word_counts.update(_collect_stable_words(entry.normalized))
        for entry in entries:
            words = _collect_stable_words(entry.normalized)
            self._entries_by_word[min(words, key=self._word_counts.__getitem__, default="")].append(entry)


def _collect_stable_words(request: NormalizedRequest) -> set[str]:
    features = [block.features for block in _sample_blocks(request)]
    # A value that is labelled in one block may recur in another without its label.
    volatile_words = WORD_PATTERN.findall(" ".join([value for each in features for value in each.values]))
    return set[str]().union(*[each.stable_words for each in features]).difference(volatile_words)


def _sample_blocks(request: NormalizedRequest) -> list[NormalizedBlock]:
    """Return the blocks that usually distinguish requests. Using a fixed number keeps a long trace linear."""
    return [*request.fields.values(), *request.history[:_SAMPLED_LEADING_BLOCK_COUNT], *request.history[-1:]]
