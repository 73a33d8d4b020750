"""The OpenAI SDK records through either transport and replays through both, and a replay never contacts a provider."""

import asyncio
import contextlib
import json
import threading
import types
import urllib.parse
import urllib.request
from http.client import HTTPConnection, IncompleteRead

import aiohttp
import openai
import pytest

from agenttrace.addons.replay import ReplayAddon
from agenttrace.domain.exchange import SyntheticResponse
from agenttrace.proxy.engine import ProxyEngine
from tests.support.mock_provider import (
    CLOSE_CONNECTION,
    MockProvider,
    build_chat_events,
    build_chat_responder,
    build_error_response,
    build_stream_response,
)
from tests.support.workspace import API_KEY, TRANSPORTS, Workspace, build_chat_request

CHAT_PATH = "/v1/chat/completions"
TOOL_ARGUMENTS = [{"city": "Oslo"}, {"city": "北京"}]
TOOL_CALLS = [("weather", arguments) for arguments in TOOL_ARGUMENTS]
SCRIPTED_RESPONSES = [
    build_error_response(500),
    build_chat_responder("Second try."),
    *(build_chat_responder(calls=TOOL_CALLS), build_chat_responder("Cold and dry.")) * 2,
    build_stream_response(*build_chat_events("Never finished at all")[:3], CLOSE_CONNECTION),
]


def run_sdk_scenario(base_url):
    """Return the results of a retry, parallel tools with and without streaming, a truncated and concurrent streams."""
    results = []
    with openai.OpenAI(base_url=base_url, api_key=API_KEY) as client:
        results.append(client.chat.completions.create(**build_chat_request("Retry?")).choices[0].message.content)
        for is_streamed in (False, True):
            request = build_chat_request(f"Weather? {is_streamed}")
            for _ in range(2):
                if is_streamed:
                    with client.chat.completions.stream(**request) as events:
                        message = events.get_final_completion().choices[0].message
                else:
                    message = client.chat.completions.create(**request).choices[0].message
                tool_calls = [(item.id, json.loads(item.function.arguments)) for item in message.tool_calls or []]
                results.append(message.content or tool_calls)
                tool_results = [{"role": "tool", "tool_call_id": call_id, "content": "-3"} for call_id, _ in tool_calls]
                request["messages"] += [message.model_dump(exclude_none=True), *tool_results]
        deltas = []
        with pytest.raises(Exception, match=r"(?i)connection"):
            for chunk in client.chat.completions.create(**build_chat_request("Break?", stream=True)):
                deltas.append(chunk.choices[0].delta.content)
        results.append(deltas)
    return [*results, asyncio.run(stream_concurrently(base_url))]


async def stream_concurrently(base_url):
    async def stream_reply(number):
        chunks = await client.chat.completions.create(**build_chat_request(f"Number {number}", stream=True))
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices])

    async with openai.AsyncOpenAI(base_url=base_url, api_key=API_KEY) as client:
        return await asyncio.gather(*map(stream_reply, range(8)))


async def open_websocket(base_url):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{base_url}/realtime"):
        pass


def echo_prompt(request):
    return build_chat_responder(request.json["messages"][0]["content"] + " it is")(request)


@pytest.fixture(scope="module", params=TRANSPORTS)
def recording(request, tmp_path_factory):
    """A recording from a host that is not configured. The host keeps running, so that a request to it is detected."""
    with MockProvider() as built_in_provider, MockProvider() as upstream:
        upstream.enqueue_responses(*SCRIPTED_RESPONSES)
        upstream.default_response = echo_prompt
        workspace = Workspace(tmp_path_factory.mktemp("recording"), built_in_provider)
        mode = f"reverse:{upstream.url}"
        arguments = [f"--upstream={upstream.url}"] if request.param == "relay" else []
        with workspace.run_proxy(request.param, *arguments, mode=mode) as proxy:
            results = run_sdk_scenario(f"{proxy.url}/v1")
            upstream.enqueue_responses(build_chat_responder())
            asyncio.run(open_websocket(f"{proxy.url}/v1"))
        upstream.reset()
        providers = (built_in_provider, upstream)
        yield types.SimpleNamespace(workspace=workspace, results=results, mode=mode, providers=providers)


