"""Cost calculation from the price list and the configured overrides."""

import re
from datetime import UTC, datetime

import genai_prices
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.dialects.types import Usage
from agenttrace.pricing.price_list import PriceList
from agenttrace.pricing.pricer import Pricer
from agenttrace.settings.prices import PriceSettings
from tests.support.corpus import load_corpus_exchanges, requires_corpus
from tests.support.price_feed import ACME_URL, PRICE_FEED

MILLION = 1_000_000
TEST_PRICE_LIST = PriceList.parse(PRICE_FEED, "a test")
BUNDLED_PRICER = Pricer(PriceSettings(), PriceList.load_bundled)


def parse_timestamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


NOON = parse_timestamp("2026-12-01 12:00")


def build_pricer(*overrides):
    return Pricer(msgspec.convert({"models": overrides}, PriceSettings), lambda: TEST_PRICE_LIST)


def compute_cost(model, usage, *overrides, url=ACME_URL, tier=None, timestamp=NOON):
    return build_pricer(*overrides).compute_cost(url, model, usage, tier, timestamp)


@pytest.mark.parametrize(
    ("model", "usage", "expected_microdollars"),
    [
        ("big", Usage(10_005, 0, cache_write_tokens=10_000), 5 * 3 + 10_000 * 3.75),
        ("big", Usage(1000, 0, cache_write_tokens=1000, cache_write_1h_tokens=400), 600 * 3.75 + 400 * 6),
        ("big", Usage(0, 910, reasoning_tokens=900), 910 * 15),
        ("big", Usage(200_000, 10), 200_000 * 3 + 10 * 15),
        ("big", Usage(251_000, 10, 250_000), 1000 * 6 + 250_000 * 0.6 + 10 * 22.5),
        ("big", Usage(extra={"web_searches": 2, "unheard_of": 9}), 20_000),
        ("small", Usage(100, 0, cache_write_tokens=60), 100),
        ("small", Usage(100, extra={"input_audio_tokens": 30}), 70 + 300),
        ("small", Usage(10, 0, 500), 50),
        ("small", Usage(-5, 1), 2),
        ("listener", Usage(extra={"input_audio_seconds": 10}), 10_000),
        ("small", Usage(100, 10, other_models={"big": Usage(60, 4)}), 40 + 6 * 2 + 60 * 3 + 4 * 15),
        ("gift", Usage(100, 100), 0),
    ],
)
def test_cost_bills_each_token_once_at_its_most_specific_price(model, usage, expected_microdollars):
    assert compute_cost(model, usage) == approx(expected_microdollars / MILLION)


@pytest.mark.parametrize(
    ("call_time", "expected_usd"),
    [("2026-05-31 12:00", 4), ("2026-06-01 12:00", 2), ("2026-06-01 23:29:59", 2), ("2026-06-01 23:30", 1)],
)
def test_cost_uses_prices_in_effect_at_call_time(call_time, expected_usd):
    assert compute_cost("timed", Usage(MILLION), timestamp=parse_timestamp(call_time)) == approx(expected_usd)


@pytest.mark.parametrize(
    ("tier", "expected_usd"),
    [("default", 1), ("ON_DEMAND", 1), ("flex", 0.5), ("ON_DEMAND_FLEX", 0.5), ("fast", 6), ("priority", None)],
)
def test_cost_uses_served_tier_or_is_none(tier, expected_usd):
    assert compute_cost("small", Usage(MILLION), tier=tier) == approx(expected_usd)


def test_tier_is_unpriced_before_start_date_and_at_reseller():
    assert compute_cost("small", Usage(MILLION), tier="fast", timestamp=parse_timestamp("2026-01-01")) is None
    assert compute_cost("small", Usage(MILLION), url="https://reseller.test") == approx(1)
    assert compute_cost("small", Usage(MILLION), url="https://reseller.test", tier="flex") is None


