"""Admission control on a real engine and store, without sockets."""

import asyncio
import json
import sqlite3
import time

import pytest
from click.testing import CliRunner

from agenttrace.addons import limits as limits_addon
from agenttrace.cli import main
from agenttrace.domain.exchange import HttpExchange
from agenttrace.limits import budgets
from agenttrace.storage import lookups
from agenttrace.storage.backends import sqlite
from agenttrace.storage.store import DATABASE_FILE
from agenttrace.storage.tables import ledger
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.provider_payloads import build_chat_chunk, encode_sse
from tests.support.workspace import build_chat_request

# At the harness's default usage of 100 input and 10 output tokens, a call costs ten cents.
TEN_CENT_PRICES = {"models": [{"match": "gpt-4o-mini", "input": 0, "output": 10_000}]}
LOCAL_URL = "http://127.0.0.1:9/v1"


def send_question(harness, session="job", reply=None, status=200, body=None, **request):
    body = body or build_chat_request(f"Question {time.monotonic_ns()}?")
    return harness.send_request(body, reply or build_completion("Yes."), status, session=session, **request)


def collect_refusal_codes(harness, call_count, **request):
    return [send_question(harness, **request).refusal_code for _ in range(call_count)]


def resume_session(harness, ref="job"):
    harness.flush()
    result = CliRunner().invoke(main, ["resume", ref, "--data", harness.settings.data])
    assert result.exit_code == 0, result.output
    return result.output


def get_limit_events(harness):
    harness.flush()
    events = lookups.get_session_events(harness.db, lookups.resolve_ref(harness.db, "job")[0].id)
    return [event for event in events if event.type == "limit"]


def close_and_get_spend(harness):
    harness.close()
    session_id = lookups.resolve_ref(harness.db, "job")[0].id
    return ledger.get_balance(harness.db, ledger.build_session_budget_id(session_id)).spent


def start_admission(harness, session="job", **options):
    """Submit a call that may have to wait. Return its exchange and the task that awaits the decision."""
    body = json.dumps(build_chat_request(f"Question {time.monotonic_ns()}?", **options)).encode()
    exchange = HttpExchange("POST", "openai", "https://api.openai.com", "/v1/chat/completions", "", [], body, session)
    return exchange, harness.loop.create_task(harness.engine.handle_request(exchange))


def run_two_admission_batches(harness):
    """Send two free calls. Each is decided in one batch with all the waiting calls."""
    for _ in range(2):
        harness.send_request(b"", {}, path="/v1/models", method="GET")


@pytest.mark.parametrize("limits", [{"max_calls": 10}, {"max_tokens": 1100}, {"max_cost": 1}, {"max_cost": 0.95}])
def test_session_is_refused_when_cap_is_reached(tmp_path, limits):
    with RecorderHarness(tmp_path, limits=limits, prices=TEN_CENT_PRICES) as harness:
        assert collect_refusal_codes(harness, 12) == [None] * 10 + ["budget_exceeded"] * 2
        assert send_question(harness, "another").refusal_code is None
        assert {row["name"]: row["status"] for row in harness.list_sessions()}["job"] == "budget_exceeded"
        (stop_event,) = get_limit_events(harness)
        assert f"limits.{next(iter(limits))}" in stop_event.message and "agenttrace resume" in stop_event.message
        assert close_and_get_spend(harness).calls == 10


