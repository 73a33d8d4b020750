"""One struct for each core table, with one field for each column, in order. Times are Unix timestamps."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self

from msgspec import Struct, ValidationError, convert

from agenttrace.enums import (
    AuxiliaryPurpose,
    CallOutcome,
    CallSource,
    ContentLevel,
    CostSource,
    Decision,
    EventType,
    RefusalCode,
    SessionSource,
    SpanStatus,
    SpanType,
    ToolTiming,
    TraceState,
    TraceVerdict,
    UsageSource,
)
from agenttrace.errors import AgentTraceError


class Row(Struct, gc=False, array_like=True):
    """The base class of rows. Every subclass that is written needs a tag in `writing.spool_format`."""

    table: ClassVar[str]
    replaces_on_conflict: ClassVar[bool] = False
    """Whether an insert overwrites the stored row with the same primary key, which must be the first field."""

    @classmethod
    def from_tuples(cls, tuples: Sequence[Sequence[Any]]) -> list[Self]:
        """Build rows from a query's result, converting text to enum members where a field's type is an enum."""
        try:
            return convert(tuples, list[cls])  # type: ignore[valid-type]
        except ValidationError as error:
            raise AgentTraceError(
                f"The store's `{cls.table}` table has a value that this version cannot read: {error}. "
                "Upgrade AgentTrace, or restore the store from a backup."
            ) from None


class SessionRow(Row):
    table = "sessions"
    id: str
    started_at: float
    updated_at: float
    source: SessionSource = SessionSource.LIVE
    name: str | None = None
    client_id: str | None = None
    """The session id that the client sent, as a coding agent's own id or in a `traceparent` header."""
    origin_id: str | None = None
    """The session that this one replays or was forked from."""
    forked_at: int | None = None
    """The first step that was not replayed from the origin."""
    command: str | None = None
    routes: str | None = None
    """JSON from which `replay` reconstructs the base URLs that the command was recorded with."""
    steps: int = 0
    ended_at: float | None = None
    exit_code: int | None = None
    stopped: RefusalCode | None = None
    """The code of the limit that stopped the session, or None if it is not stopped."""
    kept: ContentLevel = ContentLevel.WHOLE


class TraceRow(Row):
    table = "traces"
    id: str
    session_id: str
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


class SpanRow(Row):
    table = "spans"
    id: str
    session_id: str
    trace_id: str
    parent_id: str | None
    """For a tool span, the model span that requested it. For a model span, the one whose reply it continues."""
    kind: SpanType
    step: int
    """Model spans are numbered consecutively within their session. A tool span has the number of its model span."""
    name: str
    status: SpanStatus
    started_at: float
    ended_at: float | None = None
    summary: str = ""
    call_id: str | None = None
    """For a model span, the latest attempt. For a tool span, the call whose reply requested it."""
    agent: str | None = None
    decision: Decision | None = None
    reasoning: str | None = None
    changes: str | None = None
    """JSON with the message and token counts that were added to, removed from and changed in the context."""
    position: int | None = None
    """For a tool span, its index among the reply's tool calls."""
    tool_call_id: str | None = None
    result: str | None = None
    result_call_id: str | None = None
    """The call whose request contained the tool's result."""
    result_tokens: int | None = None
    timing: ToolTiming | None = None
    """None for a model span."""
    exception: str | None = None
    """The type name of the exception that an instrumented tool raised."""


class MeasuredSpanRow(SpanRow):
    """A tool span as reported by an instrumented tool. It is merged with the span inferred from the model calls."""


class CallRow(Row):
    table = "calls"
    replaces_on_conflict = True
    id: str
    session_id: str
    trace_id: str
    span_id: str
    step: int
    attempt: int
    started_at: float
    source: CallSource
    upstream: str
    priced_as: str
    method: str
    path: str
    dialect: str
    match_key: str
    previous_id: str | None = None
    """The call whose reply this one continues."""
    replayed_from: str | None = None
    key_fingerprint: str | None = None
    key_alias: str | None = None
    end_user: str | None = None
    agent: str | None = None
    model: str | None = None
    stream: int = 0
    status: int | None = None
    outcome: CallOutcome = CallOutcome.PENDING
    error: str | None = None
    finish_reason: str | None = None
    latency_ms: float | None = None
    first_token_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    usage_source: UsageSource | None = None
    cost_usd: float | None = None
    cost_source: CostSource | None = None
    """None if the call is unpriced."""


class PayloadRow(Row):
    table = "payloads"
    replaces_on_conflict = True
    call_id: str
    response: str | None
    """The artifact hash of the response body."""
    data: bytes
    """The result of `encode_payload`."""


class ContentRow(Row):
    """A request field or history entry that a call sent and its predecessor did not."""

    table = "contents"
    call_id: str
    field: str
    position: int
    role: str | None
    artifact: str


class ArtifactRow(Row):
    table = "artifacts"
    hash: str
    size: int
    data: bytes
    """The content, compressed with `pack`. `size` is its uncompressed length."""


class EventRow(Row):
    table = "events"
    id: str
    session_id: str
    trace_id: str | None
    span_id: str | None
    at: float
    type: EventType
    kind: str
    message: str
    data: str = "{}"


@cache
def format_column_list(row_type: type[Row], alias: str = "") -> str:
    return ", ".join(f"{alias}.{name}" if alias else name for name in row_type.__struct_fields__)
