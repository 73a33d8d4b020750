"""The recorder's interface to other threads, including after its threads have crashed."""

import asyncio
import json
import threading

import pytest

from agenttrace.enums import ProxyMode
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.pipeline import Pipeline
from agenttrace.recording.recorder import RecorderStoppedError
from agenttrace.storage import lookups
from agenttrace.storage.rows import CallRow, SpanRow
from agenttrace.storage.writing.writer import StoreWriter
from tests.support.harness import API_KEY, RecorderHarness, build_completion, build_tool_call
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS
from tests.support.replay import build_chat_body, record_exchanges, start_replay


def raise_with_secret(*arguments):
    raise RuntimeError(API_KEY)


def test_submit_runs_on_the_recorder_thread_after_ended_calls(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("Hello").add_reply("Hi")
        recorder = harness.engine.recorder
        result = harness.run_on_recorder(lambda _: (threading.current_thread().name, recorder.get_health().call_count))
    assert result == ("agenttrace-recorder", 1)


def test_submit_propagates_the_exception_and_the_thread_survives(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        with pytest.raises(ZeroDivisionError):
            harness.run_on_recorder(lambda context: 1 / 0)
        assert harness.run_on_recorder(lambda context: 7) == 7


def test_wait_until_flushed_raises_after_stop(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        pass
    with pytest.raises(RecorderStoppedError):
        harness.engine.recorder.wait_until_flushed()


def test_recorder_crash_releases_every_caller_and_is_logged_and_counted(tmp_path, monkeypatch, capsys):
    is_processing = threading.Event()
    may_crash = threading.Event()

    def crash_when_released(self, exchanges):
        is_processing.set()
        may_crash.wait(WAIT_TIMEOUT_SECONDS)
        raise_with_secret()

    async def submit_around_the_crash(recorder):
        dequeued = recorder.submit(lambda context: None)
        assert is_processing.wait(WAIT_TIMEOUT_SECONDS)
        queued = recorder.submit(lambda context: None)
        may_crash.set()
        errors = await asyncio.gather(dequeued, queued, return_exceptions=True)
        return errors + await asyncio.gather(recorder.submit(lambda context: None), return_exceptions=True)

    with RecorderHarness(tmp_path) as harness:
        with monkeypatch.context() as patch:
            patch.setattr("agenttrace.utils.restarts.MAX_RESTART_COUNT", 0)
            patch.setattr(Pipeline, "process_batch", crash_when_released)
            harness.start_chat("Lost").add_reply("One")
            errors = asyncio.run(submit_around_the_crash(harness.engine.recorder))
        assert list(map(type, errors)) == [RecorderStoppedError] * 3
        with pytest.raises(RecorderStoppedError):
            harness.flush()
        assert harness.engine.get_health()["problem"] == "The recorder has stopped."
        assert harness.start_chat("Recorded at exit").add_reply("Two").status == 200
    assert (harness.run_summary.calls, harness.run_summary.lost_count) == (1, 1)
    output = capsys.readouterr().err
    assert "The recorder stopped with RuntimeError" in output and "in RecorderWorker.drain_queue" in output
    assert API_KEY not in output


@pytest.mark.parametrize(
    ("options", "refusal_code"),
    [({"limits": {"max_calls": 9}}, "budget_exceeded"), ({"replay": "last"}, "replay_miss")],
)
def test_limits_and_replay_fail_closed_after_a_recorder_crash(tmp_path, monkeypatch, options, refusal_code):
    record_exchanges(tmp_path, (build_chat_body("Hello"), build_completion("Hi")))
    monkeypatch.setattr("agenttrace.recording.worker.RecorderWorker.run_once", raise_with_secret)
    with RecorderHarness(tmp_path, **options) as harness:
        assert harness.send_request(build_chat_body("Hello")).refusal_code == refusal_code


def test_writer_crash_releases_every_caller_and_is_logged_and_counted(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(StoreWriter, "_commit_units", raise_with_secret)
    with RecorderHarness(tmp_path) as harness:
        for index in range(2):
            harness.start_chat(f"Question {index}").add_reply("Answer")
            harness.flush()
        assert harness.engine.get_health()["problem"] == "The writer has stopped."
    assert harness.run_summary.lost_count == 2
    output = capsys.readouterr().err
    assert "The writer stopped with RuntimeError" in output and API_KEY not in output


def test_call_keeps_its_predecessor_when_continued_before_its_stream_ends(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Weather?")
        tool_call = build_tool_call("weather")
        first = chat.call_tool("locate", "Oslo")
        second = harness.start_request(chat.body)
        second.start_response(200, [])
        delta = {"choices": [{"index": 0, "delta": {"tool_calls": [tool_call]}, "finish_reason": "tool_calls"}]}
        second.add_chunk(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps(delta).encode())
        chat.messages.append({"role": "assistant", "tool_calls": [tool_call]})
        chat.add_tool_results("sunny")
        del chat.messages[2:4]  # Without the first reply, only the open stream can be the predecessor.
        third = chat.add_reply("Sunny.")
        harness.flush()
        harness.finish_request(second)
    first_row, second_row = (lookups.get_row_by_id(harness.db, CallRow, exchange.id) for exchange in (first, second))
    assert second_row.previous_id == first.id
    assert lookups.get_row_by_id(harness.db, SpanRow, second_row.span_id).parent_id == first_row.span_id
    loaded = CallLoader(harness.db).load_call(third.id)
    assert (loaded.previous_id, len(loaded.history)) == (second.id, 4)


@pytest.mark.parametrize(
    ("on_miss", "expected_modes"),
    [("refuse", [ProxyMode.REPLAY] * 2), ("live", [ProxyMode.REPLAY_UNTIL_LIVE, ProxyMode.LIVE_AFTER_REPLAY])],
)
def test_engine_mode_changes_after_replay_miss_only_when_going_live(tmp_path, on_miss, expected_modes):
    recording_harness = record_exchanges(tmp_path, (build_chat_body("Hello"), build_completion("Hi")))
    assert recording_harness.engine.mode == ProxyMode.RECORD
    with start_replay(tmp_path, on_miss=on_miss) as harness:
        initial_mode = harness.engine.mode
        harness.send_request(build_chat_body("Something else"), build_completion("Yes"))
        assert [initial_mode, harness.engine.mode] == expected_modes
