"""Imports a cassette into the store, atomically and idempotently."""

from collections.abc import Iterable
from pathlib import Path

from agenttrace.analysis.conversation import compute_tool_span_id
from agenttrace.domain.blocks import compute_digest
from agenttrace.enums import ContentLevel
from agenttrace.errors import AgentTraceError
from agenttrace.privacy import Masker
from agenttrace.replay.cassette.format import read_cassette_lines
from agenttrace.replay.cassette.reader import CassetteReader
from agenttrace.replay.cassette.rows import ID_COLUMNS, ROW_ID_PATTERN
from agenttrace.replay.cassette.writer import CassetteWriter
from agenttrace.settings import Settings
from agenttrace.settings.load import load_settings
from agenttrace.storage import lookups
from agenttrace.storage.inserts import insert_artifacts, insert_rows
from agenttrace.storage.rows import EventRow, Row, SessionRow, SpanRow
from agenttrace.storage.store import Store
from agenttrace.storage.tables import imports


def import_cassette(store: Store, path: Path | str, settings: Settings | None = None) -> str:
    """Import the cassette and return its session id, which is the recorded id unless any id conflicts."""
    settings = settings or load_settings()
    db = store.db
    if settings.content == "metadata":
        raise AgentTraceError(
            f"{path} contains prompts and replies, which cannot be stored with `content: metadata`. "
            "Use another --data directory, with AGENTTRACE_CONTENT=whole."
        )
    lines = read_cassette_lines(Path(path))
    reader = CassetteReader(Path(path), lines, Masker(store.key, settings.privacy), settings)
    session_id = reader.session_id
    content_digest = _compute_content_digest(lines)
    if _is_recorded_in_store(store, session_id, content_digest, settings):
        return session_id
    # An import that could decrypt sealed values is more complete than one that could not, so it is a distinct import.
    digest = f"{content_digest}+{reader.unsealed_count}"
    with db.transaction():
        if existing_session_id := imports.find_imported_session(db, digest):
            return existing_session_id
        rows = reader.write_unit.rows
        while imports.has_id_conflict(db, rows) or session_id in imports.get_import_key_ids(db):
            session_id = _reassign_ids(rows, digest)[session_id]
        insert_artifacts(db, reader.write_unit.artifacts)
        insert_rows(db, [*rows, imports.ImportRow(session_id, digest, reader.key_id)])
    return session_id


def _compute_content_digest(lines: Iterable[bytes]) -> str:
    """Return a digest of `lines` without the `sealed` lines, which differ between exports of one session."""
    return compute_digest(b"\n".join([line for line in lines if line and not line.startswith(b'{"sealed"')]))


def _is_recorded_in_store(store: Store, session_id: str, content_digest: str, settings: Settings) -> bool:
    """Return whether `store` recorded the session itself, and would export it with the same content."""
    session = lookups.get_row_by_id(store.db, SessionRow, session_id)
    if not session or session.kept != ContentLevel.WHOLE or session_id in imports.get_import_key_ids(store.db):
        return False
    try:
        return _compute_content_digest(CassetteWriter(store, session, settings).iter_lines()) == content_digest
    except AgentTraceError:
        return False


def _reassign_ids(rows: list[Row], salt: str) -> dict[str, str]:
    """Replace every id in `rows`, so that an import never overwrites stored rows. Return the new ids by old id."""
    old_ids = [row_id for row in rows if (row_id := getattr(row, "id", None))]
    new_ids = {old_id: compute_digest(f"{salt} {old_id}".encode())[:16] for old_id in old_ids}
    for row in rows:
        # Readers derive a tool span's id from its call's id and its position.
        if isinstance(row, SpanRow) and row.call_id in new_ids and row.position is not None:
            new_ids[row.id] = compute_tool_span_id(new_ids[row.call_id], row.position)
    for row in rows:
        for column in row.__struct_fields__:
            contains_ids = column in ID_COLUMNS or (isinstance(row, EventRow) and column == "data")
            if contains_ids and (value := getattr(row, column)):
                setattr(row, column, ROW_ID_PATTERN.sub(lambda match: new_ids.get(match[0], match[0]), value))
    return new_ids
