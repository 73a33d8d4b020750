"""The `run` and `replay` commands, as real processes."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS, build_chat_responder
from tests.support.workspace import API_KEY, Workspace

RUN_COMMAND = (sys.executable, "-m", "agenttrace", "run", "--")
NO_CALLS_WARNING = "no call reached the proxy"

SDK_AGENT = """
import openai
client = openai.OpenAI(base_url="https://llm.company.test/v1")
request = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hello?"}]}
print(client.chat.completions.create(**request).choices[0].message.content)
chunks = client.chat.completions.create(**request, stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices))
"""

ERROR_CATCHING_AGENT = """
import json, os, sys, urllib.request
body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": sys.argv[1]}]}).encode()
try:
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        print(json.load(response)["choices"][0]["message"]["content"])
except OSError:
    print("request failed")
"""

SIGNAL_SUMMING_SCRIPT = """
import os, select, signal, sys
received = []
for signal_number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(signal_number, lambda signal_number, _: (received.append(signal_number), os.write(1, b"signal\\n")))
print("ready", *map(os.isatty, range(3)), flush=True)
while not select.select([0], [], [], 0.02)[0]:
    pass
sys.exit(sum(received))
"""

TERMINAL_SCRIPT = """
import os, signal, sys
from agenttrace.proxy.launch.child import run_child_process
from agenttrace.utils.stderr import STDERR
def report_finding(*_):
    STDERR.write_line("finding")
    os.write(1, b"reported\\n")
signal.signal(signal.SIGWINCH, report_finding)
run_child_process(["sh", "-c", sys.argv[1] + "; kill -WINCH $PPID; read line; echo exiting"], os.environ)
"""


def test_sdk_calls_are_recorded_and_replayed_with_interception(tmp_path, provider, tls_provider, corporate_variables):
    workspace = Workspace(tmp_path, provider, upstreams={"internal": {"url": "https://llm.company.test"}})
    tls_provider.enqueue_responses(build_chat_responder("Over TLS."), build_chat_responder("And streamed too."))
    command = ("--", sys.executable, "-c", SDK_AGENT)
    recorded = workspace.run_cli("run", "--intercept", *command, env=corporate_variables | {"OPENAI_API_KEY": API_KEY})
    assert (recorded.returncode, recorded.stdout) == (0, "Over TLS.\nAnd streamed too.\n"), recorded.stderr
    tls_provider.reset()
    replayed = workspace.run_cli("replay", "last", *command, env=corporate_variables)
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr
    assert tls_provider.connection_count == 0


def test_replay_fails_on_miss_when_command_catches_the_error(workspace, provider):
    command = ("--", sys.executable, "-c", ERROR_CATCHING_AGENT)
    recorded = workspace.run_cli("run", "--name", "first", *command, "Hello?")
    assert (recorded.returncode, recorded.stdout) == (0, "Hello from the script.\n")
    assert NO_CALLS_WARNING not in recorded.stderr
    replayed = workspace.run_cli("replay", "first", *command, "Goodbye?")
    assert (replayed.returncode, replayed.stdout, len(provider.received_requests)) == (1, "request failed\n", 1)
    assert workspace.run_query("SELECT exit_code FROM sessions") == [{"exit_code": 0}] * 2


def test_replay_fails_when_no_call_reaches_proxy(recorded_workspace):
    result = recorded_workspace.run_cli("replay", "last", "--", "true")
    assert result.returncode == 1
    assert NO_CALLS_WARNING in result.stderr and "Try --intercept" in result.stderr


@pytest.mark.parametrize(
    ("setup", "redirects_stderr", "expected"),
    [
        ("stty raw -echo", False, b"reported exiting finding"),
        ("true", False, b"finding reported exiting"),
        ("stty raw -echo", True, b"reported exiting"),
    ],
)
def test_messages_are_deferred_while_command_has_terminal_in_raw_mode(workspace, setup, redirects_stderr, expected):
    log_path = workspace.directory / "stderr.log"

    def attach_terminal():
        os.login_tty(slave_fd)
        if redirects_stderr:
            os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT), 2)

    master_fd, slave_fd = pty.openpty()
    with (
        workspace.start_process(sys.executable, "-c", TERMINAL_SCRIPT, setup, preexec_fn=attach_terminal),
        open(master_fd, "r+b", buffering=0) as terminal,
    ):
        os.close(slave_fd)
        output = b""
        while b"reported" not in output:
            output += terminal.readline()
        assert not redirects_stderr or log_path.read_text() == "finding\n"
        terminal.write(b"\n")
        with contextlib.suppress(OSError):  # Linux reports a closed terminal with EIO.
            while line := terminal.readline():
                output += line
    assert output.split() == expected.split()


def test_command_keeps_streams_descriptors_file_limit_and_exit_status(workspace):
    def lower_file_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    read_fd, write_fd = os.pipe()
    script = f"cat; ulimit -Sn; echo warning >&2; echo extra >/dev/fd/{write_fd}; exit 7"
    result = workspace.run_cli(
        "run", "sh", "-c", script, input="typed\n", pass_fds=[write_fd], preexec_fn=lower_file_limit
    )
    os.close(write_fd)
    with open(read_fd) as pipe:
        assert (result.returncode, result.stdout, pipe.read()) == (7, "typed\n300\n", "extra\n")
    assert result.stderr.startswith("warning\n")
    assert NO_CALLS_WARNING in result.stderr and "Try --intercept" in result.stderr


@pytest.mark.parametrize(("command", "status"), [(["no-such-command"], 127), (["sh", "-c", "kill -9 $$"], 137)])
def test_exit_status_follows_shell_conventions(workspace, command, status):
    result = workspace.run_cli("run", "--", *command)
    assert result.returncode == status
    assert "Traceback" not in result.stderr


def test_signals_are_forwarded_to_command(workspace):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with workspace.start_process(*RUN_COMMAND, sys.executable, "-c", SIGNAL_SUMMING_SCRIPT, **options) as process:
        assert process.stdout.readline().startswith(b"ready")
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            process.send_signal(signal_number)
            assert process.stdout.readline() == b"signal\n"
        process.stdin.close()
        assert process.wait(WAIT_TIMEOUT_SECONDS) == signal.SIGINT + signal.SIGTERM


def test_command_keeps_terminal_and_receives_ctrl_c_once(workspace):
    master_fd, slave_fd = pty.openpty()
    command = (*RUN_COMMAND, sys.executable, "-c", SIGNAL_SUMMING_SCRIPT)
    with (
        workspace.start_process(*command, preexec_fn=lambda: os.login_tty(slave_fd)) as process,
        open(master_fd, "r+b", buffering=0) as terminal,  # Closing it ends the command if the test fails.
    ):
        os.close(slave_fd)
        assert terminal.readline() == b"ready True True True\r\n"
        terminal.write(b"\x03")
        assert b"signal" in terminal.readline()
        process.terminate()  # A duplicate SIGINT would be forwarded before this signal.
        assert b"signal" in terminal.readline()
        terminal.write(b"\n")
        assert process.wait(WAIT_TIMEOUT_SECONDS) == signal.SIGINT + signal.SIGTERM
