"""Detection of a body's format, and a scan for each format.

The format is detected from the bytes, because the declared content type is often wrong.
"""

import re

from agenttrace.privacy.escapes import FORM_CODEC
from agenttrace.privacy.matches import SecretMatch, shift_matches
from agenttrace.privacy.scanner import SecretScanner

_MULTIPART_BOUNDARY = re.compile(rb"(--[!-~][ -~]{0,70})\r\n(?i:content-)")
_MULTIPART_FIELD_NAME = re.compile(rb'; name="([^"]*)"')
_FORM_BODY = re.compile(rb"(?:[\w.%\[\]+-]++=[\w.%~*+!/:@,'()=-]*+(?:&|\Z))++")
_FORM_FIELD = re.compile(rb"([^&=]+)=([^&]*)")
_TEXT_PREFIX = re.compile(rb'\s*(?:\[\s*)?\{\s*"|data:|event:')
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x1B)])
# The ratio in random data is 9%. A few stray control bytes must not exempt text from masking.
_MAX_CONTROL_BYTE_RATIO = 0.03


def scan_body(scanner: SecretScanner, data: bytes) -> list[SecretMatch]:
    """Scan `data` as a multipart body, a URL-encoded form, binary data or text, whichever it is."""
    if boundary := _MULTIPART_BOUNDARY.match(data):
        return _scan_multipart(scanner, data, boundary[1])
    if _FORM_BODY.fullmatch(data) and (b"&" in data or b"%" in data):
        return _scan_form(scanner, data)
    return scanner.scan_for_credentials(data) if _is_binary(data) else scanner.scan_stream(data)


def _is_binary(data: bytes) -> bool:
    if _TEXT_PREFIX.match(data):
        return False
    if len(data.translate(None, _CONTROL_BYTES)) >= len(data) * (1 - _MAX_CONTROL_BYTE_RATIO):
        return False
    try:
        data.decode()
    except UnicodeDecodeError:
        return True
    return False


def _scan_form(scanner: SecretScanner, data: bytes) -> list[SecretMatch]:
    matches: list[SecretMatch] = []
    for field in _FORM_FIELD.finditer(data):
        name, value = field.groups()
        matches += shift_matches(scanner.scan_escaped(FORM_CODEC, b"", name), field.start(1))
        value_matches = scanner.scan_escaped(FORM_CODEC, FORM_CODEC.decode(name), value)
        # If the client did not escape `value`, decoding has turned a literal `+` into a space. Scan the raw bytes too.
        if b"+" in value and not value_matches:
            value_matches = scanner.scan_for_credentials(value)
        matches += shift_matches(value_matches, field.start(2))
    return matches


def _scan_multipart(scanner: SecretScanner, data: bytes, boundary: bytes) -> list[SecretMatch]:
    matches: list[SecretMatch] = []
    delimiter = b"\r\n" + boundary
    offset = 0
    for part in data.split(delimiter):
        headers, separator, content = part.partition(b"\r\n\r\n")
        matches += shift_matches(scanner.scan_text(headers), offset)
        if _is_binary(content):
            content_matches = scanner.scan_for_credentials(content)
        else:
            name = _MULTIPART_FIELD_NAME.search(headers)
            content_matches = scanner.scan_field_value(name[1] if name else b"", content)
        matches += shift_matches(content_matches, offset + len(headers) + len(separator))
        offset += len(part) + len(delimiter)
    return matches
