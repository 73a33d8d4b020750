"""Ordering, linking and durations when the system clock steps back."""

import time

import pytest

from agenttrace.recording.run_info import RunInfo
from agenttrace.storage import lookups
from agenttrace.utils import clock
from tests.support.harness import RecorderHarness, build_completion
from tests.support.streamed_conversations import StreamedConversation

HOUR_SECONDS = 3600


@pytest.fixture
def shift_clock(monkeypatch):
    offsets = []
    read_system_clock = time.time
    monkeypatch.setattr(time, "time", lambda: read_system_clock() + sum(offsets))
    yield offsets.append
    clock.reset_clock()


@pytest.mark.parametrize("run_info", [RunInfo("nightly", []), None])
def test_last_is_latest_recording_when_clock_steps_back_between_processes(
    tmp_path, store_settings, shift_clock, run_info
):
    for hours in (0, -2, -1, 1, 5, -1):
        shift_clock(hours * HOUR_SECONDS)
        with RecorderHarness(tmp_path, run_info, **store_settings) as harness:
            exchange = harness.start_chat("Hi").add_reply("Hello")
        for ref in ("last", "nightly") if run_info else ("last",):
            assert lookups.resolve_ref(harness.db, ref)[0].id == harness.get_call_row(exchange)["session_id"]


def test_steps_retries_and_durations_are_right_when_clock_steps_back_during_run(tmp_path, shift_clock):
    with RecorderHarness(tmp_path, RunInfo("run", [])) as harness:
        chat = harness.start_chat("Go.")
        chat.call_tool("look", "seen")
        shift_clock(-HOUR_SECONDS)
        harness.send_request(chat.body, {"error": {"message": "Overloaded"}}, 503)
        shift_clock(-HOUR_SECONDS)
        exchange = harness.start_request(chat.body)
        shift_clock(-HOUR_SECONDS)
        harness.finish_request(exchange, build_completion("Done."))
    calls = harness.list_calls()
    assert [(call["step"], call["attempt"]) for call in calls] == [(1, 1), (2, 1), (2, 2)]
    assert all(0 <= call["latency_ms"] < HOUR_SECONDS * 100 for call in calls)
    (session,) = harness.list_sessions()
    assert session["status"] == "completed" and 0 < session["duration_s"] < HOUR_SECONDS / 10


def test_proxy_returns_to_system_clock_after_pause(tmp_path, shift_clock):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("First").add_reply("Hello")
        shift_clock(-HOUR_SECONDS)
        harness.start_chat("Second").add_reply("Hello")
        harness.flush()
        shift_clock(120)
        row = harness.get_call_row(harness.start_chat("Third").add_reply("Hello"))
        assert row["started_at"] <= time.time()
        assert lookups.resolve_ref(harness.db, "last")[0].id == row["session_id"]


def test_conversation_continues_in_order_when_clock_steps_back_across_restart(tmp_path, shift_clock):
    conversation = StreamedConversation("conversation", "Go.")
    call_ids = []
    for _ in range(2):
        with RecorderHarness(tmp_path) as harness:
            for _ in range(3):
                body = conversation.body
                stream = conversation.add_tool_step(f"part {len(call_ids)}")
                call_ids.append(harness.send_request(body, stream, path=conversation.path).id)
        shift_clock(-HOUR_SECONDS)
    with RecorderHarness(tmp_path) as harness:
        harness.send_request(conversation.body, {"error": {"message": "Invalid"}}, 400, path=conversation.path)
    calls = sorted(harness.list_calls(), key=lambda call: call["step"])
    assert [call["previous_id"] for call in calls] == [None, *call_ids]
    assert [trace["status"] for trace in harness.list_traces()] == ["failed"]
