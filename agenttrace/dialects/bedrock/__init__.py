"""Amazon Bedrock's formats."""

from agenttrace.dialects.base import Endpoint
from agenttrace.dialects.bedrock.converse import BedrockConverseDialect
from agenttrace.dialects.bedrock.service import BedrockAnthropicDialect, BedrockCountTokensDialect, BedrockInvokeDialect

ENDPOINTS = (
    Endpoint(r"/converse(-stream)?", BedrockConverseDialect()),
    Endpoint(r"anthropic\.claude[^/]*/invoke(-with-response-stream)?", BedrockAnthropicDialect()),
    Endpoint(r"/model/.+/invoke(-with-response-stream)?", BedrockInvokeDialect()),
    Endpoint(r"/model/.+/count-tokens", BedrockCountTokensDialect()),
)
