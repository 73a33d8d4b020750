"""Histories are stored as changes to the previous call. Every reader must reconstruct them after any edit."""

import copy
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.context_growth import compute_context_growth
from agenttrace.recording.rows import content
from agenttrace.replay.cassette import import_cassette, write_cassette
from agenttrace.storage.payload import expand_slices
from agenttrace.storage.store import Store
from agenttrace.utils.sequences import count_common_prefix, encode_slices
from tests.support.harness import RecorderHarness, build_completion

string_lists = st.lists(st.sampled_from("abcde"), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(string_lists, string_lists, string_lists)
def test_encode_slices_round_trips_and_starts_with_common_prefix(prefix, old, new):
    old = prefix + old
    new = prefix + new
    prefix_length = max(size for size in range(min(len(old), len(new)) + 1) if old[:size] == new[:size])
    assert count_common_prefix(old, new) == prefix_length
    entries = encode_slices(new, old, str)
    assert expand_slices(entries, old, str) == new
    assert not prefix_length or entries[0] == (0, prefix_length)
    assert not {entry for entry in entries if isinstance(entry, str)} & set(old[prefix_length:])


def record_random_chats(harness, seed, step_count=40):
    """Record interleaved chats that branch, retry and edit their history. Return the request bodies by call id."""
    rng = random.Random(seed)
    sent_bodies = {}
    chats = [harness.start_chat(f"Task {index}", session="job") for index in range(2)]
    for step in range(step_count):
        chat = rng.choice(chats)
        messages = chat.messages = copy.deepcopy(chat.messages)
        match rng.randrange(8):
            case 0:
                chats.append(copy.copy(chat))
            case 1:
                del messages[2:4]
            case 2:
                messages[2:2] = copy.deepcopy(rng.choice(chats).messages[2:4])
            case 3 | 4:
                for message in messages:
                    message.pop("cache_control", None)
                messages[-1]["cache_control"] = {"type": "ephemeral"}
            case 5:
                exchange = harness.send_request(chat.body, b"{}", 500, session="job")
                sent_bodies[exchange.id] = copy.deepcopy(chat.body)
        body = copy.deepcopy(chat.body)
        exchange = chat.call_tool("read", f"Page {step}", _id=f"call_{step}", page=step)
        sent_bodies[exchange.id] = body
    return sent_bodies


@pytest.mark.parametrize("seed", range(2))
def test_readers_reconstruct_each_request_as_sent(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(content, "KEYFRAME_INTERVAL", 4)
    with RecorderHarness(tmp_path / "source") as harness:
        sent_bodies = record_random_chats(harness, seed)
    session_id = harness.list_sessions()[0]["id"]
    calls = CallLoader(harness.db).load_session_calls(session_id)
    assert {call.id: call.request.build_body() for call in calls} == sent_bodies
    for call_id, body in sent_bodies.items():
        assert CallLoader(harness.db).load_call(call_id).request.build_body() == body

    growth = {step["step"]: step for step in compute_context_growth(harness.db, session_id)}
    for call in calls:
        tokens = Counter()
        for block in call.context:
            tokens[block.role] += block.token_count
        assert {role: growth[call.step][role] for role in tokens} == tokens
        assert growth[call.step].keys() - tokens.keys() == {"step", "trace_id", "input_tokens"}

    write_cassette(Store(harness.settings), session_id, tmp_path / "job.jsonl", settings=harness.settings)
    lines = (tmp_path / "job.jsonl").read_text().splitlines()
    assert set(Counter(line for line in lines if line.startswith('{"sent":{"json"')).values()) == {1}
    with RecorderHarness(tmp_path / "destination") as importer:
        imported_id = import_cassette(Store(importer.settings), tmp_path / "job.jsonl", importer.settings)
    imported_calls = CallLoader(importer.db).load_session_calls(imported_id)
    assert {call.id: call.request.build_body() for call in imported_calls} == sent_bodies


def test_loader_shares_blocks_between_calls_of_one_history(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Read it all")
        for page in range(5):
            chat.call_tool("read", f"Page {page}", page=page)
    calls = CallLoader(harness.db).load_session_calls(harness.list_sessions()[0]["id"])
    assert len({id(block) for call in calls for block in call.history}) == len(calls[-1].history) == 10
    assert all(call.history is call.request.history and not call.artifact_names for call in calls)


def test_loader_reparses_entry_when_conversation_changes_dialect(tmp_path):
    question = {"role": "user", "content": [{"type": "text", "text": "Where is Oslo?"}]}
    later_messages = [
        question,
        {"role": "assistant", "content": "In Norway."},
        {"role": "user", "content": "And Bergen?"},
    ]
    with RecorderHarness(tmp_path) as harness:
        harness.send_request({"model": "m", "messages": [question]}, build_completion("In Norway."))
        exchange = harness.send_request({"model": "m", "messages": later_messages}, b"{}", path="/v1/messages")
    first, second = CallLoader(harness.db).load_session_calls(harness.list_sessions()[0]["id"])
    assert second.previous is first
    assert second.history[0] is not first.history[0]
    assert second.history == CallLoader(harness.db).load_call(exchange.id).history
    assert second.request.build_body()["messages"] == later_messages
