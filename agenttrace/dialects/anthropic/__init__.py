"""Anthropic's Messages format, as served by Anthropic, Vertex, Bedrock and compatible providers."""

from agenttrace.dialects.anthropic.messages import AnthropicCountTokensDialect, AnthropicDialect
from agenttrace.dialects.base import Endpoint

ENDPOINTS = (
    Endpoint(r"/messages|/models/claude[^/]*:(streamR|r)awPredict", AnthropicDialect()),
    Endpoint(r"/messages/count_tokens|/count-tokens:rawPredict", AnthropicCountTokensDialect()),
)
