"""The `Dialect` interface, through which the rest of the package reads provider formats."""

import re
from typing import Any, NamedTuple

from agenttrace.dialects.editor import ConversationEditor
from agenttrace.dialects.json_values import JsonObject, coerce_name, coerce_object, coerce_text
from agenttrace.dialects.provider_errors import format_error_response
from agenttrace.dialects.types import BillingOptions, ErrorType, Message, Reply, RequestOptions
from agenttrace.enums import Operation
from agenttrace.utils import jsonio

_BILLABLE_PATH_PATTERN = re.compile(r"/(?:models?|deployments|images|audio|videos)/|/(?:videos|batches|runs|jobs)/?$")
_STORED_CONTEXT_PATTERN = re.compile(rb'"(?:cachedContent|cached_content|prompt|data_sources)"')
_TOOL_CREDENTIAL_PATH_PATTERN = re.compile(
    r"(?i)\.?(?:tools|mcp_servers)\[\d+\]\.(?:authorization(?:_token)?"
    r"|(?:mcp_?servers\[\d+\]\.\w+\.)?headers\.[\w-]*(?:authorization|token|api[-_]?key))"
)
_SIGNED_KEY_PATTERN = re.compile(rb'"thinking"\s*:\s*"\Z')
_MAX_SIGNED_KEY_BYTES = 20
_MAX_ENTRY_TYPE_OFFSET = 400
_TOOL_CALL_ID_SUFFIXES = (".id", ".call_id", ".tool_call_id", ".tool_use_id", ".toolUseId")


def compile_final_event_patterns(*patterns: bytes) -> tuple[re.Pattern[bytes], ...]:
    """Return `patterns` and those for the events that end a stream in any dialect: `[DONE]` and an error.

    They are not combined, because a search is much faster for a pattern that starts with a literal.
    """
    return tuple(map(re.compile, (*patterns, rb"\[DONE\]", rb'rror"\s*(?::\s*[{"]|,\s*"(?:code|message|sequence))')))


