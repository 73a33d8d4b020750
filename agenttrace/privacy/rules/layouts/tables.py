"""Rules for tables in which a column header or a row's first cell names a secret, and for SQL `INSERT` statements."""

import re
from collections.abc import Iterable, Iterator

from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.rules.base import LINE_BREAK, QUOTE, WHITESPACE, LayoutRule, build_non_ascii_pattern
from agenttrace.privacy.rules.heuristics import (
    is_generated_key,
    is_probable_secret,
    is_secret_value,
    is_strong_password,
    looks_like_password,
)
from agenttrace.privacy.rules.layouts.lines import (
    MARGIN_PATTERN,
    find_line,
    iter_following_lines,
    iter_preceding_lines,
    trim_line,
)
from agenttrace.privacy.rules.names import (
    COMMON_KEYWORD,
    SPECIFIC_NAME,
    VALUE_FIELDS,
    SecretNameKind,
    classify_field_name,
)

type _Row = list[ByteRange]

_ALIGNMENT = b"  "
# For each delimiter, in order of precedence, a pattern that matches one cell and the delimiter after it.
_CELL_PATTERNS = {
    **{bar.encode(): re.compile(rf"((?:\\\||.)*?)(?:(?:{re.escape(bar)}){{1,2}}|$)".encode()) for bar in "│|"},
    **{char.encode(): re.compile(rf'( *+"(?:[^"]|"")*+"|[^{char}]*+)(?:{char}|$)'.encode()) for char in "\t,;"},
    _ALIGNMENT: re.compile(rb"(?<![^ ])((?:[^ ]| (?=[^ ]))++)"),
}
_WORD = re.compile(rb"\S+")
_RULE_LINE = re.compile(rb"(?:[-=+|: \t]|\xe2[\x94\x95][\x80-\xbf])++")
_COLUMN_NAME = re.compile(rb"[+-]? *(?:[A-Za-z_#(\x80-\xff][\w \x80-\xff./#()%?-]{0,40})?")
_VALUE_COLUMN = re.compile(rf"(?:\w+[_ ])?(?:{VALUE_FIELDS}|(?i:wert|valor|valeur))".encode())
_MIN_RULE_BYTES = 3
_MAX_NAME_COLUMNS = 3


def _trim_cell(text: bytes, start: int, end: int) -> ByteRange:
    """Return the range of a cell without its padding, quotes and Markdown emphasis."""
    cell = text[start:end]
    start += len(cell) - len(cell.lstrip())
    cell = cell.strip()
    for mark in (b"**", b"`", b'"', b"'"):
        if len(cell) >= 2 * len(mark) and cell.startswith(mark) and cell.endswith(mark):
            start += len(mark)
            cell = cell[len(mark) : -len(mark)]
    return start, start + len(cell)


def _split_row(text: bytes, line: ByteRange, delimiter: bytes) -> _Row:
    start, end = line
    cells = []
    for cell in _CELL_PATTERNS[delimiter].finditer(text[start:end]):
        cells.append(_trim_cell(text, start + cell.start(1), start + cell.end(1)))
        if start + cell.end(1) == end:
            break
    return cells


def _iter_rows(
    text: bytes, lines: Iterable[ByteRange], delimiter: bytes, has_margin: bool, column_count: int
) -> Iterator[tuple[int, _Row]]:
    """Yield the start and the cells of each of `lines`, skipping horizontal rules, until one is not a row."""
    for line in lines:
        start, end = trim_line(text, *line, has_margin)
        if end - start >= _MIN_RULE_BYTES and _RULE_LINE.fullmatch(text, start, end):
            continue
        row = _split_row(text, (start, end), delimiter)
        # A value that fills its column leaves only one space before the next.
        if delimiter == _ALIGNMENT and len(row) < column_count:
            words = [word.span() for word in _WORD.finditer(text, start, end)]
            row = words if len(row) > 1 and len(words) == column_count else row
        # An aligned row has no cell for an empty value.
        if len(row) < 2 or (len(row) != column_count and delimiter != _ALIGNMENT):
            return
        yield start, row


def _align_row(line_start: int, row: _Row, header_start: int, header: _Row) -> _Row:
    """Return the cell of `row` that overlaps each cell of `header`, or an empty range if there is none."""
    shift = line_start - header_start
    cells = iter(row)
    cell = next(cells, None)
    aligned = []
    for start, end in header:
        while cell and cell[1] <= start + shift:
            cell = next(cells, None)
        aligned.append(cell if cell and cell[0] < end + shift else (0, 0))
    return aligned


def _is_header(text: bytes, row: _Row) -> bool:
    cells = [text[start:end].replace(b"#", b"") for start, end in row]
    return all(
        _COLUMN_NAME.fullmatch(cell) and (classify_field_name(cell) or not looks_like_password(cell)) for cell in cells
    )


def _classify_cell(cell: bytes) -> SecretNameKind | None:
    is_name = _COLUMN_NAME.fullmatch(cell.lstrip(b"/")) and cell.count(b" ") < 4
    name_kind = classify_field_name(cell) if is_name else None
    # `/prod/db/password` is a parameter's name, whereas `/passwords/new` is a route.
    return None if name_kind is SecretNameKind.QUALIFIED and cell.startswith(b"/") else name_kind


