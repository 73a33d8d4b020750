"""`ReplayAddon`: going live, and recorded timing."""

import asyncio

import pytest

from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.run_info import RunInfo
from agenttrace.replay.matching.matcher import ReplayMatcher
from tests.support.harness import RecorderHarness, build_completion
from tests.support.provider_payloads import STREAMS_BY_DIALECT
from tests.support.replay import build_chat_body, get_reply_text, record_exchanges, start_replay

PROMPTS = "one", "two", "three"


@pytest.fixture
def recorded_session_id(tmp_path):
    """Record a session in which the reply to each of `PROMPTS` is the prompt itself."""
    exchanges = [(build_chat_body(prompt), build_completion(prompt)) for prompt in PROMPTS]
    return record_exchanges(tmp_path, *exchanges).engine.session_id


def send_prompts(harness, *prompts):
    """Return the reply to each prompt: the recorded text, "live" if it was forwarded, or None if it was refused."""
    live_reply = build_completion("live")
    return [get_reply_text(harness.send_request(build_chat_body(prompt), live_reply)) for prompt in prompts]


def test_replay_goes_live_at_first_miss_and_stays_live(tmp_path, recorded_session_id):
    with start_replay(tmp_path, on_miss="live") as harness:
        assert not harness.engine.mode.is_live
        assert send_prompts(harness, "one", "changed", "three") == ["one", "live", "live"]
        assert harness.engine.mode.is_live
    session = harness.run_summary.session
    assert (session["source"], session["origin_id"], session["forked_at"]) == ("fork", recorded_session_id, 2)
    calls = harness.list_calls(session_id=session["id"])
    assert [(call["source"], call["cost_usd"] > 0) for call in calls] == [("replay", False), *[("live", True)] * 2]
    assert not harness.run_summary.failed


def test_replay_goes_live_at_from_step_and_refuses_earlier_miss(tmp_path, recorded_session_id):
    with start_replay(tmp_path, from_step=3) as harness:
        assert send_prompts(harness, "changed", "one", "three", "two") == [None, "one", "live", "live"]


def test_replay_applies_limits_to_live_calls(tmp_path, recorded_session_id):
    with start_replay(tmp_path, limits={"max_calls": 2}, from_step=1) as harness:
        assert send_prompts(harness, *PROMPTS) == ["live", "live", None]
    assert harness.run_summary.refusal_counts == {"budget_exceeded": 1}


def test_replay_does_not_go_live_when_matcher_raises(tmp_path, recorded_session_id, monkeypatch):
    monkeypatch.setattr(ReplayMatcher, "find_match", lambda *_: 1 / 0)
    with start_replay(tmp_path, on_miss="live") as harness:
        assert send_prompts(harness, "one") == [None]
        assert not harness.engine.mode.is_live


def test_replay_uses_recorded_chunk_timing_when_paced(tmp_path):
    stream = STREAMS_BY_DIALECT["openai-chat"]
    chunks = [stream[:200], stream[200:]]
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        recorded = harness.start_request(build_chat_body("Go"))
        recorded.start_response(200, [])
        recorded.chunks = chunks
        recorded.chunk_times = [recorded.started_at + 0.5, recorded.started_at + 2]
        harness.engine.on_exchange_ended(recorded)
    with start_replay(tmp_path, pace=True) as harness:
        exchange = HttpExchange("POST", "openai", "", recorded.path, "", [], recorded.body)
        response = asyncio.run(harness.engine.handle_request(exchange))
    assert (response.chunks, response.delays) == (chunks, [0.5, 2])
