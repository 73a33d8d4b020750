"""The provider-neutral types into which all requests and replies are parsed. Analysis uses only these.

The field names of `Reply` and of the structs within it are stored as JSON and must not change.
"""

from enum import StrEnum
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from agenttrace.enums import FinishReason

type Role = Literal["system", "user", "assistant", "tool"]


class ToolDefinition(Struct, omit_defaults=True):
    name: str
    description: str = ""
    parameters: Any = None


class ToolCall(Struct, omit_defaults=True):
    name: str
    id: str | None = None
    arguments: Any = None
    """The parsed arguments, or the original text if it is not valid JSON."""
    by_provider: bool = False
    """Whether the provider ran the tool (web search, code execution), in which case no client sends a result."""


class ToolResult(Struct, omit_defaults=True):
    text: str = ""
    """A structured result is serialized as JSON."""
    call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None
    """The wire format's own error flag, or None if it has none. It is never inferred from the text."""


class Message(Struct, omit_defaults=True):
    """One history entry or content field of a request, or the content of a reply."""

    role: Role
    """`tool` if the message carries tool results, whichever role the provider uses for those."""
    parts: tuple[str, ...] = ()
    """The visible text, one item per content block."""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    """In a reply, the results of the tools that the provider ran."""
    tools: tuple[ToolDefinition, ...] = ()
    media: tuple[str, ...] = ()
    """The type of each attachment, such as `image`, `audio` or `file`."""
    reference: str | None = None
    """The id of an item of an earlier reply, if this entry only refers to that item and has no content."""

    @property
    def text(self) -> str:
        return "".join(self.parts) if self.role == "assistant" else "\n".join(self.parts)

    @property
    def has_provider_calls(self) -> bool:
        return any(tool_call.by_provider for tool_call in self.tool_calls)


class RequestOptions(Struct, omit_defaults=True):
    """The request options that analysis uses."""

    model: str | None = None
    stream: bool = False
    max_output_tokens: int | None = None
    user: str | None = None
    """The end user, if the client identifies one."""
    previous_reply_id: str | None = None
    """The id of the reply that this request continues. If set, the provider stores the history."""
    conversation_id: str | None = None
    """The id of a server-side conversation. If set, the provider stores the history."""
    provider_stores_reply: bool = False
    """Whether the provider stores the reply, so that a later request can use its `referable_ids`."""


class BillingOptions(NamedTuple):
    """The request options that multiply a call's price."""

    choice_count: int
    service_tier: str | None


class ErrorType(StrEnum):
    """The category of an error that the proxy itself returns. The values are those that clients recognize."""

    INVALID_REQUEST = "invalid_request_error"
    SERVER = "api_error"
    REFUSAL = "billing_error"
    """Claude Code does not retry an error of this type."""


class Usage(Struct, omit_defaults=True):
    input_tokens: int = 0
    """The entire prompt, including cache reads and writes."""
    output_tokens: int = 0
    """Includes reasoning tokens."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of `cache_write_tokens` that is cached for one hour."""
    reasoning_tokens: int = 0
    extra: dict[str, int] | None = None
    """Other billed units (audio tokens, web searches), keyed by their names in genai-prices."""
    partial: bool = False
    """Whether the stream ended before its final count, in which case `output_tokens` is a lower bound."""
    other_models: dict[str, Usage] | None = None
    """The part of these counts that other models used (an advisor, for example), to be priced at their rates."""


class Reply(Struct, omit_defaults=True):
    """A parsed response, which may be truncated. If the response has several choices, only the first is parsed."""

    message: Message
    id: str | None = None
    model: str | None = None
    finish: FinishReason | None = None
    raw_finish: str | None = None
    complete: bool = False
    """Whether the body is a complete JSON document or a stream that reached its terminal event."""
    streamed: bool = False
    error: str | None = None
    """The provider's error message, from an error response or from the body of a 200 response."""
    usage: Usage | None = None
    raw_usage: Any = None
    reported_cost_usd: float | None = None
    service_tier: str | None = None
    """The tier that served the request, which may differ from the requested one."""
    referable_ids: tuple[str, ...] = ()
    """The ids with which a later request can refer to this reply instead of resending it."""
    first_token_offset: int | None = None
    """For a stream, the offset in the wire bytes at which the first event with output ends."""
