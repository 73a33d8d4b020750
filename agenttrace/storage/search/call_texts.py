"""Reads the searchable text that each call added: the new parts of its request, and its reply."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from agenttrace.analysis.search_text import Passage, iter_passages, join_json_values
from agenttrace.dialects import get_dialect_by_name
from agenttrace.domain.blocks import OPTIONS_FIELD, RAW_BODY_FIELD, parse_block
from agenttrace.enums import Operation
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import CallRow, ContentRow


class TextSource(NamedTuple):
    """An artifact with everything that determines how it is parsed, so equal sources yield equal passages."""

    artifact: str
    dialect: str
    field: str
    is_history_entry: bool


class CallTextReader:
    """Loads the content of `calls` in bulk. The artifacts of `known_sources` are not loaded."""

    def __init__(self, db: Database, calls: Sequence[CallRow], known_sources: Container[TextSource] = ()) -> None:
        call_rows = {row.id: row for row in calls}
        self._payloads = lookups.load_payloads(db, list(call_rows))
        self.sources: dict[str, list[TextSource]] = {call_id: [] for call_id in call_rows}
        for row in db.select_in(ContentRow, "call_id", list(self._payloads)):
            dialect = get_dialect_by_name(call_rows[row.call_id].dialect)
            # Options are searched only for an unknown dialect, whose prompt is stored among them.
            if row.field != OPTIONS_FIELD or dialect.operation == Operation.OTHER:
                is_history_entry = row.field == dialect.history_field and not self._payloads[row.call_id].bare
                self.sources[row.call_id].append(TextSource(row.artifact, dialect.name, row.field, is_history_entry))
        required_artifacts = {
            source.artifact for sources in self.sources.values() for source in sources if source not in known_sources
        }
        self._artifacts = lookups.load_artifacts(db, list(required_artifacts))

    def iter_request_passages(self, source: TextSource) -> Iterator[Passage]:
        data = self._artifacts.get(source.artifact)
        if data is None or source.field == RAW_BODY_FIELD:
            return
        if source.field == OPTIONS_FIELD:
            yield Passage("user", join_json_values(data.decode(errors="replace")))
            return
        block = parse_block(get_dialect_by_name(source.dialect), source.field, data, is_entry=source.is_history_entry)
        if block.message:
            yield from iter_passages(block.message)

    def iter_reply_passages(self, call_id: str) -> Iterator[Passage]:
        if (payload := self._payloads.get(call_id)) and payload.reply:
            yield from iter_passages(payload.reply.message)
            if payload.reply.error:
                yield Passage("error", payload.reply.error)
