"""Recording and replaying functions decorated with `@agenttrace.tool`."""

import asyncio
import inspect
import json
import subprocess
import sys
import time
import urllib.request
from contextlib import closing
from dataclasses import dataclass

import pytest
from click.testing import CliRunner
from mcp.server.mcpserver import Context, MCPServer
from msgspec.structs import asdict

import agenttrace
from agenttrace.cli import main
from agenttrace.replay.cassette import write_cassette
from agenttrace.storage import lookups
from agenttrace.storage.maintenance import retention
from agenttrace.storage.rows import SpanRow
from agenttrace.storage.store import Store
from agenttrace.tool_sdk.client import ProxyClient
from tests.support.mock_provider import StreamStall, build_chat_events, build_chat_responder, build_stream_response
from tests.support.workspace import API_KEY, Workspace, find_free_port, wait_until

EMAIL_ADDRESS = "kari.nordmann@fjordmail.no"
executions = []


@pytest.fixture(autouse=True)
def _empty_executions():
    executions.clear()


@dataclass
class Receipt:
    number: int
    to: tuple[str, ...]


@agenttrace.tool
def send(to: str, copies: int = 1) -> Receipt:
    """Send a letter."""
    executions.append(to)
    if to == "nobody":
        raise KeyError(to)
    return Receipt(len(executions), (to,) * copies)


@agenttrace.tool
def echo(text):
    executions.append(text)
    return f"{text} {len(executions)} {EMAIL_ADDRESS}"


def list_tool_spans(workspace, source="live"):
    where_clause = "WHERE kind = 'tool' AND session_id IN (SELECT id FROM sessions WHERE source = ?)"
    with closing(Store(workspace.load_settings())) as store:
        rows = store.db.select(SpanRow, f"{where_clause} ORDER BY step, position, started_at", [source])
        return [asdict(row) for row in rows]


def read_data_files(workspace):
    return b"".join(path.read_bytes() for path in workspace.data_directory.iterdir() if path.is_file())


