"""Rules for values that are named by a sibling or a parent field, in YAML, HCL, XML, source code and numbered JSON.

`json_labels` recognizes the same layouts in JSON documents.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.rules.base import HORIZONTAL_SPACE, LINE_BREAK, QUOTE, WHITESPACE, LayoutRule
from agenttrace.privacy.rules.heuristics import is_dummy_value, is_probable_secret, is_secret_value
from agenttrace.privacy.rules.layouts.assignments import find_name_start
from agenttrace.privacy.rules.layouts.lines import (
    LITERAL,
    find_line,
    get_literal_range,
    iter_following_lines,
    iter_preceding_lines,
    trim_line,
)
from agenttrace.privacy.rules.names import (
    COMMON_KEYWORD,
    LABEL_FIELDS,
    PUBLIC_SECRET_ENTRY,
    SENSITIVE_FLAG,
    SESSION_COOKIE,
    SPECIFIC_NAME,
    VALUE_FIELDS,
    SecretNameKind,
    classify_field_name,
    convert_label_to_name,
    is_metadata_field,
    is_secret_collection,
)

_MAX_SIBLING_LINES = 12
_MAX_INLINE_BYTES = 400
_MAX_MANIFEST_BYTES = 4000
_INDENTATION = re.compile(rb"(?:[<>!](?= ))?[ \t+~{-]*+")
_OPERATOR = r"""\\{0,7}["']?[ \t]{0,80}(?:=>|[:=>])[ \t]{0,80}"""
_VALUE_FIELD = re.compile(rf"""(?<![\w-])[<"']?{VALUE_FIELDS}{_OPERATOR}{LITERAL}""".encode())
_LABEL = re.compile(rf"{_OPERATOR}{LITERAL}".encode())
_RECORD_BOUNDARY = re.compile(rb"[{}\n]|/>|>\s*<(?!/|value)|\), ")
_QUOTED_ITEM = re.compile(rf"[\s,]{{0,200}}+(?=[bru]?\\*[\"']){LITERAL}(?!\s*:)".encode())
_LINE_ITEM = re.compile(rf"{LITERAL},?[ \t]*(?:#.*)?".encode())
_ENTRY = re.compile(rf"""["']?(?P<name>[\w.-]++){_OPERATOR}{LITERAL}""".encode())
_BLOCK_OPENING = re.compile(
    rb"""[\\"']{0,8}[ \t]*+[:=]?[ \t]*+(?:(?P<scalar>[|>][+-]?|<<-?\w+)|(?P<list>[\[(])|\{|(?=[\r\n]))"""
)
_SECRET_MANIFEST = re.compile(rb"""kind["']?: ["']?(\w+)""")


class _IndentedLine(NamedTuple):
    start: int
    """The offset after the margin, the indentation and any list or diff marker."""
    end: int
    column: int
    is_item: bool
    """Whether the line starts a list item."""


def _parse_line(text: bytes, line: ByteRange) -> _IndentedLine:
    start, end = trim_line(text, *line)
    indentation = _INDENTATION.match(text, start, end)
    assert indentation
    return _IndentedLine(indentation.end(), end, len(indentation[0]), indentation[0].endswith((b"- ", b"{ ", b"{")))


def _iter_sibling_lines(text: bytes, line: ByteRange) -> Iterator[_IndentedLine]:
    """Yield the other lines of the mapping to which `line` belongs."""
    current = _parse_line(text, line)
    for following in islice(iter_following_lines(text, line[1]), _MAX_SIBLING_LINES):
        sibling = _parse_line(text, following)
        if sibling.column < current.column or (sibling.column == current.column and sibling.is_item):
            break
        if sibling.column == current.column:
            if re.match(rb"""["'<]?(?i:name|key)\b""", text[sibling.start : sibling.start + 6]):
                return  # The next record of a list without markers.
            yield sibling
    preceding_lines = iter_preceding_lines(text, line[0], max(0, line[0] - _MAX_MANIFEST_BYTES))
    for preceding in islice(preceding_lines, _MAX_SIBLING_LINES if current.column and not current.is_item else 0):
        sibling = _parse_line(text, preceding)
        if sibling.column < current.column:
            break
        if sibling.column == current.column:
            yield sibling
            if sibling.is_item:
                break


def _iter_child_lines(text: bytes, line: ByteRange) -> Iterator[_IndentedLine]:
    """Yield the lines after `line` that are indented further."""
    column = _parse_line(text, line).column
    for following in iter_following_lines(text, line[1]):
        if (child := _parse_line(text, following)).column <= column:
            return
        yield child


def _get_value_range(text: bytes, match: re.Match[bytes]) -> ByteRange:
    """Return the range of a field's literal, which ends before a closing XML tag."""
    start, end = get_literal_range(match)
    return start, tag_start if not match["quote"] and (tag_start := text.find(b"</", start, end)) >= 0 else end


def _select_secrets(text: bytes, name_kind: SecretNameKind, fields: list[re.Match[bytes] | None]) -> list[ByteRange]:
    """Return the ranges of the literals in `fields` that are secrets under a name of `name_kind`."""
    ranges = []
    for field in filter(None, fields):
        start, end = _get_value_range(text, field)
        # An unquoted value after `=` may be a variable, and one before a space may start a sentence.
        is_ambiguous = not field["quote"] and (
            text[start - 1] == ord("=") or re.match(rb" \w|[,)]", text[end : end + 2])
        )
        if (is_probable_secret if is_ambiguous else is_secret_value)(name_kind, text[start:end]):
            ranges.append((start, end))
    return ranges


def _find_sibling_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the value fields in the record whose label field ends at `end`."""
    if not (label := _LABEL.match(text, end, end + _MAX_INLINE_BYTES)):
        return [], end
    name = text[slice(*_get_value_range(text, label))]
    name = b"secret" if name in (b"true", b"True", b"SecureString") else convert_label_to_name(name)
    if not (name_kind := classify_field_name(name)):
        return [], end
    boundaries = _RECORD_BOUNDARY.finditer(text, max(0, start - _MAX_INLINE_BYTES), start)
    record_start = max((boundary.end() for boundary in boundaries), default=max(0, start - _MAX_INLINE_BYTES))
    label_end = _get_value_range(text, label)[1]
    field = _VALUE_FIELD.search(text, label_end, label_end + _MAX_INLINE_BYTES)
    if field and not _RECORD_BOUNDARY.search(text, label_end, field.start()):
        fields = [_VALUE_FIELD.match(text, field.start())]
    else:
        fields = [_VALUE_FIELD.search(text, record_start, start)]
    if not any(fields) and (line := find_line(text, start)):
        fields = [_VALUE_FIELD.match(text, sibling.start, sibling.end) for sibling in _iter_sibling_lines(text, line)]
    return _select_secrets(text, name_kind, fields), end


def _match_child_value(text: bytes, parent_name: bytes, child: _IndentedLine) -> re.Match[bytes] | None:
    """Match a `value` field or, in a mapping such as `passwords`, any entry that is not metadata."""
    entry = is_secret_collection(parent_name) and _ENTRY.match(text, child.start, child.end)
    if entry and not is_metadata_field(entry["name"]):
        return entry
    return _VALUE_FIELD.match(text, child.start, child.end)


def _find_child_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the block scalar, list items or `value` field under the name that ends at `end`."""
    name = text[find_name_start(text, start) : end]
    name_kind = classify_field_name(name)
    if not name_kind or not (opening := _BLOCK_OPENING.match(text, end, end + _MAX_INLINE_BYTES)):
        return [], end
    items = []
    offset = opening.end()
    while opening["list"] and (item := _QUOTED_ITEM.match(text, offset)):
        items.append(item)
        offset = item.end()
    if items:
        return [item.span("quoted") for item in items if is_probable_secret(name_kind, item["quoted"])], offset
    line = find_line(text, start)
    if not line or text[opening.end() : line[1]].strip():
        closing = text.find(b"}", offset, offset + _MAX_INLINE_BYTES)
        return _select_secrets(text, name_kind, [*_VALUE_FIELD.finditer(text, offset, max(offset, closing))]), end
    if opening["scalar"]:
        children = list(_iter_child_lines(text, line))
        # A block with several words or assignments on a line is a file, to which the other rules apply.
        is_value = len(children) == 1 or not any(
            re.search(rb"[ :]|=[^=]", text[child.start : child.end]) for child in children
        )
        if not (children and is_value and is_secret_value(name_kind, text[children[0].start : children[0].end])):
            return [], end
        return [(child.start, child.end) for child in children if child.start < child.end], children[-1].end
    ranges = []
    column = None
    for index, child in enumerate(_iter_child_lines(text, line)):
        column = column or child.column
        if item := _LINE_ITEM.fullmatch(text, child.start, child.end):
            span = get_literal_range(item)
            if (
                child.column == column
                and not item[0].endswith(b":")
                and is_probable_secret(name_kind, text[slice(*span)])
            ):
                ranges.append(span)
                end = child.end
                continue
        elif child.column == column and not child.is_item:
            ranges += _select_secrets(text, name_kind, [_match_child_value(text, name, child)])
        if index >= _MAX_SIBLING_LINES:
            break
    return ranges, end


def _find_manifest_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the entries of the `data` and `stringData` mappings of the Kubernetes Secret whose `kind` is at `start`."""
    if not (line := find_line(text, start)):
        return [], end
    kind_line = _parse_line(text, line)
    preceding_lines = iter_preceding_lines(text, line[0], max(min_offset, line[0] - 16 * _MAX_MANIFEST_BYTES))
    ranges = []
    for lines in (preceding_lines, iter_following_lines(text, line[1])):
        for other_line in lines:
            other = _parse_line(text, other_line)
            end = max(end, other_line[0])
            if other.column > kind_line.column and other.start < other.end:
                continue
            if other.column != kind_line.column or _SECRET_MANIFEST.match(text, other.start) or other.is_item:
                break
            if re.match(rb'"?(?:data|stringData)"?:', text[other.start : other.start + 14]):
                entries = (_ENTRY.match(text, child.start, child.end) for child in _iter_child_lines(text, other_line))
                spans = [
                    get_literal_range(entry)
                    for entry in entries
                    if entry and not PUBLIC_SECRET_ENTRY.search(entry["name"])
                ]
                ranges += [
                    (start, end) for start, end in spans if end - start >= 4 and not is_dummy_value(text[start:end])
                ]
    return ranges, end


_FIELD_OPERATOR = rf"(?:{QUOTE})?{WHITESPACE}*(?:=>|[:=>]){WHITESPACE}*"
_LABEL_TEXT = rf"""(?:{QUOTE}(?:[\w ./#:@\[=-]|=\\*["'])*?|[\w./-]*?)"""
_LABEL_END = r"""(?: [\w ]*)?(?:\\*["'`]|[\]<,\r\n]|\\+[rn]|$)"""
_LABEL_KEYWORD = rf"(?:{COMMON_KEYWORD}\w*|_KEY\w*|-[kK]ey|_PAT|key[0-9]|ssn|cv[vc]|SecureString)"

RECORD_RULES = (
    # name: DB_PASSWORD, with a sibling `value`
    LayoutRule(
        rf"({LABEL_FIELDS}){_FIELD_OPERATOR}{_LABEL_TEXT}{_LABEL_KEYWORD}{_LABEL_END}",
        _find_sibling_values,
    ),
    LayoutRule(
        rf"([nN]ame|[kK]ey){_FIELD_OPERATOR}(?:{QUOTE})?[\w.-]*?"
        rf"(?:{SESSION_COOKIE}|(?i:authorization|cookie)){_LABEL_END}",
        _find_sibling_values,
    ),
    LayoutRule(rf"(?:\b|is_?|\\[nt])({SENSITIVE_FLAG}){_FIELD_OPERATOR}[tT]rue", _find_sibling_values),
    # password: |
    LayoutRule(
        rf"({SPECIFIC_NAME})(?:{QUOTE} \{{|(?:{QUOTE})?{HORIZONTAL_SPACE}*[:=]{HORIZONTAL_SPACE}*"
        rf"(?:[|>][+-]?{LINE_BREAK}|<<|[\[{{]|\({WHITESPACE}*{QUOTE}|{LINE_BREAK}))",
        _find_child_values,
    ),
    LayoutRule(rf"(kind){_FIELD_OPERATOR}(?:{QUOTE})?Secret\b", _find_manifest_values),
)
