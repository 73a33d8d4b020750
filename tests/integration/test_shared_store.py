"""Proxy processes that share a store, including a PostgreSQL server that the tests crash and suspend."""

import http.client
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
from agenttrace.storage.backends import postgres
from agenttrace.storage.store import Store
from tests.support.harness import RecorderHarness
from tests.support.mock_provider import MockProvider, build_chat_responder
from tests.support.postgres import SECRET_KEY
from tests.support.workspace import Workspace, build_chat_request, wait_until


@pytest.fixture
def provider():
    def respond_with_tool_call(request):
        return build_chat_responder(calls=[("read", {"page": len(request.json["messages"])})])(request)

    with MockProvider() as provider:
        provider.default_response = respond_with_tool_call
        yield provider


@pytest.fixture
def own_server_settings(tmp_path, postgres_server):
    return {"data": postgres_server.url, "secret_key": SECRET_KEY, "local_data": str(tmp_path / "local")}


@contextmanager
def run_proxies(tmp_path, provider, store_settings, proxy_count=2, **config):
    """Yield `serve` processes that each have their own `workspace`, as if they ran on separate machines."""
    with ExitStack() as stack:
        proxies = []
        for index in range(proxy_count):
            directory = tmp_path / str(index)
            directory.mkdir(exist_ok=True)
            workspace = Workspace(directory, provider, secret_key=store_settings.get("secret_key"), **config)
            workspace.environment["AGENTTRACE_DATA"] = store_settings["data"]
            proxy = stack.enter_context(workspace.run_proxy("relay"))
            proxy.workspace = workspace
            proxies.append(proxy)
        yield proxies


def iter_agent_responses(proxies, topic, call_count):
    """Yield the responses to an agent that calls a tool at every step, and uses `proxies` in round-robin order."""
    body = build_chat_request(f"Read about {topic}.")
    response = None
    for proxy in itertools.islice(itertools.cycle(proxies), call_count):
        if response:
            message = response.json["choices"][0]["message"]
            tool_result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}
            body["messages"] += [message, tool_result]
        response = proxy.post("/v1/chat/completions", body)
        yield response


def test_two_proxies_record_each_conversation_as_one_trace(tmp_path, provider, store_settings):
    def run_conversation(topic):
        return [response.call_id for response in iter_agent_responses(proxies, topic, 12)]

    with run_proxies(tmp_path, provider, store_settings) as proxies, ThreadPoolExecutor(4) as pool:
        conversations = list(pool.map(run_conversation, range(4)))
    db = Store(Settings(**store_settings)).db
    trace_and_step_by_id = {row[0]: row[1:] for row in db.query("SELECT id, trace_id, step FROM calls")}
    for call_ids in conversations:
        trace_id, _ = trace_and_step_by_id[call_ids[0]]
        assert [trace_and_step_by_id[call_id] for call_id in call_ids] == [(trace_id, step) for step in range(1, 13)]
    assert db.query_value("SELECT COUNT(*) FROM spans WHERE kind = 'tool' AND result = 'ok'") == 4 * 11
    assert db.query("SELECT * FROM peers") == []


def test_two_proxies_share_one_limit_when_calls_alternate(tmp_path, provider, postgres_settings):
    with run_proxies(tmp_path, provider, postgres_settings, limits={"max_calls": 5}) as proxies:
        responses = list(iter_agent_responses(proxies, "owls", 6))
    assert [response.status for response in responses] == [200] * 5 + [400]
    assert len(provider.received_requests) == 5
    assert [trace["status"] for trace in proxies[0].workspace.list_rows("traces")] == ["budget_exceeded"]


def test_two_proxies_share_one_limit_when_calls_are_concurrent(tmp_path, provider, postgres_settings):
    def send_request(index):
        headers = {"x-agenttrace-session": "shared"}
        return proxies[index % 2].post("/v1/chat/completions", build_chat_request(f"{index}?"), headers).status

    limits = {"max_calls": 7}
    with run_proxies(tmp_path, provider, postgres_settings, limits=limits) as proxies, ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(send_request, range(24)))
    assert sorted(statuses) == [200] * 7 + [400] * 17
    assert len(provider.received_requests) == 7


def test_proxy_replays_calls_recorded_by_other_proxies(tmp_path, provider, postgres_settings):
    with run_proxies(tmp_path, provider, postgres_settings) as proxies:
        live_bodies = [response.body for response in iter_agent_responses(proxies, "ann@example.org", 4)]
    with proxies[1].workspace.run_proxy("relay", replay="last") as proxy:
        assert [response.body for response in iter_agent_responses([proxy], "ann@example.org", 4)] == live_bodies
    assert len(provider.received_requests) == 4


