"""Codecs for JSON and URL escapes that record how a value was escaped and can reproduce that style exactly."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

type EscapeForm = str | int
"""How a character is written: "raw", "short" (`\\n`, or `+` in a form body), or an int for a hex escape.

Bit i of the int is set if hex digit i is uppercase.
"""

type EscapeStyle = dict[str, Any]
"""How a value was escaped. This is a stored format.

- `codec`: the codec's name. If it is the only key, the codec's default forms apply.
- A character class: the `EscapeForm` of that class.
- `odd`: `[index, class, form]` for each character that deviates from the form of its class.
"""

_UTF8_CHARACTER = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x00-\xff]"
_UPPERCASE_HEX = 0xFF
_MIN_BULK_DECODE_BYTES = 4096
_DECODE_CHUNK_BYTES = 1024 * 1024


class EscapeCodec(ABC):
    name: str
    escape_pattern: re.Pattern[bytes]
    character_pattern: re.Pattern[bytes]
    literal_pattern: re.Pattern[bytes]
    """Matches text that is not escaped by default."""
    short_escapes: Mapping[bytes, bytes]
    default_forms: Mapping[str, EscapeForm]
    """The form of each character class that is escaped by default."""

    @abstractmethod
    def decode(self, raw: bytes) -> bytes:
        """Unescape `raw`. Invalid escapes are left unchanged."""

    @abstractmethod
    def classify_character(self, char: bytes) -> str:
        """Return the class of `char`, which is "plain" for a character that encoders do not normally escape."""

    @abstractmethod
    def _encode_hex(self, char: bytes, uppercase_mask: int) -> bytes: ...

    def iter_raw_offsets(self, raw: bytes, offsets: Iterable[int]) -> Iterator[int]:
        """Convert ascending `offsets` into the decoded text to offsets into `raw`."""
        escapes = self.escape_pattern.finditer(raw)
        escape = next(escapes, None)
        shift = 0
        for offset in offsets:
            # Skip a long range with a single decode. It can safely end at a space, which no escape contains.
            while escape and (space := raw.rfind(b" ", escape.start() + _MIN_BULK_DECODE_BYTES, offset + shift)) > 0:
                skipped = raw[escape.start() : space]
                shift += len(skipped) - len(self.decode(skipped))
                escapes = self.escape_pattern.finditer(raw, space)
                escape = next(escapes, None)
            while escape and escape.start() - shift < offset:
                length = len(escape[0])
                shift += length - (1 if length <= 3 else len(self.decode(escape[0])))
                escape = next(escapes, None)
            yield offset + shift

    def detect_style(self, raw: bytes) -> EscapeStyle:
        """Return the style for which `encode(decode(raw), style) == raw`."""
        style: EscapeStyle = {"codec": self.name}
        text = self.decode(raw)
        if self.encode(text, style) == raw:
            return style
        encoded_chars = re.findall(self.escape_pattern.pattern + b"|" + self.character_pattern.pattern, raw)
        chars = self.character_pattern.findall(text)
        for char, encoded in zip(chars, encoded_chars, strict=True):
            if (char_class := self.classify_character(char)) != "plain":
                form = self._detect_form(char, encoded)
                # A form of 0 may come from an escape without the digits a-f, so a later hex escape overrides it.
                if char_class not in style or (style[char_class] == 0 and isinstance(form, int)):
                    style[char_class] = _UPPERCASE_HEX if isinstance(form, int) and form else form
        style["odd"] = [
            [index, self.classify_character(char), self._detect_form(char, encoded)]
            for index, (char, encoded) in enumerate(zip(chars, encoded_chars, strict=True))
            if self._encode_character(char, style.get(self.classify_character(char))) != encoded
        ]
        return style

    def encode(self, text: bytes, style: EscapeStyle) -> bytes:
        if len(style) == 1 and self.literal_pattern.fullmatch(text):
            return text
        # `text` may differ from the recorded value. Keying by class prevents a form that is invalid for a character.
        overrides = {(index, char_class): form for index, char_class, form in style.get("odd", ())}
        encoded_chars = []
        for index, char in enumerate(self.character_pattern.findall(text)):
            char_class = self.classify_character(char)
            form = overrides.get((index, char_class), style.get(char_class))
            encoded_chars.append(self._encode_character(char, form))
        return b"".join(encoded_chars)

    def _detect_form(self, char: bytes, encoded: bytes) -> EscapeForm:
        if encoded == char:
            return "raw"
        if encoded == self.short_escapes.get(char):
            return "short"
        digits = encoded.translate(None, b"\\u%").decode()
        return sum(1 << index for index, digit in enumerate(digits) if digit.isupper())

    def _encode_character(self, char: bytes, form: EscapeForm | None) -> bytes:
        if form is None:
            form = self.default_forms.get(self.classify_character(char), "raw")
        if form == "raw":
            return char
        if isinstance(form, int):
            return self._encode_hex(char, form)
        return self.short_escapes.get(char) or self._encode_hex(char, 0)


def _apply_case(digits: str, uppercase_mask: int) -> str:
    return "".join(digit.upper() if uppercase_mask >> index & 1 else digit for index, digit in enumerate(digits))


_JSON_SHORT_ESCAPES = {
    b'"': b'\\"',
    b"\\": b"\\\\",
    b"/": b"\\/",
    b"\b": b"\\b",
    b"\f": b"\\f",
    b"\n": b"\\n",
    b"\r": b"\\r",
    b"\t": b"\\t",
}
_JSON_CHARACTERS_BY_ESCAPE = {escape: char for char, escape in _JSON_SHORT_ESCAPES.items()}
_decode_json_string = msgspec.json.Decoder(str).decode


class _JsonEscapeCodec(EscapeCodec):
    name = "json"
    escape_pattern = re.compile(
        rb'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
    )
    character_pattern = re.compile(_UTF8_CHARACTER)
    literal_pattern = re.compile(rb'[^"\\\x00-\x1f]*')
    short_escapes = _JSON_SHORT_ESCAPES
    default_forms = dict.fromkeys(("quote", "backslash", "control"), "short")

    def decode(self, raw: bytes) -> bytes:
        if b"\\" not in raw:
            return raw
        # The decoder does not release the GIL, so split large input. No escape contains a space.
        middle = len(raw) // 2
        if middle > _DECODE_CHUNK_BYTES and (space := raw.find(b" ", middle, middle + _DECODE_CHUNK_BYTES)) > 0:
            return self.decode(raw[:space]) + self.decode(raw[space:])
        try:
            return _decode_json_string(b'"%b"' % raw).encode()
        except ValueError:
            return self.escape_pattern.sub(self._decode_escape, raw)

    @staticmethod
    def _decode_escape(escape: re.Match[bytes]) -> bytes:
        if char := _JSON_CHARACTERS_BY_ESCAPE.get(escape[0]):
            return char
        code_units = bytes.fromhex(escape[0].replace(b"\\u", b"").decode())
        return code_units.decode("utf-16-be", "surrogatepass").encode(errors="surrogatepass")

    def classify_character(self, char: bytes) -> str:
        if char >= b"\x80":
            return "wide"
        return "control" if char < b" " else {b'"': "quote", b"\\": "backslash", b"/": "slash"}.get(char, "plain")

    def _encode_hex(self, char: bytes, uppercase_mask: int) -> bytes:
        try:
            code_units = char.decode(errors="surrogatepass").encode("utf-16-be", "surrogatepass")
        except UnicodeDecodeError:
            return char
        digits = _apply_case(code_units.hex(), uppercase_mask)
        return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4)).encode()


class _FormEscapeCodec(EscapeCodec):
    name = "form"
    escape_pattern = re.compile(rb"%[0-9a-fA-F]{2}|\+")
    character_pattern = re.compile(rb"[\x00-\xff]")
    literal_pattern = re.compile(rb"[\w.-]*")
    short_escapes = MappingProxyType({b" ": b"+"})
    default_forms = MappingProxyType({"space": "short", "reserved": _UPPERCASE_HEX})

    def decode(self, raw: bytes) -> bytes:
        return unquote_to_bytes(raw.replace(b"+", b" "))

    def classify_character(self, char: bytes) -> str:
        return "space" if char == b" " else "plain" if self.literal_pattern.fullmatch(char) else "reserved"

    def _encode_hex(self, char: bytes, uppercase_mask: int) -> bytes:
        return b"%" + _apply_case(char.hex(), uppercase_mask).encode()


JSON_CODEC = _JsonEscapeCodec()
FORM_CODEC = _FormEscapeCodec()
CODECS_BY_NAME = {codec.name: codec for codec in (JSON_CODEC, FORM_CODEC)}
