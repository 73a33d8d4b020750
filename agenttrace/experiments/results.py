"""The reports of `fork` and `eval`. docs/reference/json-output.md describes the fields.

Field order is the order of the JSON keys. msgspec puts positional fields before keyword-only ones, which is how a
subclass of `SampleResult` adds keys at the start.
"""

from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType

from agenttrace.diff.results import OutputChange
from agenttrace.queries.results import EventSummary
from agenttrace.replay.differences import Difference


class ForkStopReason(StrEnum):
    END = "end"
    UNRECORDED = "unrecorded"
    """The model requested a tool call for which the recording has no result."""
    LIMIT = "limit"
    ERROR = "error"


class EvaluationVerdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"


class ForkStepResult(Struct, kw_only=True):
    """A reply of the fork, compared with the recorded reply at `step`."""

    step: int
    output: OutputChange
    summary: str
    recorded: str
    differences: list[Difference]
    cost_usd: float | None


class StepStability(Struct, kw_only=True):
    """How many samples reached a step, how many kept the recorded output, and how many distinct outputs they had."""

    step: int
    recorded: str
    reached: int
    kept: int
    outputs: int


class SampleResult(Struct, kw_only=True):
    """The result of one run of a fork."""

    session_id: str | None
    diverged_at: int | None
    stopped: ForkStopReason
    reason: str | None
    steps_kept: int
    steps: list[ForkStepResult]
    findings: list[EventSummary]
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_calls: int
    notes: list[str]


class ForkResult(SampleResult):
    """A sample's result, preceded by a description of the recorded steps."""

    origin_id: str
    trace_id: str
    from_step: int
    recorded_steps: int
    recorded_cost_usd: float | None


class ForkReport(ForkResult, kw_only=True):
    """The result of the sample that diverged first. `samples` and `stability` are set if there are several."""

    samples: list[SampleResult] | UnsetType = UNSET
    stability: list[StepStability] | UnsetType = UNSET
    other_traces: int


class _SampleWithVerdict(SampleResult, kw_only=True):
    verdict: EvaluationVerdict
    failures: list[str]
    duration_s: float


class EvaluationResult(_SampleWithVerdict):
    """The `ForkResult` of one case under one variant, with its verdict."""

    case: str
    variant: str
    origin_id: str
    trace_id: str
    from_step: int
    recorded_steps: int
    recorded_cost_usd: float | None


class VariantTotals(Struct, kw_only=True):
    variant: str
    cases: int
    passed: int
    findings: int
    steps_kept: int
    recorded_steps: int
    unpriced_calls: int
    cost_usd: float | None
    recorded_cost_usd: float | None


class EvaluationReport(Struct, kw_only=True):
    passed: bool
    variants: list[VariantTotals]
    results: list[EvaluationResult]