def test_cost_is_none_when_unknown():
    assert compute_cost("other", Usage(1)) is None
    assert compute_cost(None, Usage(1)) is None
    assert compute_cost("small", Usage(2, other_models={"other": Usage(1)})) is None
    assert compute_cost("small", Usage(1), url="http://127.0.0.1:11434/v1") is None
    assert compute_cost("listener", Usage(100, 100)) is None
    assert compute_cost("small", Usage(10**400)) is None
    assert compute_cost("small", Usage(1), timestamp=float("nan")) is None
    assert compute_cost("small" * 1000, Usage(1)) is None
    assert compute_cost("other", Usage(1), {"match": "*", "context_window": 9, "multiplier": 2}) is None


def test_overrides_apply_per_price_and_first_match_wins():
    first = {"match": "small", "input": 5, "output": 7}
    second = {"match": "*", "input": 9, "output": 9, "multiplier": 0.5}
    assert compute_cost("small-2026-01-01", Usage(2 * MILLION, MILLION, MILLION), first) == approx(5 + 7 + 0.1)
    assert compute_cost("small", Usage(MILLION), first, second) == approx(2.5)
    assert compute_cost("big", Usage(MILLION), first, second) == approx(4.5)


@pytest.mark.parametrize(
    ("provider", "url", "applies"),
    [
        (None, "http://localhost:11434", True),
        ("acme", ACME_URL + "/v1", True),
        ("acme", "http://localhost:11434", False),
        ("localhost", "http://localhost:11434/v1", True),
        ("http://localhost:11434/v1", "http://localhost:11434", True),
        ("http://localhost:1143", "http://localhost:11434", False),
    ],
)
def test_override_applies_only_to_matching_provider(provider, url, applies):
    override = {"match": "QWEN3*", "provider": provider, "input": 1, "output": 1, "context_window": 4096}
    assert compute_cost("qwen3:8b", Usage(MILLION), override, url=url) == approx(1 if applies else None)
    assert build_pricer(override).get_context_window(url, "qwen3:8b") == (4096 if applies else None)


def test_override_sets_tiers_long_context_and_other_units():
    override = {
        "match": "own[1m]",
        "input": 1,
        "output": 2,
        "long_context": {"above": MILLION, "input": 3, "output": 4},
        "service_tiers": {"priority": 2},
        "other": {"web_searches_kcount": 1000},
    }
    assert compute_cost("own[1m]", Usage(MILLION, MILLION), override) == approx(3)
    assert compute_cost("own[1m]", Usage(2 * MILLION, MILLION), override) == approx(10)
    assert compute_cost("own[1m]", Usage(MILLION, extra={"web_searches": 1}), override, tier="priority") == approx(
        2 + 1
    )
    assert compute_cost("own[1m]", Usage(MILLION), override, tier="flex") is None


def test_listed_tier_scales_configured_price():
    assert compute_cost("small", Usage(MILLION), {"match": "small", "input": 8, "output": 8}, tier="flex") == approx(4)


def test_zero_multiplier_is_free_in_any_tier_at_any_provider():
    assert (
        compute_cost("other", Usage(MILLION), {"match": "*", "multiplier": 0}, url="http://localhost:1", tier="odd")
        == 0
    )


@pytest.mark.parametrize(
    "override", [{"input": 1}, {"input": -1, "output": 1}, {"multiplier": float("nan")}, {"other": {"web_searches": 1}}]
)
def test_settings_reject_invalid_prices(override):
    with pytest.raises(msgspec.ValidationError):
        build_pricer({"match": "x", **override})


def test_context_window_comes_from_override_or_price_list():
    assert build_pricer().get_context_window(ACME_URL, "big") == MILLION
    assert build_pricer({"match": "big", "context_window": 9}).get_context_window(ACME_URL, "big") == 9
    assert build_pricer().get_context_window("http://localhost:1", "big") is None