def test_zero_cap_stops_session_that_has_no_row_yet(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_calls": 0}) as harness:
        assert harness.start_request(build_chat_request(), session="job").refusal_code == "budget_exceeded"
        assert harness.db.query_value("SELECT stopped FROM sessions") == "budget_exceeded"


def test_spend_and_stops_persist_when_proxy_restarts_without_limits(tmp_path):
    for expected in ([None, None], [None, "budget_exceeded"]):
        with RecorderHarness(tmp_path, limits={"max_calls": 3}) as harness:
            assert collect_refusal_codes(harness, 2) == expected
    with RecorderHarness(tmp_path) as harness:
        assert (send_question(harness).refusal_code, send_question(harness, "another").refusal_code) == (
            "budget_exceeded",
            None,
        )
        resume_session(harness)
        assert collect_refusal_codes(harness, 5) == [None] * 5


@pytest.mark.parametrize("limits", [{"max_calls": 6}, {"daily_per_key": {"max_tokens": 660}}])
def test_recount_charges_calls_recorded_without_limits_once(tmp_path, limits, monkeypatch):
    monkeypatch.setattr(budgets, "RECOUNT_INTERVAL_SECONDS", 0)
    for settings, call_count in (({}, 2), (limits, 1), ({}, 1)):
        with RecorderHarness(tmp_path, limits=settings) as harness:
            assert collect_refusal_codes(harness, call_count) == [None] * call_count
    with RecorderHarness(tmp_path, limits=limits) as harness:
        assert collect_refusal_codes(harness, 3) == [None, None, "budget_exceeded"]


def test_resume_resets_budget_and_restores_statuses(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_calls": 2}) as harness:
        chat = harness.start_chat("Read both.", session="job")
        chat.call_tool("read", "one", path="a")
        chat.call_tool("read", "two", path="b")
        assert send_question(harness, body=chat.body).refusal_code == "budget_exceeded"
        assert [trace["status"] for trace in harness.list_traces()] == ["budget_exceeded"]
        assert "count from zero" in resume_session(harness)
        assert "is not stopped" in resume_session(harness)
        assert chat.add_reply("Both are read.").refusal_code is None
        assert [row["status"] for row in harness.list_traces() + harness.list_sessions()] == ["completed", "completed"]
    with RecorderHarness(tmp_path, limits={"max_calls": 2}) as harness:
        assert collect_refusal_codes(harness, 2) == [None, "budget_exceeded"]
        assert [event.kind for event in get_limit_events(harness)] == ["budget_exceeded", "resumed", "budget_exceeded"]


def test_loop_stops_session_and_count_restarts_after_resume(tmp_path):
    def loop_until_refused(chat):
        for call_count in range(10):
            completion = build_completion(build_tool_call("make"))
            if refusal := harness.send_request(chat.body, completion, session="job").refusal_code:
                return call_count, refusal
            chat.messages.append(completion["choices"][0]["message"])
            chat.add_tool_results("Error: no rule to make target")
        return None

    with RecorderHarness(tmp_path, limits={"stop_loops": True}) as harness:
        chat = harness.start_chat("Build it.")
        assert loop_until_refused(chat) == (3, "loop_detected")
        assert send_question(harness).refusal_code == "loop_detected"
        assert harness.list_sessions()[0]["status"] == "loop_detected"
        resume_session(harness)
        assert harness.list_traces()[0]["status"] == "failed"
        assert loop_until_refused(chat) == (3, "loop_detected")


def test_daily_caps_span_sessions_but_not_owners_or_days(tmp_path):
    limits = {"daily_per_key": {"max_calls": 3}, "daily_per_user": {"max_cost": 0.2}}
    ann_options = {"headers": {"x-agenttrace-user": "ann"}}
    with RecorderHarness(tmp_path, limits=limits, prices=TEN_CENT_PRICES) as harness:
        yesterday = time.time() - ledger.SECONDS_PER_DAY
        assert collect_refusal_codes(harness, 2, session=None, started_at=yesterday, **ann_options) == [None, None]
        codes = [send_question(harness, name, **ann_options).refusal_code for name in ("a", "b", "job")]
        assert codes == [None, None, "budget_exceeded"]
        assert "limits.daily_per_user.max_cost" in get_limit_events(harness)[0].message
        assert collect_refusal_codes(harness, 2, session=None) == [None, "budget_exceeded"]
        assert send_question(harness, None, key="sk-other-0123456789abcdefghijkl").refusal_code is None
        assert "daily cap of its user still applies" in resume_session(harness)
        assert send_question(harness, **ann_options).refusal_code == "budget_exceeded"


def test_free_calls_are_not_charged(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_calls": 1, "max_cost": 1}) as harness:
        for method, path in (("GET", "/v1/models"), ("POST", "/v1/messages/count_tokens"), ("POST", "/v1/files")):
            assert send_question(harness, body={"purpose": "batch"}, method=method, path=path).refusal_code is None
        assert collect_refusal_codes(harness, 2) == [None, "budget_exceeded"]


def test_charge_is_estimated_when_usage_is_not_reported(tmp_path):
    def measure_charge(directory_name, end_call):
        with RecorderHarness(tmp_path / directory_name, limits={"max_cost": 9}) as harness:
            end_call(harness, harness.start_request(build_chat_request("word " * 400), session="job"))
            return close_and_get_spend(harness)

    def disconnect_client(harness, exchange):
        exchange.mark_interrupted("client", "The client disconnected.")
        harness.engine.on_exchange_ended(exchange)

    def fail_call(harness, exchange):
        harness.finish_request(exchange, {"error": "no"}, 500)

    def stream_without_usage(harness, exchange):
        harness.finish_request(exchange, encode_sse(build_chat_chunk({"content": "word " * 400}, "stop")))

    assert measure_charge("failed", fail_call) == (1, 0, 0)
    streamed = measure_charge("stream", stream_without_usage)
    assert 900 < streamed.tokens < 1100 and streamed.cost > 0
    abandoned = measure_charge("left", disconnect_client)
    assert 450 < abandoned.tokens < 550 and 0 < abandoned.cost < streamed.cost


def test_cost_cap_refuses_unpriced_call_without_stopping_session(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_cost": 1}) as harness:
        assert send_question(harness, priced_as=LOCAL_URL).refusal_code == "budget_exceeded"
        image_request = send_question(harness, body={"prompt": "A cat."}, path="/v1/images/generations")
        assert image_request.refusal_code == "budget_exceeded"
        handshake = send_question(harness, path="/v1/realtime", method="GET", headers={"sec-websocket-key": "x"})
        assert handshake.refusal_code
        assert send_question(harness).refusal_code is None
        assert "gpt-4o-mini has no price" in get_limit_events(harness)[0].message
        assert "prices.models" in get_limit_events(harness)[0].message
    with RecorderHarness(tmp_path, limits={"max_tokens": 1000}) as harness:
        assert send_question(harness, priced_as=LOCAL_URL).refusal_code is None


def test_cost_cap_admits_unlisted_model_while_provider_reports_cost(tmp_path):
    reply_with_cost = build_completion(
        "Yes.", model="new", usage={"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.5}
    )
    with RecorderHarness(tmp_path) as harness:
        send_question(harness, None, reply_with_cost, priced_as=LOCAL_URL)
    with RecorderHarness(tmp_path, limits={"max_cost": 1}) as harness:
        for url in ("https://openrouter.ai/api/v1", LOCAL_URL):
            request_options = {"session": url, "body": build_chat_request(model="new"), "priced_as": url}
            codes = collect_refusal_codes(harness, 3, reply=reply_with_cost, **request_options)
            assert codes == [None, None, "budget_exceeded"]
        request_options["session"] = "job"
        reply_without_cost = build_completion("Yes.", model="new")
        assert send_question(harness, reply=reply_without_cost, **request_options).refusal_code is None
        assert send_question(harness, reply=reply_with_cost, **request_options).refusal_code == "budget_exceeded"


def test_call_waits_for_calls_in_flight_and_disconnect_removes_it_from_queue(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_cost": 0.2}, prices=TEN_CENT_PRICES) as harness:
        first = harness.start_request(build_chat_request(), session="job")
        abandoned_exchange, abandoned_task = start_admission(harness)
        second, second_task = start_admission(harness)
        third, third_task = start_admission(harness)
        run_two_admission_batches(harness)
        assert not (abandoned_task.done() or second_task.done() or third_task.done())
        abandoned_task.cancel()
        abandoned_exchange.mark_interrupted("client", "The client disconnected.")
        harness.engine.on_exchange_ended(abandoned_exchange)
        harness.finish_request(first, build_completion("Yes."))
        assert harness.loop.run_until_complete(second_task) is None
        run_two_admission_batches(harness)
        assert not third_task.done()
        harness.finish_request(second, build_completion("Yes."))
        assert harness.loop.run_until_complete(third_task).status == 400
        harness.finish_request(third)
        assert close_and_get_spend(harness) == (2, 220, pytest.approx(0.2))
        assert harness.get_call_row(abandoned_exchange)["cost_usd"] == 0
        assert harness.list_sessions()[0]["unpriced_calls"] == 0


def test_call_is_not_charged_when_disconnect_is_reported_after_admission(tmp_path, monkeypatch):
    monkeypatch.setattr("agenttrace.domain.exchange._RELEASE_GRACE_SECONDS", 60)
    with RecorderHarness(tmp_path, limits={"max_cost": 0.2}, prices=TEN_CENT_PRICES) as harness:
        first = harness.start_request(build_chat_request(), session="job")
        abandoned_exchange, task = start_admission(harness)
        run_two_admission_batches(harness)
        harness.finish_request(first, build_completion("Yes."))
        assert harness.loop.run_until_complete(task) is None
        abandoned_exchange.mark_interrupted("client", "The client disconnected.")
        harness.engine.on_exchange_ended(abandoned_exchange)
        assert (close_and_get_spend(harness).calls, harness.get_call_row(abandoned_exchange)["cost_usd"]) == (1, 0)


def test_proxy_without_limits_enforces_stop_by_another_proxy(tmp_path, monkeypatch):
    monkeypatch.setattr(limits_addon, "_STOP_POLL_INTERVAL_SECONDS", 0)
    with RecorderHarness(tmp_path) as unlimited_harness:
        with RecorderHarness(tmp_path, limits={"max_calls": 0}) as harness:
            send_question(harness)
        send_question(unlimited_harness, "another")
        unlimited_harness.flush()
        assert send_question(unlimited_harness).refusal_code == "budget_exceeded"


@pytest.mark.parametrize(
    ("options", "admitted_count"),
    [
        ({"max_tokens": 10}, 5),
        ({"max_tokens": 10, "n": 2}, 3),
        ({"max_tokens": 10, "generationConfig": {"candidateCount": 2}}, 3),
        ({"max_tokens": 10, "generation_config": {"candidate_count": 2}}, 3),
        ({}, 1),
    ],
)
def test_concurrent_calls_are_admitted_while_their_bounds_fit(tmp_path, options, admitted_count):
    with RecorderHarness(tmp_path, limits={"max_cost": 0.5}, prices=TEN_CENT_PRICES) as harness:
        tasks = [start_admission(harness, **options)[1] for _ in range(6)]
        run_two_admission_batches(harness)
        assert [task.done() for task in tasks] == [True] * admitted_count + [False] * (6 - admitted_count)
        for task in tasks:
            task.cancel()
        harness.loop.run_until_complete(asyncio.wait(tasks))


def test_reservation_of_killed_process_expires_and_counts_as_call(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_cost": 1}) as harness:
        send_question(harness)
    budget_id = ledger.build_session_budget_id(harness.list_sessions()[0]["id"])
    ledger.add_reservation(harness.db, budget_id, "call", "killed", ledger.Spend(1, 0, 5.0))
    harness.db.execute("UPDATE reservations SET expires_at = expires_at - ?", [ledger.LEASE_SECONDS + 1])
    with RecorderHarness(tmp_path, limits={"max_cost": 1}) as harness:
        assert send_question(harness).refusal_code is None
        assert close_and_get_spend(harness).calls == 3


@pytest.mark.sqlite_only
def test_call_is_refused_without_stopping_session_when_store_is_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_SECONDS", 0.2)
    with RecorderHarness(tmp_path, limits={"max_calls": 2}) as harness:
        connection = sqlite3.connect(tmp_path / DATABASE_FILE, isolation_level=None)
        connection.execute("BEGIN IMMEDIATE")
        exchange = harness.start_request(build_chat_request(), session="job")
        connection.close()
        assert harness.finish_request(exchange).refusal_code == "budget_exceeded"
        assert any("limits cannot be checked" in text for text in harness.log_messages)
        assert send_question(harness).refusal_code is None


def test_refusal_of_unpriced_call_names_the_remedy(tmp_path):
    with RecorderHarness(tmp_path, limits={"max_cost": 1}) as harness:
        error = json.loads(harness.send_request(build_chat_request(model="house")).chunks[0])["error"]
    assert error["code"] == "budget_exceeded"
    assert "prices.models" in error["message"] and "stopped" not in error["message"]
