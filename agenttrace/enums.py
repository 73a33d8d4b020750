"""The states and codes that the packages share.

The values of the string enums are stored, hashed, printed and exported, so they must never change.
"""

from enum import Enum, StrEnum, auto


class _TextEnum(StrEnum):
    """A `StrEnum` whose `repr` is that of its value, so that printed rows and `!r` show plain strings."""

    def __repr__(self) -> str:
        return repr(self.value)


class ProxyMode(Enum):
    """What a proxy does with requests. The only transition is from `REPLAY_UNTIL_LIVE` to `LIVE_AFTER_REPLAY`."""

    RECORD = auto()
    """Forward every request. There is no recording to answer from."""
    REPLAY = auto()
    """Answer from a recording, and never contact a provider."""
    REPLAY_UNTIL_LIVE = auto()
    """Answer from a recording until the first miss or a chosen step."""
    LIVE_AFTER_REPLAY = auto()
    """Forward every request, because the run has diverged and the rest of the recording no longer applies."""

    @property
    def is_live(self) -> bool:
        """Whether requests may be forwarded now."""
        return self is ProxyMode.RECORD or self is ProxyMode.LIVE_AFTER_REPLAY


class Operation(_TextEnum):
    """What an API endpoint does."""

    CHAT = "chat"
    COMPLETION = "completion"
    EMBEDDINGS = "embeddings"
    COUNT_TOKENS = "count_tokens"
    OTHER = "other"


class FinishReason(_TextEnum):
    """Why the model stopped generating, normalized across providers."""

    STOP = "stop"
    TOOL_CALLS = "tool_calls"
    LENGTH = "length"
    REFUSAL = "refusal"
    PAUSED = "paused"
    QUEUED = "queued"


class InterruptedBy(_TextEnum):
    """Who ended an HTTP exchange before its response was complete."""

    CLIENT = "client"
    PROVIDER = "provider"
    PROXY = "proxy"


class RefusalCode(_TextEnum):
    """Why AgentTrace answered a request with an error instead of forwarding it."""

    REPLAY_MISS = "replay_miss"
    BUDGET_EXCEEDED = "budget_exceeded"
    LOOP_DETECTED = "loop_detected"


class CallSource(_TextEnum):
    """Whether a call was answered by a provider or from a recording."""

    LIVE = "live"
    REPLAY = "replay"


class CallOutcome(_TextEnum):
    """How a call ended, independently of its HTTP status."""

    PENDING = "pending"
    OK = "ok"
    ERROR = "error"
    ABORTED = "aborted"
    REFUSED = "refused"
    """Refused by AgentTrace. A refusal by the model is `Decision.REFUSE`."""


class Decision(_TextEnum):
    """What the model did in a successful reply."""

    ANSWER = "answer"
    CALL_TOOLS = "call_tools"
    HAND_OFF = "hand_off"
    REFUSE = "refuse"
    CUT_OFF = "cut_off"
    WAIT = "wait"


class UsageSource(_TextEnum):
    """Where a call's token counts come from."""

    REPORTED = "reported"
    ESTIMATED = "estimated"


class CostSource(_TextEnum):
    """Where a call's cost comes from."""

    REPORTED = "reported"
    """Reported by the provider."""
    LISTED = "listed"
    """Computed from the price list."""
    FREE = "free"
    """Known to be zero: the call was replayed, refused or failed, or its endpoint is free."""


class ToolStatus(_TextEnum):
    """Whether a tool call succeeded, as far as its result shows."""

    UNANSWERED = "unanswered"
    OK = "ok"
    ERROR = "error"
    UNKNOWN = "unknown"


class ToolTiming(_TextEnum):
    """Where a tool span's start and end times come from."""

    INFERRED = "inferred"
    """The gap between the reply that requested the tool and the request that carried its result."""
    MEASURED = "measured"
    """Reported by the tool itself."""
    PROVIDER = "provider"
    """The provider ran the tool during the model call."""


class SpanType(_TextEnum):
    MODEL = "model"
    TOOL = "tool"


class SpanStatus(_TextEnum):
    """The `CallOutcome` of a model span or the `ToolStatus` of a tool span, which share one column."""

    PENDING = "pending"
    OK = "ok"
    ERROR = "error"
    ABORTED = "aborted"
    REFUSED = "refused"
    UNANSWERED = "unanswered"
    UNKNOWN = "unknown"


class EventType(_TextEnum):
    RETRY = "retry"
    FINDING = "finding"
    REPLAY = "replay"
    LIMIT = "limit"
    FAULT = "fault"
    """A detector raised an exception."""


class AuxiliaryPurpose(_TextEnum):
    """Why a trace is not part of an agent's own work."""

    TITLE = "title"
    ROUTING = "routing"
    COUNT_TOKENS = "count_tokens"
    TOOLS = "tools"
    """The trace collects the tool calls that no model requested."""
    OTHER = "other"


class TraceState(_TextEnum):
    """The state in which its latest call left a trace."""

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"


class TraceVerdict(_TextEnum):
    """What findings and limits concluded about a trace. Members are in ascending severity."""

    DEGRADED = "degraded"
    LOOP_DETECTED = "loop_detected"
    BUDGET_EXCEEDED = "budget_exceeded"


class TraceStatus(_TextEnum):
    """The displayed status, derived at query time from the state, the verdict and the time since the last call.

    Members are in ascending precedence: a session's status is the highest among its traces.
    """

    COMPLETED = "completed"
    DEGRADED = "degraded"
    INCOMPLETE = "incomplete"
    FAILED = "failed"
    RUNNING = "running"
    LOOP_DETECTED = "loop_detected"
    BUDGET_EXCEEDED = "budget_exceeded"


class SessionSource(_TextEnum):
    LIVE = "live"
    REPLAY = "replay"
    FORK = "fork"
    """A replay that may go live, or a session created by `agenttrace fork`."""


class ContentLevel(_TextEnum):
    """How much of a session is stored."""

    WHOLE = "whole"
    METADATA = "metadata"
    SUMMARY = "summary"
    IDS = "ids"
