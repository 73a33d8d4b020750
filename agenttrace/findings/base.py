"""The interface of a detector, and the finding that it reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

from agenttrace.domain.call import AnalyzedCall, Event, LinkedCall, Trace
from agenttrace.enums import EventType, TraceVerdict
from agenttrace.pricing.pricer import Pricer
from agenttrace.settings.findings import FindingSettings
from agenttrace.utils.formatting import make_excerpt

_MAX_STEPS = 32
_MAX_QUOTE_CHARACTERS = 100

type UsageTotals = tuple[float, float, float]
"""The call count, the token count and the cost in US dollars."""


class TraceHistory(Protocol):
    """Read access to the usage of stored traces. Only successful live calls count."""

    def get_trace_totals(self, trace: Trace) -> UsageTotals: ...

    def get_completed_trace_totals(self, agent: str, before: float, limit: int) -> dict[str, UsageTotals]:
        """Return the totals of the last `limit` completed traces of `agent` that started before `before`, by id."""


class DetectorContext(NamedTuple):
    settings: FindingSettings
    pricer: Pricer
    history: TraceHistory


class Detector[C: LinkedCall](ABC):
    """Checks calls for one kind of failure. Subclass `RequestDetector` or `ResponseDetector`.

    Each recorder creates one instance and uses it on its own thread, so a detector may keep bounded state. It is not
    run on auxiliary traces. An exception is logged and does not affect the call or the other detectors.
    """

    kind: ClassVar[str]
    """The name of its findings, which must be listed in `settings.findings`."""
    verdict: ClassVar[TraceVerdict | None] = None
    """The verdict that a finding sets on its trace, unless the trace has a more severe one."""

    def __init__(self, context: DetectorContext) -> None:
        self.settings, self.pricer, self.history = context

    @abstractmethod
    def detect(self, call: C) -> Finding | None: ...

    def revise_verdict(self, call: AnalyzedCall) -> None:  # noqa: B027 (overriding is optional)
        """Optionally lower the verdict of the trace of `call`. Called after each response in a trace that has one."""


class RequestDetector(Detector[LinkedCall]):
    """Runs when a request has been linked, if it continues another call and is not a retry."""


class ResponseDetector(Detector[AnalyzedCall]):
    """Runs when a call has ended and has been priced."""


@dataclass(slots=True)
class Finding:
    cause: str
    """The deduplication key within one kind and session. It is stored and compared, and contains no recorded text."""
    template: str
    """The message, as a format string over `values`, `quotes` and `steps`. Never interpolate recorded text into it."""
    steps: Iterable[int]
    values: dict[str, Any]
    """Numbers, constant strings, and tool and model names. They are also stored in the event's `data`."""
    quotes: dict[str, str] = field(default_factory=dict)
    """Recorded text. Each is rendered in parentheses or omitted, so `template` must read correctly without it."""
    span_id: str | None = None

    def to_event(self, kind: str, *, include_quotes: bool) -> Event:
        """Return the event to store. It includes `quotes` only if `include_quotes` is true."""
        steps = sorted(set(self.steps))[-_MAX_STEPS:]
        quotes = {}
        if include_quotes:
            quotes = {name: make_excerpt(text, _MAX_QUOTE_CHARACTERS) for name, text in self.quotes.items()}
        parentheticals = {name: f" ({quotes[name]})" if quotes.get(name) else "" for name in self.quotes}
        values = {name: make_excerpt(value) if isinstance(value, str) else value for name, value in self.values.items()}
        message = self.template.format(steps=_format_steps(steps), **values, **parentheticals)
        data = {"steps": steps, "cause": self.cause, **values, **quotes}
        return Event(EventType.FINDING, kind, message, self.span_id, data)


def _format_steps(steps: list[int]) -> str:
    if len(steps) == 1:
        return f"step {steps[0]}"
    if len(steps) > 4:
        return f"steps {steps[0]} to {steps[-1]}"
    return f"steps {', '.join(map(str, steps[:-1]))} and {steps[-1]}"
