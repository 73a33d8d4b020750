"""The groupings and result types of the stats queries. Field order is the order of the JSON keys and CSV columns."""

from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType


class StatsGrouping(StrEnum):
    MODEL = "model"
    AGENT = "agent"
    USER = "user"
    SESSION = "session"
    KEY = "key"
    TOOL = "tool"
    DAY = "day"
    HOUR = "hour"

    @property
    def is_period(self) -> bool:
        return self in (StatsGrouping.DAY, StatsGrouping.HOUR)


class GroupStats(Struct, kw_only=True):
    """The totals of one group of model calls."""

    group: str | None
    name: str | None
    """The name of a session or the alias of a key."""
    calls: int
    retries: int
    errors: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated_calls: int
    cost_usd: float | None
    unpriced_calls: int
    cache_hit_rate: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    started_at: float | UnsetType = UNSET
    """Set only for a period."""
    tool_success_rate: float | None = None
    tool_sample: float = 1.0
    """The fraction of the traces from which `tool_success_rate` is computed."""


class ToolStats(Struct, kw_only=True):
    """The totals of one tool, extrapolated from the fraction `tool_sample` of the traces."""

    group: str
    calls: int
    errors: int
    result_tokens: int
    input_tokens: int
    """The tokens of its results, counted once for each model call whose context contains them."""
    share: float | None
    """`input_tokens` as a fraction of all input tokens."""
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    tool_success_rate: float | None
    tool_sample: float
