"""The pytest plugin. Every pytest run in the environment loads it, so it imports nothing until a test uses it.

The imports are inside functions because pytest reads every module attribute to find fixtures, which would resolve a
`lazy import`.
"""

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agenttrace.testing.fixture import AgentRun
    from agenttrace.testing.harness import CassetteHarness

_HARNESS_KEY: pytest.StashKey[CassetteHarness] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agenttrace").addoption(
        "--agenttrace-record", action="store_true", help="Call the real providers, and write each test's cassette."
    )
    parser.addini("agenttrace_config", "AgentTrace's config file. The default is agenttrace.yaml, if there is one.")
    parser.addini("agenttrace_on_import", "Also route clients created at import time to AgentTrace.", type="bool")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agenttrace(cassette=None): answer this test's model calls from a cassette.")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    with _patch_import_environment(early_config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    with _patch_import_environment(session.config):
        return (yield)


def _patch_import_environment(config: pytest.Config) -> AbstractContextManager[None]:
    if not config.getini("agenttrace_on_import"):
        return nullcontext()
    from agenttrace.testing.environment import set_import_time_variables

    return set_import_time_variables(config)


@pytest.fixture
def agenttrace(request: pytest.FixtureRequest) -> Iterator[AgentRun]:
    """Replay or record this test's cassette, and provide the calls that the agent has made so far."""
    from agenttrace.testing.harness import CassetteHarness

    harness = request.node.stash[_HARNESS_KEY] = CassetteHarness(request.node)
    with harness.run_proxy() as run:
        yield run


@pytest.fixture(autouse=True)
def _agenttrace_first(request: pytest.FixtureRequest) -> None:
    """Set up `agenttrace` before the test's other fixtures, which may create clients from the environment."""
    if "agenttrace" in request.fixturenames or request.node.get_closest_marker("agenttrace"):
        request.getfixturevalue("agenttrace")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        # After a miss, the test's own failure is only a symptom.
        if harness := item.stash.get(_HARNESS_KEY, None):
            harness.verify_calls(error)
        raise
    if harness := item.stash.get(_HARNESS_KEY, None):
        harness.verify_calls(None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # unittest test cases and subtests fail without raising in `pytest_runtest_call`.
    if report.when == "call" and (harness := item.stash.get(_HARNESS_KEY, None)):
        harness.passed_flags.append(report.passed)
        if report.failed and (problems := harness.list_problems()) and problems[0] not in report.longreprtext:
            report.sections.append(("AgentTrace", "\n".join(problems)))
    return report
