"""Rules for secrets that follow a caption: in HTML, XML, accessibility trees, multipart forms and escaped text."""

import re

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.rules.base import LINE_BREAK, QUOTE, WHITESPACE, LayoutRule, SecretRule
from agenttrace.privacy.rules.heuristics import is_probable_secret, is_secret_value
from agenttrace.privacy.rules.layouts.assignments import find_name_start
from agenttrace.privacy.rules.names import SPECIFIC_NAME, SecretNameKind, classify_field_name

_CAPTIONED_VALUE = re.compile(
    rb"""(?x) :?(?:</\w+>\s{0,80}){1,2}(?:<(?:td|dd|string|span|code|div|b)\b[^<>]{0,200}>){1,2}
      (?P<element>[^<>\n]{1,500})<
    | (?: >\s{0,80}<[vV]alue | (?:[ ]\w+="[^"<>]{0,200}"){1,3} )>
      (?P<content>[^<>\n]{1,500})</(?![abhpl]\d?>|label|span|div)
    | "(?:[ ]\[[^\]\n]{1,40}\]){1,4}:[ ]"? (?P<textbox>[^"\r\n]{1,500})
    | "(?:[ ]\w+="[^"<>]{0,200}"){0,3}>(?:\s{0,80}<value>)?
      (?P<entry>[^<>\n]{1,500})</(?:value|entry|string|prop|param|env)
    | ><!\[CDATA\[ (?P<cdata>[^\]\n]{1,500}) \]\]>
    | (?: (?:&quot;|%22) (?::[ ]?|%3A) (?:&quot;|%22) | %3D | \\= )
      (?P<escaped>(?:(?!%2[26C])[^\s&"'<>\\]){1,500})
    | =\{ (?P<odbc>[^{}\s]{1,200}) \};
    | "\r?\n\r?\n (?P<form_part>[^\r\n]{1,500}) \r?\n--"""
)


def _confirm_captioned_value(text: bytes, keyword_start: int, name_end: int) -> ByteRange | None:
    """Return the range of the secret in the next element, a text box or a multipart field, or None."""
    name_start = find_name_start(text, keyword_start)
    name_kind = classify_field_name(text[name_start:name_end])
    if not name_kind or not (match := _CAPTIONED_VALUE.match(text, name_end)):
        return None
    if match["content"] and not text.endswith((b"<", b":"), 0, name_start):
        return None
    assert match.lastindex
    # The next element may be another caption, except in a property list.
    is_ambiguous = match["odbc"] or match["escaped"] or (match["element"] and b"<string>" not in match[0])
    is_secret = is_probable_secret if is_ambiguous else is_secret_value
    return match.span(match.lastindex) if is_secret(name_kind, match[match.lastindex]) else None


_HTML_CELL = re.compile(rb"<t(?:r|h|(?P<data>d))\b[^<>]{0,200}+>(?:<(?:code|span|b)>)?\s*+(?P<content>[^<]*+)")
_MAX_HEADER_ROW_BYTES = 2000


def _find_column_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the values in the secret columns of the HTML table that has a header at `start`."""
    if (row_start := text.rfind(b"<tr", max(min_offset, start - _MAX_HEADER_ROW_BYTES), start)) < 0:
        return [], end
    table_end = text.find(b"</table", end)
    table_end = len(text) if table_end < 0 else table_end
    kinds_by_column: dict[int, SecretNameKind | None] = {}
    ranges = []
    column = 0
    for cell in _HTML_CELL.finditer(text, row_start, table_end):
        column = 0 if cell[0].startswith(b"<tr") else column + 1
        content = cell["content"].rstrip()
        if not cell["data"]:
            kinds_by_column[column] = classify_field_name(content)
        elif (name_kind := kinds_by_column.get(column)) and is_secret_value(name_kind, content):
            ranges.append((cell.start("content"), cell.start("content") + len(content)))
    return ranges, table_end


CAPTION_RULES = (
    LayoutRule(rf"({SPECIFIC_NAME})</th>", _find_column_values),
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"({SPECIFIC_NAME})(?:(?::?</\w+)?>{WHITESPACE}*<| \w+={QUOTE}[^<>\s]*>"
        rf"|{QUOTE}(?: \[|{LINE_BREAK}{{2}}|(?: \w+={QUOTE}\w*{QUOTE})*>)|=\{{[^\s{{}}]*\}};|&quot;:|%22%3A|%3D|\\+=)",
        _confirm_captioned_value,
    ),
)
