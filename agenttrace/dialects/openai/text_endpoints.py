"""Parses the endpoints that take text instead of a conversation: legacy completions and embeddings."""

from typing import Any

from agenttrace.dialects.json_dialect import JsonDialect
from agenttrace.dialects.json_values import JsonObject, coerce_text
from agenttrace.dialects.openai.chat import OpenAIChatDialect, parse_common_options
from agenttrace.dialects.openai.usage import build_reply_with_usage
from agenttrace.dialects.types import Message, Reply, RequestOptions
from agenttrace.enums import Operation


class OpenAICompletionsDialect(OpenAIChatDialect):
    """The legacy completions endpoint. Its response is a chat response with `text` instead of `message`."""

    name = "openai-completions"
    operation = Operation.COMPLETION
    history_field = None
    content_fields = ("prompt", "suffix")

    def __init__(self) -> None:
        self.editor = None

    def parse_content_field(self, field: str, value: Any) -> Message:
        return _parse_inputs(value)


class OpenAIEmbeddingsDialect(JsonDialect):
    name = "openai-embeddings"
    operation = Operation.EMBEDDINGS
    content_fields = ("input",)

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        return parse_common_options(path, options)

    def parse_content_field(self, field: str, value: Any) -> Message:
        return _parse_inputs(value)

    def parse_document(self, document: JsonObject) -> Reply:
        return build_reply_with_usage(document, Message("assistant"))


def _parse_inputs(value: Any) -> Message:
    """Parse one input or a batch of inputs. An input is a string or a list of token ids."""
    is_batch = type(value) is list and not (value and type(value[0]) is int)
    return Message("user", tuple(map(coerce_text, value)) if is_batch else (coerce_text(value),))
