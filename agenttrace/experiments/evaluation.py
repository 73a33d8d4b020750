"""Evaluates recordings under several variants: builds the cases, assigns verdicts and renders JUnit XML."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from msgspec.structs import asdict

from agenttrace.diff.results import OutputChange
from agenttrace.experiments.recorded_steps import RecordedStep, find_main_conversation, is_forkable, load_recorded_steps
from agenttrace.experiments.report import ForkSample, build_fork_result
from agenttrace.experiments.results import EvaluationResult, EvaluationVerdict, VariantTotals
from agenttrace.experiments.runner import Fork
from agenttrace.queries.conversations import SessionConversations
from agenttrace.queries.results import EventSummary
from agenttrace.storage.backends.base import Database
from agenttrace.utils.formatting import escape_control_characters

EVALUATION_CHECKS = ("tools", "answer", "new-findings", "findings")
_CHECKS_BY_CHANGE = {OutputChange.TOOLS: "tools", OutputChange.ARGUMENTS: "tools", OutputChange.ANSWER: "answer"}


@dataclass
class EvaluationCase:
    """One recorded conversation, which is forked once per variant."""

    name: str
    recorded_steps: list[RecordedStep]
    recorded_findings: list[EventSummary]


def build_cases(db: Database, name: str, conversations: SessionConversations) -> list[EvaluationCase]:
    """Return a case for the session's main conversation and for every other top-level one of the same agent."""
    main_conversation = find_main_conversation(conversations)
    steps_by_root = {
        root: load_recorded_steps(db, root, root.steps[0]) for root in conversations.roots if is_forkable(root)
    }
    main_step = steps_by_root[main_conversation][0]
    roots = [root for root, recorded_steps in steps_by_root.items() if recorded_steps[0].is_same_agent(main_step)]
    cases = []
    for root in roots:
        case_name = f"{name} from step {root.steps[0].number}" if len(roots) > 1 else name
        cases.append(EvaluationCase(case_name, steps_by_root[root], root.trace.findings))
    return cases


def evaluate_case(
    case: EvaluationCase, variant: str, fork: Fork, sample: ForkSample, checks: Collection[str]
) -> EvaluationResult:
    result = build_fork_result(fork.steps_to_run, sample.to_result(fork.steps_to_run))
    failures = []
    for step in sample.steps:
        if _CHECKS_BY_CHANGE.get(step.output) in checks:
            lines = [f"Step {step.step}: {step.recorded} became {step.summary}", *map(str, step.differences)]
            failures.append("\n".join(lines))
    recorded_kinds = {finding["kind"] for finding in case.recorded_findings}
    for finding in result.findings:
        if "findings" in checks or ("new-findings" in checks and finding["kind"] not in recorded_kinds):
            failures.append(f"Finding {finding['kind']}: {finding['message']}")
    verdict = EvaluationVerdict.FAILED if failures else EvaluationVerdict.PASSED
    return EvaluationResult(
        case=case.name,
        variant=variant,
        **asdict(result),
        verdict=EvaluationVerdict.ERROR if sample.has_failed else verdict,
        failures=failures,
        duration_s=sample.session.duration_s if sample.session else 0,
    )


def compute_variant_totals(results: Sequence[EvaluationResult]) -> list[VariantTotals]:
    results_by_variant: dict[str, list[EvaluationResult]] = {}
    for result in results:
        results_by_variant.setdefault(result.variant, []).append(result)
    return [
        VariantTotals(
            variant=variant,
            cases=len(group),
            passed=sum(result.verdict == EvaluationVerdict.PASSED for result in group),
            findings=sum(len(result.findings) for result in group),
            steps_kept=sum(result.steps_kept for result in group),
            recorded_steps=sum(result.recorded_steps for result in group),
            unpriced_calls=sum(result.unpriced_calls for result in group),
            cost_usd=_sum_costs([result.cost_usd for result in group]),
            recorded_cost_usd=_sum_costs([result.recorded_cost_usd for result in group]),
        )
        for variant, group in results_by_variant.items()
    ]


def render_junit_xml(results: Sequence[EvaluationResult]) -> bytes:
    """Return JUnit XML with one suite per variant and one test per case."""
    root = ElementTree.Element("testsuites", _build_count_attributes(results), name="agenttrace eval")
    for variant in dict.fromkeys(result.variant for result in results):
        variant_results = [result for result in results if result.variant == variant]
        suite_name = _sanitize_xml_text(variant)
        suite = ElementTree.SubElement(root, "testsuite", _build_count_attributes(variant_results), name=suite_name)
        for result in variant_results:
            case_name = _sanitize_xml_text(result.case)
            attributes = {"classname": suite_name, "name": case_name, "time": f"{result.duration_s:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", attributes)
            if result.verdict != EvaluationVerdict.PASSED:
                text = _sanitize_xml_text("\n".join(list_problems(result)))
                tag = "error" if result.verdict == EvaluationVerdict.ERROR else "failure"
                ElementTree.SubElement(case, tag, message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml


def list_problems(result: EvaluationResult) -> list[str]:
    """Return the failures, the stop reason and the notes of `result`, starting with the cause of its verdict."""
    reason = [result.reason] if result.reason else []
    if result.verdict == EvaluationVerdict.ERROR:
        return [*reason, *result.failures, *result.notes]
    return [*result.failures, *reason, *result.notes]


def _sum_costs(costs: list[float | None]) -> float | None:
    """Return the total, or None if any cost is unknown."""
    return None if None in costs else sum(filter(None, costs))


def _build_count_attributes(results: Sequence[EvaluationResult]) -> dict[str, str]:
    verdicts = [result.verdict for result in results]
    return {
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count(EvaluationVerdict.FAILED)),
        "errors": str(verdicts.count(EvaluationVerdict.ERROR)),
    }


def _sanitize_xml_text(text: str) -> str:
    """Replace control characters, U+FFFE and U+FFFF, which XML does not allow even as character references."""
    return escape_control_characters(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
