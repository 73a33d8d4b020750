"""Builds the report of a fork from its samples. Steps keep the numbers that they have in the recording."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import asdict

from agenttrace.analysis.summaries import summarize_arguments
from agenttrace.diff.results import OutputChange
from agenttrace.diff.sessions import classify_output_change, describe_step, diff_outputs
from agenttrace.domain.call import AnalyzedCall
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.experiments.results import (
    ForkReport,
    ForkResult,
    ForkStepResult,
    ForkStopReason,
    SampleResult,
    StepStability,
)
from agenttrace.queries.conversations import StepOutput, get_client_tool_calls
from agenttrace.queries.results import SessionSummary
from agenttrace.utils.formatting import make_excerpt


@dataclass
class ForkSample:
    """One run of a fork."""

    steps: list[ForkStepResult] = field(default_factory=list)
    outputs: dict[int, StepOutput] = field(default_factory=dict)
    """The model's first reply at each recorded step that the fork reached, by step number."""
    stop_reason: ForkStopReason = ForkStopReason.END
    stop_message: str | None = None
    notes: list[str] = field(default_factory=list)
    session: SessionSummary | None = None

    @property
    def has_failed(self) -> bool:
        return self.stop_reason in (ForkStopReason.ERROR, ForkStopReason.LIMIT)

    @property
    def first_divergent_step(self) -> int | None:
        return next((step.step for step in self.steps if step.output != OutputChange.SAME), None)

    def add_step(self, recorded_step: RecordedStep, call: AnalyzedCall) -> None:
        output = StepOutput.from_call(call)
        self.outputs.setdefault(recorded_step.step.number, output)
        self.steps.append(
            ForkStepResult(
                step=recorded_step.step.number,
                output=classify_output_change(recorded_step.output, output),
                summary=summarize_reply(call),
                recorded=summarize_reply(recorded_step.call),
                differences=diff_outputs(recorded_step.output, output),
                cost_usd=call.billing.cost_usd,
            )
        )

    def record_stop(self, stop_reason: ForkStopReason, stop_message: str) -> None:
        self.stop_reason = stop_reason
        self.stop_message = stop_message

    def to_result(self, recorded_steps: Sequence[RecordedStep]) -> SampleResult:
        session = self.session
        return SampleResult(
            session_id=session.id if session else None,
            diverged_at=self.first_divergent_step,
            stopped=self.stop_reason,
            reason=self.stop_message,
            steps_kept=sum(self.outputs.get(recorded.step.number) == recorded.output for recorded in recorded_steps),
            steps=self.steps,
            findings=session.findings if session else [],
            input_tokens=session.input_tokens if session else None,
            output_tokens=session.output_tokens if session else None,
            cost_usd=session.cost_usd if session else None,
            unpriced_calls=session.unpriced_calls if session else 0,
            notes=self.notes,
        )


def build_fork_report(
    recorded_steps: Sequence[RecordedStep], samples: Sequence[ForkSample], other_trace_count: int
) -> ForkReport:
    results = [sample.to_result(recorded_steps) for sample in samples]
    earliest = min(results, key=lambda result: (result.diverged_at is None, result.diverged_at))
    report = ForkReport(**asdict(build_fork_result(recorded_steps, earliest)), other_traces=other_trace_count)
    if len(samples) > 1:
        report.samples = results
        report.stability = [_compute_step_stability(recorded, samples) for recorded in recorded_steps]
    return report


def build_fork_result(recorded_steps: Sequence[RecordedStep], sample_result: SampleResult) -> ForkResult:
    first_call = recorded_steps[0].call
    costs = [describe_step(recorded.step).cost_usd for recorded in recorded_steps]
    return ForkResult(
        origin_id=first_call.trace.session.id,
        trace_id=first_call.trace.id,
        from_step=first_call.step,
        recorded_steps=len(recorded_steps),
        recorded_cost_usd=None if None in costs else sum(cost for cost in costs if cost is not None),
        **asdict(sample_result),
    )


def summarize_reply(call: AnalyzedCall) -> str:
    """Return an excerpt of the call's error, or else of its tool calls, or else of its text."""
    tool_calls = [f"{tool_call.name}({summarize_arguments(tool_call)})" for tool_call in get_client_tool_calls(call)]
    summary = f"→ {', '.join(tool_calls)}" if tool_calls else call.result.reply.message.text
    return make_excerpt(call.result.error or summary)


def _compute_step_stability(recorded_step: RecordedStep, samples: Sequence[ForkSample]) -> StepStability:
    step_number = recorded_step.step.number
    all_outputs = [sample.outputs[step_number] for sample in samples if step_number in sample.outputs]
    outputs = Counter(output for output in all_outputs if not output.is_failed)
    return StepStability(
        step=step_number,
        recorded=summarize_reply(recorded_step.call),
        reached=outputs.total(),
        kept=outputs[recorded_step.output],
        outputs=len(outputs),
    )
