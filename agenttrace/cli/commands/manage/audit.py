"""The `audit` command."""

import click

from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import DEFAULT_TABLE_ROW_COUNT, format_timestamp, print_json, print_table
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.storage.tables.audit import AuditEntry, AuditVerification, iter_entries, list_entries, verify_chain

_TABLE_HEADINGS = [">entry", "time", "actor", "action", "target", "result", "session", "step", "excerpt"]


@click.command("audit")
@click.option("--verify", is_flag=True, help="Verify the hash chain, and exit with status 1 if it is broken.")
@click.option("--head", metavar="HASH", help="Verify, and require a head hash from an earlier verification.")
@click.option("-n", "--limit", type=click.IntRange(1, 10_000), help="Show the latest N.  [default: 30; JSON: all]")
@json_option
@pass_settings
def show_audit_log(settings: Settings, verify: bool, head: str | None, limit: int | None, as_json: bool) -> None:
    """List the audit log, oldest entry first.

    The log contains the calls of tools that send, update, delete or pay, and user actions on the store.
    """
    db = Store(settings).db
    if head == "":
        raise click.BadParameter("It is empty. Pass the hash that `audit --verify` printed.", param_hint="--head")
    if verify or head:
        verification = verify_chain(db, head)
        if as_json:
            print_json([{"ok": verification.ok, **verification._asdict()}])
        else:
            click.echo(_format_verification(verification))
        raise SystemExit(0 if verification.ok else 1)
    if as_json:
        print_json(list_entries(db, limit)[::-1] if limit else iter_entries(db))
    elif entries := list_entries(db, limit or DEFAULT_TABLE_ROW_COUNT):
        print_table(_TABLE_HEADINGS, map(_build_table_row, reversed(entries)))
        if entries[-1].number > 1 and not limit:
            click.echo(f"Showing the latest {DEFAULT_TABLE_ROW_COUNT}; use -n to show more.", err=True)
    else:
        click.echo("The audit log is empty.", err=True)


def _format_verification(verification: AuditVerification) -> str:
    if not verification.ok:
        location = f" at entry {verification.broken}" if verification.broken else ""
        return f"The audit log is broken{location}. {verification.problem}"
    if not verification.entries:
        return "The audit log is empty."
    return (
        f"The audit log is intact up to its last entry, {verification.entries:,}.\nHead: {verification.head}\n"
        "Save this hash outside the store. Pass it to --head later to also detect a rewritten log."
    )


def _build_table_row(entry: AuditEntry) -> list[object]:
    return [
        entry.number,
        format_timestamp(entry.at),
        entry.actor,
        entry.tool or entry.action,
        entry.target,
        entry.result,
        entry.session_id and entry.session_id[:8],
        entry.step,
        "(deleted)" if entry.detail is None else entry.detail,
    ]
