"""`cache_break`: tokens that the provider had cached were billed again as uncached input."""

from typing import NamedTuple

from msgspec.structs import replace

from agenttrace.dialects.types import Usage
from agenttrace.domain.call import AnalyzedCall
from agenttrace.domain.context_diff import has_same_content
from agenttrace.enums import CallOutcome, CallSource
from agenttrace.findings.base import Finding, ResponseDetector
from agenttrace.findings.context_messages import describe_block, get_block_text, is_deliberate_rewrite
from agenttrace.pricing.pricer import Pricer
from agenttrace.utils.formatting import format_cost, format_duration
from agenttrace.utils.sequences import count_common_prefix

_MIN_CACHE_TTL_SECONDS = 300
_MIN_LOST_FRACTION = 0.2


class _MissReason(NamedTuple):
    change: str
    """Part of the finding's stored `cause`, so rewording it would defeat deduplication in existing sessions."""
    remedy: str
    changed_text: str = ""


class CacheBreakDetector(ResponseDetector):
    kind = "cache_break"

    def detect(self, call: AnalyzedCall) -> Finding | None:
        previous, usage = call.previous, call.billing.usage
        if not previous or not usage or not (previous_usage := previous.billing.usage):
            return None
        cached_tokens = min(previous_usage.cache_read_tokens + previous_usage.cache_write_tokens, usage.input_tokens)
        lost_tokens = cached_tokens - usage.cache_read_tokens
        if lost_tokens < max(self.settings.cache_tokens, cached_tokens * _MIN_LOST_FRACTION):
            return None
        if not _have_comparable_usage(call, previous):
            return None
        # A miss without a visible reason is internal to the provider, and the user cannot prevent it.
        if not (reason := _find_miss_reason(call, previous)) or is_deliberate_rewrite(call, previous):
            return None
        extra_cost = _compute_extra_cost(call, usage, lost_tokens, self.pricer)
        cost_clause = f", at an extra cost of {format_cost(extra_cost)}" if extra_cost else ""
        return Finding(
            cause=f"{call.trace.id} {reason.change}",
            template=(
                "The prompt cache missed at step {step} because {change}{text}: {lost_tokens:,} tokens that were "
                f"cached at step {previous.step} were billed as uncached{cost_clause}. {reason.remedy}"
            ),
            steps=[previous.step, call.step],
            values={
                "step": call.step,
                "change": reason.change,
                "lost_tokens": lost_tokens,
                "extra_cost_usd": extra_cost,
            },
            quotes={"text": reason.changed_text},
        )


def _have_comparable_usage(call: AnalyzedCall, previous: AnalyzedCall) -> bool:
    return (
        call.source == previous.source == CallSource.LIVE
        and call.result.outcome == CallOutcome.OK
        and call.result.reply.usage is not None
        # With provider-run tools, the reported usage is the sum of several model invocations.
        and not previous.result.reply.message.has_provider_calls
    )


def _find_miss_reason(call: AnalyzedCall, previous: AnalyzedCall) -> _MissReason | None:
    """Return the first difference between the calls that explains a cache miss, or None if there is none."""
    if call.request.options.model != previous.request.options.model:
        return _MissReason("the model changed", "Each model has its own cache, so use one model per conversation.")
    for old, new in zip(previous.context, call.context, strict=False):
        if not has_same_content(old, new):
            old_text, new_text = get_block_text(old), get_block_text(new)
            start = max(count_common_prefix(old_text, new_text) - 30, 0)
            return _MissReason(
                f"{describe_block(old)} changed",
                "Keep the start of the prompt constant, and put variable content at the end.",
                new_text[start : start + 90] if old_text != new_text else "",
            )
    old_options, new_options = previous.request.parse_raw_options(), call.request.parse_raw_options()
    for name in call.request.dialect.cache_sensitive_options:
        if old_options.get(name) != new_options.get(name):
            return _MissReason(f"the option {name} changed", "Use the same value throughout a conversation.")
    if _has_cache_marker(previous) and not _has_cache_marker(call):
        return _MissReason("the request has no cache marker", "Include a cache marker in every request.")
    if (idle_seconds := call.started_at - previous.started_at) > _MIN_CACHE_TTL_SECONDS:
        remedy = f"The calls were {format_duration(idle_seconds)} apart. Request a longer cache TTL."
        return _MissReason("it had expired", remedy)
    return None


def _has_cache_marker(call: AnalyzedCall) -> bool:
    blocks = (*call.request.fields.values(), *call.history)
    return any(call.request.dialect.has_cache_marker(block.data) for block in blocks)


def _compute_extra_cost(call: AnalyzedCall, usage: Usage, lost_tokens: int, pricer: Pricer) -> float | None:
    """Return the US dollars that reading `lost_tokens` from the cache would have saved, or None if unpriced."""
    cache_write_tokens = max(usage.cache_write_tokens - lost_tokens, 0)
    usage_on_hit = replace(
        usage,
        cache_read_tokens=usage.cache_read_tokens + lost_tokens,
        cache_write_tokens=cache_write_tokens,
        cache_write_1h_tokens=min(usage.cache_write_1h_tokens, cache_write_tokens),
    )
    service_tier = call.result.reply.service_tier
    actual_cost = pricer.compute_cost(call.priced_as, call.model, usage, service_tier, call.started_at)
    cost_on_hit = pricer.compute_cost(call.priced_as, call.model, usage_on_hit, service_tier, call.started_at)
    return None if actual_cost is None or cost_on_hit is None else round(actual_cost - cost_on_hit, 8)
