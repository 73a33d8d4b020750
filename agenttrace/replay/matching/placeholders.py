"""Matching of recorded placeholders against a request's original text, which is independent of the masking rules.

A placeholder's tag is a keyed hash of its value. Under the same key, a candidate value can therefore be verified.
Under another key, a placeholder accepts any value that has the format of its kind.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from agenttrace.privacy import KnownSecrets, MaskResult, RestoreError, restore_values
from agenttrace.utils import jsonio

PLACEHOLDER_TEXT_PATTERN = re.compile(r"\[redacted:([a-z][a-z0-9_]*):([0-9a-f]{16})\]")
_MAX_VALUE_LENGTH = 16_384
_MAX_DELIMITER_LENGTH = 64
_NUMBER_FORMAT = re.compile(r"[+(]?\d[\d ().-]{5,30}[\dXx]")
_FORMATS_BY_KIND = {
    "email": re.compile(r"[^\s@,;<>\"]+(?:@|%40)[\w.-]*\w"),
    "phone": _NUMBER_FORMAT,
    "card": _NUMBER_FORMAT,
    "chinese_id": _NUMBER_FORMAT,
}
_JSON_NUMBER_START = re.compile(r"-?\d")
_TOKEN_FORMAT = re.compile(r"""[^\s"']+""")
_QUOTED_FORMAT = re.compile(r"""[^\n"']+""")


class PlaceholderValue(NamedTuple):
    placeholder: str
    """The recorded placeholder."""
    value: str
    """The current request's original value. For one of its credentials, this is a placeholder too."""
    is_verified: bool
    """Whether the placeholder's tag proves that `value` is the recorded value."""


class Alignment(NamedTuple):
    """A recorded and a current text, in both of which each of `values` is replaced by its kind."""

    old: str
    new: str
    values: list[PlaceholderValue]
    is_unmasked: bool = False
    """Whether `new` may contain values that are masked in the current request."""


@dataclass(slots=True)
class PlaceholderAligner:
    compute_tag: Callable[[str], str]
    """Returns the tag of a value under this store's key."""
    accepts_unverified: bool
    """Whether a placeholder may stand for a value that its tag does not confirm."""
    masked_values: dict[str, str]
    """The original values of the current request, by placeholder."""

    def align_leaf(self, old: Any, masked: Any, original: Any) -> Alignment | None:
        """Align a recorded scalar with the masked and the original current one. Return None if they cannot match."""
        if type(original) in (int, float):  # Masking turns a number into a string.
            if type(old) is type(original) and old == original:
                return Alignment("", "", [])
            if isinstance(old, str) and PLACEHOLDER_TEXT_PATTERN.fullmatch(old):
                masked, original = str(masked), str(original)
        if not (isinstance(old, str) and isinstance(masked, str) and isinstance(original, str)):
            return None
        if alignment := self._pair_placeholders(old, masked):
            return alignment
        alignment = self._locate_values(old, original)
        return alignment._replace(is_unmasked=masked != original) if alignment else None

    def _pair_placeholders(self, old: str, masked: str) -> Alignment | None:
        """Pair the placeholders of two texts in order. Return None unless they are masked at the same positions."""
        old_stripped, new_stripped = strip_placeholder_tags(old), strip_placeholder_tags(masked)
        if _list_masked_lines(old) != _list_masked_lines(masked):
            return None
        matches = zip(PLACEHOLDER_TEXT_PATTERN.finditer(old), PLACEHOLDER_TEXT_PATTERN.finditer(masked), strict=False)
        values = [
            PlaceholderValue(recorded[0], self.masked_values.get(current[0], current[0]), recorded[2] == current[2])
            for recorded, current in matches
        ]
        is_accepted = self.accepts_unverified or all(value.is_verified for value in values)
        return Alignment(old_stripped, new_stripped, values) if is_accepted else None

    def _locate_values(self, old: str, original: str) -> Alignment | None:
        """Find the value of each placeholder of `old` in the unmasked text `original`, or return None.

        The text between the placeholders may differ. The caller must compare it.
        """
        matches = list(PLACEHOLDER_TEXT_PATTERN.finditer(old))
        terminated_old, text = old + "\n", original + "\n"
        masked_values = set(self.masked_values.values()) if matches and self.accepts_unverified else set()
        segments = []
        values = []
        old_offset = offset = 0
        for match, next_match in zip(matches, [*matches[1:], None], strict=False):
            literal = old[old_offset : match.start()]
            following = terminated_old[match.end() : next_match.start() if next_match else None]
            # Masking puts quotes around a number in nested JSON, which the original text does not have.
            quote = literal[len(literal[:-1].rstrip("\\")) :] if literal.endswith('"') else ""
            start = _skip_literal(literal.removesuffix(quote), text, offset)
            if not (quote and following.startswith(quote) and _JSON_NUMBER_START.match(text, start)):
                start, quote = _skip_literal(literal, text, offset), ""
            following = following.removeprefix(quote)
            delimiter = "".join(following[:_MAX_DELIMITER_LENGTH].partition("\n")[:2])
            if start < 0 or not (located := self._locate_value(match, text, start, delimiter, masked_values)):
                return None
            segments += [original[offset:start], quote, strip_placeholder_tags(match[0]), quote]
            old_offset, (offset, value) = match.end() + len(quote), located
            values.append(value)
        return Alignment(strip_placeholder_tags(old), "".join(segments) + original[offset:], values)

    def _locate_value(
        self, match: re.Match[str], text: str, start: int, delimiter: str, masked_values: set[str]
    ) -> tuple[int, PlaceholderValue] | None:
        """Return the end offset and the value of the placeholder `match`, which begins at `start` in `text`."""
        if credential := PLACEHOLDER_TEXT_PATTERN.match(text, start):
            is_verified = credential[2] == match[2]
            if is_verified or (self.accepts_unverified and credential[1] == match[1]):
                return credential.end(), PlaceholderValue(match[0], credential[0], is_verified)
        is_quoted = delimiter.startswith(('"', "'")) and text[start - 1 : start] == delimiter[0]
        kind_format = _FORMATS_BY_KIND.get(match[1])
        value_format = kind_format or (_QUOTED_FORMAT if is_quoted else _TOKEN_FORMAT)
        # The delimiter may contain a volatile value, so retry with only its first characters.
        for prefix in dict.fromkeys([delimiter, delimiter[:4], delimiter[:1]]):
            for end in _iter_offsets(text, prefix, start + 1):
                variants = _list_unescaped_variants(text[start:end])
                for value in variants:
                    if self.compute_tag(value) == match[2]:
                        return end, PlaceholderValue(match[0], value, is_verified=True)
                if not (self.accepts_unverified and prefix):
                    continue
                for value in variants:
                    if value_format.fullmatch(value) or (not kind_format and value in masked_values):
                        return end, PlaceholderValue(match[0], value, is_verified=False)
        return None


