"""The `eval` command."""

import sys
import textwrap
from collections.abc import Sequence
from contextlib import closing
from itertools import product
from pathlib import Path

import click

from agenttrace.cli.fork_options import pass_fork_settings, read_text_file, run_forks_with_progress
from agenttrace.cli.output import format_single_line, print_json, print_table
from agenttrace.errors import AgentTraceError
from agenttrace.experiments.destination import DestinationOverride
from agenttrace.experiments.evaluation import (
    EVALUATION_CHECKS,
    build_cases,
    compute_variant_totals,
    evaluate_case,
    list_problems,
    render_junit_xml,
)
from agenttrace.experiments.overrides import ForkOverrides
from agenttrace.experiments.results import EvaluationReport, EvaluationResult, EvaluationVerdict, VariantTotals
from agenttrace.experiments.runner import Fork
from agenttrace.privacy import Masker
from agenttrace.queries.conversations import load_conversations
from agenttrace.replay.references import is_cassette_path, resolve_or_import_ref
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.formatting import escape_control_characters, format_cost


@click.command("eval")
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
@click.option("--system", "systems", multiple=True, metavar="FILE", help="A system prompt to evaluate. Repeatable.")
@click.option("--model", "models", multiple=True, metavar="MODEL", help="A model to evaluate. Repeatable.")
@click.option(
    "--fail-on",
    "checks",
    type=click.Choice(EVALUATION_CHECKS),
    multiple=True,
    default=EVALUATION_CHECKS[:3],
    show_default=True,
    help="A check that fails a case. Repeatable.",
)
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML to this file.")
@pass_fork_settings
def evaluate_recordings(
    settings: Settings,
    refs: Sequence[str],
    systems: Sequence[str],
    models: Sequence[str],
    checks: Sequence[str],
    junit: Path | None,
    upstream: str | None,
    key_env: str | None,
    jobs: int,
    as_json: bool,
) -> None:
    """Fork each REF under each system prompt and model, and compare the results with the recordings.

    \b
        agenttrace eval tests/cassettes/* --system old.txt --system new.txt --junit eval.xml

    REF is a session, a trace or a cassette path. The exit status is 1 unless every case passes.
    """
    system_prompts = {path: read_text_file(path) for path in systems}
    variants = {
        " + ".join(filter(None, (path, model))) or "as recorded": ForkOverrides(model or None, system_prompts.get(path))
        for path, model in product(systems or [""], models or [""])
    }
    trials = []
    with closing(Store(settings, create=all(map(is_cassette_path, refs)))) as store:
        masker = Masker(store.key, settings.privacy)
        override = DestinationOverride(upstream, key_env)
        for ref in dict.fromkeys(refs):
            source = resolve_or_import_ref(store, ref, settings)
            try:
                cases = build_cases(store.db, ref, load_conversations(store.db, source))
                for case, variant in product(cases, variants):
                    fork = Fork(settings, masker, case.recorded_steps, 0, variants[variant], override)
                    trials.append((case, variant, fork))
            except AgentTraceError as error:
                raise AgentTraceError(f"{ref}: {error}") from None
    if junit:
        _write_file(junit, b"")  # Fail on an unwritable path before any paid call is made.
    samples = run_forks_with_progress([fork for _, _, fork in trials], jobs)
    results = [evaluate_case(*trial, sample, checks) for trial, sample in zip(trials, samples, strict=True)]
    if junit:
        _write_file(junit, render_junit_xml(results))
    has_passed = all(result.verdict == EvaluationVerdict.PASSED for result in results)
    report = EvaluationReport(passed=has_passed, variants=compute_variant_totals(results), results=results)
    if as_json:
        print_json([report])
    else:
        _print_report(report)
    sys.exit(int(not has_passed))


def _write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise AgentTraceError(f"Cannot write {path}: {error.strerror}.") from None


def _print_report(report: EvaluationReport) -> None:
    case_rows = []
    notes = []
    for result in report.results:
        if result.verdict == EvaluationVerdict.PASSED:
            notes += result.notes
        else:
            click.secho(format_single_line(f"{result.case} under {result.variant}"), fg="red", bold=True)
            click.echo(textwrap.indent(escape_control_characters("\n".join(list_problems(result))), "  ") + "\n")
        finding_kinds = ", ".join(dict.fromkeys(finding["kind"] for finding in result.findings))
        case_rows.append((result.case, result.variant, result.verdict, *_format_steps_and_cost(result), finding_kinds))
    print_table(("case", "variant", "result", ">steps kept", ">cost", "findings"), case_rows)
    click.echo()
    variant_rows = []
    for totals in report.variants:
        passed = f"{totals.passed}/{totals.cases}"
        recorded_cost = format_cost(totals.recorded_cost_usd)
        variant_rows.append((totals.variant, passed, *_format_steps_and_cost(totals), recorded_cost, totals.findings))
    print_table(("variant", ">passed", ">steps kept", ">cost", ">recorded cost", ">findings"), variant_rows)
    for note in dict.fromkeys(notes):
        click.echo(format_single_line(note))


def _format_steps_and_cost(result: EvaluationResult | VariantTotals) -> tuple[str, str]:
    return f"{result.steps_kept}/{result.recorded_steps}", format_cost(result.cost_usd, result.unpriced_calls)
