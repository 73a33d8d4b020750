"""Stores the content of a call: artifacts, and a payload that describes its history as changes to its predecessor's."""

from typing import Protocol

from agenttrace.domain.blocks import Block, compute_artifact_hash
from agenttrace.domain.request import ParsedRequest
from agenttrace.storage.backends.sqlite import PAGE_SIZE_BYTES
from agenttrace.storage.payload import KEYFRAME_INTERVAL, Payload, encode_payload, expand_slices
from agenttrace.storage.rows import ContentRow, PayloadRow
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.sequences import encode_slices


class StorableCall(Protocol):
    """The fields of a `LinkedCall` that storing its request needs. A call read from a cassette has only these."""

    artifact_names: list[str]

    @property
    def id(self) -> str: ...
    @property
    def request(self) -> ParsedRequest: ...
    @property
    def history(self) -> list[Block]: ...
    @property
    def depth(self) -> int: ...


def add_request_content(
    call: StorableCall, base: StorableCall | None, payload: Payload, unit: WriteUnit, key_prefix: str = ""
) -> None:
    """Describe the request in `payload`, add to `unit` the blocks that `base` lacks, and set `call.artifact_names`.

    The names of short messages start with `key_prefix`: see `_apply_key_prefix`.
    """
    request = call.request

    def add_block(field: str, position: int, block: Block, name: str) -> None:
        unit.artifacts[name] = block.data
        unit.rows.append(ContentRow(call.id, field, position, block.role, name))

    payload.query = request.query
    payload.bare = request.is_bare_history
    payload.depth = call.depth
    payload.inherited = len(call.history) - len(request.history)
    payload.fields = {name: block.digest for name, block in request.fields.items()}
    for name, block in request.fields.items():
        if not base or name not in base.request.fields or base.request.fields[name].digest != block.digest:
            add_block(name, 0, block, block.digest)

    base_digests = [block.digest for block in base.history] if base else []
    payload.history = encode_slices([block.digest for block in call.history], base_digests, str)
    position = 0
    for index, entry in enumerate(payload.history):
        if isinstance(entry, str):
            block = call.history[position]
            is_shared = block.role == "system" or len(block.data) >= PAGE_SIZE_BYTES
            name = payload.history[index] = entry if is_shared else _apply_key_prefix(entry, key_prefix)
            add_block(request.dialect.history_field or "", position, block, name)
        position += 1 if isinstance(entry, str) else entry[1] - entry[0]
    call.artifact_names = expand_slices(payload.history, base.artifact_names if base else [], str)
    if call.depth and call.depth % KEYFRAME_INTERVAL == 0:
        payload.history = [*call.artifact_names]


def add_response_content(call_id: str, body: bytes, payload: Payload, unit: WriteUnit, key_prefix: str = "") -> None:
    """Add the masked response `body` and the finished `payload` to `unit`."""
    name = _apply_key_prefix(compute_artifact_hash(body), key_prefix) if body else None
    if name:
        unit.artifacts[name] = body
    unit.rows.append(PayloadRow(call_id, name, encode_payload(payload)))


def _apply_key_prefix(digest: str, key_prefix: str) -> str:
    """Return an artifact name that sorts next to the other artifacts of its session.

    In a large store, each plain hash lands on an index page of its own. For content that is shorter than a page and
    seldom sent by another session, writing that page costs more than an occasional second copy.
    """
    return key_prefix + digest[len(key_prefix) :]
