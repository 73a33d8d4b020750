"""The location of a value to mask, and the resolution of overlapping locations."""

from bisect import bisect_right
from dataclasses import dataclass, field
from operator import itemgetter

from agenttrace.privacy.escapes import EscapeStyle

type ByteRange = tuple[int, int]
"""A start offset and an exclusive end offset."""

GENERIC_SECRET_KIND = "secret"
"""The kind of a value that has no recognizable format and is detected by its context."""
WITHHELD_KIND = "withheld"
"""The kind of a text that is masked as one value, because it contains too many."""
MAX_SECRET_MATCHES = 100_000
"""The number of values per message or body that are masked individually. Each costs about 100 microseconds and 1 KB of
memory. A table of contacts that fills a context window of a million tokens has fewer."""


@dataclass(slots=True)
class SecretMatch:
    """A value to mask, and its range in the scanned text."""

    start: int
    end: int
    kind: str = GENERIC_SECRET_KIND
    value: bytes = field(default=b"", repr=False)
    """The unescaped value."""
    escape_styles: list[EscapeStyle] = field(default_factory=list)
    """One style per level of escaping, innermost first."""
    extra_ranges: list[ByteRange] = field(default_factory=list)
    """The ranges of the remaining pieces, if the value is split across stream deltas."""
    is_json_value: bool = False
    """Whether each range is a complete JSON value, as opposed to part of a string."""
    is_json_number: bool = False
    """Whether the value is a JSON number, whose placeholder needs quotes."""

    @property
    def ranges(self) -> list[ByteRange]:
        return [(self.start, self.end), *self.extra_ranges]


class TooManyMatchesError(Exception):
    """A scan exceeded `MAX_SECRET_MATCHES` by more than withholding the rest of each string can compensate."""

    def __init__(self, matches: list[SecretMatch]) -> None:
        super().__init__()
        self.matches = matches
        """The matches found so far. Their values are valid, but their offsets are not."""


def shift_matches(matches: list[SecretMatch], offset: int) -> list[SecretMatch]:
    """Add `offset` to the range of each match, in place, and return `matches`."""
    for match in matches:
        match.start += offset
        match.end += offset
    return matches


def blank_matches(text: bytes, matches: list[SecretMatch]) -> bytes:
    """Return `text` with each match overwritten by brackets, which delimit words as a placeholder does.

    All offsets remain valid.
    """
    blanked = bytearray(text)
    for match in matches:
        blanked[match.start : match.end] = b"[".ljust(match.end - match.start, b"]")
    return bytes(blanked)


def merge_overlapping_matches(matches: list[SecretMatch]) -> list[SecretMatch]:
    """Return sorted, disjoint matches. If two have the same range, the first in `matches` determines the kind."""
    merged: list[SecretMatch] = []
    for match in sorted(matches, key=lambda match: (match.start, -match.end)):
        if not merged or match.start >= merged[-1].end:
            merged.append(match)
        elif match.end > merged[-1].end:
            # On a partial overlap, masking only one of the two values would expose part of the other.
            merged[-1].kind = GENERIC_SECRET_KIND
            merged[-1].end = match.end
    return merged


def exclude_overlapping_matches(matches: list[SecretMatch], excluded_ranges: list[ByteRange]) -> list[SecretMatch]:
    """Return the matches that overlap none of `excluded_ranges`, which must be sorted."""
    next_indexes = (bisect_right(excluded_ranges, match.start, key=itemgetter(1)) for match in matches)
    return [
        match
        for match, index in zip(matches, next_indexes, strict=True)
        if index == len(excluded_ranges) or excluded_ranges[index][0] >= match.end
    ]


def split_around_credentials(credential_matches: list[SecretMatch], matches: list[SecretMatch]) -> list[SecretMatch]:
    """Return `credential_matches` plus the parts of `matches` outside them, sorted.

    A credential must be a match of its own: as part of a longer secret, it would be sealed and stored.
    """
    credential_ends = [credential.end for credential in credential_matches]
    parts = list(credential_matches)
    for remainder in matches:
        index = bisect_right(credential_ends, remainder.start)
        while index < len(credential_matches) and credential_matches[index].start < remainder.end:
            parts.append(SecretMatch(remainder.start, credential_matches[index].start))
            remainder = SecretMatch(credential_matches[index].end, remainder.end)
            index += 1
        parts.append(remainder)
    return sorted((part for part in parts if part.start < part.end), key=lambda part: part.start)
