"""Splits recorded text into the words that an equivalent request must contain and the values that may differ."""

import re
from functools import lru_cache
from typing import NamedTuple

from agenttrace.replay.matching import volatile
from agenttrace.replay.matching.placeholders import PLACEHOLDER_TEXT_PATTERN

WORD_PATTERN = re.compile(r"\w+")
_STABLE_WORD = re.compile(r"(?<![\w\0])\w++(?!\0)")
_MAX_CACHED_LINE_LENGTH = 4000
_VALUE_PATTERNS = (
    PLACEHOLDER_TEXT_PATTERN,
    volatile.LABELLED_DIRECTORY_PATTERN,
    re.compile(r"^\s*- (?P<value>(?:/|[A-Za-z]:\\).*)"),  # A directory whose label is on the previous line.
    volatile.PATH_PATTERN,
    volatile.RUN_ID_PATTERN,
    *[pattern for _, pattern in (*volatile.LABELLED_ID_PATTERNS, *volatile.MACHINE_INFO_PATTERNS)],
)


class TextFeatures(NamedTuple):
    stable_words: frozenset[str]
    """Words that are neither in nor adjacent to a volatile or masked value."""
    values: tuple[str, ...]
    """The volatile and masked values that can distinguish two requests. Times of day and durations cannot."""


def extract_features(text: str) -> TextFeatures:
    lines = [
        _extract_line_features(line) if len(line) > _MAX_CACHED_LINE_LENGTH else _extract_line_features_cached(line)
        for line in text.split("\n")
    ]
    words = frozenset[str]().union(*[line.stable_words for line in lines])
    return TextFeatures(words, tuple([value for line in lines for value in line.values]))


def _extract_line_features(line: str) -> TextFeatures:
    spans = []
    values = []
    for pattern in _VALUE_PATTERNS:
        group = pattern.groupindex.get("value", 0)
        for match in pattern.finditer(line):
            spans.append(match.span(group))
            values.append(match[group])
    for match in volatile.TIMESTAMP_PATTERN.finditer(line):
        spans.append(match.span())
        values += filter(None, [match["day"]])
    spans += [match.span("value") for _, pattern in volatile.NOISE_PATTERNS for match in pattern.finditer(line)]
    segments = []
    offset = 0
    for start, end in sorted(spans):
        segments.append(line[offset:start])
        offset = max(offset, end)
    return TextFeatures(frozenset(_STABLE_WORD.findall("\0".join([*segments, line[offset:]]))), tuple(values))


_extract_line_features_cached = lru_cache(maxsize=8192)(_extract_line_features)
