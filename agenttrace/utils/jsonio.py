"""JSON encoding, and decoding that tolerates what real clients send: huge integers, NaN and lone surrogates."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    """Parse JSON, or raise ValueError. Every string in the result is valid Unicode, so it can be stored."""
    try:
        return _decode(data)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    except ValueError:
        return _loads_leniently(data if isinstance(data, str) else bytes(data).decode(errors="replace"))


def _loads_leniently(text: str) -> Any:
    try:
        # The round trip through UTF-16 turns each lone surrogate into U+FFFD.
        normalized = json.dumps(json.loads(text, strict=False), ensure_ascii=False)
        return json.loads(normalized.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def dumps(value: object) -> bytes:
    return _encode(value)


def dumps_canonical(value: object) -> bytes:
    """Return JSON that is identical for equal values, regardless of their original key order and escaping."""
    return _encode_sorted(value)
