"""The addon in a user's own mitmdump."""

import contextlib
import shutil
import subprocess

import pytest
from mitmproxy import exceptions
from mitmproxy.addons import proxyserver
from mitmproxy.test import taddons

from agenttrace.proxy.mitm import addon
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS
from tests.support.workspace import MITM_SCRIPT_PATH, build_chat_request, wait_until

CHAT_PATH = "/v1/chat/completions"

FAULT_INJECTION_SCRIPT = """
from agenttrace.proxy.handler import RequestHandler

def raise_error(*arguments):
    raise RuntimeError

def requestheaders(flow):
    setattr(RequestHandler, flow.request.headers["x-failing-method"], raise_error)
"""


def test_replay_stays_offline_when_hooks_raise_and_exits_when_addon_is_unloaded(recorded_workspace, provider):
    script = shutil.copy(MITM_SCRIPT_PATH, recorded_workspace.directory)
    fault_script = recorded_workspace.directory / "fault_injection.py"
    fault_script.write_text(FAULT_INJECTION_SCRIPT)
    with recorded_workspace.run_proxy("mitm", "-s", str(fault_script), replay="last", script=script) as proxy:

        def post_with_fault(method_name):
            return proxy.post(CHAT_PATH, build_chat_request(), {"x-failing-method": method_name})

        def has_exited():
            with contextlib.suppress(OSError):
                post_with_fault("handle_internal_error")
            return proxy.process.poll() is not None

        assert post_with_fault("dispatch_request").status == 400
        assert post_with_fault("handle_internal_error").status == 502
        (recorded_workspace.directory / "script.py").unlink()
        wait_until(has_exited)
    assert provider.connection_count == 0


@pytest.mark.parametrize(
    ("option", "expected_text"),
    [("agentrace_replay=last", "`agenttrace_replay`?"), ("agenttrace_replay=nothing", "nothing")],
)
def test_mitmdump_exits_when_option_is_invalid(recorded_workspace, option, expected_text):
    script = recorded_workspace.run_cli("addon").stdout.strip()
    command = ["mitmdump", "-s", script, "-q", "--listen-host=127.0.0.1", "-p0"]
    command += [f"--set=confdir={recorded_workspace.directory}/mitm", f"--set={option}"]
    with recorded_workspace.start_process(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            output = process.communicate(timeout=WAIT_TIMEOUT_SECONDS)[0].decode()
        finally:
            process.kill()
    assert process.returncode == 1, output
    assert expected_text in output


def load_addon(context):
    """Load and configure the addon as mitmproxy's script loader does."""
    mitmdump_addon = addon.MitmdumpAddon()
    context.master.addons.add(mitmdump_addon)
    mitmdump_addon.configure(context.options.keys())
    return mitmdump_addon


@pytest.fixture
async def mitm_context(workspace, monkeypatch):
    """A mitmproxy without its TLS addon, in which the compromised-CA options are inert booleans."""
    for name, value in workspace.environment.items():
        monkeypatch.setenv(name, value)
    # These would change the settings of the test process.
    monkeypatch.setattr(addon, "raise_gc_threshold", lambda allocation_count: None)
    monkeypatch.setattr(addon, "raise_file_limit", lambda: None)
    with taddons.context(proxyserver.Proxyserver()) as context:
        for name in addon.COMPROMISED_CA_OPTIONS:
            context.options.add_option(name, bool, False, "Has no effect.")
        yield context
        context.master.addons.clear()


@pytest.mark.parametrize("option", addon.COMPROMISED_CA_OPTIONS)
async def test_addon_fails_to_start_when_compromised_ca_option_is_enabled(mitm_context, workspace, caplog, option):
    mitm_context.options.update(**{option: True})
    mitmdump_addon = load_addon(mitm_context)
    (message,) = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert f"`{option}` signs certificates with a compromised public CA" in message
    assert mitmdump_addon.addons == [] and not workspace.data_directory.exists()
    assert mitm_context.master.addons.get("agenttrace-blocker")


@pytest.mark.parametrize("option", addon.COMPROMISED_CA_OPTIONS)
async def test_addon_rejects_compromised_ca_option_when_running(mitm_context, option):
    mitmdump_addon = load_addon(mitm_context)
    assert mitmdump_addon.addons
    with pytest.raises(exceptions.OptionsError, match="compromised public CA"):
        mitm_context.options.update(**{option: True})
    assert getattr(mitm_context.options, option) is False
