"""Location of JSON documents and their strings in arbitrary text, as byte ranges.

A JSON parser is unsuitable: it would drop duplicate keys and reject truncated input.
"""

import re
from collections.abc import Iterator

import msgspec

from agenttrace.privacy.matches import ByteRange

# `re` matches explicit ranges three times as fast as `[^"\\]`, and it does not release the GIL while matching.
_UNESCAPED = rb"[\x00-\t\x0b-!#-\[\]-\xff]*+"
_UNESCAPED_MULTILINE = rb"[\x00-!#-\[\]-\xff]*+"
JSON_STRING_CONTENT = rb"%b(?:\\.%b)*+" % (_UNESCAPED, _UNESCAPED)
"""The bytes between the quotes of a JSON string."""
_SCALAR = rb"(?:-?[0-9][0-9.eE+-]*+|true|false|null|NaN|-?Infinity)(?=\s*+(?:[,\]}]|\Z))"
_OBJECT_START = re.compile(rb'\{\s*+"%b"\s*+:' % JSON_STRING_CONTENT)
_ARRAY_START = re.compile(rb'\s*+\[(?=\s*+(?:[{"]|\[(?!redacted:)))')
_OPENING_BRACKET = rb"(?:\{|\[(?!redacted:))"
# Code or prose may follow the JSON, so a key matches only with its value, and a scalar only where JSON allows one.
_ITEM = rb'(?:"%b"\s*+:\s*+)?(?:(?=%b)|"%b(?:"(?!\s*+[:=])|\\?\Z)|%b)' % (
    JSON_STRING_CONTENT,
    _OPENING_BRACKET,
    JSON_STRING_CONTENT,
    _SCALAR,
)
_TOKEN_SEQUENCE = re.compile(rb"(?:\s*+(?:[\[{,]\s*+%b|%b|[\]}]))++" % (_ITEM, _OPENING_BRACKET))

# Inside a document, an unescaped newline does not terminate a string.
_MULTILINE_STRING_CONTENT = rb"%b(?:\\[\s\S]%b)*+" % (_UNESCAPED_MULTILINE, _UNESCAPED_MULTILINE)
JSON_MEMBER_PATTERN = re.compile(rb'"(%(s)b)(?:"\s*+:\s*+"(%(s)b))?(?:"|\\?\Z)' % {b"s": _MULTILINE_STRING_CONTENT})
"""A string (group 1), or a key (group 1) and its string value (group 2)."""

_OPAQUE_NAME = re.compile(
    rb"(?:\w*_)?signature|\w+Signature|encrypted_\w+|redacted(?:Content|_content)"
    rb"|b64_json|partial_image_b64|obfuscation"
    rb"|(?:\w*(?<!(?i:key))(?<!national)(?<!citizen)(?<!resident)(?<!secret)(?:_ids?|Ids?|ID)|ids?)(?<!key_id)"
)
_OPAQUE_VALUE = re.compile(rb"[\w+/=.:|#-]*")

_validate_json = msgspec.json.Decoder(msgspec.Raw).decode


def iter_json_ranges(text: bytes) -> Iterator[ByteRange]:
    """Yield the range of each JSON document in `text`, including truncated documents."""
    opening = _ARRAY_START.match(text) or _OBJECT_START.search(text)
    while opening:
        document = _TOKEN_SEQUENCE.match(text, opening.start())
        assert document
        yield document.span()
        opening = _OBJECT_START.search(text, document.end())


def is_single_json_object(data: bytes) -> bool:
    try:
        return data.startswith(b"{") and bool(_validate_json(data))
    except ValueError, RecursionError:
        return False


def is_opaque_field(name: bytes, value: bytes) -> bool:
    """Return whether the field is an id, or a value that the provider generated and will verify.

    The value must have an opaque format too: `"user_id": "ann@example.org"` is not opaque.
    """
    return len(name) < 60 and bool(_OPAQUE_NAME.fullmatch(name) and _OPAQUE_VALUE.fullmatch(value))
