"""Replacement of bound values in a recorded reply, in any JSON escaping and across stream deltas."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from json.encoder import encode_basestring, encode_basestring_ascii

from agenttrace.dialects import Dialect
from agenttrace.dialects.types import Message
from agenttrace.domain.blocks import Block
from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.restore import apply_edits
from agenttrace.privacy.syntax.json_documents import JSON_MEMBER_PATTERN, is_opaque_field, iter_json_ranges
from agenttrace.privacy.syntax.stream_deltas import group_deltas
from agenttrace.replay.matching.bindings import (
    MIN_REPLACEABLE_LENGTH,
    Binding,
    BindingKind,
    ValueFinder,
    is_absolute_path,
)
from agenttrace.replay.matching.volatile import PATH_SUFFIX_PATTERN
from agenttrace.replay.reply_checks import AmbiguousRewriteError, check_dates, check_directories
from agenttrace.utils import jsonio

_MAX_PREFILTERED_VALUES = 32
_PROCESS_KEYWORD = re.compile(r"(?i)kill|pg?id|proc|session|signal|stdin|\b(?:ps|wait)\b")


def compute_replacements(
    bindings: Sequence[Binding], reply: Message, body: bytes, context: Sequence[Block]
) -> dict[str, str]:
    """Return the replacements to apply to `body`, the raw form of `reply`, or raise `AmbiguousRewriteError`.

    A recorded value that still occurs in the request's `context` is data and must be preserved, so it maps to itself.
    """
    reply_json = jsonio.dumps(reply).decode()
    tool_calls_json = _serialize_tool_calls(reply)
    recorded_values = {binding.old for binding in bindings if binding.rewrites_replies}
    reply_values = _find_values([reply_json, body.decode(errors="replace")], recorded_values)
    tool_call_values = _find_values([tool_calls_json], recorded_values)
    has_process_keyword = _PROCESS_KEYWORD.search(tool_calls_json)
    replacements = {}
    for binding in bindings:
        if not (binding.rewrites_replies and binding.old in reply_values):
            continue
        if len(binding.old) >= MIN_REPLACEABLE_LENGTH:
            # The required depth of escaping can be inferred only if the recorded value needs escaping too.
            if _escape_json(binding.new) != binding.new and "\\" not in binding.old:
                raise AmbiguousRewriteError(
                    f"its reply contains the {binding}, and does not show how to escape the new one"
                )
            replacements[binding.old] = binding.new
        elif binding.old in tool_call_values and (binding.kind is not BindingKind.PROCESS_ID or has_process_keyword):
            raise AmbiguousRewriteError(f"its tool call may use the {binding}, which is too short to replace safely")
    preserved = set(_iter_values_in_context(replacements, bindings, context)) if replacements else set()
    # A date that is preserved in one format is preserved in all formats.
    source_dates = {binding.source_date for binding in bindings if binding.old in preserved} - {""}
    preserved |= {binding.old for binding in bindings if binding.source_date in source_dates}
    for binding in bindings:
        if binding.in_result and binding.old in preserved and not is_absolute_path(binding.old):
            raise AmbiguousRewriteError(
                f"its reply contains the {binding}, which has changed in one place and not in another"
            )
    replacements = {old: new for old, new in replacements.items() if old not in preserved}
    check_dates(bindings, replacements, reply, context)
    check_directories(bindings, replacements, preserved, reply, context)
    return replacements and replacements | {old: old for old in preserved}


def check_rewritten_reply(reply: Message, replacements: dict[str, str]) -> None:
    """Raise `AmbiguousRewriteError` if a tool call in `reply` still has a recorded id as a JSON number.

    This can happen because `rewrite_body` modifies only strings.
    """
    numeric_ids = {old for old in replacements if old.isdigit()}.difference(replacements.values())
    if stale_ids := _find_values([_serialize_tool_calls(reply)], numeric_ids):
        raise AmbiguousRewriteError(f"its tool call has the id {min(stale_ids)} as a number, and that id has changed")


def rewrite_body(body: bytes, replacements: dict[str, str], is_streamed: bool) -> bytes:
    """Apply `replacements` to the JSON strings in `body`, except opaque and signed ones."""
    escaped_replacements: dict[str, str] = {}
    for old, new in replacements.items():
        escaped_replacements.update(zip(_list_escaped_variants(old), _list_escaped_variants(new), strict=True))
    # Latin-1 maps each byte to one character, so that offsets in the text are offsets in `body`.
    finder = ValueFinder(old.encode().decode("latin-1") for old in escaped_replacements)
    edits: list[tuple[int, int, bytes]] = []
    for ranges in _iter_rewritable_strings(body, is_streamed):
        offsets = list(accumulate((end - start for start, end in ranges), initial=0))
        text = b"".join([body[start:end] for start, end in ranges]).decode("latin-1")
        for match_start, value in finder.iter_occurrences(text):
            match_end = match_start + len(value)
            old = value.encode("latin-1").decode()
            if escaped_replacements[old] == old:
                continue
            replacement = escaped_replacements[old].encode()
            # If the match spans several deltas, the first receives the entire replacement.
            for index in range(bisect_right(offsets, match_start) - 1, bisect_right(offsets, match_end - 1)):
                start, end = ranges[index]
                shift = start - offsets[index]
                edits.append((max(start, match_start + shift), min(end, match_end + shift), replacement))
                replacement = b""
    return apply_edits(body, sorted(edits))


def _find_values(json_texts: list[str], values: set[str]) -> set[str]:
    """Return those of `values` that occur in any of `json_texts`."""
    values_by_escaped = {_escape_json(value): value for value in values}
    finder = ValueFinder(values_by_escaped)
    return {values_by_escaped[value] for text in json_texts for _, value in finder.iter_occurrences(text)}


def _serialize_tool_calls(reply: Message) -> str:
    return jsonio.dumps([(tool_call.name, tool_call.arguments) for tool_call in reply.tool_calls]).decode()


def _iter_values_in_context(
    replacements: dict[str, str], bindings: Sequence[Binding], context: Sequence[Block]
) -> Iterator[str]:
    """Yield the recorded values that still occur in the non-assistant messages of `context`.

    For a directory, yield the complete path that occurs, so that other paths in that directory are still replaced.
    """
    source_dates = {binding.source_date for binding in bindings if binding.old in replacements} - {""}
    old_values = {binding.old for binding in bindings if binding.source_date in source_dates} | replacements.keys()
    # Search for the new values too, so that a recorded value does not match inside a longer new value.
    finder = ValueFinder(old_values | {binding.new for binding in bindings if binding.old in old_values})
    for block in context:
        if not block.message or block.role == "assistant":
            continue
        for text in (*block.message.parts, *[result.text for result in block.message.tool_results]):
            if len(old_values) <= _MAX_PREFILTERED_VALUES and not any(old in text for old in old_values):
                continue
            for start, value in finder.iter_occurrences(text):
                if value in old_values:
                    suffix = PATH_SUFFIX_PATTERN.match(text, start + len(value)) if is_absolute_path(value) else None
                    yield value + (suffix[0] if suffix else "")


def _iter_rewritable_strings(body: bytes, is_streamed: bool) -> Iterator[list[ByteRange]]:
    """Return an iterator over the ranges of each string. A string that is split across deltas has several."""
    documents = list(iter_json_ranges(body))
    strings = [channel.ranges for channel in group_deltas(body, documents, is_streamed)] if is_streamed else []
    delta_offsets = {start for ranges in strings for start, _ in ranges}
    for document in documents:
        for member in JSON_MEMBER_PATTERN.finditer(body, *document):
            group = 1 if member[2] is None else 2
            if member.start(group) not in delta_offsets and not (member[2] and is_opaque_field(member[1], member[2])):
                strings.append([member.span(group)])
    # The provider would reject a modified signed string if the replay later goes live.
    return (ranges for ranges in strings if not Dialect.is_signed_string(body, ranges[0][0]))


def _escape_json(text: str, ascii_only: bool = False) -> str:
    return (encode_basestring_ascii if ascii_only else encode_basestring)(text)[1:-1]


def _list_escaped_variants(text: str) -> list[str]:
    """Return `text` in each escaping that it can have in a JSON string, or in JSON nested inside a string.

    The order matters. If variants of the recorded value are equal, the last one determines the replacement, and the
    last variant is valid in any string.
    """
    variants = []
    for ascii_only in (True, False):
        for inner in (
            _escape_json(text, ascii_only=True),
            _escape_json(text).replace("/", "\\/"),
            _escape_json(text),
            text,
        ):
            outer = _escape_json(inner, ascii_only)
            variants += [outer.replace("/", "\\/"), outer]
    return variants
