"""The `fork` command with Chat Completions recordings, and its choice of URL and key."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from agenttrace.proxy.launch import launched
from agenttrace.settings.load import load_settings
from tests.support.harness import API_KEY, build_tool_call
from tests.support.mock_provider import MockProvider, build_chat_responder, build_error_response

OPENAI_URL = "https://api.openai.com"
CREDENTIAL_URL_TEMPLATES = ["http://ann:Hunter2@{}/v1", "http://{}/Hunter2/v1", "http://{}/v1?code=Hunter2"]
WEATHER_CALL = ("weather", {"city": "Oslo"})
BOOK_CALL = ("book", {"city": "Oslo"})
RECORDED_RESPONDERS = (
    build_chat_responder(calls=[WEATHER_CALL]),
    build_chat_responder("Booking.", calls=[BOOK_CALL]),
    build_chat_responder("Go."),
)


def get_message_contents(request):
    return [message["content"] for message in request["messages"]]


def get_targets_and_keys(provider):
    return [(request.target, request.headers["authorization"]) for request in provider.received_requests]


def assert_results_answer_calls(request):
    call_ids = [tool_call["id"] for message in request["messages"] for tool_call in message.get("tool_calls", ())]
    assert [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"] == call_ids


def test_fork_records_session_that_diff_aligns_with_origin(workspace):
    harness = workspace.record_trip_session(options={"stream": True})
    (workspace.directory / "new.txt").write_text("Be kind.\n")
    workspace.provider.enqueue_responses(*RECORDED_RESPONDERS[1:])
    report = workspace.invoke_cli_json("fork", "trip", "--from", "2", "--model", "gpt-4o", "--system", "new.txt")
    assert (report["diverged_at"], report["stopped"], report["steps_kept"]) == (None, "end", 2)
    contents = get_message_contents(workspace.request_bodies[1])
    assert contents == ["Be kind.", "Plan a trip.", None, "sunny", "Booking.", "booked"]
    assert {(request["model"], request["stream"]) for request in workspace.request_bodies} == {("gpt-4o", True)}
    assert workspace.provider.received_requests[0].headers["authorization"] == f"Bearer {API_KEY}"
    assert_results_answer_calls(workspace.request_bodies[1])
    origin, fork = harness.list_sessions()
    assert (fork["source"], fork["origin_id"], fork["forked_at"]) == ("fork", origin["id"], 2)
    assert report["cost_usd"] == fork["cost_usd"] > 0
    diff = workspace.invoke_cli_json("diff", "trip", report["session_id"])
    assert (diff["verdict"], [row["a"]["step"] for row in diff["steps"]]) == ("same_output", [2, 3])
    assert "Be kind." in workspace.invoke_cli("diff", "trip", report["session_id"]).stdout


def test_fork_stops_when_tool_call_is_unrecorded(workspace):
    workspace.record_trip_session()
    workspace.provider.enqueue_responses(
        RECORDED_RESPONDERS[0], build_chat_responder(calls=[("book", {"city": "\x1b[2JRome"})])
    )
    output = workspace.invoke_cli("fork").stdout
    assert "Diverged at step 2." in output and "no result left" in output and "\x1b" not in output
    assert len(workspace.request_bodies) == 2


def test_fork_answers_parallel_calls_in_any_order_and_equal_calls_in_recorded_order(workspace):
    with workspace.create_harness() as harness:
        chat = harness.start_chat("Go.")
        chat.add_reply(build_tool_call("poll"), build_tool_call("read", n=1.0))
        chat.add_tool_results("busy", "one")
        chat.call_tool("poll", "done")
        chat.add_reply("Done.")
    parallel_calls, poll_calls = [("read", {"n": 1}), ("poll", {})], [("poll", {})]
    workspace.provider.enqueue_responses(
        build_chat_responder(calls=parallel_calls),
        build_chat_responder(calls=poll_calls),
        build_chat_responder(calls=poll_calls),
    )
    report = workspace.invoke_cli_json("fork", "last")
    assert (report["diverged_at"], report["stopped"]) == (3, "unrecorded")
    assert get_message_contents(workspace.request_bodies[-1])[2:] == [None, "one", "busy", None, "done"]
    assert_results_answer_calls(workspace.request_bodies[-1])


@pytest.mark.parametrize("order", ["abc", "cab", "c", ""])
def test_fork_reaches_next_user_message_when_tool_sequence_differs(workspace, order):
    with workspace.create_harness() as harness:
        chat = harness.start_chat("First?", None)
        chat.add_reply(build_tool_call("a"), build_tool_call("b"))
        chat.add_tool_results("A", "B")
        chat.call_tool("c", "C")
        chat.add_reply("One.")
        chat.add_user_message("Second?")
        chat.add_reply("Two.")
    workspace.provider.enqueue_responses(
        *(build_chat_responder(calls=[(name, {})]) for name in order),
        build_chat_responder("Uno."),
        build_chat_responder("Two."),
    )
    report = workspace.invoke_cli_json("fork", "last")
    assert (report["diverged_at"], report["stopped"], report["steps"][-1]["output"]) == (1, "end", "same")
    texts = [text for text in get_message_contents(workspace.request_bodies[-1]) if text]
    assert texts == ["First?", *order.upper(), "Uno.", "Second?"]
    assert_results_answer_calls(workspace.request_bodies[-1])


def test_fork_reproduces_handoff_and_shortened_history(workspace):
    with workspace.create_harness() as harness:
        chat = harness.start_chat("Refund me.", "You sort requests.")
        chat.call_tool("lookup", "a very long record")
        chat.call_tool("transfer_to_billing", "ok")
        chat.messages[0] = {"role": "system", "content": "You do billing."}
        chat.messages[3] = chat.messages[3] | {"content": "(cleared)"}
        chat.options["tools"] = [{"type": "function", "function": {"name": "refund"}}]
        chat.add_reply("Refunded.")
    (workspace.directory / "new.txt").write_text("Sort well.")
    workspace.provider.enqueue_responses(
        build_chat_responder("Hm.", [("lookup", {})]),
        build_chat_responder(calls=[("transfer_to_billing", {})]),
        build_chat_responder("Refunded."),
    )
    assert workspace.invoke_cli_json("fork", "last", "--system", "new.txt")["diverged_at"] is None
    _, second, third = map(get_message_contents, workspace.request_bodies)
    assert second == ["Sort well.", "Refund me.", "Hm.", "a very long record"]
    assert third == ["You do billing.", "Refund me.", "Hm.", "(cleared)", None, "ok"]
    assert ["tools" in request for request in workspace.request_bodies] == [False, False, True]
    assert_results_answer_calls(workspace.request_bodies[2])


def test_fork_applies_message_and_result_overrides(workspace):
    workspace.record_trip_session()
    workspace.provider.enqueue_responses(RECORDED_RESPONDERS[1], build_chat_responder("Stay."))
    options = "--result", "1", "rain", "--result", "2.1", "full", "--edit", "trip", "walk", "--drop", "brief"
    report = workspace.invoke_cli_json("fork", "last", *options)
    assert (report["from_step"], report["diverged_at"], report["steps"][-1]["output"]) == (2, 3, "answer")
    assert get_message_contents(workspace.request_bodies[-1]) == ["Plan a walk.", None, "rain", "Booking.", "full"]


def test_fork_rejects_unmatched_override_before_any_call(workspace):
    workspace.record_trip_session()
    assert "No message contains" in workspace.get_cli_error("fork", "--edit", "voyage", "walk")
    assert "2 messages" in workspace.get_cli_error("fork", "--drop", "ri")
    assert "no tool result at step 3" in workspace.get_cli_error("fork", "--result", "3", "x")
    assert "1.1 (weather)" in workspace.get_cli_error("fork", "--result", "1.2", "x")
    assert "step 9" in workspace.get_cli_error("fork", "--from", "9")
    assert "Cannot read" in workspace.get_cli_error("fork", "--system", "absent.txt")


def test_fork_reports_placeholders_and_matches_masked_arguments(workspace):
    with workspace.create_harness() as harness:
        chat = harness.start_chat("Write to ada.lovelace@gmail.com.")
        chat.call_tool("mail", "sent", to="ada.lovelace@gmail.com")
        chat.add_reply("Sent.")
    workspace.provider.enqueue_responses(
        build_chat_responder(calls=[("mail", {"to": "ada.lovelace@gmail.com"})]), build_chat_responder("Sent.")
    )
    report = workspace.invoke_cli_json("fork", "last")
    assert report["diverged_at"] is None and "1 placeholder" in report["notes"][0]
    assert "lovelace" not in json.dumps([workspace.request_bodies[0], report])


def test_fork_retries_transient_errors_and_fails_on_other_errors_and_limits(workspace):
    workspace.record_trip_session()
    workspace.provider.enqueue_responses(
        build_error_response(429), RECORDED_RESPONDERS[0], build_error_response(400, "No such model.")
    )
    report = workspace.invoke_cli_json("fork", "last", exit_code=1)
    assert (report["stopped"], report["steps_kept"]) == ("error", 1) and "No such model." in report["reason"]
    workspace.provider.reset()
    workspace.provider.enqueue_responses(*RECORDED_RESPONDERS)
    assert workspace.invoke_cli_json("fork", "last", "--max-calls", "1", exit_code=1)["stopped"] == "limit"
    assert len(workspace.request_bodies) == 1


def test_fork_samples_identify_unstable_step(workspace):
    workspace.record_trip_session()
    workspace.provider.enqueue_responses(
        *RECORDED_RESPONDERS,
        RECORDED_RESPONDERS[0],
        build_chat_responder("No."),
        RECORDED_RESPONDERS[0],
        build_chat_responder("Never."),
    )
    report = workspace.invoke_cli_json("fork", "last", "--samples", "3", "--jobs", "1")
    stability = [(step["reached"], step["kept"], step["outputs"]) for step in report["stability"]]
    assert stability == [(3, 3, 1), (3, 1, 3), (1, 1, 1)]
    assert (report["diverged_at"], [sample["diverged_at"] for sample in report["samples"]]) == (2, [None, 2, 2])
    assert "Step 1 changes most: in 2 of the 2" in workspace.invoke_cli("fork", "--samples", "2").stdout


def test_fork_requires_upstream_when_recording_has_no_url(workspace, monkeypatch):
    url = f"{workspace.provider.url}/own/v1"
    (workspace.directory / "agenttrace.yaml").write_text("")
    workspace.record_trip_session(upstream="default", priced_as=url)
    assert "--upstream" in workspace.get_cli_error("fork")
    workspace.invoke_cli_json("fork", "--upstream", url)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    workspace.invoke_cli_json("fork")
    assert get_targets_and_keys(workspace.provider) == 2 * [("/own/v1/chat/completions", f"Bearer {API_KEY}")]


def record_through_proxy(workspace, url):
    """Record one call through a real proxy, as `run --upstream URL --priced-as ...` would."""
    (workspace.directory / "agenttrace.yaml").write_text("")
    settings = replace(load_settings(), upstream=url, priced_as=OPENAI_URL)
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi."}]})
    with launched(settings, ["agent"]) as launch, closing(HTTPConnection(urlsplit(launch.url).netloc)) as connection:
        path = urlsplit(launch.variables["OPENAI_BASE_URL"]).path + "/chat/completions"
        connection.request("POST", path, body, {"authorization": f"Bearer {API_KEY}"})
        connection.getresponse().read()
    workspace.provider.reset()


def test_fork_uses_recorded_url_only_with_recorded_key(workspace, monkeypatch):
    record_through_proxy(workspace, f"{workspace.provider.url}/own/v1")
    monkeypatch.setenv("OTHER_KEY", "other")
    with MockProvider() as other_provider:
        error = workspace.get_cli_error("fork", "--upstream", f"{other_provider.url}/own/v1", "--priced-as", OPENAI_URL)
        assert "is not sent to" in error
        assert "not with the key" in workspace.get_cli_error("fork", "--key-env", "OTHER_KEY")
        workspace.invoke_cli("export", "last", "-o", "trip.jsonl")
        assert workspace.provider.url not in (workspace.directory / "trip.jsonl").read_text()
        assert "no URL from a cassette" in workspace.get_cli_error("fork", "trip.jsonl", "--data", "elsewhere")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other_provider.url}/own/v1")
        assert workspace.invoke_cli_json("fork")["cost_usd"] > 0
        assert workspace.invoke_cli_json("fork", "--upstream", f"{workspace.provider.url}/own")["cost_usd"] > 0
        assert not other_provider.received_requests
    assert get_targets_and_keys(workspace.provider) == 2 * [("/own/v1/chat/completions", f"Bearer {API_KEY}")]


@pytest.mark.parametrize("url_template", CREDENTIAL_URL_TEMPLATES)
def test_fork_requires_upstream_when_recorded_url_had_credential(workspace, url_template):
    url = url_template.format(f"127.0.0.1:{workspace.provider.port}")
    record_through_proxy(workspace, url)
    error = workspace.get_cli_error("fork")
    assert "may be a credential" in error and "Hunter2" not in error
    assert workspace.invoke_cli_json("fork", "--upstream", url)["stopped"] == "end"


def test_live_replay_does_not_start_when_recorded_upstream_is_missing(workspace):
    record_through_proxy(workspace, workspace.provider.url)
    workspace.write_config()
    error = workspace.get_cli_error("replay", "last", "--on-miss", "live", "--", "never-started")
    assert "the same --upstream" in error


def test_ref_prefers_session_name_unless_file_is_cassette(workspace):
    workspace.record_trip_session("nightly")
    workspace.record_trip_session("other", options={"model": "gpt-4o"})
    (workspace.directory / "nightly").write_text("#!/bin/sh")
    assert workspace.invoke_cli_json("diff", "nightly", "other")["a"]["name"] == "nightly"
    workspace.invoke_cli("export", "other", "-o", "nightly")
    assert workspace.invoke_cli_json("diff", "nightly", "other")["a"]["name"] == "other"


def test_fork_never_sends_recorded_key_to_other_provider(workspace, monkeypatch):
    workspace.record_trip_session()
    monkeypatch.setenv("OTHER_KEY", "other")
    with MockProvider() as other_provider:
        assert "is not sent to" in workspace.get_cli_error("fork", "--upstream", other_provider.url)
        error = workspace.get_cli_error("fork", "--upstream", other_provider.url, "--priced-as", OPENAI_URL)
        assert "is not sent to" in error
        workspace.write_config(openai={"url": other_provider.url})
        assert "is not sent to" in workspace.get_cli_error("fork")
        assert not other_provider.received_requests
        workspace.invoke_cli_json("fork", "--upstream", f"{other_provider.url}/api/v4", "--key-env", "OTHER_KEY")
        workspace.write_config(openai={"url": other_provider.url, "key_env": "OTHER_KEY"})
        workspace.invoke_cli_json("fork")
    targets = [request.target for request in other_provider.received_requests]
    assert targets == ["/api/v4/chat/completions", "/v1/chat/completions"]
    assert {request.headers["authorization"] for request in other_provider.received_requests} == {"Bearer other"}


def test_fork_requires_key_unless_recording_used_none(workspace, monkeypatch):
    workspace.record_trip_session("keyed")
    workspace.record_trip_session(
        "signed", headers={"authorization": "AWS4-HMAC-SHA256 Credential=AKID/1/x", "x-amz-date": "1"}
    )
    workspace.record_trip_session("bare", headers={"authorization": ""})
    monkeypatch.delenv("SOME_KEY")
    assert "--key-env" in workspace.get_cli_error("fork", "keyed")
    assert "SigV4" in workspace.get_cli_error("fork", "signed")
    workspace.invoke_cli_json("fork", "bare")
    assert "authorization" not in workspace.provider.received_requests[0].headers


@pytest.mark.parametrize("identity", [{"options": {"user": "ann"}}, {"headers": {"x-agenttrace-user": "ann"}}])
def test_fork_is_charged_to_its_key_but_not_to_the_recorded_user(workspace, monkeypatch, identity):
    workspace.record_trip_session(**identity)
    monkeypatch.setenv("AGENTTRACE_LIMITS_DAILY_PER_USER_MAX_CALLS", "4")
    workspace.provider.enqueue_responses(*RECORDED_RESPONDERS)
    assert workspace.invoke_cli_json("fork", "trip", "--from", "1")["stopped"] == "end"
    with workspace.create_harness("later", limits={"daily_per_user": {"max_calls": 4}}) as harness:
        assert [harness.start_chat("Hi", **identity).add_reply("Hello").status for _ in range(2)] == [200, 400]
    assert [session["user"] for session in harness.list_sessions()] == ["ann", None, "ann"]
    assert len(harness.list_calls(user="ann")) == 5
    with workspace.create_harness("by key", limits={"daily_per_key": {"max_calls": 7}}) as harness:
        assert harness.start_chat("Hi").add_reply("Hello").status == 400