def test_surviving_proxy_loses_no_call_when_peer_and_database_crash(
    tmp_path, provider, postgres_server, own_server_settings
):
    answered_call_ids = []
    stop_event = threading.Event()

    def generate_load(proxy, worker_index):
        for iteration in itertools.count():
            for response in iter_agent_responses([proxy], f"{proxy.port} {worker_index} {iteration}", 10):
                assert response.status == 200
                if proxy is surviving_proxy:
                    answered_call_ids.append(response.call_id)
                if stop_event.wait(0.005):
                    return

    def wait_for_more_calls():
        target_count = len(answered_call_ids) + 60
        wait_until(lambda: len(answered_call_ids) > target_count)

    def is_healthy():
        return surviving_proxy.send_request("/_agenttrace/health").status == 200

    with run_proxies(tmp_path, provider, own_server_settings) as proxies, ThreadPoolExecutor(6) as pool:
        surviving_proxy, killed_proxy = proxies
        futures = [pool.submit(generate_load, proxy, index) for proxy in proxies for index in range(3)]
        try:
            wait_for_more_calls()
            killed_proxy.process.kill()
            for _ in range(2):
                wait_for_more_calls()
                postgres_server.crash()
                wait_until(lambda: not is_healthy())
                wait_for_more_calls()
                postgres_server.start()
                wait_until(is_healthy)
        finally:
            stop_event.set()
    assert [future.exception() for future in futures[:3]] == [None] * 3
    assert all(isinstance(future.exception(), OSError | http.client.HTTPException) for future in futures[3:])

    db = Store(Settings(**own_server_settings)).db
    assert set(answered_call_ids) <= {call_id for (call_id,) in db.query("SELECT id FROM calls WHERE outcome = 'ok'")}
    loader = CallLoader(db)
    for call_id in answered_call_ids:
        call = loader.load_call(call_id)
        assert len(call.history) == 2 * call.step - 1, "a conversation was split"
    password = urlsplit(postgres_server.url).password.encode()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and password in path.read_bytes()]


def test_run_spools_calls_when_database_is_unavailable_at_start(tmp_path, postgres_server, own_server_settings):
    postgres_server.crash()
    with RecorderHarness(tmp_path, RunInfo(), **own_server_settings) as harness:
        chat = harness.start_chat("Hello")
        chat.call_tool("look", "found")
        chat.add_reply("Done.")
    postgres_server.start()
    with RecorderHarness(tmp_path, **own_server_settings) as harness:
        assert [row["step"] for row in harness.list_calls()] == [1, 2]


def test_serve_spools_calls_when_database_is_unavailable_at_start(
    tmp_path, provider, postgres_server, own_server_settings
):
    postgres_server.crash()
    with run_proxies(tmp_path, provider, own_server_settings, 1) as (proxy,):
        call_ids = [response.call_id for response in iter_agent_responses([proxy], "owls", 5)]
        assert proxy.send_request("/_agenttrace/health").status == 503
    assert "Unwritten records are spooled in" in proxy.log
    postgres_server.start()
    with run_proxies(tmp_path, provider, own_server_settings, 1):
        pass
    rows = Store(Settings(**own_server_settings)).db.query("SELECT id, step FROM calls ORDER BY step")
    assert rows == list(zip(call_ids, range(1, 6), strict=True))


def test_recorder_times_out_once_when_database_hangs(tmp_path, postgres_server, own_server_settings, monkeypatch):
    monkeypatch.setitem(postgres.STATEMENT_TIMEOUT_SECONDS, "recorder", 1)
    monkeypatch.setitem(postgres.STATEMENT_TIMEOUT_SECONDS, "writer", 2)
    with RecorderHarness(tmp_path, **own_server_settings) as harness:
        chat = harness.start_chat("Hello")
        chat.call_tool("look", "found")
        harness.flush()
        with postgres_server.suspend_processes():
            for page in range(200):  # With one timeout per call, this would exceed the test's timeout.
                chat.call_tool("look", "found", page=page)
                harness.flush()
            assert not harness.engine.get_health()["ok"]
        wait_until(lambda: harness.engine.get_health()["ok"])
        assert [row["step"] for row in harness.list_calls()] == list(range(1, 202))


def test_connection_reconnects_after_database_restart(postgres_server, own_server_settings):
    db = Store(Settings(**own_server_settings), create=True).db
    postgres_server.crash()
    postgres_server.start()
    assert db.query_value("SELECT COUNT(*) FROM calls") == 0
