"""The behaviour that all Bedrock endpoints share, and the endpoints that use a model's native format."""

from base64 import b64encode

from agenttrace.dialects.anthropic.messages import AnthropicDialect
from agenttrace.dialects.base import Dialect, compile_final_event_patterns
from agenttrace.dialects.bedrock import eventstream
from agenttrace.dialects.json_dialect import CountTokensMixin
from agenttrace.dialects.json_values import JsonObject
from agenttrace.dialects.paths import parse_model_from_path
from agenttrace.dialects.types import ErrorType, Reply, RequestOptions
from agenttrace.utils import jsonio


class BedrockMixin(Dialect):
    """Adds Bedrock's event stream framing and error format to a dialect."""

    def parse_reply(self, status: int, body: bytes) -> Reply:
        reply = super().parse_reply(status, body)
        if reply.first_token_offset is not None:
            reply.first_token_offset = len(self.from_text(body[: reply.first_token_offset]))
        return reply

    def build_error_body(self, status: int, error_type: ErrorType, code: str, message: str) -> bytes:
        # The AWS SDKs read `__type` and `message`, and do not retry a ValidationException.
        exception_name = "ServiceUnavailableException" if status >= 500 else "ValidationException"
        error = {"type": error_type, "code": code, "message": message}
        return jsonio.dumps({"__type": exception_name, "message": message, "type": "error", "error": error})

    def to_text(self, body: bytes) -> bytes:
        return eventstream.to_text(body)

    def from_text(self, text: bytes) -> bytes:
        return eventstream.from_text(text)


class BedrockInvokeDialect(BedrockMixin):
    """InvokeModel with an unknown body format. Its stream is still converted to text so that it can be masked."""

    name = "bedrock-invoke"

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        return RequestOptions(parse_model_from_path(path), "/invoke-with-response-stream" in path)


class BedrockAnthropicDialect(BedrockMixin, AnthropicDialect):
    name = "bedrock-anthropic"
    # Each event is encoded in base64.
    final_event_patterns = compile_final_event_patterns(b64encode(b'{"type":"message_stop'))


class BedrockCountTokensDialect(CountTokensMixin, BedrockInvokeDialect):
    name = "bedrock-count-tokens"
