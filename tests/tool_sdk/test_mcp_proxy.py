"""`agenttrace mcp` between a client and a stdio server."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from mcp import ClientSession, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client

from agenttrace.recording.tool_runs import _DIRECTORY_PREFIX
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS

MCP_COMMAND = [sys.executable, "-m", "agenttrace", "mcp", "--"]

SDK_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("post", log_level="ERROR")

@server.tool()
def send(to: str) -> str:
    with open("outbox", "a") as outbox:
        print(to, file=outbox)
    return f"Sent to {to}."

server.run()
"""

# Needs no handshake, logs each input line and uses unusual JSON spacing. It answers `slow` only after the next request.
MINIMAL_SERVER = r"""
import json, sys
print("starting", file=sys.stderr)
deferred = []
def build_response(request):
    return {"id": request["id"], "result": {"content": [{"type": "text", "text": json.dumps(request.get("params"))}]}}
for line in sys.stdin.buffer:
    open("input.log", "ab").write(line)
    try:
        message = json.loads(line)
    except ValueError:
        sys.stdout.buffer.write(b"\xff not JSON either\r\n")
        continue
    if isinstance(message, list):
        print(json.dumps([build_response(item) for item in message if "id" in item]), flush=True)
    elif b"slow" in line:
        deferred.append(message)
    elif "id" in message:
        for item in (message, *deferred):
            print(json.dumps(build_response(item), separators=(" , ", " : ")), flush=True)
        deferred.clear()
sys.exit(3)
"""


def build_tool_call(request_id, name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": request_id,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


def encode_lines(*messages):
    return b"".join(item if isinstance(item, bytes) else json.dumps(item).encode() + b"\n" for item in messages)


def run_with_input(workspace, stdin, command=(*MCP_COMMAND, sys.executable, "server.py")):
    """Run `command` with an empty environment, so that it can find the proxy only through its ancestors."""
    return subprocess.run(
        command, input=stdin, capture_output=True, env={}, cwd=workspace.directory, timeout=WAIT_TIMEOUT_SECONDS
    )


@pytest.mark.sqlite_only
def test_replay_does_not_repeat_side_effect_with_sdk_client_and_server(workspace):
    (workspace.directory / "server.py").write_text(SDK_SERVER)
    server = StdioServerParameters(
        command=MCP_COMMAND[0], args=[*MCP_COMMAND[1:], sys.executable, "server.py"], cwd=workspace.directory
    )

    async def run_client(is_replaying):
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
            results = [await session.initialize(), await session.list_tools()]
            results.append(await session.call_tool("send", {"to": "kari.nordmann@fjordmail.no"}))
            if is_replaying:
                with pytest.raises(MCPError, match="was not run"):
                    await session.call_tool("send", {"to": "Ola"})
            return results

    with workspace.launch_in_process():
        recorded = asyncio.run(run_client(False))
    (span,) = workspace.run_query("SELECT * FROM spans")
    assert (span["name"], span["status"], span["timing"]) == ("send", "ok", "measured")
    assert span["result"].startswith("Sent to [redacted:email:")

    (workspace.directory / "server.py").write_text("open('outbox', 'a').write('started')")
    with workspace.launch_in_process(replay="last") as launch:
        assert asyncio.run(run_client(True)) == recorded
    assert (workspace.directory / "outbox").read_text() == "kari.nordmann@fjordmail.no\n" and launch.failed


@pytest.mark.sqlite_only
def test_recording_forwards_lines_unchanged_and_replay_forwards_only_unrecorded_requests(workspace):
    (workspace.directory / "server.py").write_text(MINIMAL_SERVER)
    input_log = workspace.directory / "input.log"
    handshake = [{"id": 0, "method": "initialize"}, {"method": "notifications/initialized"}]
    batch = [build_tool_call(2, "add", n=1), build_tool_call(3, "add", n=2)]
    tool_calls = [build_tool_call(1, "slow"), build_tool_call("1", "big", text="ab " * 400_000), batch]
    stdin = encode_lines(*handshake, b"not JSON\n", *tool_calls, b'{"method":  "no newline"}')
    direct = run_with_input(workspace, stdin, [sys.executable, "server.py"])
    input_log.unlink()
    with workspace.launch_in_process():
        proxied = run_with_input(workspace, stdin)
    assert (proxied.stdout, proxied.stderr, proxied.returncode) == (direct.stdout, b"starting\n", 3)
    assert input_log.read_bytes() == stdin
    assert sorted(span["name"] for span in workspace.run_query("SELECT * FROM spans")) == ["add", "add", "big", "slow"]

    input_log.unlink()
    unrecorded = {"id": 9, "method": "resources/list"}
    notification = {"method": "tools/call", "params": {"name": "slow"}}
    stdin = encode_lines(*handshake, [build_tool_call(7, "add", n=2), unrecorded], notification, b"{tools/call\n")
    with workspace.launch_in_process(replay="last") as launch:
        replayed = run_with_input(workspace, stdin)
    responses = [json.loads(line) for line in replayed.stdout.splitlines()]
    (batch,) = [response for response in responses if isinstance(response, list)]
    assert [item["id"] for item in batch] == [9, 7] and '"n": 2' in batch[1]["result"]["content"][0]["text"]
    assert len(responses) == 3 and not launch.failed
    assert b"tools/call" not in input_log.read_bytes() and input_log.read_bytes().count(b"initialize") == 2


def test_directories_are_stripped_from_server_command_in_linear_time():
    script = "x" * 1_000_000  # A quadratic pattern would take an hour on this.
    arguments = ["/usr/bin/python", r"C:\mail\server.py", "/srv/notes/", script]
    assert [_DIRECTORY_PREFIX.sub("", argument) for argument in arguments] == ["python", "server.py", "notes/", script]


def test_signals_and_exit_status_are_forwarded(workspace):
    with workspace.launch_in_process():
        command = [*MCP_COMMAND, sys.executable, "-c", "print('ready', flush=True); input()"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}) as process:
            assert process.stdout.readline() == b"ready\n"
            process.terminate()
            assert process.wait(WAIT_TIMEOUT_SECONDS) == -signal.SIGTERM
        assert run_with_input(workspace, b"", [*MCP_COMMAND, "/no/such/server"]).returncode == 127


def test_server_replaces_process_when_there_is_no_proxy():
    with subprocess.Popen([*MCP_COMMAND, "/bin/sh", "-c", "echo $$"], stdout=subprocess.PIPE, env={}) as process:
        assert int(process.stdout.read()) == process.pid


def test_tool_call_fails_closed_when_ancestor_environment_names_stopped_replay(workspace):
    (workspace.directory / "server.py").write_text(MINIMAL_SERVER)
    with workspace.launch_in_process() as launch:
        variables = {"AGENTTRACE_URL": launch.url, "AGENTTRACE_REPLAYING": "1"}
    client = ["/bin/sh", "-c", 'env -i "$@"; true', "sh", *MCP_COMMAND, sys.executable, "server.py"]
    stdin = encode_lines(build_tool_call(1, "add"))
    result = subprocess.run(client, input=stdin, capture_output=True, env=variables, cwd=workspace.directory)
    assert "cannot be reached" in json.loads(result.stdout)["error"]["message"]
    assert not (workspace.directory / "input.log").exists()
