"""Computes an upper bound on a call's spend before it is forwarded, and its charge afterwards."""

from typing import NamedTuple

from agenttrace.dialects.types import Usage
from agenttrace.domain.blocks import Block
from agenttrace.domain.call import AnalyzedCall, LinkedCall, ParsedCall
from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import CallOutcome, Operation, UsageSource
from agenttrace.pricing.pricer import Pricer
from agenttrace.storage.backends.base import Database
from agenttrace.storage.tables import ledger
from agenttrace.storage.tables.ledger import Spend

UNBOUNDED = 10**13
"""At least as large as any cap, so no other call is admitted while a call has this amount reserved."""

# The price list's ids of providers that are known to report each call's cost. Others are detected from the store.
_COST_REPORTING_PROVIDERS = ("openrouter", "perplexity", "x-ai")
# An allowance for what a provider adds to a prompt: role markers and its own instructions for tool use.
_PROMPT_OVERHEAD_TOKENS = 1000
_MAX_CACHED_MODELS = 1024


class SpendBounds(NamedTuple):
    expected: Spend
    """The bound if the prompt consists only of what the request contains."""
    worst_case: Spend
    """The bound if the prompt fills the model's context window."""


def is_websocket_handshake(exchange: HttpExchange) -> bool:
    return exchange.method == "GET" and any(name == "sec-websocket-key" for name, _ in exchange.headers)


def is_paid_call(call: ParsedCall) -> bool:
    request = call.request
    return request.dialect.is_billable(request.method, request.path, request.options)


class CostEstimator:
    def __init__(self, pricer: Pricer, db: Database) -> None:
        self._pricer = pricer
        self._db = db
        self._reports_cost: dict[tuple[str, str | None], bool] = {}
        """For each `(priced_as, model)` without a listed price, whether its replies are expected to report a cost."""

    def can_price(self, call: ParsedCall) -> bool:
        """Return whether the cost of `call` will be known, from the price list or from the provider's reply."""
        model = call.request.options.model
        rates = self._pricer.get_rates(call.priced_as, model, None, call.started_at)
        if call.request.dialect.operation == Operation.OTHER:
            # Its usage cannot be parsed, so its cost is known only if every rate is zero.
            return rates is not None and not any(price.base for price in rates.prices.values())
        if rates:
            return True
        if (call.priced_as, model) not in self._reports_cost:
            provider = self._pricer.get_listing(call.priced_as, "").provider
            is_known = provider is not None and provider.id in _COST_REPORTING_PROVIDERS
            self._set_reports_cost(call, is_known or ledger.has_recent_reported_cost(self._db, call.priced_as))
        return self._reports_cost[call.priced_as, model]

    def estimate_bounds(self, call: LinkedCall) -> SpendBounds:
        request = call.request
        context_window = self._pricer.get_context_window(call.priced_as, request.options.model) or UNBOUNDED
        choice_count, tier = request.dialect.parse_billing_options(request.parse_raw_options())
        if request.dialect.operation == Operation.EMBEDDINGS:
            output_tokens = 0
        else:
            output_tokens = choice_count * (request.options.max_output_tokens or context_window)
        input_tokens = _estimate_max_input_tokens(call) or context_window
        return SpendBounds(
            expected=self._compute_max_spend(call, input_tokens, output_tokens, tier),
            worst_case=self._compute_max_spend(call, max(input_tokens, context_window), output_tokens, tier),
        )

    def compute_charge(self, call: AnalyzedCall, *, has_cost_cap: bool) -> Spend:
        """Return the amount to charge to the budgets for a call that has ended."""
        usage = call.billing.usage
        cost = call.billing.cost_usd
        if usage is None and call.result.outcome != CallOutcome.ERROR:
            # The call was interrupted before any reply, but providers bill a prompt that they have processed.
            usage = Usage(sum([block.token_count for block in call.context]))
        if cost is None and usage and has_cost_cap:
            # The reply may name an unpriced model or tier even though the requested model has a price.
            cost = self._pricer.compute_cost(call.priced_as, call.request.options.model, usage, None, call.started_at)
            if cost is None and call.result.outcome == CallOutcome.OK:
                self._set_reports_cost(call, False)
        return Spend(1, usage.input_tokens + usage.output_tokens if usage else 0, cost or 0.0)

    def _compute_max_spend(self, call: ParsedCall, input_tokens: int, output_tokens: int, tier: str | None) -> Spend:
        output_tokens = min(output_tokens, UNBOUNDED)
        rates = self._pricer.get_rates(call.priced_as, call.request.options.model, tier, call.started_at)
        # Where cache writes have a price, a one-hour write is the most expensive way to process the prompt.
        uncached = Usage(input_tokens, output_tokens)
        cached = Usage(input_tokens, output_tokens, cache_write_1h_tokens=input_tokens)
        costs = [rates.compute_cost(uncached), rates.compute_cost(cached)] if rates else [None]
        return Spend(1, input_tokens + output_tokens, max([UNBOUNDED if cost is None else cost for cost in costs]))

    def _set_reports_cost(self, call: ParsedCall, reports_cost: bool) -> None:
        if len(self._reports_cost) >= _MAX_CACHED_MODELS:
            self._reports_cost.clear()
        self._reports_cost[call.priced_as, call.request.options.model] = reports_cost


def _estimate_max_input_tokens(call: LinkedCall) -> int | None:
    """Return an upper bound on the prompt's tokens, counting one token per byte of content that is not yet counted.

    Returns None if the provider adds content that is not in the request.
    """
    request = call.request
    previous = call.previous
    if any(_has_server_tools(block) for block in request.fields.values()):
        return None
    if previous and previous.billing.usage and previous.billing.usage_source == UsageSource.REPORTED:
        base_tokens = previous.billing.usage.input_tokens + previous.billing.usage.output_tokens
        new_blocks = call.changes.added + [after for _, after in call.changes.changed]
    elif request.options.previous_reply_id or request.options.conversation_id:
        return None
    else:
        base_tokens = _PROMPT_OVERHEAD_TOKENS
        new_blocks = [*request.fields.values(), *call.history]
    if any(block.message and (block.message.media or block.message.reference) for block in new_blocks):
        return None
    return base_tokens + sum([len(block.data) for block in new_blocks])


def _has_server_tools(block: Block) -> bool:
    """Return whether `block` defines a tool that the provider runs, such as web search. Those have only a name."""
    tools = block.message.tools if block.message else ()
    return any(tool.parameters is None and not tool.description for tool in tools)
