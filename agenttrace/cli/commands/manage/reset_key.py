"""The `reset-key` command."""

from contextlib import closing

import click

from agenttrace.cli.options import pass_settings
from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.storage.backends.sqlite import SqliteDatabase
from agenttrace.storage.key_file import KEY_FILE, reset_key
from agenttrace.storage.store import require_database_file


@click.command("reset-key")
@pass_settings
def reset_store_key(settings: Settings) -> None:
    """Continue to use a SQLite store whose key file is lost.

    A key is generated, unless the data directory has another store's key file. All sessions stay readable, but those
    with masked values may no longer replay, and API keys get new fingerprints. A store that has its key is unchanged.
    """
    if settings.uses_postgres:
        raise AgentTraceError("A PostgreSQL store has no key file. Its key is the setting `secret_key`.")
    key_path = settings.data_directory / KEY_FILE
    with closing(SqliteDatabase(require_database_file(settings.data_directory))) as db:
        has_changed = reset_key(db, key_path)
    if has_changed:
        click.echo(f"The store now uses the key in {key_path}. Back it up together with the database.")
    else:
        click.echo(f"The store accepts the key in {key_path}, so nothing was changed.")
