"""Parses token counts and reported cost, under all the names that OpenAI-compatible providers use."""

from typing import Any

from agenttrace.dialects.json_values import JsonObject, coerce_count, coerce_name, coerce_object, filter_nonzero_counts
from agenttrace.dialects.types import Message, Reply, Usage

_TICKS_PER_USD = 10**10


def build_reply_with_usage(document: JsonObject, message: Message) -> Reply:
    """Return a reply with `message` and the top-level fields that all OpenAI formats share."""
    raw_usage = coerce_object(document.get("usage"))
    reply = Reply(message, coerce_name(document.get("id")), coerce_name(document.get("model")))
    reply.service_tier = coerce_name(document.get("service_tier") or raw_usage.get("service_tier"))
    if raw_usage:
        reply.raw_usage = raw_usage
        reply.usage = _parse_usage(raw_usage)
        reply.reported_cost_usd = parse_reported_cost(raw_usage)
    return reply


def _parse_usage(raw_usage: JsonObject) -> Usage | None:
    get = raw_usage.get
    input_details = coerce_object(
        get("prompt_tokens_details") or get("input_tokens_details") or get("prompt_token_details")
    )
    output_details = coerce_object(get("completion_tokens_details") or get("output_tokens_details"))
    total_tokens = coerce_count(get("total_tokens"))
    output_tokens = coerce_count(get("completion_tokens") or get("output_tokens"))
    input_tokens = coerce_count(get("prompt_tokens") or get("input_tokens")) or max(total_tokens - output_tokens, 0)
    if not input_tokens and not output_tokens:
        return None  # A server that does not count tokens sends zeros.
    read_tokens = coerce_count(
        input_details.get("cached_tokens")
        or input_details.get("cache_read_input_tokens")
        or get("prompt_cache_hit_tokens")  # DeepSeek
        or get("cached_tokens")  # Moonshot, Together
        or get("num_cached_tokens")  # Mistral
        or get("cache_read_input_tokens")  # Claude behind a gateway
    )
    write_tokens = coerce_count(
        input_details.get("cache_write_tokens")
        or input_details.get("cache_creation_input_tokens")  # Qwen
        or get("cache_creation_input_tokens")
    )
    reasoning_tokens = coerce_count(output_details.get("reasoning_tokens") or get("reasoning_tokens"))
    # xAI excludes reasoning from the output count, and Google includes it only in the total.
    excess = total_tokens - input_tokens - output_tokens
    if reasoning_tokens and (excess == reasoning_tokens or (reasoning_tokens > output_tokens and excess != 0)):
        output_tokens += reasoning_tokens
    elif excess > 0 and excess in (
        read_tokens + write_tokens,
        input_details.get("audio_tokens"),
    ):  # Claude; Mistral's audio
        input_tokens += excess
    elif excess > 0 and not reasoning_tokens:
        output_tokens += excess
        reasoning_tokens = excess
    if max(read_tokens, write_tokens) > input_tokens:  # The input count evidently excludes cached tokens.
        input_tokens += read_tokens + write_tokens
    extra = _parse_extra_units(raw_usage, input_details, output_details)
    return Usage(input_tokens, output_tokens, read_tokens, write_tokens, 0, reasoning_tokens, extra)


def _parse_extra_units(
    raw_usage: JsonObject, input_details: JsonObject, output_details: JsonObject
) -> dict[str, int] | None:
    units = {
        "input_audio_tokens": input_details.get("audio_tokens"),
        "output_audio_tokens": output_details.get("audio_tokens"),
        "output_image_tokens": output_details.get("image_tokens"),
        "web_searches": raw_usage.get("num_search_queries"),
    }
    return filter_nonzero_counts(units)


def parse_reported_cost(raw_usage: JsonObject) -> float | None:
    """Return the cost in USD that the provider reports, or None."""
    if "cost_in_usd_ticks" in raw_usage:  # xAI
        ticks = _coerce_amount(raw_usage["cost_in_usd_ticks"])
        return None if ticks is None else ticks / _TICKS_PER_USD
    cost = raw_usage.get("cost", raw_usage.get("estimated_cost"))
    if cost is None:
        return None
    amount = _coerce_amount(cost.get("total_cost") if type(cost) is dict else cost)
    if amount is not None and raw_usage.get("is_byok") is True:
        # With the user's own key, OpenRouter's `cost` is only its fee. The upstream provider bills the rest.
        amount += _coerce_amount(coerce_object(raw_usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return amount


def _coerce_amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**63 else None
