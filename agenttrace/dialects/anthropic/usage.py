"""Parses Anthropic's token counts. Its `input_tokens` excludes cache reads and writes."""

from collections import defaultdict

from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_count,
    coerce_name,
    coerce_object,
    filter_nonzero_counts,
    filter_objects,
)
from agenttrace.dialects.types import Usage


def parse_usage(raw_usage: JsonObject) -> Usage | None:
    """Return the usage, or None if the input and output counts are both zero."""
    usage = Usage()
    _add_counts(usage, raw_usage)
    usage.reasoning_tokens = coerce_count(coerce_object(raw_usage.get("output_tokens_details")).get("thinking_tokens"))
    search_count = coerce_object(raw_usage.get("server_tool_use")).get("web_search_requests")
    usage.extra = filter_nonzero_counts({"web_searches": search_count})
    # These two iteration types are billed but are not included in the totals.
    usage_by_model: defaultdict[str, Usage] = defaultdict(Usage)
    for iteration in filter_objects(raw_usage.get("iterations")):
        if iteration.get("type") in ("compaction", "advisor_message"):
            _add_counts(usage, iteration)
            if model := coerce_name(iteration.get("model")):
                _add_counts(usage_by_model[model], iteration)
    usage.other_models = dict(usage_by_model) or None
    return usage if usage.input_tokens or usage.output_tokens else None


def _add_counts(usage: Usage, raw_usage: JsonObject) -> None:
    writes_by_ttl = coerce_object(raw_usage.get("cache_creation"))
    write_1h_tokens = coerce_count(writes_by_ttl.get("ephemeral_1h_input_tokens"))
    read_tokens = coerce_count(raw_usage.get("cache_read_input_tokens"))
    write_tokens = coerce_count(raw_usage.get("cache_creation_input_tokens"))
    write_tokens = write_tokens or write_1h_tokens + coerce_count(writes_by_ttl.get("ephemeral_5m_input_tokens"))
    usage.input_tokens += coerce_count(raw_usage.get("input_tokens")) + read_tokens + write_tokens
    usage.output_tokens += coerce_count(raw_usage.get("output_tokens"))
    usage.cache_read_tokens += read_tokens
    usage.cache_write_tokens += write_tokens
    usage.cache_write_1h_tokens += min(write_1h_tokens, write_tokens)
