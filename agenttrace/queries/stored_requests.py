"""Rebuilds stored requests. Each artifact is fetched and parsed once, so a history costs only its new entries."""

from collections.abc import Iterable

from agenttrace.dialects import Dialect, get_dialect_by_name
from agenttrace.dialects.types import RequestOptions
from agenttrace.domain.blocks import Block, parse_block
from agenttrace.domain.request import ParsedRequest, parse_request_options
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.payload import Payload, expand_slices
from agenttrace.storage.rows import CallRow


class StoredRequestLoader:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._artifacts: dict[str, bytes] = {}
        self._blocks: dict[tuple[Dialect, str, bool, str], Block] = {}
        self._options: dict[tuple[object, ...], RequestOptions] = {}

    def fetch_artifacts(self, payloads: Iterable[Payload]) -> None:
        """Load the artifacts that `payloads` refer to, in as few queries as possible."""
        entries = {entry for payload in payloads for entry in (*payload.fields.values(), *payload.history)}
        missing = [entry for entry in entries if isinstance(entry, str) and entry not in self._artifacts]
        self._artifacts |= lookups.load_artifacts(self._db, missing)

    def cache_request_fields(self, request: ParsedRequest) -> None:
        """Cache the fields of an in-memory request, such as its tool definitions, so that they are not read again."""
        for field, block in request.fields.items():
            self._artifacts[block.digest] = block.data
            self._blocks[request.dialect, field, False, block.digest] = block

    def load_request(
        self, row: CallRow, payload: Payload, previous_history: list[Block]
    ) -> tuple[ParsedRequest, list[Block]] | None:
        """Return the request and its complete history, including the part that the provider stored.

        The slices in `payload` refer to `previous_history`. Return None if `fetch_artifacts` did not find an artifact.
        """
        dialect = get_dialect_by_name(row.dialect)
        history_field, is_entry = dialect.history_field or "", not payload.bare
        try:
            fields = {name: self._get_block(dialect, name, False, digest) for name, digest in payload.fields.items()}
            history = expand_slices(
                payload.history,
                previous_history,
                lambda digest: self._get_block(dialect, history_field, is_entry, digest),
            )
        except KeyError:
            return None
        options_key = dialect, row.path, *payload.fields.values()
        if (options := self._options.get(options_key)) is None:
            options = self._options[options_key] = parse_request_options(dialect, row.path, fields)
        sent_history = history[payload.inherited :] if payload.inherited else history
        request = ParsedRequest(
            row.upstream, row.method, row.path, payload.query, dialect, options, fields, sent_history, payload.bare
        )
        return request, history

    def _get_block(self, dialect: Dialect, field: str, is_entry: bool, digest: str) -> Block:
        key = dialect, field, is_entry, digest
        if (block := self._blocks.get(key)) is None:
            block = self._blocks[key] = parse_block(dialect, field, self._artifacts[digest], is_entry=is_entry)
        return block
