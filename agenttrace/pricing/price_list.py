"""The published prices, read through genai-prices. That library is slow to import, so import this module lazily."""

import re
import warnings
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from genai_prices import types
from genai_prices.data_units import unit_data
from genai_prices.units import UnitRegistry
lazy from genai_prices import __version__ as genai_prices_version
lazy from genai_prices.data import providers as bundled_providers

from agenttrace.pricing.rates import BillingUnit, UnitPrice

# Together serves its API at both hosts, but the price list has only the second.
_TOGETHER_URLS = ("https://api.together.ai", "https://api.together.xyz")
# The prefixes that Gemini, Vertex and Bedrock add to a model name to form a resource name.
_RESOURCE_PREFIX = re.compile(r"^(?:.*/)?models/|^arn:aws[^/]*:(?:foundation-model|inference-profile)/|^google/")
_MAX_PRICE_USD = 1e9


class PriceList:
    def __init__(self, providers: list[types.Provider], registry: UnitRegistry, source: str) -> None:
        self.providers = providers
        self.source = source
        self.units = {
            name: BillingUnit(name, unit.price_key, int(unit.per), frozenset(unit.dimensions.items()))
            for name, unit in registry.units.items()
        }
        self.units_by_price_key = {unit.price_key: unit for unit in self.units.values()}
        self._url_patterns = [(re.compile(provider.api_pattern), provider) for provider in providers]

    @classmethod
    def load_bundled(cls) -> Self:
        return cls(bundled_providers, UnitRegistry(unit_data), f"genai-prices {genai_prices_version}")

    @classmethod
    def parse(cls, feed: Any, source: str) -> Self:
        """Parse a genai-prices feed: a list of providers, or an object with `units` and `providers`.

        Raise ValueError if `feed` is invalid. The message is a clause that the caller adds to its own.
        """
        try:
            units, providers = (unit_data, feed) if isinstance(feed, list) else (feed["units"], feed["providers"])
            registry = UnitRegistry(units)
            # The library's public API can only load from a URL. Its warnings concern extractors, which are not used.
            with warnings.catch_warnings(action="ignore"):
                price_list = cls(types._providers_from_raw(providers, registry), registry, source)
        except Exception as error:
            raise ValueError("it is not in genai-prices' format") from error
        price_list._validate()
        return price_list

    def _validate(self) -> None:
        models = [model for provider in self.providers for model in provider.models]
        has_invalid_unit = any(unit.priced_quantity < 1 for unit in self.units.values())
        if not models or "input_mtok" not in self.units_by_price_key or has_invalid_unit:
            raise ValueError("it contains no usable prices")
        for model in models:
            if isinstance(model.prices, list):
                standard_tables = [entry.prices for entry in model.prices]
            else:
                standard_tables = [model.prices]
            tables = standard_tables + [variant.prices for variant in model.price_variants or ()]
            prices = [price for table in tables for price in self._convert_table(table).values()]
            amounts = [amount for price in prices for amount in (price.base, *dict(price.threshold_prices).values())]
            if not standard_tables or not all(0 <= amount < _MAX_PRICE_USD for amount in amounts):
                raise ValueError("it contains a price that is missing, negative or too large")

    def find_provider(self, url: str) -> types.Provider | None:
        """Return the provider whose base URL or id is `url`, or None if it is not listed."""
        url = url.lower().replace(*_TOGETHER_URLS)
        matches = (provider for pattern, provider in self._url_patterns if url == provider.id or pattern.match(url))
        return next(matches, None)

    def list_model_providers(self, model_name: str) -> list[types.Provider]:
        """Return the providers that list `model_name`, with the model's vendor before any resellers."""
        providers = [provider for provider in self.providers if self.find_model(provider, model_name)]
        providers.sort(key=lambda provider: not (provider.model_match and provider.model_match.is_match(model_name)))
        return providers

    def find_model(self, provider: types.Provider, model_name: str) -> types.ModelInfo | None:
        """Return the entry for `model_name`, which may be a resource name, or None if `provider` does not list it."""
        for candidate in dict.fromkeys((model_name, _RESOURCE_PREFIX.sub("", model_name))):
            if model := provider.find_model(candidate, all_providers=self.providers):
                return model
        return None

    def get_standard_prices(self, model: types.ModelInfo, call_time: datetime) -> dict[BillingUnit, UnitPrice]:
        """Return the prices of `model` in the standard service tier."""
        return self._convert_table(model.get_prices(call_time))

    def get_tier_prices(
        self, provider: types.Provider, model: types.ModelInfo, tier: str, call_time: datetime
    ) -> dict[BillingUnit, UnitPrice] | None:
        """Return the prices in `tier`, or None if it is not listed. genai-prices would return the standard prices."""
        if not any(model is provider_model for provider_model in provider.models):
            # A reseller inherits the vendor's standard prices, but not its service tiers.
            return None
        for variant in model.price_variants or ():
            # `when` is keyed by the request field that selects the tier: `service_tier`, `speed` or `processing`.
            is_for_tier = list(variant.when.values()) == [tier]
            if is_for_tier and (not variant.constraint or variant.constraint.active(call_time)):
                return self._convert_table(model.get_prices(call_time, variant.when))
        return None

    def _convert_table(self, table: types.ModelPrice) -> dict[BillingUnit, UnitPrice]:
        values_by_price_key: Mapping[str, Any] = vars(table)
        return {
            self.units_by_price_key[key]: _convert_price(value)
            for key, value in values_by_price_key.items()
            if value is not None and key in self.units_by_price_key
        }


def _convert_price(value: Any) -> UnitPrice:
    if isinstance(value, types.TieredPrices):
        return UnitPrice(float(value.base), tuple((tier.start, float(tier.price)) for tier in value.tiers))
    return UnitPrice(float(value))
