"""OpenAI's formats, including the variations of OpenAI-compatible providers."""

from agenttrace.dialects.base import OPAQUE_DIALECT, Endpoint
from agenttrace.dialects.openai.chat import OpenAIChatDialect
from agenttrace.dialects.openai.responses import (
    OpenAICompactionDialect,
    OpenAICountTokensDialect,
    OpenAIResponsesDialect,
)
from agenttrace.dialects.openai.text_endpoints import OpenAICompletionsDialect, OpenAIEmbeddingsDialect

ENDPOINTS = (
    Endpoint(r"/(chat|agents)/completions|/models/(mistral|ministral)[^/]*:(streamR|r)awPredict", OpenAIChatDialect()),
    Endpoint(r"/completions", OpenAICompletionsDialect()),
    Endpoint(r"/embeddings", OpenAIEmbeddingsDialect()),
    Endpoint(r"/responses", OpenAIResponsesDialect()),
    Endpoint(r"/responses/compact", OpenAICompactionDialect()),
    Endpoint(r"/responses/input_tokens", OpenAICountTokensDialect()),
    # The Assistants API, which would otherwise match Anthropic's `/messages`.
    Endpoint(r"/threads/[^/]+/messages", OPAQUE_DIALECT),
)
