"""The `reprice` command."""

import click
from msgspec import Struct

from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import format_single_line, print_json
from agenttrace.pricing.files import load_pricer
from agenttrace.settings import Settings
from agenttrace.storage.maintenance.repricing import RepricedCall, reprice_calls
from agenttrace.storage.store import Store


class RepricingSummary(Struct):
    """The results for one model at one upstream. The field names are keys of the `--json` output."""

    upstream: str
    model: str | None
    checked: int = 0
    changed: int = 0
    newly_priced: int = 0
    before_usd: float = 0
    """The previous total cost of the changed calls."""
    after_usd: float = 0
    """The new total cost of the changed calls."""
    unpriced: int = 0
    kept: int = 0
    """The number of calls that cannot be priced now, and keep their previous cost."""

    def add(self, repriced: RepricedCall) -> None:
        old_cost, new_cost = repriced.call.cost_usd, repriced.cost_usd
        self.checked += 1
        if new_cost is None:
            self.unpriced += old_cost is None
            self.kept += old_cost is not None
        elif repriced.is_changed:
            self.changed += 1
            self.newly_priced += old_cost is None
            self.before_usd += old_cost or 0
            self.after_usd += new_cost

    def format_notes(self) -> list[str]:
        notes = []
        if self.changed:
            old_total = "unpriced" if self.newly_priced == self.changed else f"${self.before_usd:,.6f}"
            if 0 < self.newly_priced < self.changed:
                old_total += f" and {self.newly_priced:,} unpriced"
            notes.append(f"{self.changed:,} from {old_total} to ${self.after_usd:,.6f}")
        if self.unpriced:
            notes.append(f"{self.unpriced:,} still unpriced")
        if self.kept:
            notes.append(f"{self.kept:,} with no price now, left unchanged")
        return notes


@click.command("reprice")
@click.option("--dry-run", is_flag=True, help="Report what would change, without changing anything.")
@json_option
@pass_settings
def reprice_store(settings: Settings, dry_run: bool, as_json: bool) -> None:
    """Recompute the cost of stored calls from the current price list and settings.

    Each call is priced as of its own date. Costs that the provider reported, and replayed calls, are not changed.
    """
    store = Store(settings)
    pricer = load_pricer(store.data_directory, settings.prices)
    summaries_by_key: dict[tuple[str, str], RepricingSummary] = {}
    for repriced in reprice_calls(store.db, pricer, write=not dry_run):
        upstream, model = repriced.call.upstream, repriced.call.model
        summaries_by_key.setdefault((upstream, model or ""), RepricingSummary(upstream, model)).add(repriced)
    summaries = [summaries_by_key[key] for key in sorted(summaries_by_key)]
    if as_json:
        print_json(summaries)
        return
    for summary in summaries:
        if notes := summary.format_notes():
            click.echo(format_single_line(f"{summary.model or ''!r} at {summary.upstream}: {'; '.join(notes)}"))
    changed_count = sum(summary.changed for summary in summaries)
    checked_count = sum(summary.checked for summary in summaries)
    click.echo(f"{'Would change' if dry_run else 'Changed'} the cost of {changed_count:,} of {checked_count:,} calls.")
    if any(summary.unpriced for summary in summaries):
        click.echo("To price the rest, run `agenttrace prices update` or add to `prices.models` in the config file.")