@pytest.mark.parametrize(
    ("url", "model", "provider"),
    [
        ("https://api.openai.com", "gpt-4o-2024-08-06", "openai"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", "groq"),
        ("https://example.openai.azure.com", "gpt-4o", "azure"),
        ("https://generativelanguage.googleapis.com", "models/gemini-2.5-flash", "google"),
        ("https://us-east5-aiplatform.googleapis.com/v1", "claude-sonnet-4-5@20250929", "google"),
        ("https://aiplatform.googleapis.com", "publishers/google/models/gemini-2.5-pro", "google"),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com",
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0",
            "aws",
        ),
    ],
)
def test_bundled_providers_are_found_by_url(url, model, provider):
    assert BUNDLED_PRICER.get_listing(url, model).provider.id == provider
    assert BUNDLED_PRICER.compute_cost(url, model, Usage(1, 1), None, NOON) > 0


@st.composite
def generate_usage(draw):
    counts = draw(st.tuples(*[st.integers(0, 150_000)] * 8))
    uncached, cache_read, write_5m, write_1h, audio, answer, reasoning, searches = counts
    extra = {"input_audio_tokens": audio, "cache_audio_read_tokens": 0, "web_searches": searches}
    input_tokens = uncached + cache_read + write_5m + write_1h + audio
    return Usage(input_tokens, answer + reasoning, cache_read, write_5m + write_1h, write_1h, reasoning, extra)


# One model for each distinct price structure in the bundled list.
MODELS_BY_PRICE_STRUCTURE = {
    re.sub(r"[\d.]+", "", repr((model.prices, model.price_variants))): (provider, model)
    for provider in BUNDLED_PRICER.price_list.providers
    for model in provider.models
    if BUNDLED_PRICER.price_list.find_model(provider, model.id) is model
}


@settings(derandomize=True, deadline=None, max_examples=10)
@given(generate_usage(), st.integers(int(parse_timestamp("2025-01-01")), int(parse_timestamp("2028-01-01"))))
def test_cost_equals_genai_prices_calculation(usage, timestamp):
    counts = msgspec.structs.asdict(usage) | usage.extra | {"output_reasoning_tokens": usage.reasoning_tokens}
    unit_counts = {name: counts.get(name, 0) for name in BUNDLED_PRICER.price_list.units if name != "requests"}
    unit_counts["cache_write_5m_tokens"] = usage.cache_write_tokens - usage.cache_write_1h_tokens
    reference_usage = genai_prices.Usage(**unit_counts)
    for provider, model in MODELS_BY_PRICE_STRUCTURE.values():
        variants = [variant.when for variant in model.price_variants or ()]
        for price_context in [{}, *variants[timestamp % (len(variants) or 1) :][:1]]:
            tier = next(iter(price_context.values()), None)
            actual = BUNDLED_PRICER.compute_cost(provider.id, model.id, usage, tier, timestamp)
            expected = genai_prices.calc_price(
                reference_usage,
                model.id,
                provider_id=provider.id,
                genai_request_timestamp=datetime.fromtimestamp(timestamp, UTC),
                price_context=price_context,
            ).total_price
            # The pricer returns None for a tier before its start date, and if `usage` has none of the model's units.
            is_unpriced = actual is None and (tier or not expected)
            assert actual == approx(float(expected)) or is_unpriced, (provider.id, model.id)


@requires_corpus
def test_corpus_calls_cost_their_list_price():
    mismatches = []
    priced_exchanges = [exchange for exchange in load_corpus_exchanges() if "cost_usd" in exchange.expected]
    for exchange in priced_exchanges:
        dialect = get_dialect_for_endpoint(exchange.method, exchange.path)
        reply = dialect.parse_reply(exchange.status, dialect.to_text(exchange.response))
        model = reply.model or dialect.parse_options(exchange.path, msgspec.json.decode(exchange.request)).model
        actual = BUNDLED_PRICER.compute_cost(exchange.url, model, reply.usage or Usage(), reply.service_tier, NOON)
        expected = exchange.expected["cost_usd"]
        if actual != approx(expected, rel=0.01):
            mismatches.append((exchange, model, reply.usage, reply.service_tier, actual, expected))
    assert priced_exchanges
    assert mismatches == []
