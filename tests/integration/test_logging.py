"""Where log records go, what they may contain, and what `--verbose` adds."""

import io
import logging
import subprocess
import sys
import threading

import click
import pytest

from agenttrace.cli import main
from agenttrace.utils.logs import STDERR_HANDLER, configure_logging, enable_verbose_logging, log_internal_error
from tests.support.harness import RecorderHarness
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS, MockProvider
from tests.support.workspace import API_KEY, TRANSPORTS, Workspace, build_chat_request

logger = logging.getLogger("agenttrace.example")

AGENT_SOURCE = """
import json, os, urllib.request
body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Write to kari@fjordmail.no about penguins"}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?key=" + os.environ["OPENAI_API_KEY"]
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""


class BlockingStream(io.StringIO):
    """Behaves like a full pipe until `is_readable` is set."""

    def __init__(self):
        super().__init__()
        self.is_blocked = threading.Event()
        self.is_readable = threading.Event()

    def write(self, text):
        self.is_blocked.set()
        assert self.is_readable.wait(WAIT_TIMEOUT_SECONDS)
        return super().write(text)


@pytest.fixture(autouse=True)
def _configured_logging():
    configure_logging()


@pytest.fixture
def workspace(tmp_path):
    with MockProvider() as provider:
        yield Workspace(tmp_path, provider)


def iter_commands(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield command
        if isinstance(command, click.Group):
            yield from iter_commands(command)


def test_message_is_prefixed_and_terminal_safe(capsys):
    logger.warning("The tool %s failed.", "a\x1b[2Jb")
    logger.debug("Hidden by default.")
    assert capsys.readouterr().err == "agenttrace: The tool a\\x1b[2Jb failed.\n"


def test_internal_error_has_types_and_frames_but_no_message_or_source(capsys):
    def parse_secret(secret):
        try:
            raise KeyError(secret)
        except KeyError as error:
            raise ValueError("literal-in-source") from error

    with pytest.raises(ValueError) as raised:
        parse_secret(API_KEY)
    log_internal_error(logger, raised.value, "Parsing call %s failed.", "abc")
    output = capsys.readouterr().err
    assert output.startswith("agenttrace: Parsing call abc failed.\n  ValueError (most recent call last):\n")
    assert "Caused by KeyError" in output
    assert output.count(f'File "{__file__}", line ') == 3 and output.count(".parse_secret\n") == 2
    assert API_KEY not in output and "literal-in-source" not in output


def test_stage_failure_is_logged_with_frames_and_without_content(tmp_path, monkeypatch, capsys):
    def raise_with_content(exchange, reply):
        raise RuntimeError(exchange.body)

    monkeypatch.setattr("agenttrace.recording.stages.parsing.classify_outcome", raise_with_content)
    with RecorderHarness(tmp_path, log_handler=STDERR_HANDLER) as harness:
        harness.start_chat("About penguins").add_reply("Yes.")
    output = capsys.readouterr().err
    assert "could not read this call (RuntimeError)" in output and "in CallParser.apply_response" in output
    assert "penguins" not in output
    assert harness.run_summary.lost_count == 1


def test_each_proxy_logs_only_to_its_own_handler(tmp_path, capsys):
    with RecorderHarness(tmp_path) as recording:
        recording.start_chat("Hello").add_reply("Hi")
    with RecorderHarness(tmp_path) as live, RecorderHarness(tmp_path, replay="last") as replay:
        live.start_chat("Hello").add_reply("Hi")
    assert live.log_messages == []
    assert [message[:18] for message in replay.log_messages] == ["Tools are executed"]
    assert capsys.readouterr().err == ""


def test_blocked_stderr_does_not_block_recording(tmp_path, monkeypatch):
    stderr = BlockingStream()
    with enable_verbose_logging(), RecorderHarness(tmp_path, log_handler=STDERR_HANDLER) as harness:
        monkeypatch.setattr(sys, "stderr", stderr)
        harness.start_chat("First").add_reply("One")
        assert stderr.is_blocked.wait(WAIT_TIMEOUT_SECONDS)
        last_exchange = harness.start_chat("Second").add_reply("Two")
        assert len(harness.list_calls()) == 2
        assert stderr.getvalue() == ""
        stderr.is_readable.set()
    assert f"Call {last_exchange.id}: step 1" in stderr.getvalue()


def test_library_use_does_not_modify_root_logger(workspace):
    program = """
import logging, os, sys
logging.basicConfig(level=logging.DEBUG, stream=sys.stdout, format="%(name)s")
import agenttrace
from agenttrace.proxy.launch import launched
from agenttrace.settings.load import load_settings
with launched(load_settings()) as launch:
    os.environ["AGENTTRACE_URL"] = launch.url
    agenttrace.tool(lambda: 1)()
with launched(load_settings(), replay="last"):
    pass
agenttrace.tool(lambda: 1)()
print(len(logging.root.handlers), "handler")
"""
    command = [sys.executable, "-c", program]
    with workspace.start_process(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        stdout, stderr = (output.decode() for output in process.communicate(timeout=WAIT_TIMEOUT_SECONDS))
    assert "agenttrace" not in stdout and stdout.endswith("1 handler\n"), stderr
    assert [line[:40] for line in stderr.splitlines()] == ["agenttrace: tools are not being recorded"]


def test_tool_decorator_does_not_import_logging():
    program = "import sys, agenttrace; agenttrace.tool(lambda: 1)(); sys.exit('logging' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], env={}).returncode == 0


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_server_prints_each_message_once(workspace, transport):
    with workspace.run_proxy(transport, env={"AGENTTRACE_LIMITS_MAX_CALLS": "0"}) as proxy:
        assert proxy.post("/v1/chat/completions", build_chat_request()).status == 400
    (log_file,) = workspace.directory.glob("*.log")
    (line,) = [line for line in log_file.read_text().splitlines() if "budget_exceeded at step 1" in line]
    assert line.startswith("agenttrace: ")


def test_every_command_has_the_verbose_option():
    commands = list(iter_commands(main))
    assert len(commands) > 20
    for command in commands:
        assert any("--verbose" in parameter.opts for parameter in command.params), command.name


def test_verbose_adds_debug_lines_without_secrets_or_content(workspace):
    command = ["--", sys.executable, "-c", AGENT_SOURCE]
    env = {"OPENAI_API_KEY": API_KEY}
    assert "DEBUG" not in workspace.run_cli("run", *command, env=env).stderr
    recorded = workspace.run_cli("run", "--verbose", *command, env=env)
    replayed = workspace.run_cli("replay", "--verbose", "last", *command, env=env)
    assert (recorded.returncode, replayed.returncode) == (0, 0), replayed.stderr
    for expected in (
        f"Configuration file: {workspace.config_path}",
        f"Store: {workspace.data_directory}",
        f"routed to upstream openai at {workspace.provider.url}",
        "; no predecessor",
        "Processing a batch of size 1",
        "agenttrace: completed: 1 call",
    ):
        assert expected in recorded.stderr
    assert "exact match of step 1" in replayed.stderr
    for sensitive_text in (API_KEY, "kari@", "penguins"):
        assert sensitive_text not in recorded.stderr + replayed.stderr


def test_verbose_does_not_print_the_database_password(workspace):
    url = "postgresql://user:hunter2x9Zq@/traces?host=/nonexistent"
    result = workspace.run_cli("sessions", "--verbose", "--data", url)
    assert "Store: postgresql://user@" in result.stderr and "hunter2x9Zq" not in result.stderr
