"""The view of the store that all exports read.

A value that appeared before anything identified it as a secret is stored in clear. The view masks such values in
every result, and adjusts restore plans and sealed values so that an exported reply can still be replayed.
"""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from agenttrace.dialects.types import Reply
from agenttrace.privacy import KnownSecrets, Masker, MaskResult
from agenttrace.privacy.crypto import to_bytes
from agenttrace.replay.cassette.format import CassetteFormatError
from agenttrace.replay.cassette.masking import merge_restore_plans
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.packing import DamagedContentError, pack, unpack, unpack_artifact
from agenttrace.storage.payload import Payload, decode_payload, encode_payload
from agenttrace.storage.rows import ArtifactRow, PayloadRow, Row
from agenttrace.storage.tables.secret_locators import LocatorLoader, find_session_values
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.utils import jsonio

# An excerpt may end inside a secret, whose start the index cannot recognize.
_TRUNCATED_WORD = re.compile(r"(?<![!#-\[^-~])[!#-\[^-~]{4,}+(?=…)")
_ROW_ID = re.compile("[0-9a-f]{16}")


class ExportViewFactory:
    """Opens views of one store. It caches the store's locators, so use one for all sessions of an export."""

    def __init__(self, masker: Masker, *, reads_response_bodies: bool = True) -> None:
        self._masker = masker
        self._loader = LocatorLoader(masker.secret_index)
        self._reads_response_bodies = reads_response_bodies

    def open_view(self, db: Database, session_id: str) -> Database:
        """Return a view of `db` without the secrets of the session, or those of other recent sessions."""
        self._loader.load_recent(db)
        has_secrets = self._loader.load_session(db, session_id) > 0
        if not self._masker.secret_index:
            return db
        return _MaskedView(db, self._masker, session_id, has_secrets, self._reads_response_bodies)


class _MaskedView(Database):
    def __init__(
        self, db: Database, masker: Masker, session_id: str, shortens_excerpts: bool, reads_response_bodies: bool
    ) -> None:
        self.string_agg_function = db.string_agg_function  # type: ignore[misc]
        self._db = db
        self._masker = masker
        self._find_values = partial(find_session_values, db, masker.secret_index, session_id)
        self._shortens_excerpts = shortens_excerpts
        self._reads_response_bodies = reads_response_bodies
        self._masked_bodies: dict[str, bytes] = {}
        """The response bodies that masking changed, by artifact hash. A body is always read after its payload."""

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        rows = self._db.query(sql, parameters)
        return [tuple([self._mask_text(value) if isinstance(value, str) else value for value in row]) for row in rows]

    def select[R: Row](self, row_type: type[R], clause: str, parameters: Sequence[Any] = ()) -> list[R]:
        rows = super().select(row_type, clause, parameters)
        for row in rows:
            with suppress(DamagedContentError):  # The caller cannot decode the row either, and reports it.
                match row:
                    case ArtifactRow():
                        self._mask_artifact(row)
                    case PayloadRow():
                        self._mask_payload(row)
                    case ToolRunRow():
                        self._mask_tool_run(row)
        return rows

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._db.execute(sql, parameters)

    def transaction(self) -> AbstractContextManager[None]:
        return self._db.transaction()

    def close(self) -> None:
        self._db.close()

    def _mask_text(self, text: str) -> str:
        if _ROW_ID.fullmatch(text):
            return text
        if values := self._find_values(to_bytes(text)):
            text = self._masker.mask_text(text, KnownSecrets(learned_values=values))
        return _TRUNCATED_WORD.sub("", text) if self._shortens_excerpts and "…" in text else text

    def _mask_data(self, data: bytes, reply_data: bytes = b"") -> MaskResult:
        """Mask the indexed values in `data`. For a stream, `reply_data` has the text of its deltas joined."""
        if not (values := self._find_values(data) | self._find_values(reply_data)):
            return MaskResult(data)
        return self._masker.mask_body(data, KnownSecrets().include_values(values))

    def _mask_artifact(self, row: ArtifactRow) -> None:
        data = unpack_artifact(row.data, row.size)
        if (masked_data := self._masked_bodies.get(row.hash) or self._mask_data(data).data) != data:
            row.data, row.size = pack(masked_data), len(masked_data)

    def _mask_payload(self, row: PayloadRow) -> None:
        payload = decode_payload(row.data)
        reply_data = msgspec.json.encode(payload.reply)
        payload = replace(
            payload,
            upstream_url=self._mask_text(payload.upstream_url),
            query=self._mask_text(payload.query),
            declared_agent=payload.declared_agent and self._mask_text(payload.declared_agent),
            request_headers=[(name, self._mask_text(value)) for name, value in payload.request_headers],
            response_headers=[(name, self._mask_text(value)) for name, value in payload.response_headers],
            reply=payload.reply and msgspec.json.decode(self._mask_data(reply_data).data, type=Reply),
        )
        if row.response and self._reads_response_bodies:
            with suppress(DamagedContentError):
                self._mask_response(row.response, payload, reply_data)
        row.data = encode_payload(payload)

    def _mask_response(self, artifact: str, payload: Payload, reply_data: bytes) -> None:
        masked = self._mask_data(lookups.load_response_body(self._db, artifact), reply_data)
        if not masked.restore_plan:
            return
        self._masked_bodies[artifact] = masked.data
        payload.sealed = self._extend_sealed_values(payload.sealed, masked)
        try:
            payload.recipe = merge_restore_plans(payload.recipe, masked)
        except CassetteFormatError:
            payload.recipe = None
            payload.unreplayable = "its logprobs contained a value that was identified as a secret only later"

    def _mask_tool_run(self, row: ToolRunRow) -> None:
        row.arguments = pack(self._mask_data(unpack(row.arguments)).data)
        masked = self._mask_data(unpack(row.answer))
        if masked.restore_plan:
            row.answer = pack(masked.data)
            row.sealed = self._extend_sealed_values(row.sealed, masked)
            restore_plan = merge_restore_plans(jsonio.loads(row.recipe) if row.recipe else None, masked)
            row.recipe = jsonio.dumps(restore_plan).decode()

    def _extend_sealed_values(self, sealed: bytes | None, masked: MaskResult) -> bytes | None:
        return self._masker.seal_values((self._masker.unseal_values(sealed) if sealed else {}) | masked.values)
