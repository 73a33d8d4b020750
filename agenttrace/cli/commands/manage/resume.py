"""The `resume` command."""

import click

from agenttrace.cli.options import pass_settings
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.storage.tables import stops


@click.command("resume")
@click.argument("ref")
@pass_settings
def resume_session(settings: Settings, ref: str) -> None:
    """Resume the session REF after a limit has stopped it.

    This takes effect immediately in running proxies. If the session reached its own limit, its budget is reset. Daily
    limits still apply.
    """
    store = Store(settings)
    db = store.db
    session, _ = StoredForms(store, settings.privacy).resolve_ref(ref)
    event = stops.resume_session(db, session.id)
    click.echo(f"Session {session.id[:8]}: {event.message}" if event else f"Session {session.id[:8]} is not stopped.")
    if event and session.ended_at:
        click.echo("Its command has exited. Running the command again starts a new session.", err=True)