def _iter_named_cells(cells: list[bytes], value_column: int | None, is_wide: bool) -> Iterator[int]:
    """Yield the index of each secret that one of the row's first cells names.

    If the table `is_wide` and has no `value_column`, the cell after a name is rarely its value.
    """
    for index, cell in enumerate(cells[:-1][:_MAX_NAME_COLUMNS]):
        if cell.lower() == b"pass" or not (name_kind := _classify_cell(cell)):  # In a row, `pass` is a test result.
            continue
        if value_column is not None and value_column > index:
            if is_secret_value(name_kind, cells[value_column]):
                yield value_column
        elif is_probable_secret(name_kind, value := cells[index + 1]) and (
            not is_wide
            or is_generated_key(value)
            or (name_kind is SecretNameKind.PASSWORD and is_strong_password(value))
        ):
            yield index + 1


def _find_table_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the secrets in the table that has a name at `start`."""
    if not (line := find_line(text, start)):
        return [], end
    has_margin = bool(MARGIN_PATTERN.match(text, line[0], start + 1))
    content = trim_line(text, *line, has_margin)
    stripped_line = text[slice(*content)].strip()
    delimiter = next((delimiter for delimiter in _CELL_PATTERNS if delimiter in stripped_line), None)
    if not delimiter or len(named_row := _split_row(text, content, delimiter)) < 2:
        return [], line[1]
    layout = delimiter, has_margin, len(named_row)
    preceding = list(_iter_rows(text, iter_preceding_lines(text, line[0], min_offset), *layout))[::-1]
    rows = [*preceding, (content[0], named_row), *_iter_rows(text, iter_following_lines(text, line[1]), *layout)]
    table_end = max(line[1], rows[-1][1][-1][1])
    header_index = next((index for index in range(len(preceding) + 1) if _is_header(text, rows[index][1])), None)
    header_start, header = (0, []) if header_index is None else rows.pop(header_index)
    names = [text[start:end] for start, end in header]
    column_kinds = {index: kind for index, name in enumerate(names) if (kind := _classify_cell(name))}
    value_column = next((index for index, name in enumerate(names) if _VALUE_COLUMN.fullmatch(name)), None)
    # Indented code and word lists also have these delimiters, so there a plain word is not a secret.
    is_ambiguous = delimiter in b",;" and delimiter + b" " in stripped_line
    is_column_secret = is_probable_secret if is_ambiguous else is_secret_value
    ranges = []
    for line_start, unaligned_row in rows:
        is_aligned = not header or len(unaligned_row) == len(header)
        row = unaligned_row if is_aligned else _align_row(line_start, unaligned_row, header_start, header)
        cells = [text[start:end] for start, end in row]
        if line_start > header_start:
            ranges += [row[index] for index, kind in column_kinds.items() if is_column_secret(kind, cells[index])]
        ranges += [row[index] for index in _iter_named_cells(cells, value_column, len(header) > _MAX_NAME_COLUMNS)]
    return ranges, table_end


_INSERT_COLUMNS = re.compile(rb"(?i)[^()]{1,200}\(([^()]{1,2000})\)\s*VALUES")
_SQL_VALUE = re.compile(
    rb"\s*+(?:N?'((?:[^'\\\n]|''|\\.){0,8000}+)'|((?:[^,()'\n]|\([^()\n]{0,200}+\)){0,200}+))\s*+[,)]"
)
_SQL_ROW_START = re.compile(rb"[\s,]*+(?:[0-9]++[\t:-]\s*+|\+\s*+)?\(")


def _find_inserted_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the values that the `INSERT` statement at `start` assigns to secret columns."""
    if not (columns := _INSERT_COLUMNS.match(text, end)):
        return [], end
    kinds = [classify_field_name(name) for name in columns[1].split(b",")]
    ranges: list[ByteRange] = []
    offset = columns.end()
    while any(kinds) and (row_start := _SQL_ROW_START.match(text, offset)):
        offset = row_start.end()
        for kind in kinds:
            if not (value := _SQL_VALUE.match(text, offset)):
                return ranges, offset
            offset = value.end()
            if kind and value[1] and is_secret_value(kind, value[1]):
                ranges.append(value.span(1))
    return ranges, offset


_BAR = rf"(?:\||{build_non_ascii_pattern('│')})"
_TAB = r"(?:\t|\\+t)"
_MARK = rf"(?:{QUOTE}|\*\*)?"
_LAST_CELL_START = rf"(?:{_BAR} *|[,;]|{_TAB}|[^\s\\]  +){_MARK}(?:[\w.-]+ ?)?"

_SHORT_NAME = rf"(?i:ssn|cvv|\bpin\b|kennwort|senha)|{build_non_ascii_pattern('密码', 'contraseña', 'пароль')}"

TABLE_RULES = (
    LayoutRule(rf"(?:\| *|,)(pass|PASS|[kK]ey|KEY)(?: *\||,\w|,{QUOTE}|{LINE_BREAK})", _find_table_values),
    LayoutRule(
        rf"({SPECIFIC_NAME}){_MARK}(?: *{_BAR}|{_TAB}|[,;]{_MARK}[^\s\\]|  +[^\s#=])",
        _find_table_values,
    ),
    LayoutRule(
        rf"{_LAST_CELL_START}((?:{COMMON_KEYWORD}|_KEY|{_SHORT_NAME})\w*){_MARK} *{LINE_BREAK}", _find_table_values
    ),
    LayoutRule(
        r"((?:INSERT|insert) (?:INTO|into)) ",
        _find_inserted_values,
        prefilter_pattern=rf"""({SPECIFIC_NAME})[\w ,`"\\]*\){WHITESPACE}*(?:VALUES|values)""",
    ),
)
