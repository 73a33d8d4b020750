"""Google's format, as served by the Gemini API and Vertex."""

from agenttrace.dialects.base import Endpoint
from agenttrace.dialects.gemini.generate import GeminiCountTokensDialect, GeminiDialect, GeminiEmbeddingsDialect

ENDPOINTS = (
    Endpoint(r":(streamG|g)enerateContent", GeminiDialect()),
    Endpoint(r":countTokens", GeminiCountTokensDialect()),
    Endpoint(r":embedContent|:batchEmbedContents|/models/[^/]*embedding[^/]*:predict", GeminiEmbeddingsDialect()),
)