class Dialect:
    """A stateless parser for one endpoint format. The base class handles endpoints whose format is unknown.

    No method raises on JSON of an unexpected shape; values of the wrong type are skipped.

    Gateways accept one provider's keys in another's format (`cache_control` in a chat completion, for example), so
    the default implementations recognize the keys of all built-in formats. Override them to add other keys.
    """

    name: str = "opaque"
    """Stored with each call, so it must never change."""
    operation: Operation = Operation.OTHER
    history_field: str | None = None
    """The request field that contains the conversation as a list."""
    content_fields: tuple[str, ...] = ()
    """The other fields that the model reads (system text, tools), in prompt order.

    May include `history_field`, for requests in which that field is a single value instead of a list.
    """
    final_event_patterns: tuple[re.Pattern[bytes], ...] = ()
    """One of these matches the raw bytes of every complete stream. A false match only costs additional parsing."""
    editor: ConversationEditor | None = None
    """Builds requests in this format. None if the endpoint is not conversational."""
    has_http_fallback: bool = False
    """Whether clients retry over HTTP when a WebSocket upgrade of this endpoint is rejected with status 426."""
    cache_sensitive_options: tuple[str, ...] = (
        "tool_choice",
        "thinking",
        "reasoning",
        "reasoning_effort",
        "response_format",
        "prompt_cache_key",
    )
    """The options that invalidate the provider's prompt cache when they change."""

    # Requests

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        """Parse `options`, which is the request body without its history and content fields."""
        return RequestOptions(model=coerce_name(options.get("model")), stream=options.get("stream") is True)

    def parse_entry(self, entry: Any) -> Message:
        """Parse one entry of the history."""
        return Message("user", (coerce_text(entry),))

    def parse_content_field(self, field: str, value: Any) -> Message:
        """Parse the value of one of `content_fields`."""
        return self.parse_entry(value)

    def normalize_value(self, value: Any, field: str | None) -> Any:
        """Return `value` without the parts that cannot affect the reply: cache markers, client-generated ids, `user`.

        `field` is `history_field` for one entry of the history, the field's name for a content field, and None for
        the options. The result shares unchanged parts with `value`, so the caller must mutate neither.
        """
        return value

    def is_billable(self, method: str, path: str, options: RequestOptions) -> bool:
        """Return whether the request can incur a charge. Model lists, token counts and file uploads are free."""
        if self.operation != Operation.OTHER:
            return self.operation != Operation.COUNT_TOKENS
        return method == "POST" and bool(options.model or _BILLABLE_PATH_PATTERN.search(path))

    def parse_billing_options(self, options: JsonObject) -> BillingOptions:
        """Return the options that multiply the price of a request."""
        config = coerce_object(options.get("generation_config", options.get("generationConfig")))
        counts = options.get("n"), options.get("best_of"), config.get("candidate_count", config.get("candidateCount"))
        choice_count = max([1, *(count for count in counts if type(count) is int)])
        tier = options.get("service_tier")
        return BillingOptions(choice_count, tier if isinstance(tier, str) else None)

    def has_nonzero_temperature(self, options: JsonObject) -> bool:
        """Return whether `options`, or a group of options within it, explicitly requests random sampling."""
        groups = [options, *[group for group in options.values() if isinstance(group, dict)]]
        return any(group.get("temperature") for group in groups)

    def references_stored_context(self, options_json: bytes) -> bool:
        """Return whether the options refer to server-side context: a cache, a prompt template or a data source."""
        return _STORED_CONTEXT_PATTERN.search(options_json) is not None

    def has_cache_marker(self, block_json: bytes) -> bool:
        """Return whether this part of a request contains an explicit prompt cache breakpoint."""
        return b'"cache_control"' in block_json or b'"cachePoint"' in block_json

    def is_compaction_entry(self, entry_json: bytes) -> bool:
        """Return whether a history entry is a provider-generated summary of earlier entries."""
        return b'"compaction"' in entry_json[:_MAX_ENTRY_TYPE_OFFSET]

    def is_tool_call_id_path(self, json_path: str) -> bool:
        """Return whether the value at `json_path`, such as `messages[2].tool_call_id`, can be a tool call's id."""
        return json_path.endswith(_TOOL_CALL_ID_SUFFIXES)

    def is_tool_credential_path(self, json_path: str) -> bool:
        """Return whether the value at `json_path` is a credential that the provider sends to a hosted MCP server."""
        return _TOOL_CREDENTIAL_PATH_PATTERN.fullmatch(json_path) is not None

    # Responses

    def parse_reply(self, status: int, body: bytes) -> Reply:
        """Parse a response body in its text form. It may be streamed, and may be truncated at any offset."""
        error = format_error_response(status, body) if status >= 400 else None
        return Reply(Message("assistant"), complete=True, error=error)

    @staticmethod
    def is_signed_string(body: bytes, offset: int) -> bool:
        """Return whether the provider signed the JSON string whose content starts at `offset` in a response.

        Anthropic signs its thinking blocks, and rejects a request that resends a modified one.
        """
        return _SIGNED_KEY_PATTERN.search(body, max(offset - _MAX_SIGNED_KEY_BYTES, 0), offset) is not None

    def build_error_body(self, status: int, error_type: ErrorType, code: str, message: str) -> bytes:
        """Return an error response body in this provider's format. `code` is ours, such as `replay_miss`."""
        error = {"message": message, "type": error_type, "param": None, "code": code}
        # With the outer `type`, the body is valid as both an OpenAI and an Anthropic error.
        return jsonio.dumps({"type": "error", "error": error})

    def to_text(self, body: bytes) -> bytes:
        """Convert a response body to text that can be masked and parsed. Only binary framings need converting."""
        return body

    def from_text(self, text: bytes) -> bytes:
        """Reverse `to_text`, byte for byte."""
        return text


class Endpoint(NamedTuple):
    """Maps request paths to a dialect."""

    path_pattern: str
    """A regular expression that must match the end of the path of a POST request."""
    dialect: Dialect


OPAQUE_DIALECT = Dialect()
"""The dialect of endpoints whose format is unknown."""
