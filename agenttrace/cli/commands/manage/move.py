"""The `move` command."""

import shlex
from contextlib import closing

import click
from msgspec.structs import replace

from agenttrace.cli.options import pass_settings
from agenttrace.errors import AgentTraceError
from agenttrace.settings import POSTGRES_SCHEMES, Settings
lazy from agenttrace.storage.key_file import KEY_FILE
lazy from agenttrace.storage.maintenance.transfer import copy_store
lazy from agenttrace.storage.store import Store
lazy from agenttrace.storage.writing.spool import Spool


@click.command("move")
@click.argument("url")
@pass_settings
def move_store(settings: Settings, url: str) -> None:
    """Copy the SQLite store in --data into the empty PostgreSQL database at URL.

    First stop all proxies that use the data directory. Nothing is deleted, and an interrupted move can be run again.
    """
    if settings.uses_postgres:
        raise AgentTraceError(f"{settings.data} is already PostgreSQL. Pass the source directory with --data.")
    source = Store(settings)
    key_path = source.data_directory / KEY_FILE
    if settings.secret_key and settings.secret_key.strip().lower() != source.key.hex():
        raise AgentTraceError(f"`secret_key` differs from the key in {key_path}, which the records need. Unset it.")
    if Spool(source.spool_path).read_oldest_batches():
        raise AgentTraceError(
            f"{source.spool_path} contains unwritten records. Start and stop `agenttrace serve` once to write them."
        )
    target_settings = _build_target_settings(settings, url, source.key.hex())
    target_url = target_settings.data
    with closing(source), closing(Store(target_settings, create=True)) as target:
        for table, row_count, verified_count in copy_store(source.db, target.db):
            click.echo(f"{table:<16}{row_count:>12,} rows")
            if verified_count != row_count:
                raise AgentTraceError(f"{target_url} has only {verified_count:,} of those rows. Run the command again.")
    click.echo(
        f"\nAll rows are in {target_url}, and {source.data_directory} is unchanged.\n"
        "Every proxy and command that uses the new store needs the old key, which is a secret:\n\n"
        f'    export AGENTTRACE_SECRET_KEY="$(cat {shlex.quote(str(key_path))})"\n'
        f"    export AGENTTRACE_DATA={shlex.quote(target_url)}"
    )
    if target_settings.database_password:
        click.echo("    export AGENTTRACE_DATABASE_PASSWORD=...")


def _build_target_settings(settings: Settings, url: str, secret_key: str) -> Settings:
    if not url.startswith(POSTGRES_SCHEMES):
        raise AgentTraceError("URL must start with postgresql://, as in postgresql://user@host/database.")
    try:
        return replace(settings, data=url, local_data=settings.data, secret_key=secret_key)
    except ValueError as error:
        raise AgentTraceError(f"Invalid URL: {error}.") from None
