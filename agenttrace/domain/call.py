"""A call at each stage of its analysis, and the trace and session that contain it. All text here is masked.

`ParsedCall` has the fields of the request, `LinkedCall` adds the position in a conversation, and `AnalyzedCall` adds
the response. A function accepts the earliest type that has the fields it needs.
"""

from dataclasses import dataclass, field
from typing import Any, Final

import msgspec

from agenttrace.dialects.types import Message, Reply, ToolCall, ToolResult, Usage
from agenttrace.domain.blocks import Block
from agenttrace.domain.context_diff import ContextChanges
from agenttrace.domain.identity import ClientIdentity
from agenttrace.domain.request import ParsedRequest
from agenttrace.enums import (
    AuxiliaryPurpose,
    CallOutcome,
    CallSource,
    CostSource,
    Decision,
    EventType,
    SessionSource,
    ToolStatus,
    TraceState,
    TraceVerdict,
    UsageSource,
)


@dataclass(slots=True, weakref_slot=True, eq=False)
class Session:
    id: str
    started_at: float
    updated_at: float
    source: SessionSource = SessionSource.LIVE
    name: str | None = None
    client_id: str | None = None
    origin_id: str | None = None
    forked_at: int | None = None
    steps: int = 0
    is_experiment: bool = False
    """Whether the session reruns a recording with a live model. Its calls are not attributed to the users they name."""


@dataclass(slots=True, weakref_slot=True, eq=False)
class Trace:
    id: str
    session: Session
    started_at: float
    updated_at: float
    parent_span_id: str | None = None
    auxiliary: AuxiliaryPurpose | None = None
    agent: str | None = None
    end_user: str | None = None
    title: str = ""
    traceparent: str | None = None
    state: TraceState = TraceState.RUNNING
    verdict: TraceVerdict | None = None
    error: str | None = None
    latest_key_fingerprint: str | None = None
    """The API key of the call that was linked last. It is not stored."""


@dataclass(slots=True, eq=False)
class ToolSpan:
    """A tool call that a reply requested, and its result once that is known."""

    span_id: str
    model_span_id: str
    call_id: str
    step: int
    position: int
    tool_call: ToolCall
    started_at: float
    status: ToolStatus = ToolStatus.UNANSWERED
    result: ToolResult | None = None
    result_call_id: str | None = None
    ended_at: float | None = None
    has_child: bool = False
    arguments_summary: str | None = None
    """Cached by `get_arguments_summary`, because the span's row is built again when the result arrives."""


@dataclass(slots=True, eq=False)
class ParsedCall:
    """A call whose request has been masked and parsed."""

    id: Final[str]
    started_at: Final[float]
    source: CallSource
    """Changes to `LIVE` if a replay forwards the call to the provider."""
    priced_as: Final[str]
    request: Final[ParsedRequest]
    match_key: Final[str]
    identity: Final[ClientIdentity]
    key_fingerprint: Final[str | None]
    key_alias: Final[str | None]

    @property
    def user(self) -> str | None:
        return self.identity.user or self.request.options.user


@dataclass(slots=True, eq=False)
class LinkedCall(ParsedCall):
    """A call that has been assigned to a span, a trace and a session."""

    trace: Final[Trace]
    span_id: Final[str]
    span_started_at: Final[float]
    """The start of the first attempt."""
    step: Final[int]
    attempt: Final[int]
    agent: Final[str | None]
    previous_id: Final[str | None]
    """The id of the call whose reply this one continues."""
    depth: Final[int]
    """The number of calls that lead up to this one."""
    history: Final[list[Block]]
    """The complete history, including any server-side history."""
    changes: Final[ContextChanges]
    answered_tools: Final[tuple[ToolSpan, ...]]
    """The tool calls whose results are in this request."""
    recent_tools: Final[tuple[ToolSpan, ...]]
    """The latest answered tool calls that lead up to this call, oldest first."""

    previous: AnalyzedCall | None
    """The call with `previous_id`, if it is in memory. Cleared when this call is continued, to bound memory."""
    is_continued: bool = False
    is_retried: bool = False
    ordered_at: float = 0
    """The time that orders the call within its trace if the trace has later times than the clock, and otherwise 0."""
    artifact_names: list[str] = field(default_factory=list)
    """The name under which each entry of `history` is stored. Empty until the request's rows are built or loaded."""

    @property
    def responsible_user(self) -> str | None:
        """The end user who is charged for the call, and who is the actor of its audit entries."""
        return None if self.trace.session.is_experiment else self.user or self.trace.end_user

    @property
    def context(self) -> list[Block]:
        """All blocks of the prompt, in the order in which the model reads them."""
        return [block for block in self.request.fields.values() if block.message] + self.history


class CallResult(msgspec.Struct, frozen=True, gc=False):
    """How a call ended and what the model replied. The defaults describe a call that is in flight."""

    outcome: CallOutcome = CallOutcome.PENDING
    ended_at: float | None = None
    """None while the exchange is open, which it can be after a streamed reply is complete."""
    status: int | None = None
    error: str | None = None
    reply: Reply = msgspec.field(default_factory=lambda: Reply(Message("assistant")))
    first_token_ms: float | None = None
    requested_tools: tuple[ToolSpan, ...] = ()
    """The tool calls in the reply, including those that the provider ran."""
    decision: Decision | None = None
    summary: str = ""
    """One line that describes the reply."""


class CallBilling(msgspec.Struct, frozen=True, gc=False):
    """A call's token usage and cost. None means unknown."""

    usage: Usage | None = None
    usage_source: UsageSource | None = None
    cost_usd: float | None = None
    cost_source: CostSource | None = None


PENDING_RESULT = CallResult()
UNKNOWN_BILLING = CallBilling()


@dataclass(slots=True, eq=False)
class AnalyzedCall(LinkedCall):
    """A linked call with its response.

    Later calls may refer to a call that is still in flight, so one object represents it from linking onwards. The
    recorder replaces `result` and then `billing`, and never mutates either.
    """

    result: CallResult = PENDING_RESULT
    billing: CallBilling = UNKNOWN_BILLING

    @property
    def model(self) -> str | None:
        return self.result.reply.model or self.request.options.model


@dataclass(slots=True)
class CallPosition:
    """A call's position in a conversation, from the linker or the store. See `LinkedCall` for the fields."""

    trace: Trace
    span_id: str
    span_started_at: float
    step: int
    attempt: int
    agent: str | None
    previous_id: str | None
    depth: int
    previous: AnalyzedCall | None


def find_tool_span(
    span_id: str, requesting_call: AnalyzedCall | None, answering_call: AnalyzedCall | None
) -> ToolSpan | None:
    """Return the tool span `span_id`, with its result if `answering_call` has it, or None if neither call has it."""
    answered_tools = answering_call.answered_tools if answering_call else ()
    requested_tools = requesting_call.result.requested_tools if requesting_call else ()
    return next((tool_span for tool_span in answered_tools + requested_tools if tool_span.span_id == span_id), None)


@dataclass(slots=True, frozen=True)
class Event:
    """A point-in-time annotation on a span, such as a finding or a retry."""

    type: EventType
    kind: str
    message: str
    span_id: str | None = None
    """None means the span of the call that produced the event."""
    data: dict[str, Any] = field(default_factory=dict)
