"""The rule for base64 that decodes to text with a secret."""

import re
from base64 import b64decode
from collections.abc import Callable
from functools import partial

from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.rules.base import LayoutRule
from agenttrace.privacy.rules.heuristics import looks_like_password

# The encoding of three ASCII characters. Four such groups in a row are rare in identifiers, hashes and binary data.
_ASCII_GROUP = r"[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][\w+/-]"
_ENCODED_TEXT = re.compile(
    rb"(?:[A-Za-z0-9+/]{60,76}\r?\n[ \t]*+(?=[A-Za-z0-9+/]++={0,2}+(?![^\r\n])))*+[\w+/-]*+={0,2}"
)
_USER_AND_PASSWORD = re.compile(rb"[\w.@-]{1,64}:([^\s:/]{6,200})\n?")
_HEX_ID = re.compile(rb"[0-9a-f-]+")


def build_base64_rule(contains_secret: Callable[[bytes], bool]) -> LayoutRule:
    """Return a rule that masks encoded text if `contains_secret` is true of it, or if it is `user:password`."""
    return LayoutRule(
        rf"(?:^|[^\w+/.-]|\\[nt])((?:{_ASCII_GROUP}){{4}})", partial(_find_encoded_secret, contains_secret)
    )


def _find_encoded_secret(
    contains_secret: Callable[[bytes], bool], text: bytes, min_offset: int, start: int, end: int
) -> tuple[list[ByteRange], int]:
    encoded = _ENCODED_TEXT.match(text, start)
    assert encoded
    characters = encoded[0].translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
    # A truncated encoding can end with a single character, which encodes no complete byte.
    decoded = b64decode(characters[: len(characters) - (len(characters) % 4 == 1)] + b"==")
    login = _USER_AND_PASSWORD.fullmatch(decoded)
    is_login = login and looks_like_password(login[1]) and not _HEX_ID.fullmatch(login[1])
    return [encoded.span()] if is_login or contains_secret(decoded) else [], encoded.end()
