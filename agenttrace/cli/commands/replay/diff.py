"""The `diff` command."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby

import click

from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import format_single_line, print_json, print_table, style_dim
from agenttrace.diff.results import DiffVerdict, OutputChange, SessionDiff, SideTotals, StepComparison, StepSummary
from agenttrace.diff.sessions import diff_sessions
from agenttrace.replay.differences import Difference
from agenttrace.replay.references import is_cassette_path, resolve_or_import_ref
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.formatting import format_cost, format_count, format_duration, make_excerpt

CHANGE_LABELS = {
    OutputChange.SAME: "same",
    OutputChange.TOOLS: "other tools",
    OutputChange.ARGUMENTS: "other arguments",
    OutputChange.ANSWER: "other answer",
    OutputChange.OUTCOME: "other outcome",
    OutputChange.ONLY_A: "only in A",
    OutputChange.ONLY_B: "only in B",
}
_VERDICT_TEMPLATES = {
    DiffVerdict.SAME: "The two are the same in every input and output.",
    DiffVerdict.SAME_OUTPUT: "The input changed at {input_change}, and every output stayed the same.",
    DiffVerdict.INPUT_CHANGED: "They diverge at {divergence}: the input had changed.",
    DiffVerdict.OUTPUT_CHANGED: "They diverge at {divergence}: the same input produced a different output.",
    DiffVerdict.UNKNOWN: "They diverge at {divergence}. The inputs are not stored, so they were not compared.",
}
_TOTALS_HEADINGS = ("", "session", ">steps", ">tokens in", ">tokens out", ">cost", ">model time", "tools")
_MAX_UNCOLLAPSED_ROWS = 8
"""A longer run of identical steps is collapsed to its first and last."""


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if an output differs.")
@json_option
@pass_settings
def compare_sessions(settings: Settings, a: str, b: str, exit_code: bool, as_json: bool) -> None:
    """Compare A and B step by step, and report where and why they diverge.

    Each is a session, a trace or a cassette's path.
    """
    with closing(Store(settings, create=is_cassette_path(a) and is_cassette_path(b))) as store:
        first = resolve_or_import_ref(store, a, settings)
        second = resolve_or_import_ref(store, b, settings)
        diff = diff_sessions(store.db, first, second)
    if as_json:
        print_json([diff])
    else:
        click.echo("\n".join([style_dim("   A    B"), *_format_rows(diff.steps), ""]))
        print_table(_TOTALS_HEADINGS, [_build_totals_cells("A", diff.a), _build_totals_cells("B", diff.b)])
        click.secho(f"\n{_format_verdict(diff)}", bold=True)
    sys.exit(int(exit_code and diff.first_divergence is not None))


def format_differences(
    differences: Sequence[Difference], before_label: str, after_label: str, prefix: str = ""
) -> Iterator[str]:
    """Yield three lines for each difference: `prefix` and its path, the old value and the new value."""
    width = max(len(before_label), len(after_label))
    for difference in differences:
        yield f"{'':12}{prefix}{format_single_line(difference.path)}"
        yield click.style(f"{'':14}{before_label:{width}}  {format_single_line(difference.before)}", fg="red")
        yield click.style(f"{'':14}{after_label:{width}}  {format_single_line(difference.after)}", fg="green")


def _format_rows(rows: Sequence[StepComparison]) -> Iterator[str]:
    for is_identical, group in groupby(rows, lambda row: row.output == OutputChange.SAME and not row.input):
        run = list(group)
        if is_identical and len(run) > _MAX_UNCOLLAPSED_ROWS:
            yield from _format_row(run[0])
            yield style_dim(f"{'':11}… {format_count(len(run) - 2, 'more identical step')} …")
            run = run[-1:]
        for row in run:
            yield from _format_row(row)


def _format_row(row: StepComparison) -> Iterator[str]:
    steps = [step for step in (row.a, row.b) if step]
    numbers = " ".join(f"{step.step if step else '-':>4}" for step in (row.a, row.b))
    color = "green" if row.output == OutputChange.SAME else "yellow"
    label = click.style(CHANGE_LABELS[row.output].ljust(15), fg=color)
    tokens = _format_change(f"{step.input_tokens + step.output_tokens:,}" for step in steps)
    cost = _format_change(format_cost(step.cost_usd) for step in steps)
    duration = _format_change(format_duration(step.duration_s) for step in steps)
    summary = "  " * row.depth + format_single_line(make_excerpt(_summarize_output(steps[-1]), 60))
    yield f"{numbers}  {label}  {summary}  {style_dim(f'{tokens} tokens · {cost} · {duration}')}"
    yield from format_differences(row.input, "A", "B", "input: ")
    yield from format_differences(row.differences, "A", "B", "output: ")


def _format_change(values: Iterable[str]) -> str:
    """Return `old → new`, or one value if both are equal."""
    return " → ".join(dict.fromkeys(values))


def _summarize_output(step: StepSummary) -> str:
    return ", ".join(f"{tool.name}({tool.summary})" for tool in step.tools) or step.summary


def _build_totals_cells(label: str, totals: SideTotals) -> Sequence[object]:
    tool_runs = [(name, len(list(group))) for name, group in groupby(totals.tools)]
    return (
        label,
        totals.name or totals.session_id[:8],
        f"{totals.steps:,}",
        f"{totals.input_tokens:,}",
        f"{totals.output_tokens:,}",
        format_cost(totals.cost_usd, totals.unpriced_steps),
        format_duration(totals.duration_s),
        make_excerpt(", ".join(name if count == 1 else f"{name} ×{count}" for name, count in tool_runs), 200),
    )


def _format_verdict(diff: SessionDiff) -> str:
    def format_location(index: int | None) -> str:
        if index is None:
            return ""
        row = diff.steps[index]
        if row.a and row.b and row.a.step == row.b.step:
            return f"step {row.a.step}"
        return " and ".join(f"step {step.step} of {side}" for side, step in (("A", row.a), ("B", row.b)) if step)

    return _VERDICT_TEMPLATES[diff.verdict].format(
        input_change=format_location(diff.first_input_change), divergence=format_location(diff.first_divergence)
    )
