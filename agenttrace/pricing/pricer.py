"""Computes a call's cost from the price list and the overrides in the settings. An unknown cost is None, never 0."""

# `NamedTuple` would otherwise evaluate its annotations, which would trigger the lazy import of genai-prices.
from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

lazy from genai_prices.types import ModelInfo, Provider

from agenttrace.dialects.types import Usage
from agenttrace.pricing.rates import BillingUnit, ModelRates, UnitPrice
from agenttrace.settings.prices import ModelPrices, PriceSettings, TokenPrices
lazy from agenttrace.pricing.price_list import PriceList

_STANDARD_TIERS = {"", "default", "standard", "standard_only", "auto", "on_demand", "unspecified"}
# Vertex and Gemini report tiers such as `ON_DEMAND_FLEX`, `SERVICE_TIER_FLEX` and `TRAFFIC_TYPE_UNSPECIFIED`.
_TIER_PREFIXES = ("on_demand_", "service_tier_", "traffic_type_")
# Bounds the size of cache keys, which clients control. The longest real model names are Bedrock ARNs.
_MAX_NAME_CHARACTERS = 2048


class ModelListing(NamedTuple):
    """The price list entry and the configured overrides for one model at one provider."""

    provider: Provider | None
    model: ModelInfo | None
    overrides: list[ModelPrices]
    """The matching entries of `prices.models`, in configuration order."""


