"""Builds chat requests of realistic sizes, with source code from the standard library as their text."""

import json
import random
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from tests.support.provider_payloads import encode_compact_json

_SOURCE_TEXT = "\n".join(path.read_text() for path in sorted(Path(json.__file__).parents[1].glob("[a-t]*.py")))
_serial_numbers = count()
_rng = random.Random(0)


def generate_text(length: int) -> str:
    """Return `length` characters of source code, prefixed with a serial number that makes the text unique."""
    start = _rng.randrange(len(_SOURCE_TEXT) - length)
    return f"{next(_serial_numbers)}\n{_SOURCE_TEXT[start : start + length]}"


def encode_message(content: object, role: str = "user") -> bytes:
    return encode_compact_json({"role": role, "content": content})


def encode_chat_request(messages: Iterable[bytes], *, stream: bool = False) -> bytes:
    options = b'"stream":true,' if stream else b""
    return b'{"model":"gpt-4o-mini",%b"messages":[%b]}' % (options, b",".join(messages))


def build_small_request() -> bytes:
    """Return a unique request of about 1 KB."""
    return encode_chat_request([encode_message(generate_text(800))])


def build_tool_messages(response_body: bytes, result_length: int) -> list[bytes]:
    """Return the assistant message of `response_body`, and a generated result for its first tool call."""
    message = json.loads(response_body)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": generate_text(result_length)}
    return [encode_compact_json(message), encode_compact_json(result)]
