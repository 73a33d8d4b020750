"""Parsing of lines and literals for the rules that span several lines, ignoring the margins that tools add."""

import re
from collections.abc import Iterator

from agenttrace.privacy.matches import ByteRange

MAX_LINE_BYTES = 2000
"""The distance that a rule searches backward for the start of a line."""

MARGIN_PATTERN = re.compile(
    r"""(?x) [ ]{0,8} [0-9]{1,7} (?:\t|→|[ ]?│|\|[ ])  # cat -n, editors and file viewers
    | (?: [\w./-]{1,200}? (?:\.\w{1,10}|file) [:-] )? [0-9]{1,7} (?: :(?![0-9]{2}:) | -(?![0-9]{2}-) )  # grep -n
    | [\w./-]{1,200}? \.(?:ya?ml|json|csv|tsv|env|conf|xml|tf|md) [:-] (?=.)  # grep -r
    | [\w.-]{1,60} [-_][0-9]{1,2} [ ]+ \|[ ]  # docker compose logs
    | [0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]{8,20}Z[ ]  # CI logs""".encode()
)
LITERAL = (
    r"""(?:[bru]?(?P<quote>\\{0,7}["'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){0,8000}+)(?P=quote)"""
    r"""|(?P<bare>[^\s"'`\\]{1,8000}+))"""
)
"""A quoted string or an unquoted word."""


def get_literal_range(match: re.Match[bytes]) -> ByteRange:
    """Return the range of the value in a match of `LITERAL`, without quotes or trailing punctuation."""
    if match["quote"]:
        return match.span("quoted")
    return match.start("bare"), match.start("bare") + len(match["bare"].rstrip(b".,;:)]}"))


def find_line(text: bytes, offset: int) -> ByteRange | None:
    """Return the range of the line at `offset`, or None if either end is more than `MAX_LINE_BYTES` away."""
    start = text.rfind(b"\n", max(0, offset - MAX_LINE_BYTES), offset) + 1
    end = text.find(b"\n", offset, offset + MAX_LINE_BYTES)
    end = len(text) if end < 0 else end
    return None if max(offset - start, end - offset) > MAX_LINE_BYTES else (start, end)


def trim_line(text: bytes, start: int, end: int, has_margin: bool = True) -> ByteRange:
    """Return the range of a line without its margin, if `has_margin`, and without a trailing carriage return."""
    margin = has_margin and MARGIN_PATTERN.match(text, start, end)
    start = margin.end() if margin else start
    return start, end - text.endswith(b"\r", start, end)


def iter_following_lines(text: bytes, line_end: int) -> Iterator[ByteRange]:
    """Yield the range of each line after the one that ends at `line_end`."""
    while (start := line_end + 1) < len(text):
        line_end = text.find(b"\n", start)
        line_end = len(text) if line_end < 0 else line_end
        yield start, line_end


def iter_preceding_lines(text: bytes, line_start: int, min_offset: int) -> Iterator[ByteRange]:
    """Yield the range of each line from `min_offset` to the one that starts at `line_start`, in reverse order."""
    while (end := line_start - 1) >= min_offset:
        line_start = text.rfind(b"\n", max(0, min_offset - 1), end) + 1
        if line_start < min_offset:
            return
        yield line_start, end
