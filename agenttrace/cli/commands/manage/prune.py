"""The `prune` and `delete` commands."""

from collections import Counter
from itertools import chain

import click

from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import DEFAULT_TABLE_ROW_COUNT, format_single_line, format_timestamp, print_json, print_table
from agenttrace.enums import TraceStatus
from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage.maintenance import disk_space, retention
from agenttrace.storage.rows import SessionRow
from agenttrace.storage.store import Store
from agenttrace.utils.formatting import format_count

_TABLE_HEADINGS = ["session", "last call", ">calls", "now", "would keep", "reason"]


@click.command("prune")
@click.option("--dry-run", is_flag=True, help="List the sessions that would be pruned, without changing anything.")
@json_option
@pass_settings
def prune_store(settings: Settings, dry_run: bool, as_json: bool) -> None:
    """Reduce old sessions to summaries or ids, according to the `retention` settings.

    It is safe to run this while a proxy is recording.
    """
    if not settings.retention.is_enabled:
        raise AgentTraceError(
            "No retention is set, so everything is kept. Add `retention: {whole_days: 3, summary_days: 30}` "
            "to the config file, or set AGENTTRACE_RETENTION_WHOLE_DAYS."
        )
    store = Store(settings)
    old_size = disk_space.get_database_size(store.db)
    if dry_run:
        candidates = list(chain.from_iterable(retention.iter_prune_candidates(store.db, settings.retention)))
    else:
        candidates = retention.apply_retention(store, store.db, settings.retention)
    if as_json:
        print_json(map(_build_json_item, candidates))
    elif not candidates:
        click.echo("Nothing is due to be pruned.")
    elif dry_run:
        print_table(_TABLE_HEADINGS, map(_build_table_row, candidates[-DEFAULT_TABLE_ROW_COUNT:]))
        if len(candidates) > DEFAULT_TABLE_ROW_COUNT:
            click.echo(f"Showing the latest {DEFAULT_TABLE_ROW_COUNT}; use --json to list all.", err=True)
        click.echo(f"Would prune {retention.format_prune_summary(candidates)}.")
    else:
        message = f"Pruned {retention.format_prune_summary(candidates)}."
        if old_size and (new_size := disk_space.get_database_size(store.db)):
            message += f" The store went from {old_size / 1e6:,.1f} MB to {new_size / 1e6:,.1f} MB."
        click.echo(message)


@click.command("delete")
@click.argument("ref")
@click.option("--copies", is_flag=True, help="Also delete its replays and forks, which contain the same content.")
@click.option("-y", "--yes", is_flag=True, help="Do not prompt for confirmation.")
@pass_settings
def delete_session(settings: Settings, ref: str, copies: bool, yes: bool) -> None:
    """Permanently delete the content of one session.

    Its ids, names, costs and audit entries are kept, without their excerpts. REF is a session or trace id, a prefix of
    one, a session name, or `last`. A trace selects its entire session.
    """
    store = Store(settings)
    session, _ = StoredForms(store, settings.privacy).resolve_ref(ref)
    (summary,) = list_sessions(store.db, QueryFilters(session_id=session.id))
    derived_sessions = retention.find_derived_sessions(store.db, session.id)
    derived_text = _format_derived_sessions(derived_sessions)
    if not yes:
        call_count = format_count(summary.calls, "call")
        details = [format_timestamp(session.started_at), session.name, call_count, summary.title]
        click.echo(format_single_line(f"Session {session.id}: {' · '.join(filter(None, details))}"))
        scope = f", and that of its {derived_text}" if derived_sessions and copies else ""
        click.confirm(f"Delete its content{scope}? This cannot be undone.", abort=True)
        if derived_sessions and not copies:
            copies = click.confirm(f"The same content is in its {derived_text}. Delete that too?", default=True)
    retention.delete_sessions(store, [session, *derived_sessions] if copies else [session])
    scope = f" and its {derived_text}" if derived_sessions and copies else ""
    click.echo(f"Deleted the content of session {session.id}{scope}.")
    if derived_sessions and not copies:
        message = f"The same content is still in its {derived_text}. Run this again with --copies to delete that."
        click.echo(message, err=True)
    if session.origin_id:
        click.echo(f"It is a {session.source} of session {session.origin_id[:8]}, which was not changed.", err=True)
    if summary.status == TraceStatus.RUNNING:
        click.echo("The session is still running, and its next call would record its history again.", err=True)
    if settings.uses_postgres:
        click.echo("PostgreSQL keeps old rows in its files until VACUUM FULL, and in its WAL and backups.", err=True)


def _format_derived_sessions(sessions: list[SessionRow]) -> str:
    """Return a phrase such as `1 replay and 1 fork (0a1b2c3d, 4e5f6a7b)`."""
    counts_by_source = Counter(session.source for session in sessions)
    counts = " and ".join(format_count(count, source) for source, count in counts_by_source.items())
    return f"{counts} ({', '.join(session.id[:8] for session in sessions)})"


def _build_json_item(candidate: retention.PruneCandidate) -> dict[str, object]:
    return {
        "session_id": candidate.session.id,
        "updated_at": candidate.session.updated_at,
        "calls": candidate.call_count,
        "from": candidate.session.kept,
        "to": candidate.tier,
        "reason": candidate.reason,
    }


def _build_table_row(candidate: retention.PruneCandidate) -> list[object]:
    session, tier, reason, call_count = candidate
    return [session.id[:8], format_timestamp(session.updated_at), call_count, session.kept, tier, reason]