def test_sdk_calls_are_recorded(recording):
    retried, tool_calls, answer, streamed_tool_calls, streamed_answer, truncated, concurrent = recording.results
    assert (retried, answer, streamed_answer) == ("Second try.", "Cold and dry.", "Cold and dry.")
    assert [arguments for _, arguments in tool_calls] == TOOL_ARGUMENTS
    assert [arguments for _, arguments in streamed_tool_calls] == TOOL_ARGUMENTS
    assert truncated == [None, "Never", " finished"]
    assert concurrent == [f"Number {number} it is" for number in range(8)]
    rows = [row for row in recording.workspace.list_rows() if row["source"] == "live"]
    assert [(row["status"], row["attempt"]) for row in rows[:2]] == [(500, 1), (200, 2)]
    for index in (2, 4):
        assert [tool_call["arguments"] for tool_call in rows[index]["tool_calls"]] == TOOL_ARGUMENTS
    assert len(rows) == 16


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_sdk_calls_are_replayed_offline(recording, transport):
    with recording.workspace.run_proxy(transport, replay="all", mode=recording.mode) as proxy:
        assert run_sdk_scenario(f"{proxy.url}/v1") == recording.results
        for path in (CHAT_PATH, f"/openai{CHAT_PATH}", "/never/recorded"):
            response = proxy.send_request(path, build_chat_request("Something new"))
            assert (response.status, response.headers["x-agenttrace-refusal"]) == (400, "replay_miss")
        with pytest.raises(aiohttp.WSServerHandshakeError, match="400"):
            asyncio.run(open_websocket(f"{proxy.url}/v1"))
    assert [provider.connection_count for provider in recording.providers] == [0, 0]


def test_replay_fails_without_contacting_provider_when_engine_raises(recorded_workspace, provider, monkeypatch, capsys):
    async def raise_error(self, exchange):
        raise RuntimeError(API_KEY)

    monkeypatch.setattr(ProxyEngine, "handle_request", raise_error)
    with recorded_workspace.launch_in_process(replay="last") as launch:
        client = openai.OpenAI(base_url=launch.variables["OPENAI_BASE_URL"], api_key=API_KEY)
        with client, pytest.raises(openai.BadRequestError, match="could not handle"):
            client.chat.completions.create(**build_chat_request())
    assert (launch.failed, provider.connection_count) == (True, 0)
    assert API_KEY not in capsys.readouterr().err


def test_paced_response_withholds_chunks_until_their_delay_elapses(recorded_workspace, monkeypatch):
    async def respond_with_delays(self, exchange):
        await self.recorder.on_exchange_opened(exchange)
        return SyntheticResponse(200, [], [b"now", b"in an hour"], delays=[0, 3600])

    monkeypatch.setattr(ProxyEngine, "handle_request", respond_with_delays)
    with recorded_workspace.launch_in_process(replay="last") as launch:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(launch.url + CHAT_PATH, b"{}")
        assert response.read(3) == b"now"
    with response, pytest.raises(IncompleteRead) as raised:
        response.read()
    assert raised.value.partial == b""


@pytest.mark.parametrize("intercept", [False, True], ids=["relay", "mitm"])
def test_retry_is_answered_when_client_disconnected_while_replay_was_queued(
    recorded_workspace, provider, monkeypatch, intercept
):
    has_started, may_continue = threading.Event(), threading.Event()
    replay_call = ReplayAddon._replay_call

    def replay_call_after_wait(*arguments):
        has_started.set()
        assert may_continue.wait(30)
        return replay_call(*arguments)

    monkeypatch.setattr(ReplayAddon, "_replay_call", replay_call_after_wait)
    with recorded_workspace.launch_in_process(replay="last", intercept=intercept) as launch:
        proxy_url = launch.variables["HTTPS_PROXY"] if intercept else launch.url
        target = f"{provider.url}{CHAT_PATH}" if intercept else f"/openai{CHAT_PATH}"

        def open_request(path, body):
            connection = HTTPConnection(urllib.parse.urlsplit(proxy_url).netloc, timeout=30)
            connection.request("POST", path, body)
            return contextlib.closing(connection)

        body = json.dumps(build_chat_request())
        with open_request(target, body):
            assert has_started.wait(30)
        # After another round trip, the event loop has seen the disconnection.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{launch.url}/_agenttrace/health").close()
        with open_request(target, body) as retry:
            opener.open(f"{launch.url}/_agenttrace/health").close()
            may_continue.set()
            assert retry.getresponse().status == 200
    assert not launch.failed, launch.outcome.messages
