"""The details of one step, including the model's exact input and output, for `show --step` and the viewer."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any

from msgspec.structs import asdict, astuple

from agenttrace.dialects.types import Message, Reply, ToolDefinition
from agenttrace.domain.blocks import OPTIONS_FIELD, Block
from agenttrace.domain.call import AnalyzedCall, find_tool_span
from agenttrace.enums import SpanType, ToolTiming
from agenttrace.errors import AgentTraceError
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.reported_tools import ReportedToolCall
from agenttrace.queries.results import CallSummary, SpanSummary, get_span_values, summarize_call
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow, SpanRow
from agenttrace.storage.tables.tool_runs import get_step_tool_runs
from agenttrace.utils import jsonio

type CallGetter = Callable[[str], AnalyzedCall | None]
"""Returns the call with an id, or None if its content is not stored."""


class MessageChange(StrEnum):
    """How a message differs from the context of the previous step."""

    ADDED = "added"
    CHANGED = "changed"


class ContextMessage(Message, kw_only=True):
    """A message in a step's context. As in `Message`, a field at its default is omitted from JSON."""

    tokens: int
    change: MessageChange | None
    before: ContextMessage | None = None
    """The previous version of a changed message."""
    position: int | None = None
    """Its index in the context. It is set only in `StepDelta.new`."""


class ToolDetail(SpanSummary, kw_only=True):
    """A tool span with its complete arguments and `result`, if they are stored."""

    arguments: Any


class BaseStep(SpanSummary, kw_only=True):
    """A step's model span, or its first tool span if it has none. `reply` is None if the content is not stored."""

    attempts: list[CallSummary]
    tools: list[ToolDetail]
    removed: list[ContextMessage]
    options: Any
    reply: Reply | None


class StepDetail(BaseStep, kw_only=True):
    context: list[ContextMessage] | None


class StepDelta(BaseStep, kw_only=True):
    new: list[ContextMessage] | None
    """The added and changed messages."""
    context_size: int | None
    definitions: list[ToolDefinition]
    """The definitions of the tools that the step called."""


def load_step_detail(db: Database, session: SessionRow, step: int) -> StepDetail:
    """Return a step with its complete context."""
    base, call = _load_base_step(db, session, step, make_call_getter(db))
    if call is None:
        return StepDetail(**asdict(base), context=None)
    context = [describe_message(block) for block in call.context]
    for index, message in _iter_new_messages(call):
        context[index] = message
    return StepDetail(**asdict(base), context=context)


def load_step_delta(db: Database, session: SessionRow, step: int, get_call: CallGetter) -> StepDelta:
    """Return a step with only the part of its context that is new."""
    base, call = _load_base_step(db, session, step, get_call)
    if call is None:
        return StepDelta(**asdict(base), new=None, context_size=None, definitions=[])
    new_messages = []
    for index, message in _iter_new_messages(call):
        message.position = index
        new_messages.append(message)
    called_names = {tool.name for tool in base.tools}
    field_messages = [block.message for block in call.request.fields.values() if block.message]
    definitions = [tool for message in field_messages for tool in message.tools if tool.name in called_names]
    return StepDelta(**asdict(base), new=new_messages[::-1], context_size=len(call.context), definitions=definitions)


def make_call_getter(db: Database) -> CallGetter:
    """Return a getter that caches its calls, so that loading a successor reads only its new messages."""
    cache: dict[str, AnalyzedCall | None] = {}
    loader = CallLoader(db, cache.get)

    def get_call(call_id: str) -> AnalyzedCall | None:
        if call_id not in cache:
            cache[call_id] = loader.load_call(call_id)
        return cache[call_id]

    return get_call


def describe_message(block: Block, change: MessageChange | None = None) -> ContextMessage:
    """Return the message of `block`, which must be a history entry or a content field."""
    assert block.message is not None
    return ContextMessage(*astuple(block.message), tokens=block.token_count, change=change)


def _load_base_step(
    db: Database, session: SessionRow, step: int, get_call: CallGetter
) -> tuple[BaseStep, AnalyzedCall | None]:
    spans = lookups.get_step_spans(db, session.id, step) if 0 <= step <= session.steps else []
    if not spans:
        hint = f"Its steps go from 1 to {session.steps}." if session.steps else "Its tool calls are at step 0."
        raise AgentTraceError(f"Session {session.id[:8]} has no step {step}. {hint}")
    main_span = next((span for span in spans if span.kind == SpanType.MODEL), spans[0])
    call = get_call(main_span.call_id) if main_span.kind == SpanType.MODEL and main_span.call_id else None
    tool_spans = sorted([span for span in spans if span.kind == SpanType.TOOL], key=_get_tool_sort_key)
    has_tool_runs = any(span.timing == ToolTiming.MEASURED for span in tool_spans)
    tool_runs = get_step_tool_runs(db, session.id, step) if has_tool_runs else []
    reported = {row.span_id: ReportedToolCall.from_row(row) for row in tool_runs}
    options = call.request.fields.get(OPTIONS_FIELD) if call else None
    base = BaseStep(
        *get_span_values(main_span),
        attempts=[summarize_call(row) for row in lookups.get_span_attempts(db, main_span)],
        tools=[_build_tool_detail(span, call, get_call, reported.get(span.id)) for span in tool_spans],
        removed=[describe_message(block) for block in call.changes.removed] if call else [],
        options=jsonio.loads(options.data) if options else None,
        reply=call.result.reply if call else None,
    )
    return base, call


def _iter_new_messages(call: AnalyzedCall) -> Iterator[tuple[int, ContextMessage]]:
    """Yield each added or changed message with its index in the context, last first.

    Equal messages share one `Block`, so a search from the start could match an older occurrence.
    """
    context = call.context
    added_ids = [id(block) for block in call.changes.added]
    previous_versions = {id(new): old for old, new in call.changes.changed}
    for index in reversed(range(len(context))):
        if not (added_ids or previous_versions):
            return
        block = context[index]
        if added_ids and added_ids[-1] == id(block):
            added_ids.pop()
            yield index, describe_message(block, MessageChange.ADDED)
        elif id(block) in previous_versions:
            message = describe_message(block, MessageChange.CHANGED)
            message.before = describe_message(previous_versions.pop(id(block)))
            yield index, message


def _get_tool_sort_key(span: SpanRow) -> tuple[bool, float]:
    """Order the tool calls that the model requested by position, and then the others by start time."""
    return (True, span.started_at) if span.position is None else (False, span.position)


def _build_tool_detail(
    span: SpanRow, requesting_call: AnalyzedCall | None, get_call: CallGetter, reported: ReportedToolCall | None
) -> ToolDetail:
    """Take the arguments and result from the model calls, or else from the tool's own report."""
    detail = ToolDetail(*get_span_values(span), arguments=None)
    if reported:
        detail.arguments = reported.call.arguments
        detail.result = reported.result
    result_call = get_call(span.result_call_id) if span.result_call_id else None
    if tool_span := find_tool_span(span.id, requesting_call, result_call):
        detail.arguments = tool_span.tool_call.arguments
        if tool_span.result:
            detail.result = tool_span.result.text
    return detail
