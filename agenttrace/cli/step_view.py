"""Prints the complete input and output of one step in a terminal."""

import textwrap
from collections.abc import Iterator

import click

from agenttrace.cli.output import format_single_line, style_dim, style_status
from agenttrace.cli.tree_view import format_span_metrics
from agenttrace.dialects.types import Message
from agenttrace.enums import SpanType
from agenttrace.queries.steps import ContextMessage, MessageChange, StepDetail, ToolDetail
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import escape_control_characters

_CHANGE_LABELS = {MessageChange.ADDED: "new", MessageChange.CHANGED: "changed", None: None}


def print_step(step: StepDetail) -> None:
    if step.kind == SpanType.MODEL:
        lines = list(_format_model_call(step))
        if step.tools:
            lines.append(_format_heading("Tool results"))
    else:
        lines = [click.style(f"Step {step.step}  Tool calls that no model requested", bold=True)]
    for tool in step.tools:
        lines += _format_tool(tool)
    click.echo("\n".join(lines))


def _format_model_call(step: StepDetail) -> Iterator[str]:
    title = click.style(format_single_line(f"Step {step.step}  {step.name}"), bold=True)
    yield f"{title}  {style_status(step.status)}  {style_dim(format_span_metrics(step, step.attempts))}"
    for attempt in step.attempts:
        result = f"{attempt.status or 'no response'} {attempt.error or ''}"
        line = f"attempt {attempt.attempt}, call {attempt.id}: {attempt.method} {attempt.path} {result}"
        yield style_dim(format_single_line(line))
    if step.context is None or step.reply is None:
        yield "\nThe content of this step is not stored."
        return
    if step.options:
        yield style_dim(format_single_line(f"options: {_format_json(step.options)}"))
    yield _format_heading("Model input")
    for message in step.context:
        yield from _format_message(message, _CHANGE_LABELS[message.change])
    if step.removed:
        yield _format_heading("Removed from the context")
        for message in step.removed:
            yield from _format_message(message, "removed")
    yield _format_heading("Model output")
    finish_reason = step.reply.raw_finish
    yield from _format_message(step.reply.message, f"finish: {finish_reason}" if finish_reason else None)


def _format_tool(tool: ToolDetail) -> list[str]:
    name = click.style(format_single_line(tool.name), fg="blue", bold=True)
    if tool.position is None:  # Otherwise the model requested it, and its arguments are printed with the reply.
        name += f"({format_single_line(tool.summary if tool.arguments is None else _format_json(tool.arguments))})"
    return [f"{name}  {style_status(tool.status)}", _indent_text(tool.result or "")]


def _format_message(message: Message, label: str | None) -> Iterator[str]:
    role = click.style("tools" if message.tools else message.role, fg="blue", bold=True)
    tokens = style_dim(f"  ~{message.tokens:,} tokens") if isinstance(message, ContextMessage) else ""
    yield role + tokens + (click.style(format_single_line(f"  [{label}]"), fg="yellow") if label else "")
    if message.reasoning:
        yield style_dim(_indent_text(f"(reasoning) {message.reasoning}"))
    texts = [*message.parts, *(f"({kind})" for kind in message.media), *map(_format_json, message.tools)]
    for tool_call in message.tool_calls:
        texts.append(f"→ {tool_call.name}({_format_json({} if tool_call.arguments is None else tool_call.arguments)})")
    texts += [result.text for result in message.tool_results]
    if message.reference is not None:
        texts.append(f"(the provider's copy of {message.reference})")
    yield from map(_indent_text, texts)


def _format_heading(text: str) -> str:
    return click.style(f"\n── {text} ──", bold=True)


def _indent_text(text: str) -> str:
    return textwrap.indent(escape_control_characters(text), "  ")


def _format_json(value: object) -> str:
    return jsonio.dumps(value).decode()
