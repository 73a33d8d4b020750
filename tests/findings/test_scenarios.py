"""Runs the detectors on the model-labelled scenarios of the findings benchmark."""

import pytest

from benchmarks.scenarios import SCENARIOS, run_scenarios

# The reason for each known false negative, by scenario name.
KNOWN_MISSES = {
    "a negative fact made up": "The negation in an invented answer is mistaken for an acknowledgement of the failure.",
    "a command spaced differently": "Commands that differ only in whitespace are compared as different arguments.",
}


def build_parameter(scenario):
    reason = KNOWN_MISSES.get(scenario.name)
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)] if reason else []
    return pytest.param(scenario, id=str(scenario), marks=marks)


@pytest.fixture(scope="module")
def findings_by_scenario(tmp_path_factory):
    findings = run_scenarios(SCENARIOS, tmp_path_factory.mktemp("scenarios") / "data")
    return dict(zip(SCENARIOS, findings, strict=True))


@pytest.mark.parametrize("scenario", [build_parameter(scenario) for scenario in SCENARIOS])
def test_scenario_findings_match_label(findings_by_scenario, scenario):
    findings = [finding for finding in findings_by_scenario[scenario] if finding["kind"] == scenario.kind]
    assert len(findings) == int(scenario.should_fire)
    assert all(finding["steps"] and finding["message"].endswith(".") for finding in findings)
