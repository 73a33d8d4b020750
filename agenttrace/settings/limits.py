"""Settings for limits on calls, tokens and cost."""

from typing import Annotated

from msgspec import Meta, field

from agenttrace.settings.base import SettingsSection

# The upper bounds keep values within the database's integer range, and reject `.inf` and `.nan`.
_Count = Annotated[int, Meta(ge=0, le=10**12)]
_CostUsd = Annotated[float, Meta(ge=0, le=1e9)]


class CapSettings(SettingsSection, frozen=True):
    max_calls: Annotated[_Count | None, Meta(description="Maximum number of model calls, including retries.")] = None
    max_tokens: Annotated[_Count | None, Meta(description="Maximum total of input and output tokens.")] = None
    max_cost: Annotated[_CostUsd | None, Meta(description="Maximum cost in US dollars.")] = None


class LimitSettings(CapSettings, frozen=True):
    """The inherited `max_*` fields apply to each session."""

    stop_loops: Annotated[bool, Meta(description="Stop a session when a tool loop is detected.")] = False
    daily_per_key: Annotated[CapSettings, Meta(description="Daily limits for each API key, reset at midnight UTC.")] = (
        field(default_factory=CapSettings)
    )
    daily_per_user: Annotated[
        CapSettings, Meta(description="Daily limits for each end user, reset at midnight UTC.")
    ] = field(default_factory=CapSettings)
