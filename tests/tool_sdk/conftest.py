"""Fixtures for the tool SDK's tests."""

import contextlib

import pytest

from tests.support.mock_provider import MockProvider
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def _shared_provider():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def workspace(tmp_path, _shared_provider, monkeypatch):
    _shared_provider.reset()
    monkeypatch.delenv("AGENTTRACE_URL", raising=False)
    return Workspace(tmp_path, _shared_provider)


@pytest.fixture
def tool_proxy(monkeypatch):
    """Inside `with tool_proxy(workspace, **options) as launch`, this process's tools report to a launched proxy."""

    @contextlib.contextmanager
    def launch_tool_proxy(workspace, **options):
        with workspace.launch_in_process(**options) as launch, monkeypatch.context() as patch:
            for name in ("AGENTTRACE_URL", "AGENTTRACE_REPLAYING"):
                patch.setenv(name, launch.variables[name])
            yield launch

    return launch_tool_proxy
