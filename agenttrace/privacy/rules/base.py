"""The rule types, and the RE2 pattern fragments that rules share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.patterns import ESCAPE_SEQUENCE, compile_bytes

# These fragments also match text that is still JSON-escaped, at any depth.
WORD_START = rf"(?:\b|_|{ESCAPE_SEQUENCE})"
ESCAPED_LETTER = r"\\+u0[0-7][0-9a-fA-F]{2}"
QUOTE = r"""\\*["'`]"""
HORIZONTAL_SPACE = r"(?:[ \t]|\\+t)"
WHITESPACE = r"(?:\s|\\+[nrt])"
LINE_BREAK = r"(?:[\r\n]|\\+[rn])"


def build_non_ascii_pattern(*words: str) -> str:
    """Return a pattern that matches any of `words` in lower, title or upper case, as UTF-8 or as JSON escapes."""
    variants = sorted({variant for word in words for variant in (word, word.capitalize(), word.title(), word.upper())})
    utf8_patterns = ["".join(rf"\x{byte:02x}" for byte in word.encode()) for word in variants]
    escaped_patterns = [
        "".join(char if char.isascii() else rf"\\+u(?i:{ord(char):04x})" for char in word) for word in variants
    ]
    # A shared prefix keeps RE2's automaton small, and RE2 does not factor out a repetition by itself.
    prefix = r"\\+u"
    factored = "|".join(pattern.removeprefix(prefix) for pattern in escaped_patterns if pattern.startswith(prefix))
    alternatives = utf8_patterns + [pattern for pattern in escaped_patterns if not pattern.startswith(prefix)]
    return f"(?:{'|'.join(sorted(alternatives))}|{prefix}(?:{factored}))"


def _accept_candidate(text: bytes, start: int, end: int) -> ByteRange:
    return start, end


@dataclass(frozen=True)
class SecretRule:
    """An RE2 pattern that finds candidates, and a function that confirms or rejects each one."""

    kind: str | Callable[[bytes], str]
    """The kind that appears in the placeholder, or a function that computes it from the value."""
    pattern: str
    """Must have exactly one capturing group, which is the candidate."""
    confirm_candidate: Callable[[bytes, int, int], ByteRange | None] = _accept_candidate
    """Receives the text and the candidate's start and end. Returns the range to mask, or None to reject it."""
    prefilter_pattern: str = ""
    """Must match any text in which the rule finds a secret, even if that text is still JSON-escaped. Defaults to
    `pattern`."""

    @cached_property
    def _compiled_pattern(self) -> Any:
        return compile_bytes(self.pattern.encode())

    def iter_matches(self, text: bytes) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and kind of each confirmed candidate in `text`."""
        offset = 0
        while offset < len(text) and (match := self._compiled_pattern.search(text, offset)):
            start, offset = match.span(1)
            if span := self.confirm_candidate(text, start, offset):
                offset = max(offset, span[1])
                yield *span, self.kind if isinstance(self.kind, str) else self.kind(text[span[0] : span[1]])


@dataclass(frozen=True)
class LayoutRule:
    """An RE2 pattern that finds the name of a secret, and a function that finds the values to which it applies."""

    pattern: str
    """Must have exactly one capturing group, which is the name."""
    find_values: Callable[[bytes, int, int, int], tuple[list[ByteRange], int]]
    """Receives the text, the offset before which it must not read, and the name's start and end. Returns the ranges to
    mask and the offset at which the search resumes. To keep the search linear, it may read only a bounded number of
    bytes beyond that offset."""
    prefilter_pattern: str = ""
    """As for `SecretRule`."""

    @cached_property
    def _compiled_pattern(self) -> Any:
        return compile_bytes(self.pattern.encode())

    def iter_matches(self, text: bytes) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and kind of each value in `text`."""
        offset = min_offset = 0
        while offset < len(text) and (match := self._compiled_pattern.search(text, offset)):
            start, end = match.span(1)
            ranges, resume_offset = self.find_values(text, min_offset, start, end)
            yield from ((*span, GENERIC_SECRET_KIND) for span in sorted(ranges))
            offset = max(end, resume_offset)
            if resume_offset > end:
                min_offset = resume_offset
