"""A small price list in genai-prices' format, so that expected costs are independent of real prices."""

from typing import Any


def build_model_entry(name: str, prices: object, **fields: object) -> dict[str, Any]:
    return {"id": name, "match": {"starts_with": name}, "prices": prices, **fields}


def build_tiered_price(base_price: float, long_context_price: float) -> dict[str, Any]:
    return {"base": base_price, "tiers": [{"start": 200_000, "price": long_context_price}]}


ACME_URL = "https://api.acme.test"
PRICE_FEED = [
    {
        "id": "acme",
        "name": "Acme",
        "api_pattern": r"https://api\.acme\.test",
        "models": [
            build_model_entry(
                "big",
                {
                    "input_mtok": build_tiered_price(3, 6),
                    "output_mtok": build_tiered_price(15, 22.5),
                    "cache_read_mtok": build_tiered_price(0.3, 0.6),
                    "cache_write_mtok": 3.75,
                    "cache_write_1h_mtok": 6,
                    "web_searches_kcount": 10,
                },
                context_window=1_000_000,
            ),
            build_model_entry(
                "small",
                {"input_mtok": 1, "output_mtok": 2, "cache_read_mtok": 0.1, "input_audio_mtok": 10},
                price_variants=[
                    {"when": {"service_tier": "flex"}, "prices": {"input_mtok": 0.5, "output_mtok": 1}},
                    {
                        "when": {"speed": "fast"},
                        "prices": {"input_mtok": 6},
                        "constraint": {"start_date": "2026-06-01"},
                    },
                ],
            ),
            build_model_entry(
                "timed",
                [
                    {"prices": {"input_mtok": 4}},
                    {"constraint": {"start_date": "2026-06-01"}, "prices": {"input_mtok": 2}},
                    {"constraint": {"start_time": "23:30:00Z", "end_time": "01:00:00Z"}, "prices": {"input_mtok": 1}},
                ],
            ),
            build_model_entry("listener", {"audio_hours": 3.6}),
            build_model_entry("gift", {}),
        ],
    },
    {
        "id": "reseller",
        "name": "Reseller",
        "api_pattern": r"https://reseller\.test",
        "fallback_model_providers": ["acme"],
        "models": [],
    },
]
