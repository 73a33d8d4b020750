"""The selection of the rules that may match a text, at a cost that does not grow with their number.

RE2 builds its automaton while it searches, with a state for each combination of partial matches that it meets. With
all rules in one automaton, those combinations make the search several times slower. So the first pass looks only for
keywords on behalf of the rules that need one, and those rules get a second pass, which most texts skip.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from agenttrace.privacy.patterns import PatternSetSearch, compile_bytes, compile_pattern_set
from agenttrace.privacy.rules.names import ANY_KEYWORD, COMMON_KEYWORD, LOGIN_KEYWORD, SPECIFIC_NAME, STRONG_KEYWORD

_NAME_PREFIX = f"({SPECIFIC_NAME})"
_MAX_CONTEXT_BYTES = 400
_MAX_INSPECTED_NAMES = 100  # With more, it is faster to run all named rules than to select them.


class Prefilter:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._first_pass_indexes: list[int] = []
        self._second_pass_indexes: list[int] = []
        self._named_indexes: list[int] = []
        """The patterns that start with `SPECIFIC_NAME`. The rest of each is matched only at the names."""
        for index, pattern in enumerate(patterns):
            if pattern.startswith(_NAME_PREFIX):
                self._named_indexes.append(index)
            elif any(keyword in pattern for keyword in (SPECIFIC_NAME, STRONG_KEYWORD, COMMON_KEYWORD, LOGIN_KEYWORD)):
                self._second_pass_indexes.append(index)
            else:
                self._first_pass_indexes.append(index)
        self._run_first_pass = compile_pattern_set([*(patterns[i] for i in self._first_pass_indexes), ANY_KEYWORD])

    def select_patterns(self, data: bytes, decisive_count: int = 0) -> list[int]:
        """Return the sorted indexes of the patterns that may occur in `data`.

        The result may be incomplete if it includes one of the first `decisive_count` patterns.
        """
        if not (results := self._run_first_pass(data)):
            return []
        indexes = [self._first_pass_indexes[result] for result in results if result < len(self._first_pass_indexes)]
        has_keyword = len(indexes) < len(results)
        if has_keyword and not any(index < decisive_count for index in indexes):
            for result in sorted(self._run_second_pass(data) or ()):
                indexes += self._second_pass_indexes[result : result + 1] or self._select_named_patterns(
                    data, decisive_count
                )
                if indexes and indexes[-1] < decisive_count:
                    break
        return sorted(indexes)

    def _select_named_patterns(self, data: bytes, decisive_count: int) -> list[int]:
        """Return those of `_named_indexes` whose pattern matches at one of the names in `data`."""
        results: set[int] = set()
        for name_count, name in enumerate(self._name_pattern.finditer(data)):
            if name_count == _MAX_INSPECTED_NAMES:
                return self._named_indexes
            end = name.end()
            results.update(self._match_contexts(data[end : end + _MAX_CONTEXT_BYTES]) or ())
            if results and self._named_indexes[min(results)] < decisive_count:
                break
        return [self._named_indexes[result] for result in results]

    @cached_property
    def _contexts(self) -> list[str]:
        return [self._patterns[index].removeprefix(_NAME_PREFIX) for index in self._named_indexes]

    @cached_property
    def _name_pattern(self) -> Any:
        # In `db_password`, the leftmost keyword is `_pass`, so extend each match to the end of the word.
        return compile_bytes(rf"{SPECIFIC_NAME}[\w-]*".encode())

    @cached_property
    def _match_contexts(self) -> PatternSetSearch:
        return compile_pattern_set(self._contexts, is_anchored=True)

    @cached_property
    def _run_second_pass(self) -> PatternSetSearch:
        patterns = [self._patterns[index] for index in self._second_pass_indexes]
        return compile_pattern_set([*patterns, SPECIFIC_NAME])
