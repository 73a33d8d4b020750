"""Removal of ANSI color codes, which terminal output can have between any name and its value."""

import re
from bisect import bisect_left, bisect_right

from agenttrace.privacy.matches import SecretMatch

ANSI_PREFILTER_PATTERN = r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e))\["
_ANSI_CODE = re.compile(rf"{ANSI_PREFILTER_PATTERN}[0-9;]{{0,40}}[mK]".encode())
_INTRODUCER_END = re.compile(rb"\[(?<=[\x1bbB3e]\[)[0-9;]{0,40}[mK]")  # A literal prefix makes the search fast.


def has_ansi_codes(text: bytes) -> bool:
    return bool(_INTRODUCER_END.search(text) and _ANSI_CODE.search(text))


def strip_ansi_codes(text: bytes) -> bytes:
    return _ANSI_CODE.sub(b"", text) if has_ansi_codes(text) else text


class StrippedText:
    """A text without its ANSI codes, and the conversion of offsets back to the original."""

    def __init__(self, original: bytes) -> None:
        self.text = strip_ansi_codes(original)
        self._code_offsets: list[int] = []
        """The offset in `text` at which each code was removed."""
        self._removed_lengths = [0]
        """The total length of the first n codes."""
        for code in _ANSI_CODE.finditer(original):
            self._code_offsets.append(code.start() - self._removed_lengths[-1])
            self._removed_lengths.append(self._removed_lengths[-1] + len(code[0]))

    def map_match(self, match: SecretMatch) -> SecretMatch:
        """Return `match` with offsets into the original text. Its range excludes the codes at either end."""
        start = match.start + self._removed_lengths[bisect_right(self._code_offsets, match.start)]
        end = match.end + self._removed_lengths[bisect_left(self._code_offsets, match.end)]
        return SecretMatch(start, end, match.kind)
