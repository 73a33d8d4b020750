"""The `fork` command."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing

import click

from agenttrace.cli.commands.replay.diff import CHANGE_LABELS, format_differences
from agenttrace.cli.fork_options import pass_fork_settings, read_text_file, run_forks_with_progress
from agenttrace.cli.output import format_single_line, print_json, print_table, style_dim
from agenttrace.diff.results import OutputChange
from agenttrace.errors import AgentTraceError
from agenttrace.experiments.destination import DestinationOverride
from agenttrace.experiments.overrides import ForkOverrides
from agenttrace.experiments.recorded_steps import is_forkable, select_recorded_steps
from agenttrace.experiments.report import build_fork_report
from agenttrace.experiments.results import ForkReport, SampleResult
from agenttrace.experiments.runner import Fork
from agenttrace.privacy import Masker
from agenttrace.queries.conversations import load_conversations
from agenttrace.replay.references import is_cassette_path, resolve_or_import_ref
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.formatting import format_cost, format_count

type _Pairs = Sequence[tuple[str, str]]


@click.command("fork")
@click.argument("ref", default="last")
@click.option("--from", "from_step", type=int, metavar="STEP", help="The first step to rerun, as numbered by `show`.")
@click.option("--model", metavar="MODEL", help="Use this model.")
@click.option("--system", metavar="FILE", help="Use this file as the system prompt.")
@click.option("--edit", nargs=2, multiple=True, metavar="WORDS NEW", help="Replace WORDS with NEW in every message.")
@click.option("--drop", multiple=True, metavar="WORDS", help="Remove the message that contains WORDS.")
@click.option(
    "--result",
    nargs=2,
    multiple=True,
    metavar="STEP[.N] TEXT",
    help="Replace the result of a step's tool call, or of its Nth tool call. TEXT may be @FILE.",
)
@click.option(
    "--samples", type=click.IntRange(1, 1000), default=1, metavar="N", help="Fork N times to measure variation."
)
@pass_fork_settings
def fork_conversation(
    settings: Settings,
    ref: str,
    from_step: int | None,
    model: str | None,
    system: str | None,
    edit: _Pairs,
    drop: Sequence[str],
    result: _Pairs,
    samples: int,
    upstream: str | None,
    key_env: str | None,
    jobs: int,
    as_json: bool,
) -> None:
    """Rerun the conversation in REF with a change. The model is called; tool results come from the recording.

    \b
        agenttrace fork last --system new_prompt.txt
        agenttrace fork last --from 4 --samples 10

    REF is a session, a trace or a cassette path. The exit status is 1 after an error or a limit, not for a difference.
    """
    system_prompt = read_text_file(system) if system else None
    overrides = ForkOverrides(model, system_prompt, edit, drop, dict(map(_parse_result_option, result)))
    with closing(Store(settings, create=is_cassette_path(ref))) as store:
        conversations = load_conversations(store.db, resolve_or_import_ref(store, ref, settings))
        recorded_steps, start_index = select_recorded_steps(
            store.db, conversations, from_step, overrides.first_result_step
        )
        masker = Masker(store.key, settings.privacy)
    fork = Fork(settings, masker, recorded_steps, start_index, overrides, DestinationOverride(upstream, key_env))
    fork_samples = run_forks_with_progress([fork] * samples, jobs)
    other_trace_count = max(sum(map(is_forkable, conversations.conversations)) - 1, 0)
    report = build_fork_report(fork.steps_to_run, fork_samples, other_trace_count)
    if as_json:
        print_json([report])
    elif samples > 1:
        _print_samples(report)
    else:
        click.echo("\n".join([*_format_steps(report), "", *_format_summary(report)]))
    sys.exit(int(any(sample.has_failed for sample in fork_samples)))


def _parse_result_option(option: tuple[str, str]) -> tuple[tuple[int, int | None], str]:
    """Convert the two arguments of `--result` to an item of `ForkOverrides.tool_results`."""
    location, text = option
    match = re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?", location)
    if not match:
        raise AgentTraceError(f"--result takes a step such as 3, or 3.2 for its second tool call, not {location!r}.")
    if text.startswith("@"):
        text = read_text_file(text[1:])
    return (int(match[1]), int(match[2]) if match[2] else None), text


def _format_steps(report: ForkReport) -> Iterator[str]:
    for step in report.steps:
        is_same = step.output == OutputChange.SAME
        label = click.style(CHANGE_LABELS[step.output].ljust(15), fg="green" if is_same else "yellow")
        yield f"{step.step:>4}  {label}  {format_single_line(step.summary)}"
        yield from format_differences(step.differences, "recorded", "now")


def _format_summary(report: ForkReport) -> Iterator[str]:
    diverged_at = report.diverged_at
    kept_summary = f"{report.steps_kept} of {format_count(report.recorded_steps, 'step')} kept"
    cost = f"{format_cost(report.cost_usd, report.unpriced_calls)}, recorded {format_cost(report.recorded_cost_usd)}"
    headline = "No step differs." if diverged_at is None else f"Diverged at step {diverged_at}."
    yield f"{click.style(headline, bold=True)} {kept_summary} · {cost}"
    yield from _format_notes([report], report.other_traces)
    if report.session_id:
        hint = f"Compare with `agenttrace diff {report.origin_id[:8]} {report.session_id[:8]}`."
        yield style_dim(format_single_line(hint))


def _print_samples(report: ForkReport) -> None:
    samples = report.samples or []
    steps = report.stability or []
    step_rows = [(step.step, f"{step.kept}/{step.reached}", step.outputs, step.recorded) for step in steps]
    print_table((">step", ">kept", ">outputs", "recorded"), step_rows)
    click.echo()
    sample_rows = []
    for sample in samples:
        cost = format_cost(sample.cost_usd, sample.unpriced_calls)
        sample_rows.append(((sample.session_id or "")[:8], sample.diverged_at or "-", sample.stopped, cost))
    print_table(("sample", ">diverged at", "stopped", ">cost"), sample_rows)
    least_stable = max(steps, key=lambda step: step.reached - step.kept)
    if changed_count := least_stable.reached - least_stable.kept:
        reached = format_count(least_stable.reached, "sample")
        headline = f"Step {least_stable.step} changes most: in {changed_count} of the {reached} that reached it."
    else:
        headline = "No reply differs."
    click.echo("\n".join(["", click.style(headline, bold=True), *_format_notes(samples, report.other_traces)]))


def _format_notes(samples: Sequence[SampleResult], other_trace_count: int) -> Iterator[str]:
    notes = [sample.reason for sample in samples if sample.reason]
    notes += [f"{finding['kind']}: {finding['message']}" for sample in samples for finding in sample.findings]
    notes += [note for sample in samples for note in sample.notes]
    if other_trace_count:
        other_traces = format_count(other_trace_count, "other trace")
        notes.append(f"Not run again: {other_traces}. Choose one with --from or by its id.")
    return map(format_single_line, dict.fromkeys(notes))
