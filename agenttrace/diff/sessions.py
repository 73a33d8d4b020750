"""Compares the inputs and outputs of two sessions step by step, for `diff`, `fork` and the viewer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from agenttrace.analysis.summaries import summarize_arguments
from agenttrace.diff.alignment import StepPair, iter_step_pairs
from agenttrace.diff.inputs import InputPart, StepInput, build_step_input, diff_input_parts
from agenttrace.diff.results import (
    DiffVerdict,
    OutputChange,
    SessionDiff,
    SideTotals,
    StepComparison,
    StepSummary,
    ToolCallSummary,
)
from agenttrace.queries.conversations import (
    Conversation,
    ConversationStep,
    ResolvedRef,
    SessionConversations,
    StepOutput,
    get_client_tool_calls,
    load_conversations,
)
from agenttrace.recording.run_info import FORK_COMMAND
from agenttrace.replay.differences import ABSENT, Difference, iter_value_differences
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow
from agenttrace.utils import jsonio

_MAX_DIFFERENCES = 10
_VERDICTS_BY_SAME_INPUT = {
    True: DiffVerdict.OUTPUT_CHANGED,
    False: DiffVerdict.INPUT_CHANGED,
    None: DiffVerdict.UNKNOWN,
}


def diff_sessions(db: Database, first: ResolvedRef, second: ResolvedRef) -> SessionDiff:
    a, b = load_conversations(db, first), load_conversations(db, second)
    comparator = _InputComparator()
    pairs = iter_step_pairs(_select_conversations(a, b.session), _select_conversations(b, a.session))
    rows = [_compare_steps(pair, comparator) for pair in pairs]
    first_divergence = next((index for index, row in enumerate(rows) if row.output != OutputChange.SAME), None)
    first_input_change = next((index for index, row in enumerate(rows) if row.input), None)
    if first_divergence is None:
        verdict = DiffVerdict.SAME if first_input_change is None else DiffVerdict.SAME_OUTPUT
    else:
        verdict = _VERDICTS_BY_SAME_INPUT[rows[first_divergence].same_input]
    return SessionDiff(
        a=_compute_totals(a.session, [row.a for row in rows if row.a]),
        b=_compute_totals(b.session, [row.b for row in rows if row.b]),
        verdict=verdict,
        first_divergence=first_divergence,
        first_input_change=first_input_change,
        steps=rows,
    )


def classify_output_change(a: StepOutput, b: StepOutput) -> OutputChange:
    if a == b:
        return OutputChange.SAME
    if a.is_failed != b.is_failed:
        return OutputChange.OUTCOME
    if a.tool_names != b.tool_names:
        return OutputChange.TOOLS
    if a.tool_calls != b.tool_calls and not (a.is_final and b.is_final):
        return OutputChange.ARGUMENTS
    return OutputChange.ANSWER


def diff_outputs(a: StepOutput, b: StepOutput) -> list[Difference]:
    """Return the first differences between two outputs, or none if either step failed."""
    if a == b or a.is_failed or b.is_failed:
        return []
    tool_call_differences = diff_input_parts(_list_tool_call_parts(a), _list_tool_call_parts(b))
    answer_differences = iter_value_differences("the answer", a.answer or ABSENT, b.answer or ABSENT)
    return list(islice(chain(tool_call_differences, answer_differences), _MAX_DIFFERENCES))


def describe_step(step: ConversationStep) -> StepSummary:
    span, attempts = step.span, step.attempts
    if step.call:
        tool_calls = get_client_tool_calls(step.call)
        tools = [ToolCallSummary(tool_call.name, summarize_arguments(tool_call)) for tool_call in tool_calls]
    else:
        tools = [ToolCallSummary(tool_span.name, tool_span.summary) for tool_span in step.tool_spans]
    costs = [attempt.cost_usd for attempt in attempts if attempt.cost_usd is not None]
    return StepSummary(
        step=span.step,
        trace_id=span.trace_id,
        agent=span.agent,
        status=span.status,
        decision=span.decision,
        summary=span.summary,
        span_id=span.id,
        model=attempts[-1].model if attempts else None,
        tools=tools,
        attempts=len(attempts),
        input_tokens=sum(attempt.input_tokens or 0 for attempt in attempts),
        output_tokens=sum(attempt.output_tokens or 0 for attempt in attempts),
        cost_usd=sum(costs) if len(costs) == len(attempts) else None,
        duration_s=sum(attempt.latency_ms or 0 for attempt in attempts) / 1000,
    )


def _list_tool_call_parts(output: StepOutput) -> list[InputPart]:
    return [(f"the call of {name}", jsonio.loads(arguments)) for name, arguments in output.tool_calls]


def _select_conversations(side: SessionConversations, other: SessionRow) -> Sequence[Conversation]:
    """Return the part of `side` to compare: all of it or, if `other` is a fork of it, the branch that was rerun."""
    is_fork = other.origin_id == side.session.id and (other.command or "").startswith(FORK_COMMAND)
    if not is_fork or not (fork_point := side.find_step(other.forked_at)):
        return side.roots
    conversation, first_step = fork_point
    steps = [replace(step, children=[]) for step in conversation.get_branch_from(first_step)]
    return [Conversation(conversation.trace, steps)]


class _InputComparator:
    """Compares only the new input of each step and passes the result to its successors, so a history is read once."""

    def __init__(self) -> None:
        self._inputs_by_span_id: dict[str | None, StepInput] = {}
        self._results: dict[tuple[str | None, str | None], tuple[bool, list[Difference]]] = {}
        """For two span ids: whether all inputs and outputs so far were equal, and how the static parts differed."""

    def compare_inputs(self, pair: StepPair) -> tuple[bool | None, list[Difference]]:
        """Return whether the inputs are equal (None if one is not stored), and the differences that are new here."""
        inputs = self._inputs_by_span_id
        for step in (pair.a, pair.b, *(pair.input_steps or ())):
            if step and step.call and step.span.id not in inputs:
                inputs[step.span.id] = build_step_input(step.call, inputs.get(step.span.parent_id))
        if not pair.input_steps:
            return False, []
        a, b = pair.input_steps
        if (a.reported_run or b.reported_run) and (a.reported_run or a.call) and (b.reported_run or b.call):
            return bool(a.reported_run and b.reported_run) and a.output.tool_calls == b.output.tool_calls, []
        if not (a.call and b.call):
            return None, []
        input_a, input_b = inputs[a.span.id], inputs[b.span.id]
        static_differences = list(
            islice(diff_input_parts(input_a.static_parts, input_b.static_parts), _MAX_DIFFERENCES)
        )
        parent_ids = a.span.parent_id, b.span.parent_id
        if not any(parent_id in inputs for parent_id in parent_ids):
            self._results[parent_ids] = True, []
        if parent_ids not in self._results:
            self._results[a.span.id, b.span.id] = False, static_differences
            return False, []
        was_equal, reported_differences = self._results[parent_ids]
        new_differences = list(islice(diff_input_parts(input_a.new_parts, input_b.new_parts), _MAX_DIFFERENCES))
        is_equal = was_equal and not static_differences and not new_differences
        self._results[a.span.id, b.span.id] = is_equal and a.output == b.output, static_differences
        unreported = [difference for difference in static_differences if difference not in reported_differences]
        return is_equal, unreported + new_differences


def _compare_steps(pair: StepPair, comparator: _InputComparator) -> StepComparison:
    a, b = pair.a, pair.b
    same_input, input_differences = comparator.compare_inputs(pair)
    if a and b:
        output_change = classify_output_change(a.output, b.output)
    else:
        output_change = OutputChange.ONLY_A if a else OutputChange.ONLY_B
    return StepComparison(
        depth=pair.depth,
        a=describe_step(a) if a else None,
        b=describe_step(b) if b else None,
        output=output_change,
        same_input=same_input,
        input=input_differences,
        differences=diff_outputs(a.output, b.output) if a and b else [],
    )


def _compute_totals(session: SessionRow, steps: list[StepSummary]) -> SideTotals:
    costs = [step.cost_usd for step in steps if step.cost_usd is not None]
    return SideTotals(
        session_id=session.id,
        name=session.name,
        source=session.source,
        steps=len(steps),
        tools=[tool.name for step in steps for tool in step.tools],
        input_tokens=sum(step.input_tokens for step in steps),
        output_tokens=sum(step.output_tokens for step in steps),
        duration_s=sum(step.duration_s for step in steps),
        cost_usd=sum(costs) if costs or not steps else None,
        unpriced_steps=len(steps) - len(costs),
    )