class Pricer:
    """Looks up prices by model and by `priced_as`, a provider's base URL. A model name does not identify a provider."""

    def __init__(self, settings: PriceSettings, load_price_list: Callable[[], PriceList]) -> None:
        self._settings = settings
        self._load_price_list = load_price_list
        self.get_listing = functools.lru_cache(1024)(self._build_listing)
        self._get_rates_for_minute = functools.lru_cache(1024)(self._build_rates)

    @functools.cached_property
    def price_list(self) -> PriceList:
        return self._load_price_list()

    def compute_cost(
        self, priced_as: str, model: str | None, usage: Usage, service_tier: str | None, timestamp: float
    ) -> float | None:
        """Return the cost in US dollars at the prices in effect at Unix time `timestamp`, or None if it is unknown."""
        if usage.other_models:
            usage_by_model = [(model, _subtract_other_models(usage)), *usage.other_models.items()]
            costs = [
                self.compute_cost(priced_as, name, model_usage, service_tier, timestamp)
                for name, model_usage in usage_by_model
            ]
            return None if None in costs else sum(filter(None, costs), 0.0)
        try:
            rates = self.get_rates(priced_as, model, service_tier, timestamp)
            return rates.compute_cost(usage) if rates else None
        except OverflowError, ValueError:
            # A token count is too large for a float, or `timestamp` is out of range for `datetime`.
            return None

    def get_rates(
        self, priced_as: str, model: str | None, service_tier: str | None, timestamp: float
    ) -> ModelRates | None:
        """Return the rates in effect at Unix time `timestamp`, or None if the model or the tier has no price."""
        model, service_tier = model or "", service_tier or ""
        if len(model) + len(service_tier) > _MAX_NAME_CHARACTERS:
            return None
        # Prices can depend on the date and the time of day, but they change only on minute boundaries.
        return self._get_rates_for_minute(priced_as, model, service_tier, timestamp // 60)

    def get_context_window(self, priced_as: str, model: str | None) -> int | None:
        """Return the size of the model's context window in tokens, or None if it is unknown."""
        if not model or len(model) > _MAX_NAME_CHARACTERS:
            return None
        _, model_info, overrides = self.get_listing(priced_as, model)
        for override in overrides:
            if override.context_window:
                return override.context_window
        return model_info.context_window if model_info else None

    def _build_listing(self, priced_as: str, model: str) -> ModelListing:
        provider = self.price_list.find_provider(priced_as)
        model_info = self.price_list.find_model(provider, model) if provider and model else None
        # A reply names a dated snapshot (`gpt-4o-2024-08-06`), whereas the settings usually name the base model.
        names = [model.lower(), model_info.id.lower()] if model_info else [model.lower()]
        overrides = [
            override
            for override in self._settings.models
            if any(name == override.match.lower() or fnmatchcase(name, override.match.lower()) for name in names)
            and _matches_provider(override.provider, priced_as, provider)
        ]
        return ModelListing(provider, model_info, overrides)

    def _build_rates(self, priced_as: str, model: str, service_tier: str, minute: float) -> ModelRates | None:
        price_list = self.price_list
        provider, model_info, overrides = self.get_listing(priced_as, model)
        multiplier = _find_first_set(override.multiplier for override in overrides)
        if multiplier == 0:
            return ModelRates({}, price_list.units)
        if not model_info and all(override.input is None for override in overrides):
            return None
        call_time = datetime.fromtimestamp(minute * 60, UTC)
        standard_prices = price_list.get_standard_prices(model_info, call_time) if model_info else {}
        configured_prices = self._merge_overrides(overrides, standard_prices)
        prices = standard_prices | configured_prices
        if (tier := _normalize_tier(service_tier)) not in _STANDARD_TIERS:
            if (factor := _find_tier_factor(overrides, tier)) is not None:
                prices = {
                    unit: price.multiply(factor) if unit.is_token_unit else price for unit, price in prices.items()
                }
            elif (
                provider
                and model_info
                and (tier_prices := price_list.get_tier_prices(provider, model_info, tier, call_time))
            ):
                # Scale each configured price by the ratio that the price list applies to its unit in this tier.
                prices = tier_prices | {
                    unit: price.multiply(_compute_price_ratio(tier_prices.get(unit), standard_prices.get(unit)))
                    for unit, price in configured_prices.items()
                }
            elif any(price.base for price in prices.values()):
                return None
        if multiplier is not None:
            prices = {unit: price.multiply(multiplier) for unit, price in prices.items()}
        return ModelRates(prices, price_list.units)

    def _merge_overrides(
        self, overrides: list[ModelPrices], standard_prices: dict[BillingUnit, UnitPrice]
    ) -> dict[BillingUnit, UnitPrice]:
        """Return the prices that `overrides` set. For each unit, the first override that sets it takes precedence."""
        units = self.price_list.units_by_price_key
        prices: dict[BillingUnit, UnitPrice] = {}
        for override in reversed(overrides):
            amounts = override.other | _get_amounts_by_price_key(override)
            prices |= {units[key]: UnitPrice(amount) for key, amount in amounts.items() if key in units}
        if long_context := _find_first_set(override.long_context for override in overrides):
            for key, amount in _get_amounts_by_price_key(long_context).items():
                all_prices = standard_prices | prices
                short_price = all_prices.get(units[key]) or all_prices.get(units["input_mtok"]) or UnitPrice(amount)
                prices[units[key]] = UnitPrice(short_price.base, ((long_context.above, amount),))
        return prices


def _subtract_other_models(usage: Usage) -> Usage:
    """Return `usage` without the tokens that other models, such as an advisor, used during the call."""
    other_usages = (usage.other_models or {}).values()
    token_fields = (name for name in Usage.__struct_fields__ if name.endswith("_tokens"))
    counts = {name: getattr(usage, name) - sum(getattr(other, name) for other in other_usages) for name in token_fields}
    return Usage(**counts, extra=usage.extra)


def _get_amounts_by_price_key(prices: TokenPrices) -> dict[str, float]:
    amounts = ((name, getattr(prices, name)) for name in TokenPrices.__struct_fields__)
    return {f"{name}_mtok": amount for name, amount in amounts if amount is not None}


def _matches_provider(selector: str | None, url: str, provider: Provider | None) -> bool:
    """Return whether `selector` (a provider id, a host or a URL prefix) matches. None matches every provider."""
    if selector is None or (provider and selector.lower() == provider.id):
        return True
    selector, url = (text.lower().rstrip("/").removesuffix("/v1") for text in (selector, url))
    if "://" not in selector:
        url = url.rpartition("://")[2]
    return url == selector or url.startswith((selector + "/", selector + ":"))


def _normalize_tier(service_tier: str) -> str:
    return functools.reduce(str.removeprefix, _TIER_PREFIXES, service_tier.lower())


def _find_tier_factor(overrides: list[ModelPrices], tier: str) -> float | None:
    """Return the first configured price factor for the normalized `tier`, or None if there is none."""
    return _find_first_set(
        factor
        for override in overrides
        for name, factor in override.service_tiers.items()
        if _normalize_tier(name) == tier
    )


def _compute_price_ratio(tier_price: UnitPrice | None, standard_price: UnitPrice | None) -> float:
    return tier_price.base / standard_price.base if tier_price and standard_price and standard_price.base else 1.0


def _find_first_set[T](values: Iterable[T | None]) -> T | None:
    """Return the first of `values` that is not None, if any."""
    return next((value for value in values if value is not None), None)
