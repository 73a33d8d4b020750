"""Checks that a recorded reply is still correct after the current date or the working directory is substituted."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from agenttrace.dialects.types import Message
from agenttrace.domain.blocks import Block
from agenttrace.replay.differences import iter_leaves
from agenttrace.replay.matching.bindings import Binding, BindingKind, ValueFinder, is_absolute_path
from agenttrace.replay.matching.volatile import MONTH, PATH_SUFFIX_PATTERN

_MAX_DERIVED_DISTANCE = timedelta(days=400)
"""A date that is further from the recorded date is assumed not to be derived from it, unless both are in the reply."""
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PARTIAL_DATE = re.compile(
    r"\b(?:the \d\d?(?:st|nd|rd|th)|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|\d\d?/\d\d?|\d\d? de \w+|20\d\d)\b"
)
"""A day, weekday or year alone, which also covers most dates in formats and languages that are not parsed."""
_DATE_PATTERNS = tuple(
    re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])){pattern}(?!\d)")
    for pattern in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)",
        r"(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})",
        r"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4})",
        rf"(?P<month>{MONTH})\.? {_DAY}(?:,? (?P<year>\d{{4}}))?",
        rf"{_DAY}\.? (?:of )?(?P<month>{MONTH})\b(?:,? (?P<year>\d{{4}}))?",
        r"(?<!年)(?P<month>\d\d?)月(?P<day>\d\d?)",
    )
)

_MACHINE_SPECIFIC_DIRECTORY = re.compile(r"[A-Za-z]:|(?:/private)?/(?:tmp|var/tmp|var/folders|root|Users|home/[^/]+)/.")
_SEARCH_COMMAND = r"""(?:grep|rg|sed)(?: -[EFHIRcilnorvw]+)* (?:'[^']*'|"[^"]*"|\w[^\s;&|]*)"""
"""Up to and including the pattern, which may be a route. The remaining operands are files."""
_FILE_COMMAND = re.compile(
    r"""(?:(?:^|[;&|(\n"])\s*(?:uv run |python3? -m )?(?:cd|ls|cat|nl|head|tail|wc|find|tree|diff|mkdir|touch|rm"""
    rf"|cp|mv|python3?|pytest|mypy|ruff (?:check|format)|node|git (?:-C|add|diff)|{_SEARCH_COMMAND})"
    r"""(?: [-/][^\s;&|]*)* |\s>>? ?|\*\*\* (?:Add|Update|Delete) File: )["']?\Z"""
)
_SOURCE_FILE = re.compile(r"[\w/.-]{1,255}\.(?:py|tsx?|go|rs|java|rb|c|cpp|h|toml)(?![\w/])")
"""A path whose extension is not used in URLs."""
_HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_CONTENT_ARGUMENT = re.compile(r"(?i)content|text|str(?:ing)?\b|code|patch|body|source|diff|line|pattern")
_URL_ARGUMENT = re.compile(r"(?i)ur[il]|route|endpoint|href|link|redirect|prefix")
_MAX_COMMAND_LENGTH = 200


class AmbiguousRewriteError(Exception):
    """A reply cannot be rewritten safely. The message is a lowercase clause that the caller embeds in a sentence."""


def check_dates(
    bindings: Sequence[Binding], replacements: dict[str, str], reply: Message, context: Sequence[Block]
) -> None:
    """Raise `AmbiguousRewriteError` if `reply` has a date or weekday that may derive from a changed one."""
    changed = [
        binding
        for binding in dict.fromkeys(bindings)
        if binding.kind is BindingKind.DATE and binding.old == binding.source_date
    ]
    if not changed:
        return
    timestamps = [binding for binding in bindings if binding.kind in (BindingKind.DATE, BindingKind.TIME)]
    rewritten = {binding.old for binding in timestamps if binding.old in replacements}
    current_values = {binding.new for binding in timestamps}
    text = _remove_values("\n".join(text for _, text in _iter_texts(reply)), rewritten)
    # Next to a rewritten date, even a date that the user supplied may now be inconsistent.
    is_rewritten = bool(rewritten)
    for binding in changed:
        values = _find_dependent_values(binding, text, is_rewritten)
        for message in (block.message for block in context if block.message and not is_rewritten):
            for _, context_text in _iter_texts(message) if values else ():
                values -= _find_dependent_values(binding, _remove_values(context_text, current_values), is_rewritten)
        if values:
            raise AmbiguousRewriteError(f"its reply contains a date or time that may depend on the {binding}")


