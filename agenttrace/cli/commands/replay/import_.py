"""The `import` command."""

from pathlib import Path

import click

from agenttrace.cli.options import pass_settings
from agenttrace.replay.cassette import import_cassette
from agenttrace.settings import Settings
from agenttrace.storage.store import Store


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@pass_settings
def import_cassette_files(settings: Settings, files: tuple[Path, ...]) -> None:
    """Import cassettes into the store and print their session ids. Importing a cassette again has no effect."""
    store = Store(settings, create=True)
    for path in files:
        click.echo(import_cassette(store, path, settings))
