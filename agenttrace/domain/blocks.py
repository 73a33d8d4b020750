"""Blocks: the parts of a request (a history entry, the tools, the options), each masked, parsed and hashed once."""

import hashlib
import re
from binascii import b2a_base64
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_128_digest

from agenttrace.dialects import Dialect
from agenttrace.dialects.types import Message
from agenttrace.domain.tokens import estimate_tokens
from agenttrace.privacy import MaskResult
from agenttrace.utils import jsonio
from agenttrace.utils.runtime import yield_gil_if_large

OPTIONS_FIELD = ""
"""The pseudo-field for all members of a JSON body other than the history and the content fields."""
RAW_BODY_FIELD = "$body"
"""The only field of a body that is not parsed as a JSON object."""

# Identifies a reply in server-side history. It never appears in a request, so it is stored as a neutral `Message`.
_SERVER_REPLY_PREFIX = b'{"$reply":'
_decode_server_reply = msgspec.json.Decoder(dict[str, Message]).decode
# Strings are matched too, so that their content is skipped.
_STRING_OR_ZERO_FRACTION = re.compile(rb"""("[^"\\]*+(?:\\.[^"\\]*+)*+")|\.0(?=[,}\]])""")


class Block(Struct, gc=False):
    digest: str
    """The hash of `data`, which is its key in the artifact store."""
    data: bytes
    """The bytes that the client sent, masked."""
    match_hash: bytes
    """Equal for blocks whose differences cannot affect the model's reply."""
    message: Message | None = None
    content_hash: bytes = b""
    """Equal for blocks with the same content, ignoring what clients rewrite: ids, reasoning and outer whitespace."""
    dialogue_hash: bytes = b""
    """`content_hash`, but empty for a block without content, and for system text and tools, which handoffs replace."""
    outline_hash: bytes = b""
    """`dialogue_hash`, but also empty for tool results, which clients truncate."""
    role: str | None = None
    token_count: int = 0
    """An estimate."""
    mask_result: MaskResult | None = None
    """The values that masking replaced. Never stored."""
    checked_key: int = 0
    """The `cache_key` of the last `KnownSecrets` that was confirmed to match nothing in `data`."""


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compute_artifact_hash(data: bytes) -> str:
    """Return a 144-bit hash in base64, which is a third shorter than hex. Each hash is stored several times."""
    return b2a_base64(hashlib.sha256(data).digest()[:18], newline=False).decode()


def parse_block(dialect: Dialect, field: str, data: bytes, *, is_entry: bool = False) -> Block:
    """Parse the masked `data` of `field`. If `is_entry` is true, `data` is one element of the field's list."""
    if field == RAW_BODY_FIELD:
        return Block(compute_artifact_hash(data), data, xxh3_128_digest(data))
    if field and data.startswith(_SERVER_REPLY_PREFIX):
        return build_server_reply_block(_decode_server_reply(data)["$reply"])
    yield_gil_if_large(data)
    value = jsonio.loads(data)
    yield_gil_if_large(data)
    match_hash = xxh3_128_digest(jsonio.dumps_canonical(dialect.normalize_value(value, field or None)))
    yield_gil_if_large(data)
    if field == OPTIONS_FIELD:
        return Block(compute_artifact_hash(data), data, match_hash)
    message = dialect.parse_entry(value) if is_entry else dialect.parse_content_field(field, value)
    return _build_message_block(data, match_hash, message)


def build_server_reply_block(message: Message) -> Block:
    """Return a block for a message that is not in any request, such as a reply in server-side history."""
    data = jsonio.dumps({"$reply": message})
    return _build_message_block(data, xxh3_128_digest(data), message)


def is_server_reply(block: Block) -> bool:
    """Return whether `block` was built by `build_server_reply_block`."""
    return block.data.startswith(_SERVER_REPLY_PREFIX)


def canonicalize_arguments(arguments: Any) -> bytes:
    """Return tool call arguments as canonical JSON, with 1.0 written as 1, as JavaScript clients resend it."""
    data = jsonio.dumps_canonical(arguments or {})
    return _STRING_OR_ZERO_FRACTION.sub(rb"\1", data) if b".0" in data else data


def extract_content(message: Message, canonicalize: Callable[[Any], bytes] = canonicalize_arguments) -> str:
    """Return the text of `message` without what clients rewrite. `canonicalize` encodes a tool call's arguments."""
    texts = [part.strip() for part in message.parts]
    texts += [tool_call.name + canonicalize(tool_call.arguments).decode() for tool_call in message.tool_calls]
    texts += [result.text.strip() for result in message.tool_results]
    if message.tools:
        texts.append(jsonio.dumps_canonical(message.tools).decode())
    return "".join(texts)


def compute_content_hash(message: Message, content: str) -> bytes:
    """Return the `Block.content_hash` of `message`, where `content` is the result of `extract_content`."""
    return xxh3_64_digest((message.role + "".join(message.media) + (message.reference or "") + content).encode())


def _build_message_block(data: bytes, match_hash: bytes, message: Message) -> Block:
    content = extract_content(message)
    role = message.role
    yield_gil_if_large(data)
    content_hash = compute_content_hash(message, content)
    dialogue_hash = content_hash if role != "system" and (content or any(message.media) or message.reference) else b""
    outline_hash = b"" if role == "tool" else dialogue_hash
    digest = compute_artifact_hash(data)
    token_count = estimate_tokens(content) + 3  # Each message has about 3 tokens of framing.
    return Block(digest, data, match_hash, message, content_hash, dialogue_hash, outline_hash, role, token_count)
