"""The base class of addons, and the response with which they refuse a request."""

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.dialects.types import ErrorType
from agenttrace.domain.exchange import HttpExchange, SyntheticResponse
from agenttrace.enums import RefusalCode
from agenttrace.recording.listener import RunSummary

# Clients decide whether to retry by searching an error message for certain words and digits. These messages are
# therefore constant, and the details go to a header and to the console. They are also stored as response bodies.
_REFUSAL_MESSAGES: dict[str, str] = {
    RefusalCode.REPLAY_MISS: "AgentTrace is replaying, and the recording has no response for this request. "
    "See its output for details.",
    RefusalCode.BUDGET_EXCEEDED: "AgentTrace stopped this session at a configured cap. See its output for details.",
    RefusalCode.LOOP_DETECTED: "AgentTrace stopped this session because the agent is in a loop. "
    "See its output for details.",
    "unmetered": "AgentTrace cannot price this call, so it cannot enforce the spending cap. Set the model's price "
    "under prices.models, or name the provider with --priced-as. See its output for details.",
    "unchecked": "AgentTrace could not check this call against its spending cap. See its output for details.",
}
_MAX_DETAIL_LENGTH = 500


class Addon:
    refusal_code: RefusalCode
    """The code of the refusal if `handle_request` raises. An internal error must never result in a paid API call."""

    async def handle_request(self, exchange: HttpExchange) -> SyntheticResponse | None:
        """Return a response to `exchange`, or None to pass it to the next addon or to the upstream."""
        raise NotImplementedError

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        """Handle the end of any exchange. This runs on the event loop."""

    def finalize_summary(self, summary: RunSummary) -> None:
        """Add this addon's results to `summary`. This runs at shutdown, after all calls have been written."""


def refuse_request(
    exchange: HttpExchange, code: RefusalCode, detail: str = "", cause: str | None = None
) -> SyntheticResponse:
    """Mark `exchange` as refused, and return an error response that no known client retries.

    `detail` is sent in the `x-agenttrace-detail` header. `cause` selects a message other than the default for `code`.
    """
    exchange.refusal_code = code
    dialect = get_dialect_for_endpoint(exchange.method, exchange.path)
    body = dialect.build_error_body(400, ErrorType.REFUSAL, code, _REFUSAL_MESSAGES[cause or code])
    headers = [("content-type", "application/json"), ("x-should-retry", "false"), ("x-agenttrace-refusal", code.value)]
    if detail:
        single_line = " ".join(detail.split())[:_MAX_DETAIL_LENGTH]
        headers.append(("x-agenttrace-detail", single_line.encode("unicode_escape").decode()))
    return SyntheticResponse(400, headers, [body])