def unmask_data(masked: MaskResult) -> bytes:
    """Return the original data, except that the request's credentials and unrestorable values stay masked."""
    restore_plan = [entry for entry in masked.restore_plan or () if "own" not in entry]
    try:
        return restore_values(masked.data, restore_plan, masked.values, KnownSecrets())
    except RestoreError:
        return masked.data


def strip_placeholder_tags(text: str) -> str:
    """Reduce each placeholder in `text` to its kind, which does not depend on the store's key."""
    return PLACEHOLDER_TEXT_PATTERN.sub(r"[\1]", text) if "[redacted:" in text else text


def _list_masked_lines(text: str) -> list[str]:
    """Return the lines that contain a placeholder, without the tags."""
    return [PLACEHOLDER_TEXT_PATTERN.sub("\0\\1\0", line) for line in text.split("\n") if "[redacted:" in line]


def _skip_literal(literal: str, text: str, offset: int) -> int:
    """Return the offset in `text` after the counterpart of `literal`, which may have other volatile values, or -1."""
    if text.startswith(literal, offset):
        return offset + len(literal)
    for _ in range(literal.count("\n")):
        if not (offset := text.find("\n", offset) + 1):
            return -1
    line = literal.rpartition("\n")[2]
    for length in (len(line), 32, 16, 8, 4, 2):
        suffix = line[-length:]
        if (index := text.find(suffix, offset, offset + 2 * len(line) + 256)) >= 0:
            return index + len(suffix)
    return -1


def _iter_offsets(text: str, substring: str, start: int) -> Iterator[int]:
    """Yield the offsets of `substring` that are at most `_MAX_VALUE_LENGTH` after `start`."""
    limit = start + _MAX_VALUE_LENGTH
    while (start := text.find(substring, start, limit)) >= 0:
        yield start
        start += 1


def _list_unescaped_variants(value: str) -> list[str]:
    """Return `value`, preceded by its unescaped form if it can be part of a nested JSON string."""
    if "\\" in value:
        with suppress(ValueError):
            return [jsonio.loads(f'"{value}"'.encode()), value]
    return [value]
