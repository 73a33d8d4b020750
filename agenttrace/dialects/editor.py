"""The interface for building requests in a provider's format, which lets a fork continue without the agent.

In this module, `request` is a complete parsed body and `path` may include a query. No method mutates its arguments.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from agenttrace.dialects.json_values import JsonObject, coerce_list, coerce_object, filter_objects
from agenttrace.dialects.types import ToolResult

_TOOL_CALL_ID_KEYS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id", "id", "approval_request_id")
_API_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
_GATEWAY_KEY_HEADER_PATTERN = re.compile(r"[\w-]*(api|subscription)-key")


class ConversationEditor(ABC):
    """Builds and modifies the requests and history entries of one conversational dialect."""

    protocol_headers: tuple[str, ...] = ("anthropic-version", "anthropic-beta", "openai-beta")
    """The request headers that select an API version or feature, and so must be resent."""
    streaming_options: tuple[str, ...] = ("stream", "stream_options")
    """The request options that enable and configure streaming."""

    def __init__(self, assemble_document: Callable[[bytes], JsonObject]) -> None:
        self._assemble_document = assemble_document

    @abstractmethod
    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        """Return the entries, including signatures, that a client appends to its history for the response `body`.

        `body` is in its text form (see `Dialect.to_text`).
        """

    @abstractmethod
    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        """Return the entries that carry `results`. Each result needs the `call_id` and `name` of its tool call."""

    @abstractmethod
    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        """Return `request` with `text` as its system prompt."""

    @abstractmethod
    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        """Return `entry` with all its visible text replaced by `text`, keeping tool calls, results and attachments.

        Raises LookupError if this type of entry cannot contain text.
        """

    @abstractmethod
    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        """Return `entry` with the result at `index` in its `tool_results` replaced by `text`, without an error flag.

        Raises LookupError if there is no such result.
        """

    @abstractmethod
    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        """Return the path and body of a non-streaming request that sends `history` and uses no server-side state.

        `previous_requests` are the requests that this one continues, oldest first. They supply the fields that it
        omitted because the provider stored them.
        """

    def get_history(self, request: JsonObject) -> list[JsonObject]:
        """Return the history of `request` as a list, even if it was sent as a single value."""
        return filter_objects(request.get("messages"))

    def resolve_references(self, history: list[JsonObject], reply_entries: list[JsonObject]) -> list[JsonObject]:
        """Return `history` with each reference to one of `reply_entries` replaced by that entry."""
        return history

    def build_user_entry(self, text: str) -> JsonObject:
        return {"role": "user", "content": text}

    def replace_model(self, path: str, request: JsonObject, model: str) -> tuple[str, JsonObject]:
        """Return the path and body of the same request for `model`."""
        return path, {**request, "model": model}

    def build_auth_header(self, path: str, api_key: str) -> tuple[str, str]:
        """Return the name and value of the header in which the provider expects `api_key`."""
        return "authorization", f"Bearer {api_key}"

    def rebuild_auth_header(self, header_names: Collection[str], api_key: str) -> tuple[str, str] | None:
        """Return the header among `header_names` that carries a key, with `api_key` as its value, or None."""
        candidates = (*_API_KEY_HEADERS, *filter(_GATEWAY_KEY_HEADER_PATTERN.fullmatch, header_names))
        name = next((name for name in candidates if name in header_names), None)
        if name is None:
            return None
        return name, f"Bearer {api_key}" if name == "authorization" else api_key

    def is_signed_request(self, header_names: Collection[str]) -> bool:
        """Return whether a request with these headers was signed with AWS SigV4 instead of carrying an API key."""
        return "x-amz-date" in header_names

    def replace_tool_call_ids(self, value: Any, new_ids: Mapping[str, str]) -> Any:
        """Return a copy of the JSON `value` in which each tool call id that is a key of `new_ids` is replaced."""
        if isinstance(value, list):
            return [self.replace_tool_call_ids(item, new_ids) for item in value]
        if not isinstance(value, dict):
            return value
        result = {}
        for key, item in value.items():
            is_id = key in _TOOL_CALL_ID_KEYS and isinstance(item, str)
            result[key] = new_ids.get(item, item) if is_id else self.replace_tool_call_ids(item, new_ids)
        return result


def replace_text_blocks(blocks: Any, is_text: Callable[[JsonObject], bool], new_block: JsonObject) -> list[Any]:
    """Return `blocks` with `new_block` in place of the first text block, and without the other text blocks.

    If there is no text block, `new_block` is appended.
    """
    text_indexes = [index for index, block in enumerate(coerce_list(blocks)) if is_text(coerce_object(block))]
    result = [block for block in coerce_list(blocks) if not is_text(coerce_object(block))]
    result.insert(text_indexes[0] if text_indexes else len(result), new_block)
    return result


def replace_nth_block(
    blocks: Any, predicate: Callable[[JsonObject], bool], index: int, transform: Callable[[JsonObject], JsonObject]
) -> list[JsonObject]:
    """Return `blocks` with `transform` applied to match number `index` of `predicate`, or raise IndexError."""
    result = filter_objects(blocks)
    block_index = [block_index for block_index, block in enumerate(result) if predicate(block)][index]
    result[block_index] = transform(result[block_index])
    return result


def replace_content_text(entry: JsonObject, text: str, block_type: str = "text") -> JsonObject:
    """Implement `replace_entry_text` for an entry whose `content` is a string or a list of typed blocks."""
    if type(entry.get("content")) is not list:
        return {**entry, "content": text}
    new_block = {"type": block_type, "text": text}
    return {**entry, "content": replace_text_blocks(entry["content"], lambda block: "text" in block, new_block)}
