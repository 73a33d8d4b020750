"""Applies one model's prices at one point in time to one call's usage.

genai-prices has the same calculation, but it uses `Decimal`, which is too slow to run on every call, and it raises an
exception if the token counts are inconsistent.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from agenttrace.dialects.types import Usage


class BillingUnit(Struct, frozen=True):
    """A billable quantity.

    A unit is included in each unit whose `dimensions` are a subset of its own. For example, cache read tokens are
    included in input tokens.
    """

    name: str
    price_key: str
    priced_quantity: int
    dimensions: frozenset[tuple[str, str]]

    @property
    def is_token_unit(self) -> bool:
        return ("family", "tokens") in self.dimensions


class UnitPrice(NamedTuple):
    """The price in US dollars of `BillingUnit.priced_quantity` units."""

    base: float
    threshold_prices: tuple[tuple[int, float], ...] = ()
    """Ascending (threshold, price) pairs. A price applies to the entire call if its prompt exceeds the threshold."""

    def get_amount(self, prompt_tokens: int) -> float:
        prices = (price for threshold, price in reversed(self.threshold_prices) if prompt_tokens > threshold)
        return next(prices, self.base)

    def multiply(self, factor: float) -> UnitPrice:
        threshold_prices = tuple((threshold, price * factor) for threshold, price in self.threshold_prices)
        return UnitPrice(self.base * factor, threshold_prices)


type _LineItem = tuple[str, float, tuple[str, ...]]
"""A unit's name, the price of a single unit, and the names of the units that include it."""


class ModelRates:
    """A model's prices, with the line items for each range of prompt lengths precomputed."""

    def __init__(self, prices: Mapping[BillingUnit, UnitPrice], units: Mapping[str, BillingUnit]) -> None:
        self.prices = prices
        self._units = units
        self._is_billed_by_tokens = not prices or any(unit.is_token_unit or unit.name == "requests" for unit in prices)
        thresholds = {-1} | {threshold for price in prices.values() for threshold, _ in price.threshold_prices}
        self._items_by_threshold = [
            (threshold, _build_line_items(prices, threshold + 1)) for threshold in sorted(thresholds, reverse=True)
        ]

    def compute_cost(self, usage: Usage) -> float | None:
        """Return the cost in US dollars, or None if `usage` has none of the billed units, such as seconds of audio."""
        counts = _count_units(usage)
        if usage.extra:
            self._add_extra_counts(counts, usage.extra)
        if not self._is_billed_by_tokens and not any(counts.get(unit.name) for unit in self.prices):
            return None
        prompt_tokens = counts["input_tokens"]
        total = 0.0
        for threshold, line_items in self._items_by_threshold:
            if prompt_tokens > threshold:
                for name, price, parent_names in line_items:
                    if (count := counts.get(name, 0)) > 0:
                        total += count * price
                        for parent_name in parent_names:
                            counts[parent_name] = counts.get(parent_name, 0) - count
                return total
        return None

    def _add_extra_counts(self, counts: dict[str, int], extra: Mapping[str, int]) -> None:
        counts.update(extra)
        # Some providers report only a sub-unit (seconds of input audio) of the priced unit (seconds of audio).
        for unit in self.prices:
            if unit.name not in counts:
                known_names = (name for name in extra if name in self._units)
                sub_counts = (extra[name] for name in known_names if unit.dimensions < self._units[name].dimensions)
                counts[unit.name] = max(sub_counts, default=0)


def _build_line_items(prices: Mapping[BillingUnit, UnitPrice], prompt_tokens: int) -> list[_LineItem]:
    """Return the line items, most specific unit first, so that each token is billed once at its most specific price."""
    units = sorted(prices, key=lambda unit: -len(unit.dimensions))
    line_items = []
    for unit in units:
        price = prices[unit].get_amount(prompt_tokens) / unit.priced_quantity
        parent_names = tuple(parent.name for parent in units if parent.dimensions < unit.dimensions)
        line_items.append((unit.name, price, parent_names))
    return line_items


def _count_units(usage: Usage) -> dict[str, int]:
    """Return the counts in `usage` by unit name. A total that is less than the sum of its parts is raised to it."""
    cache_write_tokens = max(usage.cache_write_tokens, usage.cache_write_1h_tokens)
    return {
        "input_tokens": max(usage.input_tokens, usage.cache_read_tokens + cache_write_tokens),
        "output_tokens": max(usage.output_tokens, usage.reasoning_tokens),
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": cache_write_tokens,
        "cache_write_5m_tokens": cache_write_tokens - usage.cache_write_1h_tokens,
        "cache_write_1h_tokens": usage.cache_write_1h_tokens,
        "output_reasoning_tokens": usage.reasoning_tokens,
        "requests": 1,
    }
