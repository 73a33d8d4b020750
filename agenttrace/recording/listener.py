"""The interface for observers of recorded calls, and the summary that they receive when the proxy stops."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from agenttrace.domain.call import AnalyzedCall, Event
lazy from agenttrace.queries.results import SessionSummary


@dataclass(slots=True)
class ReplayNote:
    """Describes a replayed call that had no exact match."""

    step: int
    call_id: str
    recorded_id: str | None
    """The recorded call that matched or, for a miss, the most similar one."""
    message: str
    differences: list[str] = field(default_factory=list)


@dataclass(slots=True)
class ReplayReport:
    exact_count: int = 0
    equivalent_matches: list[ReplayNote] = field(default_factory=list)
    misses: list[ReplayNote] = field(default_factory=list)
    refused_count: int = 0
    """The number of misses plus calls that were refused because of an internal error."""
    unused_steps: list[int] = field(default_factory=list)
    """The step of each recorded call that no request matched."""
    saved_usd: float = 0
    unpriced_count: int = 0
    """The number of replayed calls that have no price, and are therefore excluded from `saved_usd`."""
    forked_at: int | None = None
    """The step at which the replay went live, or None if it did not."""


@dataclass(slots=True)
class RunSummary:
    """The result of running a proxy, available after it has stopped."""

    calls: int = 0
    lost_count: int = 0
    refusal_counts: dict[str, int] = field(default_factory=dict)
    """The number of refused calls, by refusal code."""
    session_summary: SessionSummary | None = None
    """The launched session, if there is one and it was recorded."""
    replay: ReplayReport | None = None
    messages: list[str] = field(default_factory=list)
    """The addons' final messages for the user."""
    failed: bool = False
    """Whether the run must exit non-zero, even if the wrapped command handled the error."""

    @property
    def session(self) -> dict[str, Any] | None:
        """`session_summary` as `agenttrace sessions --json` prints it, for users of `launched`."""
        session: dict[str, Any] | None = to_builtins(self.session_summary)
        return session


class Listener:
    """Receives only masked data. Except for `on_close`, its methods run on the recorder thread and must not block."""

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        """Called when a call has ended and its rows have been buffered. They may not be in the store yet."""

    def on_tool_miss(self, message: str) -> None:
        """Called when a replay has no recorded result for a tool call. Such a miss belongs to no model call."""

    def on_close(self, summary: RunSummary) -> None:
        """Called on the thread that closes the engine, after everything has been written. It may block."""
