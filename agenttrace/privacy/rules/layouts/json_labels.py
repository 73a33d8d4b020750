"""Location of the JSON values whose own key does not show that they are secrets.

These are numbers, and strings that are named by a sibling field, a parent field, a preceding item or a header row.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from agenttrace.privacy.escapes import JSON_CODEC
from agenttrace.privacy.patterns import PatternSetSearch, compile_pattern_set
from agenttrace.privacy.rules.heuristics import (
    NUMBERED_WORD,
    is_probable_secret,
    is_strong_password,
    looks_like_password,
)
from agenttrace.privacy.rules.names import (
    LABEL_FIELDS,
    PUBLIC_SECRET_ENTRY,
    SENSITIVE_FLAG,
    SESSION_COOKIE,
    SPECIFIC_NAME,
    VALUE_FIELDS,
    classify_field_name,
    convert_label_to_name,
    is_metadata_field,
    is_secret_collection,
)
from agenttrace.privacy.syntax.json_documents import JSON_STRING_CONTENT

_TOKEN = re.compile(rb'[\[\]{}]|"(%b)(?:"(\s*+:)?|\\?\Z)|([\w.+-]++)' % JSON_STRING_CONTENT)
_LABEL_FIELD = re.compile(rf"\w{{0,20}}{LABEL_FIELDS}".encode())
_VALUE_FIELD = re.compile(VALUE_FIELDS.encode())
_SENSITIVE_FIELD = re.compile(rf"(?:is_?)?{SENSITIVE_FLAG}".encode())
_MAX_LABEL_BYTES = 200


class LabelledValue(NamedTuple):
    name: bytes
    """The field name under which to scan the value."""
    start: int
    end: int
    is_number: bool


class _Scalar(NamedTuple):
    key: bytes
    start: int
    end: int
    is_string: bool


@dataclass(slots=True)
class _Container:
    key: bytes
    is_list: bool
    scalars: list[_Scalar] = field(default_factory=list)
    column_names: dict[int, bytes] = field(default_factory=dict)
    """The secret columns by index, if a child or an earlier sibling is a header row."""
    data_entries: list[_Scalar] = field(default_factory=list)
    """The members of its `data` and `stringData` children."""


@cache
def _compile_prefilter() -> PatternSetSearch:
    """Return a search for what any of the layouts needs. Its quotes are unescaped, so it ignores nested documents."""
    label = rf"{SPECIFIC_NAME}|[_-][kK]ey|key[0-9]|-[pP]|{SESSION_COOKIE}|(?i:authorization|cookie)|Secret|SecureString"
    return compile_pattern_set(
        [
            rf"""(?:{label})(?:[\w \]']|\\"\])*"\s*(?:[,\]}}]|:\s*[\[{{0-9])""",
            rf'{SENSITIVE_FLAG}"\s*:\s*true',
            r"[:,\[]\s*[2-6][0-9]{13}",
        ]
    )


def iter_labelled_values(data: bytes, start: int, end: int) -> Iterator[LabelledValue]:
    """Yield the candidates in the document between `start` and `end`, in no particular order."""
    if not _compile_prefilter()(data[start:end]):
        return
    stack = [_Container(b"", True)]
    key = b""
    for token in _TOKEN.finditer(data, start, end):
        container = stack[-1]
        key = container.key if container.is_list else key
        if token[2]:
            key = JSON_CODEC.decode(token[1][-_MAX_LABEL_BYTES:])
        elif token.lastindex:
            container.scalars.append(_Scalar(key, *token.span(token.lastindex), token.lastindex == 1))
        elif token[0] in b"[{":
            stack.append(_Container(key, token[0] == b"[", column_names=container.column_names))
        elif len(stack) > 1:
            yield from _close_container(data, stack)
    while len(stack) > 1:  # The document is truncated.
        yield from _close_container(data, stack)


def _close_container(data: bytes, stack: list[_Container]) -> Iterator[LabelledValue]:
    container = stack.pop()
    if container.key in (b"data", b"stringData"):
        stack[-1].data_entries += container.scalars
    names = _name_items(data, container, stack[-1]) if container.is_list else _name_members(data, container)
    for scalar in (*container.scalars, *container.data_entries):
        if scalar.is_string and scalar in names:
            yield LabelledValue(names[scalar], scalar.start, scalar.end, False)
        elif not scalar.is_string and scalar.end - scalar.start >= 3 and data[scalar.start : scalar.end].isdigit():
            yield LabelledValue(names.get(scalar, scalar.key), scalar.start, scalar.end, True)


def _read_label(data: bytes, scalar: _Scalar) -> bytes:
    """Return the field name that the string `scalar` is equivalent to, or b"" if it does not name a secret."""
    if not scalar.is_string or scalar.end - scalar.start > _MAX_LABEL_BYTES:
        return b""
    return convert_label_to_name(JSON_CODEC.decode(data[scalar.start : scalar.end]))


def _is_value_member(data: bytes, scalar: _Scalar, parent_key: bytes) -> bool:
    """Return whether `scalar`, a member of an object that is about a secret, may be that secret."""
    if _VALUE_FIELD.fullmatch(scalar.key):
        return True
    value = data[scalar.start : min(scalar.end, scalar.start + _MAX_LABEL_BYTES)]
    is_secret = looks_like_password if is_secret_collection(parent_key) else is_strong_password
    return is_secret(value) and not (is_metadata_field(scalar.key) or classify_field_name(scalar.key))


def _name_members(data: bytes, container: _Container) -> dict[_Scalar, bytes]:
    """Return the effective name of each member that a sibling or the object's own key identifies as a secret."""
    names = {}
    if container.data_entries and any(
        scalar.key == b"kind" and data[scalar.start : scalar.end] == b"Secret" for scalar in container.scalars
    ):
        names = {entry: b"password" for entry in container.data_entries if not PUBLIC_SECRET_ENTRY.search(entry.key)}
    labels = [container.key if classify_field_name(container.key) else b""]
    for scalar in container.scalars:
        value = data[scalar.start : min(scalar.end, scalar.start + _MAX_LABEL_BYTES)]
        if value == b"SecureString" or (value == b"true" and _SENSITIVE_FIELD.fullmatch(scalar.key)):
            labels.append(b"secret")
        elif _LABEL_FIELD.fullmatch(scalar.key):
            labels.append(_read_label(data, scalar))
    if label := min(filter(None, labels), key=lambda name: classify_field_name(name) or 0, default=b""):
        names |= {scalar: label for scalar in container.scalars if _is_value_member(data, scalar, container.key)}
    return names


def _name_items(data: bytes, container: _Container, parent: _Container) -> dict[_Scalar, bytes]:
    """Return the effective name of each item that the list's key, a header row or the previous item identifies."""
    names = {}
    header = {}
    previous_label = b""
    for index, scalar in enumerate(container.scalars):
        label = _read_label(data, scalar)
        value = data[scalar.start : scalar.end]
        name = previous_label or container.key
        name_kind = classify_field_name(name)
        if index in container.column_names and not label:
            names[scalar] = container.column_names[index]
        elif name_kind and not NUMBERED_WORD.fullmatch(value) and is_probable_secret(name_kind, value):
            names[scalar] = name
        elif label:
            header[index] = label
        previous_label = b"password" if value in (b"-p", b"-P") else label
    is_header = container.key in (b"columns", b"headers", b"header", b"fields") or parent.is_list
    if header and is_header and not names and all(scalar.is_string for scalar in container.scalars):
        parent.column_names = header
    return names
