"""The `export` command."""

from pathlib import Path

import click

from agenttrace.cli.options import pass_settings
from agenttrace.errors import AgentTraceError
from agenttrace.replay.cassette import write_cassette
from agenttrace.replay.references import is_cassette_path, resolve_or_import_ref
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
lazy from agenttrace.replay.pytest_export import write_pytest_file
lazy from agenttrace.storage.tables.audit import log_read_action
lazy from agenttrace.web.html_export import write_html_export


@click.command("export")
@click.argument("ref")
@click.option("-o", "--output", "output_path", required=True, type=Path, metavar="FILE", help="The output file.")
@click.option("--sealed", is_flag=True, help="Include the masked values that occur only in replies, encrypted.")
@click.option("--as-test", is_flag=True, help="Write a pytest file and its cassette.")
@pass_settings
def export_session(settings: Settings, ref: str, output_path: Path, sealed: bool, as_test: bool) -> None:
    """Export a session as a cassette or, if FILE ends in .html, as a self-contained HTML page.

    \b
        agenttrace export last -o tests/cassettes/refund.jsonl
    """
    # These names are stored in the audit log.
    output_format = "test" if as_test else "page" if output_path.suffix.lower() == ".html" else "cassette"
    if str(output_path) == "-":
        raise AgentTraceError("Cannot export to standard output. Pass a file name to -o.")
    if sealed and output_format != "cassette":
        raise AgentTraceError(f"Only a cassette can contain sealed values. Omit --sealed to export a {output_format}.")
    store = Store(settings, create=is_cassette_path(ref))
    session, _ = resolve_or_import_ref(store, ref, settings)
    warnings: list[str] = []
    if output_format == "test":
        warnings = write_pytest_file(store, session.id, output_path, settings)
    elif output_format == "page":
        write_html_export(store, session.id, output_path)
    else:
        warnings = write_cassette(store, session.id, output_path, sealed, settings)
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    audit_detail = f"As a {output_format}" + (", with sealed values." if sealed else ".")
    log_read_action(store.db, "export", session.id, audit_detail)
    click.echo(f"Wrote session {session.id} to {click.format_filename(output_path)}.", err=True)
