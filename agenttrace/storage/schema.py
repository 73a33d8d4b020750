"""The schema, as an append-only series of SQL files in `migrations/`. Never edit a released migration."""

from collections.abc import Iterable
from pathlib import Path

from agenttrace.errors import AgentTraceError

MIGRATIONS: dict[str, Path] = {path.stem: path for path in sorted(Path(__file__).with_name("migrations").glob("*.sql"))}


def read_statements(migration: Path) -> list[str]:
    return [statement for statement in migration.read_text().split(";\n") if statement.strip()]


def list_pending_migrations(applied: Iterable[str], store_location: object) -> list[str]:
    """Return the names of the migrations that are not in `applied`. Raise if `applied` contains an unknown one."""
    applied_names = set(applied)
    if unknown_names := applied_names - MIGRATIONS.keys():
        raise AgentTraceError(
            f"{store_location} was written by a newer AgentTrace (format {max(unknown_names)}). "
            "Upgrade AgentTrace, or choose another store with --data."
        )
    return [name for name in MIGRATIONS if name not in applied_names]
