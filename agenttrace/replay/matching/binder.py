"""Inference of bindings from changed lines. The zone of a line determines which values may differ in it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import batched
from typing import Any

from agenttrace.replay.matching import skills, volatile
from agenttrace.replay.matching.bindings import (
    MIN_REPLACEABLE_LENGTH,
    Binding,
    BindingKind,
    BindingSet,
    is_absolute_path,
)
from agenttrace.replay.matching.normalization import blank_pattern_matches


class TextZone(Enum):
    """The origin of a text. Text that the user wrote has no zone, because it must be equal."""

    CONTEXT = auto()
    """System text and client-injected context. Any volatile value may differ here and create a binding."""
    TOOL_RESULT = auto()
    """Only labelled ids, noise such as durations, and already bound values may differ."""
    DEPENDENT = auto()
    """Model output and tool definitions. Only already bound values may differ."""


@dataclass(slots=True, eq=False)
class LineChange:
    """A line that differs between two requests. Explained differences are blanked out of both `old` and `new`."""

    zone: TextZone
    old: str
    new: str
    bindings: list[Binding]
    """Collects the bindings of this change. All changes in a pair of blocks share one list."""
    recorded_text: str = ""
    """The whole recorded text that contains `old`."""


def find_changed_lines(zone: TextZone, old: str, new: str, bindings: list[Binding]) -> list[LineChange] | None:
    """Return the lines that differ, or None if `old` and `new` have different line counts."""
    is_context = zone is TextZone.CONTEXT
    if is_context and "<skill>" in old:
        old, new = skills.sort_skills_in_text(old), skills.sort_skills_in_text(new)
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if len(old_lines) != len(new_lines):
        return None
    changes = []
    for index, (old_line, new_line) in enumerate(zip(old_lines, new_lines, strict=True)):
        if old_line != new_line:
            # The label of a list item is at the end of the previous line.
            is_list_item = is_context and index and old_line.lstrip().startswith("- ")
            label = old_lines[index - 1][-80:] + "\n" if is_list_item else ""
            changes.append(LineChange(zone, label + old_line, label + new_line, bindings, old))
    return changes


class Binder:
    """Infers the bindings for the comparison of one request with one recorded request."""

    def __init__(self, previous_bindings: Mapping[str, Binding], recorded_at: float, requested_at: float) -> None:
        self._bindings = BindingSet(previous_bindings.values())
        """The applicable bindings by recorded value, including those from earlier requests of the session."""
        self._bound_values: set[str] = set()
        """The recorded values that this request has bound."""
        self._current_values: set[str] = set()
        """The values to which they are bound."""
        self._date_variants: dict[str, dict[str, Binding]] = defaultdict(dict)
        for binding in self._bindings:
            self._date_variants[binding.source_date][binding.old] = binding
        self._request_times = recorded_at, requested_at

    def add_bindings(self, bindings: list[Binding]) -> None:
        for binding in bindings:
            if binding.rewrites_replies:
                self._bound_values.add(binding.old)
                self._current_values.add(binding.new)
                self._date_variants[binding.source_date][binding.old] = binding
                if len(binding.old) >= MIN_REPLACEABLE_LENGTH:
                    self._bindings.add(binding)

    def bind_pattern_matches(
        self, kind: BindingKind, pattern: Any, change: LineChange, rewrites_replies: bool = True
    ) -> None:
        """If `pattern` matches equally often on both sides of `change`, bind the matches and blank them out."""
        old_text, old_values = blank_pattern_matches(pattern, change.old)
        new_text, new_values = blank_pattern_matches(pattern, change.new)
        if old_values != new_values and len(old_values) == len(new_values):
            change.old, change.new = old_text, new_text
            in_result = change.zone is TextZone.TOOL_RESULT
            for old, new in zip(old_values, new_values, strict=True):
                self._bind_with_variants(Binding(kind, old, new, rewrites_replies, in_result=in_result), change)

    def bind_dates(self, change: LineChange) -> None:
        """Bind and blank out each timestamp that is certainly the time at which its request was sent."""
        old_matches = list(volatile.TIMESTAMP_PATTERN.finditer(change.old))
        new_matches = list(volatile.TIMESTAMP_PATTERN.finditer(change.new))
        if len(old_matches) != len(new_matches):
            return
        bound_pairs = []
        for old, new in zip(old_matches, new_matches, strict=True):
            if old[0] == new[0] or not volatile.is_current_timestamp(
                old, new, change.recorded_text, *self._request_times
            ):
                continue
            old_day, new_day = old["day"], new["day"]
            self._bind_with_variants(Binding(BindingKind.DATE, old_day, new_day, source_date=old_day), change)
            if old[0] != old_day:
                time_binding = Binding(BindingKind.TIME, old[0], new[0], is_derived=old_day != new_day)
                self._bind_with_variants(time_binding, change)
            bound_pairs.append((old, new))
        change.old = _blank_matches(change.old, [old for old, _ in bound_pairs])
        change.new = _blank_matches(change.new, [new for _, new in bound_pairs])

    def infer_bindings(self, changes: list[LineChange]) -> None:
        """Infer bindings from `changes`.

        Each rule runs over all changes before the next rule, because a directory that is labelled on a later line may
        be the prefix of a path on an earlier line.
        """
        context_changes = [change for change in changes if change.zone is TextZone.CONTEXT]
        for change in context_changes:
            self.bind_dates(change)
            self._bind_labelled_directories(change)
            for kind, pattern in volatile.MACHINE_INFO_PATTERNS:
                self.bind_pattern_matches(kind, pattern, change, rewrites_replies=False)
        for change in changes:
            if change.zone is not TextZone.DEPENDENT:
                for kind, pattern in volatile.LABELLED_ID_PATTERNS:
                    self.bind_pattern_matches(kind, pattern, change)
                for kind, pattern in volatile.NOISE_PATTERNS:
                    self.bind_pattern_matches(kind, pattern, change, rewrites_replies=False)
        for change in context_changes:
            self._bind_generated_ids(change)
        for change in context_changes:
            self._bind_unlabelled_directories(change)

    def find_applied_bindings(self, old: str, new: str) -> list[Binding] | None:
        """Return the known bindings that transform `old` into `new`, or None if that is impossible."""
        return self._bindings.find_applied_bindings(old, new)

    def accept_change(self, change: LineChange) -> bool:
        """Return whether the known bindings explain `change`. If they do, add those used to `change.bindings`."""
        applied = self.find_applied_bindings(change.old, change.new)
        if applied is None:
            return False
        change.bindings += [binding._replace(in_result=change.zone is TextZone.TOOL_RESULT) for binding in applied]
        for source_date in {binding.source_date for binding in applied} - {""}:
            change.bindings += self._date_variants[source_date].values()
        return True

    def _bind_with_variants(self, binding: Binding, change: LineChange) -> None:
        """Add `binding`, and derived bindings for the other formats in which its value can appear."""
        old, new = binding.old, binding.new
        if old == new:
            return
        variants: list[tuple[str, str]] = []
        if binding.kind is BindingKind.DATE:
            variants += dict.fromkeys(volatile.iter_date_variants(old, new))
        elif is_absolute_path(old):
            if re.search(r"\w[\\/]\w", old):
                variants.append((volatile.slugify_directory(old), volatile.slugify_directory(new)))
            variants.append((old.replace("\\", "\\\\"), new.replace("\\", "\\\\")))
        bindings = [
            binding._replace(old=old_variant, new=new_variant, is_derived=True)
            for old_variant, new_variant in variants
            if old_variant not in (old, new_variant)
        ]
        bindings.append(binding)
        change.bindings += bindings
        self.add_bindings(bindings)

    # The methods below do not blank out what they bind. If a recorded value is paired with two different current
    # values, `accept_change` therefore rejects the second occurrence.

    def _bind_labelled_directories(self, change: LineChange) -> None:
        for old, new in _iter_value_pairs(volatile.LABELLED_DIRECTORY_PATTERN, change):
            # Trailing words may be part of the directory's name or the rest of a sentence. Strip those that are equal.
            while _has_spaced_names(old, new) and old.rpartition(" ")[2] == new.rpartition(" ")[2]:
                old, new = old.rpartition(" ")[0], new.rpartition(" ")[0]
            differs_in_prose = _has_spaced_names(old, new) or old.startswith(new + " ") or new.startswith(old + " ")
            is_different_file = _has_file_extension(old) and _get_basename(old) != _get_basename(new)
            if not (differs_in_prose or is_different_file or old in self._bound_values):
                self._bind_with_variants(Binding(BindingKind.DIRECTORY, old, new), change)

    def _bind_generated_ids(self, change: LineChange) -> None:
        for pattern in (volatile.RUN_ID_PATTERN, volatile.PATH_UUID_PATTERN):
            for old, new in _iter_value_pairs(pattern, change):
                if old not in self._bound_values and new not in self._current_values:
                    self._bind_with_variants(Binding(BindingKind.GENERATED_ID, old, new), change)

    def _bind_unlabelled_directories(self, change: LineChange) -> None:
        """Bind home and temporary directories, which are recognized by their paths."""
        for old, new in _iter_value_pairs(volatile.PATH_PATTERN, change):
            if self.find_applied_bindings(old, new) is not None:
                continue
            if not (prefixes := _find_home_or_temp_prefixes(self._bindings.replace_values(old), new)):
                continue
            old_prefix, new_prefix = prefixes
            if old.startswith(old_prefix) and old_prefix not in self._bound_values:
                self._bind_with_variants(Binding(BindingKind.DIRECTORY, old_prefix, new_prefix), change)
            if self.find_applied_bindings(old, new) is None and old not in self._bound_values:
                self._bind_with_variants(Binding(BindingKind.DIRECTORY, old, new), change)


def _blank_matches(text: str, matches: list[re.Match[str]]) -> str:
    offsets = [0, *[offset for match in matches for offset in match.span()], len(text)]
    return "\0".join([text[start:end] for start, end in batched(offsets, 2, strict=True)])


def _iter_value_pairs(pattern: re.Pattern[str], change: LineChange) -> Iterator[tuple[str, str]]:
    """Pair the matches of `pattern` on the two sides of `change`, in order."""
    _, old_values = blank_pattern_matches(pattern, change.old)
    _, new_values = blank_pattern_matches(pattern, change.new)
    return zip(old_values, new_values, strict=False)


def _find_home_or_temp_prefixes(old: str, new: str) -> tuple[str, str] | None:
    """Return the home, temporary or installation directories in which two paths differ.

    Return None if the paths differ in anything else.
    """
    old_suffix = volatile.CLIENT_PATH_SUFFIX_PATTERN.search(old)
    new_suffix = volatile.CLIENT_PATH_SUFFIX_PATTERN.search(new)
    if old_suffix and new_suffix and old_suffix[0] == new_suffix[0]:
        # Include `node_modules` in the prefix, because its siblings, such as the rest of /usr/lib, may not have moved.
        extra_length = len("/node_modules") if old_suffix[0][1] != "." else 0
        return old[: old_suffix.start() + extra_length], new[: new_suffix.start() + extra_length]
    old_segments, new_segments = re.split(r"(?=[\\/])", old), re.split(r"(?=[\\/])", new)
    if old_segments[-1] != new_segments[-1] and _has_file_extension(old):
        return None
    while min(len(old_segments), len(new_segments)) > 2 and old_segments[-1] == new_segments[-1]:
        del old_segments[-1], new_segments[-1]
    prefixes = "".join(old_segments), "".join(new_segments)
    return prefixes if all(map(volatile.HOME_OR_TEMP_DIRECTORY_PATTERN.fullmatch, prefixes)) else None


def _has_spaced_names(old: str, new: str) -> bool:
    """Return whether the last segments of both paths contain a space."""
    return " " in _get_basename(old) and " " in _get_basename(new)


def _get_basename(path: str) -> str:
    """Return the last segment of a POSIX or Windows path."""
    return re.split(r"[\\/]", path)[-1]


def _has_file_extension(path: str) -> bool:
    return bool(re.search(r"\w\.[a-z]{1,5}\Z", path))
