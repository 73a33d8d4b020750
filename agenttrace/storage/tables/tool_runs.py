"""The `tool_runs` table: the arguments and results that instrumented tools and MCP servers reported."""

from typing import NamedTuple

from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import Row


class ToolRunRow(Row):
    """All values are masked. The entire row is content, so pruning deletes it."""

    table = "tool_runs"
    id: str
    session_id: str
    span_id: str | None
    """None for an MCP request that is not a tool call, such as `tools/list`."""
    started_at: float
    nested: int
    """1 if the tool ran inside another tool, in which case a replay never invokes it."""
    server: str
    """The MCP server's command. Empty for a decorated function."""
    method: str
    """The MCP method, or the function's name qualified by its class."""
    name: str
    match_key: str
    """A keyed digest of the unmasked arguments."""
    arguments: bytes
    """JSON, compressed with `pack`."""
    answer: bytes
    """JSON, compressed with `pack`."""
    recipe: str | None = None
    """The `RestorePlan` for `answer`, as JSON."""
    sealed: bytes | None = None


class ToolRunRef(NamedTuple):
    """The columns by which a replay matches a tool run."""

    id: str
    session_id: str
    span_id: str | None
    server: str
    method: str
    name: str
    match_key: str


def get_session_tool_runs(db: Database, session_id: str) -> list[ToolRunRow]:
    return db.select(ToolRunRow, "WHERE session_id = ? ORDER BY started_at, id", [session_id])


def get_step_tool_runs(db: Database, session_id: str, step: int) -> list[ToolRunRow]:
    span_ids = "SELECT id FROM spans WHERE session_id = ? AND step = ?"
    return db.select(ToolRunRow, f"WHERE session_id = ? AND span_id IN ({span_ids})", [session_id, session_id, step])


def delete_tool_runs(db: Database, session_id: str) -> None:
    db.execute("DELETE FROM tool_runs WHERE session_id = ?", [session_id])


def list_replayable_tool_runs(db: Database, session_id: str | None) -> list[ToolRunRef]:
    """Return the top-level runs in start order. If `session_id` is None, return those of all live sessions."""
    where, parameters = ("s.id = ?", [session_id]) if session_id else ("s.source = 'live'", [])
    rows = db.query(
        f"SELECT {', '.join(f'r.{name}' for name in ToolRunRef._fields)} FROM tool_runs r "
        f"JOIN sessions s ON s.id = r.session_id WHERE {where} AND r.nested = 0 ORDER BY r.started_at, r.id",
        parameters,
    )
    return [ToolRunRef(*row) for row in rows]
