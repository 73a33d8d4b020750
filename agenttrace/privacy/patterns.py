"""Compilation of RE2 patterns that search bytes. RE2 matches in linear time, whatever the input."""

from collections.abc import Callable, Iterable
from typing import Any

import re2

type PatternSetSearch = Callable[[bytes], list[int] | None]
"""Returns the indexes of the patterns that occur in its argument, or None if none does."""

ESCAPE_SEQUENCE = r"\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9][0-9A-F]|\[[0-9;]*m"
"""A backslash escape, a percent escape or an ANSI color code. Each ends in a word character, but is not part of the
word that follows it."""


def compile_bytes(pattern: bytes) -> Any:
    return re2.compile(pattern, _build_options())


def compile_pattern_set(patterns: Iterable[str], is_anchored: bool = False) -> PatternSetSearch:
    """Return a function that searches for all of `patterns` in one pass, only at the start if `is_anchored`."""
    pattern_set = (re2.Set.MatchSet if is_anchored else re2.Set.SearchSet)(_build_options())
    for pattern in patterns:
        pattern_set.Add(pattern.encode())
    pattern_set.Compile()
    return pattern_set.Match  # type: ignore[no-any-return]


def _build_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # Invalid UTF-8 must not prevent a match.
    options.log_errors = False
    options.max_mem = 32 << 20
    return options
