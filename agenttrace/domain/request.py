"""Splits a request into masked blocks.

Agents resend their entire history with each call. The body is therefore split without decoding the history entries,
and an entry that has been seen before costs one hash and one cache lookup.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from agenttrace.dialects import Dialect, get_dialect_for_endpoint
from agenttrace.dialects.parse_limits import exceeds_parse_limits
from agenttrace.dialects.types import RequestOptions
from agenttrace.domain.blocks import OPTIONS_FIELD, RAW_BODY_FIELD, Block, parse_block
from agenttrace.domain.exchange import HttpExchange
from agenttrace.privacy import KnownSecrets, Masker, MaskResult
from agenttrace.privacy.crypto import to_bytes
from agenttrace.utils import jsonio

MAX_CACHE_BYTES = 8 * 1024 * 1024
"""The size of each of the block cache's two generations."""
MAX_ENTRIES = 100_000
"""A request with more history entries is recorded as one unparsed body."""
MAX_MASKED_VALUES = 1_000_000
"""A request with more masked values in one field is recorded as one unparsed body."""

_CACHE_ENTRY_OVERHEAD_BYTES = 400
_SEED_MASK = 2**64 - 1
_MULTIPART_BOUNDARY = re.compile(r'boundary="?([^";]+)')
_SHALLOW_DECODER = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | dict[str, Any] | str | int | float | bool | None])


@dataclass(slots=True)
class ParsedRequest:
    upstream: str
    method: str
    path: str
    query: str
    dialect: Dialect
    options: RequestOptions
    fields: dict[str, Block]
    """The options, followed by the content fields in the order in which the model reads them."""
    history: list[Block]
    """The entries in this request, excluding any server-side history."""
    is_bare_history: bool = False
    """Whether the history was a single value instead of a list."""

    def compute_match_key(self) -> str:
        """Return a key that is equal for requests whose differences cannot affect the model's reply."""
        query = self.query and "&".join(sorted(self.query.split("&")))
        prefix = f"{self.upstream} {self.method} {self.path}?{query} {' '.join(self.fields)}\n".encode()
        field_hashes = b"".join([block.match_hash for block in self.fields.values()])
        history_hashes = b"".join([block.match_hash for block in self.history])
        return xxh3_128_hexdigest(prefix + field_hashes + history_hashes)

    def build_body(self) -> Any:
        """Reassemble the masked body. Return a dict if it was parsed as a JSON object, otherwise bytes."""
        if RAW_BODY_FIELD in self.fields:
            return self.fields[RAW_BODY_FIELD].data
        body = {name: jsonio.loads(block.data) for name, block in self.fields.items()}
        body = body.pop(OPTIONS_FIELD, {}) | body
        if self.history and self.dialect.history_field:
            entries = [jsonio.loads(block.data) for block in self.history]
            body[self.dialect.history_field] = entries[0] if self.is_bare_history else entries
        return body

    def parse_raw_options(self) -> dict[str, Any]:
        """Return the options in the provider's own format."""
        return _decode_options(self.fields)

    def collect_masked_values(self) -> dict[str, str]:
        """Return the original values by placeholder. The result is empty for a request loaded from the store."""
        return {
            placeholder: value
            for block in (*self.fields.values(), *self.history)
            if block.mask_result
            for placeholder, value in block.mask_result.values.items()
        }


def parse_request_options(dialect: Dialect, path: str, fields: dict[str, Block]) -> RequestOptions:
    return dialect.parse_options(path, _decode_options(fields))


def _decode_options(fields: dict[str, Block]) -> dict[str, Any]:
    return jsonio.loads(fields[OPTIONS_FIELD].data) if OPTIONS_FIELD in fields else {}