def _find_dependent_values(binding: Binding, text: str, is_rewritten: bool) -> set[object]:
    """Return the dates and the weekdays in `text` that may derive from the recorded date."""
    old_date, new_date = (next(_iter_dates(value, 2000), None) for value in (binding.old, binding.new))
    if not (old_date and new_date):
        return set()
    dates = _iter_dates(text, old_date.year)
    values: set[object] = {date for date in dates if is_rewritten or abs(date - old_date) <= _MAX_DERIVED_DISTANCE}
    if is_rewritten:
        values.update(_PARTIAL_DATE.findall(text))
    if old_date.weekday() != new_date.weekday() and (weekday := old_date.strftime("%A")) in text:
        values.add(weekday)
    return values


def check_directories(
    bindings: Sequence[Binding],
    replacements: dict[str, str],
    preserved: set[str],
    reply: Message,
    context: Sequence[Block],
) -> None:
    """Raise `AmbiguousRewriteError` if `reply` has a recorded directory where it may be a route or other content."""
    generic = {
        binding.old: binding
        for binding in bindings
        if binding.kind is BindingKind.DIRECTORY
        and binding.old in replacements
        and is_absolute_path(binding.old)
        and not _MACHINE_SPECIFIC_DIRECTORY.match(binding.old)
    }
    if not generic:
        return
    finder = ValueFinder([*replacements, *preserved])
    file_paths = set()
    uncertain_paths = {}
    for argument, text in _iter_texts(reply):
        for start, directory in finder.iter_occurrences(text):
            if binding := generic.get(directory):
                suffix = PATH_SUFFIX_PATTERN.match(text, start + len(directory))
                path = binding.new + (suffix[0] if suffix else "")
                if _is_file_path(argument, text, start, directory):
                    file_paths.add(path)
                elif (argument and _CONTENT_ARGUMENT.search(argument)) or path == binding.new:
                    raise _build_directory_error(binding)
                else:
                    uncertain_paths[path] = binding
    # A path is also certain if it is used as a file elsewhere in the reply or has moved in the request.
    messages = [block.message for block in context if block.message]
    for path, binding in uncertain_paths.items():
        if path not in file_paths and not any(path in text for message in messages for _, text in _iter_texts(message)):
            raise _build_directory_error(binding)


def _build_directory_error(binding: Binding) -> AmbiguousRewriteError:
    return AmbiguousRewriteError(f"its reply contains the {binding} where it may not be a file path")


def _is_file_path(argument: str, text: str, start: int, directory: str) -> bool:
    """Return whether `directory`, at `start` in `text`, is certainly a file path. `argument` is empty for prose."""
    if _CONTENT_ARGUMENT.search(argument) or _URL_ARGUMENT.search(argument):
        return text.endswith(" File: ", 0, start)
    preceding_text = text[max(start - _MAX_COMMAND_LENGTH, 0) : start]
    if (argument and not start and "\n" not in text) or _FILE_COMMAND.search(preceding_text):
        return True
    # Unquoted and outside code, a directory with several segments or a source file in prose is no coincidence.
    is_code = "<<" in text if argument else "```" in text
    is_specific = directory.count("/") > 1 or (not argument and _SOURCE_FILE.match(text, start) is not None)
    return is_specific and not is_code and not preceding_text.endswith(('"', "'"))


def _iter_texts(message: Message) -> Iterator[tuple[str, str]]:
    """Yield each text of `message`, with the name of its tool argument, or an empty name if it is not an argument."""
    yield "", message.text
    yield from (("", result.text) for result in message.tool_results)
    for tool_call in message.tool_calls:
        leaves = [(path.rpartition(".")[2], str(value)) for path, value in iter_leaves("input", tool_call.arguments)]
        is_http_request = any(name == "method" and value.upper() in _HTTP_METHODS for name, value in leaves)
        for name, value in leaves:
            yield "route" if is_http_request and name == "path" else name, value


def _remove_values(text: str, values: set[str]) -> str:
    for value in sorted(values, key=len, reverse=True):
        if value in text:
            text = re.sub(rf"(?<!\d){re.escape(value)}(?!\d)", "\0", text)
    return text


def _iter_dates(text: str, default_year: int) -> Iterator[datetime]:
    """Yield the dates in `text`. If the order of day and month is ambiguous, yield both interpretations."""
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            month = int(match["month"]) if match["month"].isdigit() else _MONTH_NAMES.index(match["month"][:3]) + 1
            with suppress(ValueError):
                yield datetime(int(match.groupdict().get("year") or default_year), month, int(match["day"]))
