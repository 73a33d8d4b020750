"""Bindings, which pair a recorded value with its current counterpart, and their application to text."""

import re
from bisect import insort
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from agenttrace.utils.formatting import make_excerpt

MIN_REPLACEABLE_LENGTH = 4
"""A shorter value occurs by coincidence too often to be replaced safely."""

_VALUE_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4}))"
"""A word boundary or the end of an escape sequence."""
_PATH_END = re.compile(r"(?![A-Za-z0-9_-]|\.[A-Za-z0-9])")
_VALUE_END = re.compile(r"(?!(?!T\d)[A-Za-z0-9])")  # The `T` of an ISO 8601 timestamp may follow a date.


class BindingKind(StrEnum):
    """What a binding's value is. The enum values appear in reports and in stored replay events."""

    AGENT_ID = "agent id"
    CHUNK_ID = "chunk id"
    CLIENT_BUILD = "client build"
    CREDENTIAL = "tool credential"
    DATE = "date"
    DIRECTORY = "directory"
    DURATION = "duration"
    GENERATED_ID = "generated id"
    MACHINE = "machine"
    MASKED_VALUE = "masked value"
    PROCESS_ID = "process id"
    TEMP_DIRECTORY = "temporary directory"
    TIME = "time"
    TOKEN_COUNT = "token count"
    TOOL_CALL_ID = "tool call id"
    VOLATILE_PATTERN = "volatile pattern"


class Binding(NamedTuple):
    kind: BindingKind
    old: str
    """The recorded value."""
    new: str
    """The value in the current request."""
    rewrites_replies: bool = True
    """Whether `new` replaces `old` in replayed replies."""
    is_derived: bool = False
    """Whether this is only a variant of another binding, such as another date format. Reports omit these."""
    source_date: str = ""
    """For a date and its variants, the date as it is formatted in the recorded request."""
    in_result: bool = False
    """Whether the value has also changed in a tool result."""
    is_verified: bool = False
    """Whether `old` is a placeholder whose tag proves that `new` is the recorded value."""
    is_secret: bool = False
    """Whether the values may contain text that is masked in the current request, so that they must not be printed."""

    def __str__(self) -> str:
        if self.is_secret or not self.rewrites_replies:
            return self.kind.value
        return f"{self.kind} ({make_excerpt(self.old, 60)} → {make_excerpt(self.new, 60)})"


def is_absolute_path(value: str) -> bool:
    return value.startswith(("/", "\\/")) or value[1:3] in (":\\", ":/")


class ValueFinder:
    """Finds values where they are not part of a longer name, path or number, in time independent of their number."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._lengths_by_initial: dict[str, list[int]] = {}
        """The distinct lengths of the values with each first character, longest first."""
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        self._values.add(value)
        if value and len(value) not in (lengths := self._lengths_by_initial.setdefault(value[0], [])):
            insort(lengths, len(value), key=int.__neg__)

    def iter_occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the offset and the value of each occurrence. Occurrences do not overlap, and the longest value wins."""
        if not self._lengths_by_initial:
            return
        end = 0
        initials = re.escape("".join(sorted(self._lengths_by_initial)))
        for match in re.finditer(f"(?=[{initials}]){_VALUE_START}", text):
            if (start := match.start()) < end:
                continue
            for length in self._lengths_by_initial[text[start]]:
                if (value := text[start : start + length]) in self._values and _is_delimited(text, start, value):
                    end = start + len(value)
                    yield start, value
                    break


class BindingSet:
    """The applicable bindings, by recorded value."""

    def __init__(self, bindings: Iterable[Binding]) -> None:
        self._bindings = {binding.old: binding for binding in bindings}
        self._finder = ValueFinder(self._bindings)

    def __iter__(self) -> Iterator[Binding]:
        return iter(self._bindings.values())

    def add(self, binding: Binding) -> None:
        if binding.old not in self._bindings:
            self._finder.add(binding.old)
        self._bindings[binding.old] = binding

    def find_applied_bindings(self, old: str, new: str) -> list[Binding] | None:
        """Return the bindings that transform `old` into `new`, or None if that is impossible.

        Each occurrence of a bound value may independently be replaced or left unchanged.
        """
        applied = []
        old_offset = new_offset = 0
        for start, recorded_value in self._finder.iter_occurrences(old) if old != new else ():
            unchanged = old[old_offset:start]
            if not new.startswith(unchanged, new_offset):
                return None
            new_offset += len(unchanged)
            old_offset = start + len(recorded_value)
            binding = self._bindings[recorded_value]
            candidates = [value for value in (binding.new, binding.old) if new.startswith(value, new_offset)]
            if not candidates:
                return None
            # If one value is a prefix of the other, prefer the one that the expected text follows, and then the longer.
            lookahead = old[old_offset : old_offset + 8]
            value = max(
                candidates,
                key=lambda value: (bool(lookahead) and new.startswith(lookahead, new_offset + len(value)), len(value)),
            )
            if value == binding.new:
                applied.append(binding)
            new_offset += len(value)
        return applied if old[old_offset:] == new[new_offset:] else None

    def replace_values(self, text: str) -> str:
        """Return `text` with every delimited occurrence of a recorded value replaced by its current value."""
        segments = []
        offset = 0
        for start, value in self._finder.iter_occurrences(text):
            segments += [text[offset:start], self._bindings[value].new]
            offset = start + len(value)
        return "".join(segments) + text[offset:]


def _is_delimited(text: str, start: int, value: str) -> bool:
    previous_character = text[start - 1 : start]
    if is_absolute_path(value):
        return previous_character not in ("_", ".") and bool(_PATH_END.match(text, start + len(value)))
    return not (previous_character == "." and value.isdigit()) and bool(_VALUE_END.match(text, start + len(value)))