class RequestParser:
    """Masks and parses requests, with a cache of the blocks in recent ones."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        # Two generations approximate an LRU cache, and a hit costs only one dict lookup.
        self._young_blocks: dict[bytes, Block] = {}
        self._old_blocks: dict[bytes, Block] = {}
        self._young_bytes = 0
        self._mask_path = lru_cache(maxsize=64)(masker.mask_text)
        self._session_secrets: KnownSecrets | None = None
        self._last_options_key: object = None
        self._last_options = RequestOptions()

    def parse(
        self, exchange: HttpExchange, known_secrets: KnownSecrets, session_secrets: KnownSecrets | None = None
    ) -> tuple[ParsedRequest, KnownSecrets]:
        """Return the request, and `known_secrets` extended with its secrets, which must be masked in the reply.

        `session_secrets` are masked too, and the cached blocks that contain one are replaced.
        """
        self._session_secrets = session_secrets
        dialect = get_dialect_for_endpoint(exchange.method, exchange.path)
        try:
            body = _decode_shallow(exchange.body)
            fields, history, is_bare_history, known_secrets = self._split_body(dialect, body, known_secrets)
        except ValueError, RecursionError:
            block, known_secrets = self._build_raw_block(dialect, exchange, session_secrets or known_secrets)
            fields = {RAW_BODY_FIELD: block}
            history = []
            is_bare_history = False
        if self._masker.secret_index:
            url = unquote_to_bytes(to_bytes(f"{exchange.path}?{exchange.query}"))
            known_secrets = known_secrets.include_values(self._masker.secret_index.find_values(url))
        path = self._mask_path(exchange.path, session_secrets or known_secrets)
        query = self._masker.mask_query(exchange.query, session_secrets or known_secrets) if exchange.query else ""
        options_key = dialect, path, OPTIONS_FIELD in fields and fields[OPTIONS_FIELD].digest
        if options_key != self._last_options_key:
            self._last_options = parse_request_options(dialect, path, fields)
            self._last_options_key = options_key
        request = ParsedRequest(
            exchange.upstream,
            exchange.method,
            path,
            query,
            dialect,
            self._last_options,
            fields,
            history,
            is_bare_history,
        )
        return request, known_secrets

    def _split_body(
        self, dialect: Dialect, body: dict[str, Any], known_secrets: KnownSecrets
    ) -> tuple[dict[str, Block], list[Block], bool, KnownSecrets]:
        """Return the fields, the history, whether the history is a single value, and the extended `known_secrets`."""
        history_field = dialect.history_field or ""
        raw_history = body.pop(history_field) if history_field and body.get(history_field) else []
        content_fields = {name: body.pop(name) for name in dialect.content_fields if body.get(name)}
        fields = {}
        for name, value in {OPTIONS_FIELD: body, **content_fields}.items():
            blocks, known_secrets = self._parse_blocks(dialect, name, [jsonio.dumps(value)], False, known_secrets)
            fields[name] = blocks[0]
        is_list = isinstance(raw_history, list)
        raw_entries = raw_history if is_list else [jsonio.dumps(raw_history)]
        history, known_secrets = self._parse_blocks(dialect, history_field, raw_entries, is_list, known_secrets)
        return fields, history, not is_list, known_secrets

    def _parse_blocks(
        self, dialect: Dialect, field: str, raw_values: list[Any], is_entry: bool, known_secrets: KnownSecrets
    ) -> tuple[list[Block], KnownSecrets]:
        """Return a block for each JSON text in `raw_values`, and `known_secrets` extended with their secrets."""
        if len(raw_values) > MAX_ENTRIES:
            raise ValueError(f"field {field!r} has more than {MAX_ENTRIES} entries")
        blocks = []
        masked_count = 0
        session_secrets = self._session_secrets
        # The same bytes produce a different block in another field or with other known secrets.
        field_hash = hash((dialect.name, field, is_entry))
        seed = (field_hash ^ known_secrets.cache_key) & _SEED_MASK
        for raw_value in raw_values:
            key = xxh3_128_digest(raw_value, seed)
            block = self._young_blocks.get(key)
            if block is None:
                block = self._old_blocks.get(key)
                if block is None:
                    mask_result = self._masker.mask_json(bytes(raw_value), known_secrets)
                    block = _build_masked_block(dialect, field, mask_result, is_entry)
                self._cache_block(key, block)
            if session_secrets and session_secrets.may_occur_in(block.data):
                block = self._remask_block(dialect, field, bytes(raw_value), is_entry, known_secrets, block)
                self._cache_block(key, block)
            blocks.append(block)
            if block.mask_result is not None:
                masked_count += block.mask_result.match_count
                if masked_count > MAX_MASKED_VALUES:
                    raise ValueError(f"field {field!r} has more than {MAX_MASKED_VALUES} masked values")
                known_secrets = known_secrets.learn_from_result(block.mask_result)
                seed = (field_hash ^ known_secrets.cache_key) & _SEED_MASK
        return blocks, known_secrets

    def _remask_block(
        self, dialect: Dialect, field: str, data: bytes, is_entry: bool, known_secrets: KnownSecrets, block: Block
    ) -> Block:
        """Return a replacement for `block`, whose unmasked form is `data`, with the session's secrets masked too."""
        assert self._session_secrets
        secrets = self._session_secrets.include_values(known_secrets.learned_values)
        mask_result = self._masker.mask_json(data, secrets)
        if mask_result.data == block.data:
            return block
        located = mask_result.contextual_secrets | mask_result.located_secrets
        return _build_masked_block(dialect, field, replace(mask_result, located_secrets=located), is_entry)

    def _cache_block(self, key: bytes, block: Block) -> None:
        if self._young_bytes > MAX_CACHE_BYTES:
            self._old_blocks = self._young_blocks
            self._young_blocks = {}
            self._young_bytes = 0
        self._young_blocks[key] = block
        self._young_bytes += len(block.data) + _CACHE_ENTRY_OVERHEAD_BYTES

    def _build_raw_block(
        self, dialect: Dialect, exchange: HttpExchange, known_secrets: KnownSecrets
    ) -> tuple[Block, KnownSecrets]:
        """Return the entire body as one block, and `known_secrets` extended with its secrets."""
        body = exchange.body
        content_type = next((value for name, value in exchange.headers if name == "content-type"), "")
        if boundary := _MULTIPART_BOUNDARY.search(content_type):
            # Clients generate a random boundary for each upload. Replace it, so that equal uploads match.
            body = body.replace(b"--" + boundary[1].encode(errors="replace"), b"--boundary")
        known_secrets = known_secrets.include_values(self._masker.secret_index.find_values(body))
        mask_result = self._masker.mask_body(body, known_secrets)
        return _build_masked_block(dialect, RAW_BODY_FIELD, mask_result), known_secrets.learn_from_result(mask_result)


def _build_masked_block(dialect: Dialect, field: str, mask_result: MaskResult, is_entry: bool = False) -> Block:
    block = parse_block(dialect, field, mask_result.data, is_entry=is_entry)
    block.mask_result = mask_result if mask_result.match_count else None
    return block


def _decode_shallow(body: bytes) -> dict[str, Any]:
    """Decode a JSON object, leaving the elements of its top-level lists as raw JSON. Raise ValueError on failure."""
    if exceeds_parse_limits(body):
        raise ValueError("the request body has too many JSON values to parse")
    try:
        return _SHALLOW_DECODER.decode(body)
    except msgspec.DecodeError:
        if not body[:64].lstrip().startswith(b"{"):
            raise
        # `jsonio.loads` accepts some JSON that msgspec rejects.
        return _SHALLOW_DECODER.decode(jsonio.dumps(jsonio.loads(body)))