def request_reply(launch, messages):
    """Call the model through `launch`, append its reply to `messages`, and return the reply."""
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
    headers = {"authorization": f"Bearer {API_KEY}", "content-type": "application/json"}
    request = urllib.request.Request(launch.variables["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        messages.append(json.load(response)["choices"][0]["message"])
    return messages[-1]


def run_agent(launch, question="Write to them."):
    messages = [{"role": "user", "content": question}]
    while tool_calls := request_reply(launch, messages).get("tool_calls"):
        for tool_call in tool_calls:
            arguments = json.loads(tool_call["function"]["arguments"])
            try:
                result = repr(send(arguments["to"], int(arguments.get("copies", 1))))
            except KeyError as error:
                result = f"No such person: {error}"
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": result})
    return messages


def test_reports_are_attached_to_requested_spans_and_replayed(workspace, tool_proxy):
    requested_arguments = [
        {"to": EMAIL_ADDRESS},
        {"to": EMAIL_ADDRESS, "copies": "2"},
        {"to": EMAIL_ADDRESS},
        {"to": "nobody"},
    ]
    tool_calls = [("mcp__post__send", arguments) for arguments in requested_arguments]
    workspace.provider.enqueue_responses(build_chat_responder(calls=tool_calls), build_chat_responder("Sent."))
    with tool_proxy(workspace) as launch:
        recorded = run_agent(launch)
    spans = list_tool_spans(workspace)
    assert [(span["position"], span["status"], span["exception"]) for span in spans] == [
        *((position, "ok", None) for position in range(3)),
        (3, "error", "KeyError"),
    ]
    assert [span["result"][:11] for span in spans] == ['{"number":1', '{"number":2', '{"number":3', "KeyError: '"]
    assert all(span["timing"] == "measured" and span["result_call_id"] and span["result_tokens"] for span in spans)
    assert EMAIL_ADDRESS.encode() not in read_data_files(workspace)

    with tool_proxy(workspace, replay="last") as launch:
        assert run_agent(launch) == recorded
    assert len(executions) == 4 and not launch.failed
    assert "Answered 4 tool calls from the recording: 0 missed, 0 recorded but unused." in launch.outcome.messages


def test_replay_distinguishes_model_calls_inside_and_outside_tool(workspace, tool_proxy, monkeypatch):
    def begin_with_delay(*arguments, begin_invocation=ProxyClient.begin_invocation, **options):
        """Simulate a loaded machine, on which the tool starts long_text after its report reaches the proxy."""
        invocation = begin_invocation(*arguments, **options)
        time.sleep(0.1)
        return invocation

    monkeypatch.setattr(ProxyClient, "begin_invocation", begin_with_delay)

    def request_joke():
        return request_reply(launch, [{"role": "user", "content": "A joke?"}])["content"]

    workspace.provider.enqueue_responses(build_chat_responder("inner"), build_chat_responder("outer"))
    for replay in (None, "last"):
        with tool_proxy(workspace, replay=replay) as launch:
            assert [agenttrace.tool(request_joke)(), request_joke()] == ["inner", "outer"]


def test_exception_propagates_unchanged_and_binary_arguments_are_distinguished(workspace, tool_proxy):
    @dataclass(frozen=True)
    class UploadError(Exception):
        code: int

    @agenttrace.tool
    def upload(data):
        raise UploadError(data[0])

    for replay, order in ((None, b"\xfe\xff"), ("last", b"\xff\xfe")):
        with tool_proxy(workspace, replay=replay):
            for byte in order:
                with pytest.raises(UploadError) as raised:
                    upload(bytes([byte]))
                assert raised.value.code == byte


def test_report_is_attached_when_tool_runs_before_requesting_stream_ends(workspace, tool_proxy):
    events = build_chat_events(calls=[("send", {"to": "Ola"})])
    stall = StreamStall()
    workspace.provider.enqueue_responses(build_stream_response(*events[:3], stall, *events[3:]))
    with tool_proxy(workspace) as launch:
        body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go."}]}).encode()
        with urllib.request.urlopen(launch.variables["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
            response.readline()
            send("Ola")
            stall.release()
            response.read()
    assert [(span["position"], span["timing"]) for span in list_tool_spans(workspace)] == [(0, "measured")]


def test_replay_miss_fails_closed_with_explanation(workspace, tool_proxy):
    with tool_proxy(workspace) as launch:
        send("Ola")
    assert launch.outcome.session["status"] == "completed" and launch.outcome.session["ended_at"]
    with tool_proxy(workspace, replay="all") as launch:
        with pytest.raises(agenttrace.ReplayMiss, match=r'differs at to:\s+recorded: "Ola"\s+now: +"Kari"'):
            send("Kari")
        assert send(copies=1, to="Ola") == Receipt(1, ("Ola",))
        with pytest.raises(agenttrace.ReplayMiss, match="more often"):
            send("Ola")
    assert executions == ["Ola"] and launch.failed and launch.outcome.session["status"] == "failed"
    assert [span["exception"] for span in list_tool_spans(workspace, "replay")] == ["ReplayMiss", None, "ReplayMiss"]

    workspace.write_config(replay={"on_miss": "live"})
    with tool_proxy(workspace, replay="last") as launch:
        assert [send("Ola").number, send("Kari").number, send("Ola").number] == [1, 2, 3]
    assert not launch.failed and len(list_tool_spans(workspace, "fork")) == 3


def test_audit_log_lists_only_executed_tools_when_replay_goes_live(workspace, tool_proxy):
    with tool_proxy(workspace):
        send("Ola")
    workspace.write_config(replay={"on_miss": "live"})
    with tool_proxy(workspace, replay="last"):
        send("Ola")
        send("Kari")
    entries = workspace.run_query("SELECT target FROM audit ORDER BY position")
    assert executions == [entry["target"] for entry in entries]


def test_replay_fails_when_result_cannot_be_restored(workspace, tool_proxy):
    unannotated = agenttrace.tool(lambda: Receipt(1, ()))
    with tool_proxy(workspace):
        unannotated()
    with (
        tool_proxy(workspace, replay="last") as launch,
        pytest.raises(agenttrace.ReplayMiss, match="return annotation"),
    ):
        unannotated()
    assert launch.failed


def test_async_nested_and_cancelled_tools_are_replayed(workspace, tool_proxy):
    class Toolbox:
        @agenttrace.tool(ignore=["clock"])
        async def outer(self, clock):
            return [await asyncio.to_thread(echo, "inner")]

        @agenttrace.tool
        @staticmethod
        async def count():
            executions.append(number := len(executions))
            await asyncio.sleep(0.02 * (4 - number))
            return number

        @agenttrace.tool
        async def hang(self):
            await asyncio.sleep(60)

    async def run_scenario(clock):
        toolbox = Toolbox()
        results = [
            await toolbox.outer(clock),
            *await asyncio.gather(*(toolbox.count() for _ in range(3))),
            echo("inner"),
        ]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(toolbox.hang(), 0.3)
        return results

    with tool_proxy(workspace):
        recorded = asyncio.run(run_scenario(1))
    spans = list_tool_spans(workspace)
    (outer,) = [span for span in spans if span["name"] == "outer"]
    (inner,) = [span for span in spans if span["parent_id"]]
    assert inner["parent_id"] == outer["id"]
    assert max(span["ended_at"] - span["started_at"] for span in spans if span["name"] == "count") >= 0.05
    executions.clear()
    with tool_proxy(workspace, replay="last") as launch:
        assert asyncio.run(run_scenario(2)) == recorded
    assert not executions and not launch.failed


def test_decorator_works_below_framework_decorator(workspace, tool_proxy):
    server = MCPServer()

    @server.tool()
    @agenttrace.tool
    async def add(a: int, context: Context, b: int = 2) -> int:
        """Add."""
        return a + b

    (listed_tool,) = asyncio.run(server.list_tools())
    assert (listed_tool.description, list(listed_tool.input_schema["properties"])) == ("Add.", ["a", "b"])
    with tool_proxy(workspace):
        asyncio.run(server.call_tool("add", {"a": "1"}))
    assert [(span["summary"], span["result"]) for span in list_tool_spans(workspace)] == [("a=1, b=2", "3")]
    assert str(inspect.signature(send)).startswith("(to: str, copies: int = 1)")


def test_unreachable_proxy_blocks_tool_only_when_replaying(monkeypatch, capsys):
    monkeypatch.setenv("AGENTTRACE_URL", f"http://127.0.0.1:{find_free_port()}")
    assert send("Ola").number == 1 and "not being recorded" in capsys.readouterr().err
    monkeypatch.setenv("AGENTTRACE_REPLAYING", "1")
    with pytest.raises(agenttrace.ReplayMiss, match="cannot be reached"):
        send("Kari")
    assert executions == ["Ola"]


def test_decorator_calls_function_without_heavy_imports_when_there_is_no_proxy():
    code = "import agenttrace, sys; print(agenttrace.tool(lambda: 7)(), {'msgspec', 'http.client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "7 set()\n"


def test_package_import_loads_no_other_module():
    code = "import sys; before = set(sys.modules); import agenttrace; print(set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "{'agenttrace'}\n"


def test_report_has_api_key_masked_and_no_text_when_content_is_metadata(workspace, tool_proxy):
    unprefixed_key = API_KEY.removeprefix("sk-test-")
    with tool_proxy(workspace) as launch:
        headers = {"authorization": f"Bearer {unprefixed_key}"}
        url = launch.variables["OPENAI_BASE_URL"] + "/chat/completions"
        urllib.request.urlopen(urllib.request.Request(url, b"{}", headers)).close()
        echo(f"it is {unprefixed_key}")
    assert unprefixed_key.encode() not in read_data_files(workspace)
    workspace.write_config(content="metadata")
    with tool_proxy(workspace):
        echo("marmalade")
    assert len(list_tool_spans(workspace)) == 2 and b"marmalade" not in read_data_files(workspace)


def test_secret_from_tool_stays_masked_in_later_tools_and_calls(workspace, tool_proxy):
    with tool_proxy(workspace) as launch:
        echo("DB_PASSWORD=Kq7vTz92mWxp4R ")
        echo("try Kq7vTz92mWxp4R")
        request_reply(launch, [{"role": "user", "content": "Is Kq7vTz92mWxp4R right?"}])
    assert len(list_tool_spans(workspace)) == 2 and b"Kq7vTz92mWxp4R" not in read_data_files(workspace)
    assert len(workspace.run_query("SELECT tag FROM secret_locators")) == 1


def test_tool_call_matches_when_replay_rewrites_working_directory(workspace, tool_proxy):
    workspace.provider.enqueue_responses(build_chat_responder(calls=[("echo", {"text": "/home/kari/app/notes.txt"})]))
    for replay, directory in ((None, "/home/kari/app"), ("last", "/srv/ci/build")):
        with tool_proxy(workspace, replay=replay) as launch:
            messages = [
                {"role": "system", "content": f"Working directory: {directory}"},
                {"role": "user", "content": "Go"},
            ]
            arguments = json.loads(request_reply(launch, messages)["tool_calls"][0]["function"]["arguments"])
            assert arguments["text"].startswith(directory)
            assert echo(**arguments).startswith("/home/kari/app/notes.txt 1")


def test_tool_results_are_exported_to_cassette_and_removed_by_delete(workspace, tool_proxy, tmp_path):
    shared_config = {"replay": {"cassette_key": "a secret that the team shares"}}
    workspace.write_config(**shared_config)
    tool_calls = [("send", {"to": EMAIL_ADDRESS})]
    workspace.provider.enqueue_responses(build_chat_responder(calls=tool_calls), build_chat_responder("Sent."))

    def run_scenario(launch):
        return run_agent(launch, f"Write to {EMAIL_ADDRESS}."), echo("marmalade"), send("ola.nordmann@fjordmail.no")

    with tool_proxy(workspace) as launch:
        recorded = run_scenario(launch)
    store = Store(workspace.load_settings())
    cassette = tmp_path / "tools.jsonl"
    write_cassette(store, "last", cassette, True, workspace.load_settings())
    retention.delete_sessions(store, [lookups.resolve_ref(store.db, "last")[0]])
    store.close()
    assert b"marmalade" not in read_data_files(workspace) and EMAIL_ADDRESS not in cassette.read_text()

    (tmp_path / "teammate").mkdir()
    other_workspace = Workspace(tmp_path / "teammate", workspace.provider, **shared_config)
    with tool_proxy(other_workspace, replay=str(cassette)) as launch:
        assert run_scenario(launch) == recorded
    assert len(executions) == 3 and not launch.failed


@pytest.mark.sqlite_only
def test_tool_reports_to_serve_with_url_only_and_access_policy_applies(workspace, monkeypatch):
    token = "a-token-of-some-length"
    workspace.write_config(token=token)
    with workspace.run_proxy("relay") as proxy:
        monkeypatch.setenv("AGENTTRACE_URL", f"{proxy.url}/t/{token}/s/monday")
        proxy.send_request(f"/t/{token}/s/monday/openai/v1/chat/completions", {"model": "m", "messages": []})
        echo("marmalade")
        wait_until(lambda: list_tool_spans(workspace))
        endpoint = f"/t/{token}/_agenttrace/tools/begin"
        assert proxy.send_request("/_agenttrace/tools/hello", b"{}").status == 401
        assert proxy.send_request(endpoint, b"{}", {"origin": "https://elsewhere.example"}).status == 403
        assert proxy.send_request(endpoint, b"{}", {"host": "elsewhere.example"}).status == 403
        assert (proxy.send_request(endpoint, b"not JSON").status, proxy.send_request(endpoint).status) == (400, 404)
    assert [session["name"] for session in workspace.run_query("SELECT name FROM sessions")] == ["monday"]


def test_unrequested_tool_call_is_shown_and_compared_in_full(workspace, tool_proxy):
    def run_cli(*arguments):
        arguments = [*arguments, "--data", str(workspace.data_directory)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False).stdout

    long_text = "word " * 60
    for name, text in (("first", long_text + "one"), ("again", long_text + "one"), ("other", long_text + "two")):
        with tool_proxy(workspace, name=name):
            echo(text)
    output = run_cli("show", "first", "--step", "0")
    assert f'echo({{"text":"{long_text}one"}})' in output
    assert f"{long_text}one 1" in output and "not stored" not in output
    diffs = [json.loads(run_cli("diff", "first", name, "--json")) for name in ("first", "again", "other")]
    assert [diff["verdict"] for diff in diffs] == ["same", "output_changed", "input_changed"]

    with tool_proxy(workspace, replay="first"), pytest.raises(agenttrace.ReplayMiss):
        echo("something else")
    trace = json.loads(run_cli("traces", "--json").splitlines()[-1])
    assert trace["error"] == "replay_miss: The recording has no response for this call."
