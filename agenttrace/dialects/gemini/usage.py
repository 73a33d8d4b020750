"""Parses Gemini's token counts, which report reasoning and server-tool input separately from the totals."""

from agenttrace.dialects.json_values import JsonObject, coerce_count, coerce_string, coerce_text, filter_objects
from agenttrace.dialects.types import Usage

# Keyed by enum name and by enum number. A document is billed as images.
_MODALITIES = {"IMAGE": "image", "VIDEO": "video", "AUDIO": "audio", "DOCUMENT": "image"}
_MODALITIES |= {"2": "image", "3": "video", "4": "audio", "5": "image"}
_UNIT_TEMPLATES = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}
_TIERS_BY_TRAFFIC_TYPE = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


def parse_usage(raw_usage: JsonObject) -> Usage | None:
    """Return the usage, or None if the input and output counts are both zero."""
    reasoning_tokens = coerce_count(raw_usage.get("thoughtsTokenCount"))
    usage = Usage(
        coerce_count(raw_usage.get("promptTokenCount")) + coerce_count(raw_usage.get("toolUsePromptTokenCount")),
        coerce_count(raw_usage.get("candidatesTokenCount")) + reasoning_tokens,
        coerce_count(raw_usage.get("cachedContentTokenCount")),
        reasoning_tokens=reasoning_tokens,
        extra=_count_tokens_by_modality(raw_usage) or None,
    )
    return usage if usage.input_tokens or usage.output_tokens else None


def _count_tokens_by_modality(raw_usage: JsonObject) -> dict[str, int]:
    units: dict[str, int] = {}
    for key, template in _UNIT_TEMPLATES.items():
        for detail in filter_objects(raw_usage.get(key)):
            modality = _MODALITIES.get(coerce_text(detail.get("modality")))
            if modality and (token_count := coerce_count(detail.get("tokenCount"))):
                unit = template.format(modality)
                units[unit] = units.get(unit, 0) + token_count
    return units


def parse_service_tier(raw_usage: JsonObject) -> str | None:
    tier = coerce_string(raw_usage.get("serviceTier")).lower().removeprefix("service_tier_")
    return tier or _TIERS_BY_TRAFFIC_TYPE.get(coerce_string(raw_usage.get("trafficType")))
