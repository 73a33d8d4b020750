"""Settings that override the price list's prices and context windows."""

from typing import Annotated
lazy import difflib

from msgspec import Meta, field
lazy from genai_prices.data_units import unit_data

from agenttrace.settings.base import SettingsSection

# The upper bound rejects `.inf` and `.nan`.
PriceAmount = Annotated[float, Meta(ge=0, le=1e9)]


class TokenPrices(SettingsSection, frozen=True):
    input: Annotated[PriceAmount | None, Meta(description="US dollars per million input tokens.")] = None
    output: Annotated[
        PriceAmount | None, Meta(description="US dollars per million output tokens, including reasoning tokens.")
    ] = None
    cache_read: Annotated[
        PriceAmount | None, Meta(description="US dollars per million input tokens read from the prompt cache.")
    ] = None
    cache_write: Annotated[
        PriceAmount | None, Meta(description="US dollars per million input tokens written to the prompt cache.")
    ] = None
    cache_write_1h: Annotated[
        PriceAmount | None, Meta(description="US dollars per million input tokens written to the one-hour cache.")
    ] = None

    def __post_init__(self) -> None:
        if (self.input is None) != (self.output is None):
            raise ValueError("Set both `input` and `output`. Use 0 if one of them is free")


class LongContextPrices(TokenPrices, kw_only=True, frozen=True):
    above: Annotated[int, Meta(gt=0, description="Prompt size, in tokens, above which these prices apply.")]


class ModelPrices(TokenPrices, kw_only=True, frozen=True):
    match: Annotated[str, Meta(min_length=1, description="Model name, or a glob such as `qwen3*`.")]
    provider: Annotated[
        str | None,
        Meta(description="Restricts the entry to one provider, given as its name in the price list or a URL prefix."),
    ] = None
    long_context: Annotated[LongContextPrices | None, Meta(description="Prices for long prompts.")] = None
    other: Annotated[
        dict[str, PriceAmount],
        Meta(description="Additional prices, by their genai-prices key, such as `web_searches_kcount`."),
    ] = field(default_factory=dict)
    service_tiers: Annotated[
        dict[str, PriceAmount],
        Meta(description="Multiplier of the token prices for each service tier, such as `flex: 0.5`."),
    ] = field(default_factory=dict)
    multiplier: Annotated[
        PriceAmount | None, Meta(description="Multiplier of the total cost. For example, 0.8 is a 20% discount.")
    ] = None
    context_window: Annotated[
        Annotated[int, Meta(gt=0)] | None, Meta(description="Maximum size of a prompt, in tokens.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.other:
            price_keys = [str(unit["price_key"]) for unit in unit_data.values()]
            if unknown_keys := [key for key in self.other if key not in price_keys]:
                suggestion = difflib.get_close_matches(unknown_keys[0], price_keys, n=1, cutoff=0)[0]
                raise ValueError(f"genai-prices has no price called `{unknown_keys[0]}`; the nearest is `{suggestion}`")


class PriceSettings(SettingsSection, frozen=True):
    models: Annotated[
        list[ModelPrices],
        Meta(
            description="Prices and context windows that override the price list. "
            "Each value comes from the first matching entry that sets it."
        ),
    ] = field(default_factory=list)
