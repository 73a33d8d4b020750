"""Determines a call's outcome, token usage and cost."""

from msgspec.structs import replace

from agenttrace.dialects.types import Message, Reply, Usage
from agenttrace.domain.call import UNKNOWN_BILLING, AnalyzedCall, CallBilling, LinkedCall
from agenttrace.domain.exchange import HttpExchange
from agenttrace.domain.tokens import TokenCounter
from agenttrace.enums import CallOutcome, CallSource, CostSource, FinishReason, Operation, RefusalCode, UsageSource
from agenttrace.pricing.pricer import Pricer
from agenttrace.utils import jsonio

# Reported usage is ignored if a count is negative or reaches this value.
_MAX_REPORTED_TOKENS = 2**40
_MESSAGE_FRAMING_TOKENS = 3
_REFUSAL_MESSAGES = {
    RefusalCode.REPLAY_MISS: "The recording has no response for this call.",
    RefusalCode.BUDGET_EXCEEDED: "The call was refused because a limit had been reached.",
    RefusalCode.LOOP_DETECTED: "The call was refused because the agent was in a tool loop.",
}


def format_refusal_error(code: RefusalCode) -> str:
    """Return the error to store for a refused call.

    It starts with `code`, like a provider's error. Only that prefix is retained when content is not stored.
    """
    return f"{code}: {_REFUSAL_MESSAGES[code]}"


def classify_outcome(exchange: HttpExchange, reply: Reply) -> tuple[CallOutcome, str | None]:
    """Return the outcome, which can be a failure despite HTTP 200, and the unmasked error message, if any."""
    if exchange.refusal_code:
        return CallOutcome.REFUSED, format_refusal_error(exchange.refusal_code)
    if (exchange.status or 0) >= 400:
        return CallOutcome.ERROR, exchange.failure or reply.error or f"HTTP {exchange.status}"
    if reply.error:
        return CallOutcome.ERROR, reply.error
    # A client may disconnect right after the final event, so an interrupted exchange can have a complete reply.
    # An opaque body has no final event or finish reason that would show this.
    is_complete = (
        reply.complete
        and exchange.status is not None
        and (reply.streamed or not exchange.interrupted_by or bool(reply.finish))
    )
    if is_complete or (not exchange.interrupted_by and not reply.streamed):
        return CallOutcome.OK, None
    return CallOutcome.ABORTED, exchange.failure or "The stream ended before the reply was finished."


def compute_billing(exchange: HttpExchange, call: AnalyzedCall, pricer: Pricer, counter: TokenCounter) -> CallBilling:
    """Return the usage and cost of a call whose result is known."""
    reply = call.result.reply
    operation = call.request.dialect.operation
    if operation == Operation.COUNT_TOKENS:
        return CallBilling(None, None, 0.0, CostSource.FREE)
    usage, usage_source = _compute_usage(call, counter)
    failed_without_usage = call.result.outcome in (CallOutcome.ERROR, CallOutcome.REFUSED) and usage is None
    if call.source == CallSource.REPLAY or failed_without_usage or exchange.ended_while_delayed:
        return CallBilling(usage, usage_source, 0.0, CostSource.FREE)
    if reply.reported_cost_usd is not None:
        return CallBilling(usage, usage_source, reply.reported_cost_usd, CostSource.REPORTED)
    if usage:
        cost_usd = pricer.compute_cost(call.priced_as, call.model, usage, reply.service_tier, call.started_at)
        return CallBilling(usage, usage_source, cost_usd, None if cost_usd is None else CostSource.LISTED)
    if operation == Operation.OTHER and call.request.method != "POST":
        return CallBilling(None, None, 0.0, CostSource.FREE)
    return UNKNOWN_BILLING


def _compute_usage(call: AnalyzedCall, counter: TokenCounter) -> tuple[Usage, UsageSource] | tuple[None, None]:
    """Return the reported or estimated usage, or (None, None) if nothing shows that a model processed the call."""
    reply = call.result.reply
    usage, message = reply.usage, reply.message
    if usage and 0 <= usage.input_tokens < _MAX_REPORTED_TOKENS and 0 <= usage.output_tokens < _MAX_REPORTED_TOKENS:
        if not usage.partial:
            return usage, UsageSource.REPORTED
        output_tokens = max(usage.output_tokens, _count_message_tokens(message, counter))
        return replace(usage, output_tokens=output_tokens), UsageSource.ESTIMATED
    has_output = bool(message.parts or message.tool_calls or message.reasoning)
    was_processed = call.result.outcome == CallOutcome.OK and reply.finish != FinishReason.QUEUED
    if call.request.dialect.operation != Operation.OTHER and (has_output or was_processed):
        estimated_usage = Usage(_count_prompt_tokens(call, counter), _count_message_tokens(message, counter))
        return estimated_usage, UsageSource.ESTIMATED
    return None, None


def _count_prompt_tokens(call: LinkedCall, counter: TokenCounter) -> int:
    """Count the prompt's tokens, reusing the previous call's count if possible, so that a history is counted once."""
    previous, changes = call.previous, call.changes
    if previous and previous.billing.usage and not (changes.removed or changes.changed):
        previous_tokens = previous.billing.usage.input_tokens
        blocks = changes.added
    else:
        previous_tokens = 0
        blocks = call.context
    return previous_tokens + sum(
        _count_message_tokens(block.message, counter) + _MESSAGE_FRAMING_TOKENS for block in blocks if block.message
    )


def _count_message_tokens(message: Message, counter: TokenCounter) -> int:
    texts = [*message.parts, message.reasoning, *(result.text for result in message.tool_results)]
    texts += [jsonio.dumps(items).decode() for items in (message.tool_calls, message.tools) if items]
    return counter.count_tokens("".join(texts))
