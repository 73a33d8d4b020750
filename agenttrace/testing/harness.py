"""Runs one test against a private proxy with a temporary store. Only the cassette is kept."""

import os
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from agenttrace.domain.blocks import compute_digest
from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallOutcome, EventType, RefusalCode, TraceStatus
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch import LaunchedProxy, launched
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.recording.listener import Listener
from agenttrace.replay.cassette import write_cassette
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.testing.environment import build_forwarder_variables, create_temporary_settings
from agenttrace.testing.fixture import AgentRun
from agenttrace.testing.network import get_network_blocker, get_tcp_forwarder
from agenttrace.utils.formatting import escape_control_characters
from agenttrace.utils.logs import MessageCollector

_API_KEY_VARIABLES = {provider.key_variable for provider in BUILT_IN_PROVIDERS.values() if provider.key_variable}
_BYPASS_HINT = (
    "A client with an explicit base URL bypasses AgentTrace. So does a client that is created at import time, "
    "unless the pytest configuration sets `agenttrace_on_import = true`."
)
_MAX_FILE_STEM_CHARACTERS = 100
_MAX_REPORTED_REFUSALS = 3


class CassetteHarness(Listener):
    def __init__(self, item: pytest.Item) -> None:
        marker = item.get_closest_marker("agenttrace")
        marker_args, marker_kwargs = (marker.args, marker.kwargs) if marker else ((), {})
        self._cassette_path = _build_cassette_path(item, *marker_args, **marker_kwargs)
        self._item = item
        self._is_recording = bool(item.config.getoption("agenttrace_record"))
        self._refusals: list[str] = []
        self._log_messages: list[str] = []
        self._blocked_hosts: list[str] = []
        self._agent_run: AgentRun | None = None
        self.passed_flags: list[bool] = []
        """Whether the test, and each of its subtests, passed."""

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        if call.result.outcome == CallOutcome.REFUSED:
            messages = [event.message for event in events if event.type in (EventType.REPLAY, EventType.LIMIT)]
            reason = " ".join(messages) if messages else call.result.error or ""
            self._refusals.append(escape_control_characters(f"Step {call.step} was refused. {reason}"))

    def on_tool_miss(self, message: str) -> None:
        self._refusals.append(escape_control_characters(f"{RefusalCode.REPLAY_MISS}: {message}"))

    @contextmanager
    def run_proxy(self) -> Iterator[AgentRun]:
        """Run the proxy for the duration of the test. When recording, write the cassette if the test passed."""
        if not (self._is_recording or self._cassette_path.is_file()):
            hint = f"Record it with: {self._record_command}"
            raise _build_failure(f"There is no cassette at {self._cassette_path}.", hint)
        try:
            with create_temporary_settings(self._item.config) as settings:
                with self._launch_proxy(settings) as launch:
                    self._agent_run = AgentRun(launch.engine, self._cassette_path, self._is_recording)
                    yield self._agent_run
                if self.passed_flags and all(self.passed_flags):
                    self._finish_passed_test(settings, launch)
        except AgentTraceError as error:
            raise _build_failure(str(error)) from None

    def verify_calls(self, error: BaseException | None) -> None:
        """Fail the test if it made no call, or if a call was refused or bypassed the proxy, even if that was handled.

        `error` is the exception that the test raised, if any.
        """
        __tracebackhide__ = True
        if self._agent_run is None:
            return
        call_count = self._agent_run.calls  # This also waits for the refusals to be recorded.
        if problems := self.list_problems():
            if error:
                problems.append(f"The test then raised {type(error).__name__}.")
            raise _build_failure(*problems) from None
        if not call_count and not error and not self._agent_run.tool_calls:
            raise _build_failure("The test made no call through AgentTrace.", _BYPASS_HINT)

    @property
    def _record_command(self) -> str:
        return shlex.join(["pytest", "--agenttrace-record", self._item.nodeid])

    def list_problems(self) -> list[str]:
        """Return a new list of lines that describe bypassed or refused calls. It is empty if there were none."""
        refusals = self._refusals[:_MAX_REPORTED_REFUSALS]
        if self._blocked_hosts:
            return [f"The test tried to reach {self._blocked_hosts[0]} directly, and was blocked.", _BYPASS_HINT]
        if refusals and not self._is_recording:
            hint = f"If the change is intended, record again with: {self._record_command}"
            return [f"The agent diverged from its cassette, {self._cassette_path}.", *refusals, hint]
        return refusals

    @contextmanager
    def _launch_proxy(self, settings: Settings) -> Iterator[LaunchedProxy]:
        with ExitStack() as stack:
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            if not self._is_recording:
                stack.enter_context(get_network_blocker().block_providers(self._blocked_hosts))
                for name in _API_KEY_VARIABLES:
                    patch.delenv(name, raising=False)
            replay = None if self._is_recording else str(self._cassette_path)
            command = ["pytest", self._item.nodeid]
            log_handler = MessageCollector(self._log_messages)
            launch = stack.enter_context(
                launched(settings, command, replay=replay, listeners=[self], log_handler=log_handler)
            )
            stack.enter_context(get_tcp_forwarder().forward_to_url(launch.url))
            for name, value in build_forwarder_variables(launch).items():
                patch.setenv(name, value)
            yield launch

    def _finish_passed_test(self, settings: Settings, launch: LaunchedProxy) -> None:
        """Check the calls that fixtures made during teardown, and write the cassette if recording."""
        if launch.failed or launch.outcome.lost_count:
            raise _build_failure("AgentTrace refused or lost a call.", *self.list_problems(), *self._log_messages)
        session = launch.outcome.session_summary
        if not (self._is_recording and session):
            return
        if session.status == TraceStatus.FAILED and self._cassette_path.exists():
            raise _build_failure(
                f"The recording failed ({session.error}), so {self._cassette_path} was kept unchanged.",
                "If the test expects this failure, delete that cassette and record again.",
            )
        with closing(Store(settings)) as store:
            is_sealed = bool(settings.replay.cassette_key)
            for warning in write_cassette(store, session.id, self._cassette_path, is_sealed, settings):
                hint = "pytest seals such values when AGENTTRACE_REPLAY_CASSETTE_KEY is set."
                warnings.warn(f"{self._cassette_path}: {warning} {hint}", stacklevel=1)


def _build_cassette_path(item: pytest.Item, cassette: str | os.PathLike[str] | None = None) -> Path:
    """Return the path of the cassette of `item`. The parameters after `item` are those of the `agenttrace` marker."""
    if cassette:
        return item.path.parent / cassette
    name = ".".join([node.name for node in item.listchain() if isinstance(node, pytest.Class)] + [item.name])
    stem = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_MAX_FILE_STEM_CHARACTERS]
    parameter_id = item.name.partition("[")[2]
    # Tests whose names differ only in case, or in characters that were replaced or cut off, must not share a file.
    if stem != name or parameter_id != parameter_id.lower():
        stem += f"-{compute_digest(name.encode(errors='replace'))[:8]}"
    return item.path.parent / "cassettes" / item.path.stem / f"{stem}.jsonl"


def _build_failure(*lines: str) -> BaseException:
    return pytest.fail.Exception(escape_control_characters("\n".join(lines)), pytrace=False)
