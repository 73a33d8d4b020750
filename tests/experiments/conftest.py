"""The workspace in which the fork and eval tests run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.proxy.launch.variables import PROVIDER_ENVIRONMENTS
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.recording.run_info import RunInfo
from tests.support.harness import API_KEY, RecorderHarness
from tests.support.mock_provider import MockProvider


@dataclass
class ExperimentWorkspace:
    """A store, and a config that points every built-in upstream at the mock provider."""

    directory: Path
    provider: MockProvider

    def write_config(self, **upstream_overrides):
        upstreams = {
            name: {"url": self.provider.url, "priced_as": provider.url} for name, provider in BUILT_IN_PROVIDERS.items()
        }
        (self.directory / "agenttrace.yaml").write_text(json.dumps({"upstreams": upstreams | upstream_overrides}))

    def create_harness(self, name="trip", command=(), **settings):
        return RecorderHarness(self.directory / ".agenttrace", RunInfo(name, list(command)), **settings)

    def record_trip_session(self, name="trip", **request_options):
        with self.create_harness(name) as harness:
            chat = harness.start_chat("Plan a trip.", "Be brief.", **request_options)
            chat.call_tool("weather", "sunny", city="Oslo")
            chat.call_tool("book", "booked", city="Oslo")
            chat.add_reply("Go.")
        return harness

    def invoke_cli(self, *arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def invoke_cli_json(self, *arguments, exit_code=0):
        result = self.invoke_cli(*arguments, "--json")
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    def get_cli_error(self, *arguments):
        result = self.invoke_cli(*arguments)
        assert result.exit_code == 1 and not self.provider.received_requests, result.output
        return result.stderr

    @property
    def request_bodies(self):
        return [request.json for request in self.provider.received_requests]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for environment in PROVIDER_ENVIRONMENTS:
        for name in filter(None, (*environment.url_suffixes, environment.key_variable)):
            monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.startswith("AGENTTRACE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SOME_KEY", API_KEY)
    with MockProvider() as provider:
        workspace = ExperimentWorkspace(tmp_path, provider)
        workspace.write_config()
        yield workspace
