"""Prints a session's tree in a terminal."""

import click

from agenttrace.cli.output import format_single_line, format_timestamp, style_dim, style_status
from agenttrace.enums import CallOutcome, Decision, EventType, SpanStatus, ToolTiming, TraceStatus, UsageSource
from agenttrace.queries.results import CallSummary, EventSummary, SessionSummary, SpanSummary, format_totals
from agenttrace.queries.tree import ModelNode, ToolNode, TraceNode, TreeNode
from agenttrace.utils.formatting import (
    escape_control_characters,
    format_cost,
    format_count,
    format_duration,
    make_excerpt,
)

_DECISION_LABELS = {
    Decision.CALL_TOOLS: "calls",
    Decision.ANSWER: "answers:",
    Decision.HAND_OFF: "hands off to",
    Decision.REFUSE: "refuses:",
    Decision.CUT_OFF: "is truncated:",
    Decision.WAIT: "waits",
}


def print_tree(session: SessionSummary, tree: list[TreeNode]) -> None:
    lines = _format_session(session)
    for node, (first_prefix, continuation_prefix) in zip(tree, _build_prefixes(tree), strict=True):
        if isinstance(node, TraceNode):
            first_line, *notes = _format_trace(node, has_all_calls=node.calls == session.calls)
            if node.depth == 0:
                lines.append("")
        else:
            if isinstance(node, ModelNode):
                first_line, *notes = _format_model_span(node)
            else:
                first_line, notes = _format_tool_span(node, is_running=session.status == TraceStatus.RUNNING), []
            notes += [_format_event(event) for event in node.events if event["type"] != EventType.RETRY]
        lines.append(style_dim(first_prefix) + first_line)
        lines += [style_dim(continuation_prefix) + line for note in notes for line in note.split("\n")]
    click.echo("\n".join(lines))


def format_span_metrics(span: SpanSummary, attempts: list[CallSummary]) -> str:
    """Return the tokens, cost and duration of a model span, summed over its `attempts`."""
    parts = []
    if with_usage := [attempt for attempt in attempts if attempt.input_tokens is not None]:
        prefix = "~" if any(attempt.usage_source == UsageSource.ESTIMATED for attempt in with_usage) else ""
        input_tokens = sum(attempt.input_tokens or 0 for attempt in with_usage)
        output_tokens = sum(attempt.output_tokens or 0 for attempt in with_usage)
        parts.append(f"{prefix}{input_tokens:,} in, {prefix}{output_tokens:,} out")
    costs = [attempt.cost_usd for attempt in attempts if attempt.outcome != CallOutcome.PENDING]
    if any(attempt.replayed_from for attempt in attempts):
        parts.append("replayed")
    elif costs:
        parts.append(format_cost(sum(filter(None, costs)), costs.count(None)))
    if span.ended_at:
        parts.append(format_duration(span.ended_at - span.started_at))
    return " · ".join(parts)


def _build_prefixes(tree: list[TreeNode]) -> list[tuple[str, str]]:
    """Return, for each node, the box-drawing prefix of its first line and that of its other lines."""
    prefixes = []
    has_next_sibling: list[bool] = []  # Indexed by depth.
    for node in reversed(tree):
        depth = node.depth
        has_children = len(has_next_sibling) > depth + 1
        has_next_sibling = (has_next_sibling + [False] * (depth + 1))[: depth + 1]
        ancestors = "".join("│  " if continues else "   " for continues in has_next_sibling[1:depth])
        connector, sibling_line = ("├─ ", "│  ") if has_next_sibling[depth] else ("└─ ", "   ")
        child_line = "│  " if has_children else "   "
        prefixes.append((ancestors + connector, ancestors + sibling_line + child_line) if depth else ("", child_line))
        has_next_sibling[depth] = True
    return prefixes[::-1]


def _format_session(session: SessionSummary) -> list[str]:
    origin = f"{session.source} of {session.origin_id[:8]}" if session.origin_id else None
    heading = format_single_line("  ".join(filter(None, [f"Session {session.id}", session.name, origin])))
    lines = [
        f"{click.style(heading, bold=True)}  {style_status(session.status)}",
        f"{format_timestamp(session.started_at)} · {format_totals(session)}",
    ]
    if session.command:
        exit_note = f"  (exit status {session.exit_code})" if session.exit_code else ""
        lines.append(style_dim(format_single_line(f"$ {make_excerpt(session.command, 200)}{exit_note}")))
    return lines


def _format_trace(trace: TraceNode, has_all_calls: bool) -> list[str]:
    role = f"auxiliary ({trace.auxiliary})" if trace.auxiliary else trace.agent
    user = f"for {make_excerpt(trace.user, 40)}" if trace.user else None
    heading = format_single_line(" ".join(filter(None, ["Trace", trace.id[:8], role, user])))
    line = f"{click.style(heading, bold=True)}  {style_status(trace.status)}  {format_single_line(trace.title)}"
    return [line] if has_all_calls or trace.calls < 2 else [line, style_dim(format_totals(trace))]


def _format_model_span(span: ModelNode) -> list[str]:
    if span.decision:
        action = _DECISION_LABELS[span.decision]
    else:
        action = "" if span.status == SpanStatus.OK else style_status(span.status)
    number = click.style(str(span.step), bold=True)
    words = [number, format_single_line(span.name), action, format_single_line(span.summary)]
    first_line = " ".join(filter(None, words)) + "  " + style_dim(format_span_metrics(span, span.attempts))

    notes = [f"branch: continues from step {span.branch_of}"] if span.branch_of else []
    for attempt in span.attempts[:-1]:
        notes.append(f"attempt {attempt.attempt}: {attempt.status or ''} {attempt.error or 'abandoned'}")
    changes = span.changes or {}
    edits = [f"{format_count(changes[kind], 'message')} {kind}" for kind in ("removed", "changed") if kind in changes]
    if edits:
        notes.append("context: " + ", ".join(edits))
    if span.reasoning:
        notes.append(f"reasoning: {span.reasoning}")
    return [first_line, *(style_dim(format_single_line(note)) for note in notes)]


def _format_tool_span(span: ToolNode, is_running: bool) -> str:
    status = "waiting" if is_running and span.status == SpanStatus.UNANSWERED else span.status
    name = click.style(format_single_line(span.name), fg="blue")
    line = f"{name}({format_single_line(span.summary)})  {style_status(status)}"
    if span.result:
        line += f"  → {format_single_line(make_excerpt(span.result, 80))}"
    if span.timing == ToolTiming.PROVIDER:
        line += style_dim("  run by the provider")
    elif span.ended_at and span.result is not None:
        line += style_dim(f"  {format_duration(span.ended_at - span.started_at)} {span.timing}")
    return line


def _format_event(event: EventSummary) -> str:
    return click.style(f"! {event['kind']}: ", fg="yellow", bold=True) + escape_control_characters(event["message"])
