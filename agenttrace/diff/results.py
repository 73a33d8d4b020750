"""The result of comparing two sessions. docs/reference/json-output.md describes the fields."""

from enum import StrEnum

from msgspec import Struct

from agenttrace.enums import Decision, SessionSource, SpanStatus
from agenttrace.replay.differences import Difference


class OutputChange(StrEnum):
    """The most significant way in which the outputs of two aligned steps differ."""

    SAME = "same"
    OUTCOME = "outcome"
    TOOLS = "tools"
    ARGUMENTS = "arguments"
    ANSWER = "answer"
    ONLY_A = "only_a"
    ONLY_B = "only_b"


class DiffVerdict(StrEnum):
    SAME = "same"
    SAME_OUTPUT = "same_output"
    """An input differs, but no output does."""
    INPUT_CHANGED = "input_changed"
    """The first different output had a different input."""
    OUTPUT_CHANGED = "output_changed"
    """The first different output had the same input."""
    UNKNOWN = "unknown"
    """An output differs, and its inputs are not stored."""


class ToolCallSummary(Struct):
    name: str
    summary: str


class StepSummary(Struct, kw_only=True):
    """One side of a comparison. Tokens, cost and duration are summed over the step's attempts."""

    step: int
    trace_id: str
    agent: str | None
    status: SpanStatus
    decision: Decision | None
    summary: str
    span_id: str
    model: str | None
    tools: list[ToolCallSummary]
    attempts: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    duration_s: float


class StepComparison(Struct, kw_only=True):
    depth: int
    a: StepSummary | None
    b: StepSummary | None
    output: OutputChange
    same_input: bool | None
    """None if an input is not stored."""
    input: list[Difference]
    """The input differences that first appear at this step."""
    differences: list[Difference]
    """The output differences."""


class SideTotals(Struct, kw_only=True):
    """The totals of the compared steps of one session."""

    session_id: str
    name: str | None
    source: SessionSource
    steps: int
    tools: list[str]
    input_tokens: int
    output_tokens: int
    duration_s: float
    """The time spent waiting for the model."""
    cost_usd: float | None
    unpriced_steps: int


class SessionDiff(Struct, kw_only=True):
    a: SideTotals
    b: SideTotals
    verdict: DiffVerdict
    first_divergence: int | None
    """The index in `steps` of the first different output."""
    first_input_change: int | None
    """The index in `steps` of the first different input."""
    steps: list[StepComparison]
    """In tree order."""
