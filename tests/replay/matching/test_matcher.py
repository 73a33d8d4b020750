"""Matching of requests to recorded calls: order, reporting, masked values and concurrency."""

import json
import tempfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.errors import AgentTraceError
from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.replay import (
    build_chat_body,
    build_tool_messages,
    get_reply_message,
    get_reply_text,
    record_exchanges,
    start_replay,
)

# A working directory and a date.
RECORDED_ENVIRONMENT = "/srv/old", "2026-03-01"
CHANGED_ENVIRONMENT = "/opt/new", "2026-11-20"

deterministic = settings(derandomize=True, deadline=None, max_examples=8, database=None)


def test_equal_requests_receive_each_recorded_response_once_in_order(tmp_path):
    responses = [(429, b'{"error": {"message": "Slow down"}}'), (200, b' {"choices" : []}\n'), (200, b"{}")]
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        for status, body in responses:
            harness.send_request(build_chat_body("Go"), body, status)
    reformatted_request = json.dumps(build_chat_body("Go", user="other"), indent=1).encode()
    with start_replay(tmp_path) as harness:
        exchanges = [harness.send_request(reformatted_request, key="none") for _ in range(4)]
    assert [(exchange.status, b"".join(exchange.chunks)) for exchange in exchanges[:3]] == responses
    assert exchanges[3].refusal_code == "replay_miss"
    assert "recorded 3 times" in harness.run_summary.replay.misses[0].message
    assert harness.run_summary.failed


def test_replay_creates_zero_cost_session_with_report(tmp_path):
    exchanges = [(build_chat_body(prompt), build_completion(prompt)) for prompt in ("one", "two", "three")]
    recording = record_exchanges(tmp_path, *exchanges)
    recorded_id = recording.engine.session_id
    with start_replay(tmp_path) as harness:
        replies = [get_reply_text(harness.send_request(build_chat_body(prompt))) for prompt in ("three", "one", "four")]
    assert replies == ["three", "one", None]
    summary = harness.run_summary
    session = summary.session
    assert (session["source"], session["origin_id"], session["cost_usd"]) == ("replay", recorded_id, 0)
    assert summary.replay.saved_usd == pytest.approx(recording.run_summary.session["cost_usd"] * 2 / 3)
    assert summary.messages[0].startswith(
        "Replayed 2 calls: 2 exact, 0 equivalent, 1 missed, 1 recorded but unused (step 2). Saved $0.0000"
    )
    with start_replay(tmp_path) as harness:
        assert harness.engine.replay_source.session_id == recorded_id


def test_replay_raises_with_reason_when_session_has_no_content(tmp_path):
    harness = record_exchanges(tmp_path, (build_chat_body("Go"), build_completion("x")))
    harness.db.execute("UPDATE sessions SET kept = 'metadata'")
    with pytest.raises(AgentTraceError, match="content: metadata"):
        start_replay(tmp_path)


def test_replay_restores_masked_values_from_request_or_sealed_values(tmp_path):
    request = build_chat_body("I am ann@gmail.com")
    reply_text = "ann@gmail.com, ask bob@gmail.com"
    for seal, expected in ((True, reply_text), (False, None)):
        record_exchanges(tmp_path, (request, build_completion(reply_text)), settings={"privacy": {"seal": seal}})
        with start_replay(tmp_path) as harness:
            assert get_reply_text(harness.send_request(request)) == expected


def simulate_agent(prompt, step_count, directory, date):
    """Yield each request of an agent, and receive the reply's message through `send`."""
    messages = build_chat_body(prompt, f"Working directory: {directory}\nToday's date is {date}.")["messages"]
    for _ in range(step_count):
        reply = yield {"model": "gpt-4o-mini", "messages": messages}
        (tool_call,) = reply["tool_calls"]
        path = json.loads(tool_call["function"]["arguments"])["path"]
        assert path.startswith(directory + "/")
        messages = [*messages, reply, {"role": "tool", "tool_call_id": tool_call["id"], "content": f"{path} on {date}"}]


def run_agents_interleaved(harness, prompts, environment, random, live_directory):
    """Run one agent per prompt, in random order. Replies that are not replayed refer to `live_directory`."""
    agents = [simulate_agent(prompt, len(prompt), *environment) for prompt in prompts]
    pending_requests = {agent: next(agent) for agent in agents}
    while pending_requests:
        agent = random.choice(list(pending_requests))
        live_reply = build_completion(build_tool_call("read", path=f"{live_directory}/{random.random()}"))
        reply = get_reply_message(harness.send_request(pending_requests.pop(agent), live_reply))
        assert reply
        with suppress(StopIteration):
            pending_requests[agent] = agent.send(reply)


@deterministic
@given(st.lists(st.sampled_from(["Go", "Stop", "Go on"]), min_size=1, max_size=5), st.booleans(), st.randoms())
def test_replay_uses_every_call_under_any_interleaving(prompts, is_environment_changed, random):
    with tempfile.TemporaryDirectory() as data_directory:
        with RecorderHarness(data_directory, RunInfo()) as harness:
            run_agents_interleaved(harness, prompts, RECORDED_ENVIRONMENT, random, RECORDED_ENVIRONMENT[0])
        environment = CHANGED_ENVIRONMENT if is_environment_changed else RECORDED_ENVIRONMENT
        with start_replay(data_directory) as harness:
            run_agents_interleaved(harness, prompts, environment, random, "/never")
    report = harness.run_summary.replay
    assert (report.misses, report.unused_steps) == ([], [])


RECORDED_WORDS = ["Today is", "2026-03-01", "cwd:", "/srv/old", "\n", "ann@gmail.com", "PID 4312", "Wall time: 1"]
REPLACEMENT_WORDS = [
    *("Book", "/srv/old", "/opt/new", "2026-03-01", "2026-11-20", "Today is", "cwd:", "PID 4312", "PID 5120"),
    *("ann@gmail.com", "bob@gmail.com", "Wall time: 1", "Wall time: 2", "<system-reminder>", "\n", ""),
]


def build_words_body(words, environment):
    system = "cwd: {}\nToday is {}".format(*environment)
    return build_chat_body(" ".join(words), system, *build_tool_messages("look", "ok"))


@pytest.fixture(scope="module")
def words_harness(tmp_path_factory):
    """A replay of one request with `RECORDED_WORDS`. Teardown verifies that those words, unedited, do match."""
    data_directory = tmp_path_factory.mktemp("data")
    record_exchanges(data_directory, (build_words_body(RECORDED_WORDS, RECORDED_ENVIRONMENT), build_completion("x")))
    with start_replay(data_directory) as harness:
        yield harness
        assert harness.send_request(build_words_body(RECORDED_WORDS, CHANGED_ENVIRONMENT)).status == 200


@settings(deterministic, max_examples=100)
@given(
    st.dictionaries(
        st.integers(0, len(RECORDED_WORDS) - 1), st.sampled_from(REPLACEMENT_WORDS) | st.text(max_size=4), min_size=1
    )
)
def test_replay_misses_when_user_text_changes(words_harness, edits):
    words = [edits.get(index, word) for index, word in enumerate(RECORDED_WORDS)]
    if " ".join(words) != " ".join(RECORDED_WORDS):
        assert words_harness.send_request(build_words_body(words, CHANGED_ENVIRONMENT)).refusal_code == "replay_miss"
