"""Lazy loading and prefetching in the index of a large recording."""

from agenttrace.replay.matching import index
from tests.support.harness import build_completion
from tests.support.replay import build_chat_body, get_reply_text, record_exchanges, start_replay

RECORDED_SYSTEM_TEXT = "Today is 2026-03-01."
REPLAYED_SYSTEM_TEXT = "Today is 2026-11-20."


def record_prompts(data_directory, prompts):
    """Record one call per prompt, with the prompt as its reply."""
    exchanges = [(build_chat_body(prompt, RECORDED_SYSTEM_TEXT), build_completion(prompt)) for prompt in prompts]
    return record_exchanges(data_directory, *exchanges)


def count_loaded_calls(harness):
    return len(harness.engine._replay._matcher._index._entries_by_id)


def test_index_loads_only_needed_calls_and_finds_nearest_when_recording_is_large(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAX_EAGERLY_LOADED_CALLS", 10)
    monkeypatch.setattr(index, "_MAX_FULLY_RANKED_CALLS", 10)
    preamble = "Answer from the handbook. " * 6
    prompts = [f"Where is order {number} of shop {number * 7}?" for number in range(150)]
    prompts += [f"{preamble}{number}!" for number in range(80)]
    call_ids = {call["text"]: call["id"] for call in record_prompts(tmp_path, prompts).list_calls()}
    with start_replay(tmp_path) as harness:
        assert get_reply_text(harness.send_request(build_chat_body(prompts[140], REPLAYED_SYSTEM_TEXT))) == prompts[140]
        assert count_loaded_calls(harness) == 1
        for prompt in (prompts[131][:-1] + " now?", "And w" + prompts[122][1:], prompts[225] + " Thanks"):
            harness.send_request(build_chat_body(prompt, RECORDED_SYSTEM_TEXT))
    nearest_ids = [miss.recorded_id for miss in harness.run_summary.replay.misses]
    assert nearest_ids == [call_ids[prompts[prompt_index]] for prompt_index in (131, 122, 225)]


def test_index_prefetches_calls_when_large_recording_is_replayed_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAX_EAGERLY_LOADED_CALLS", 10)
    monkeypatch.setattr(index, "_MAX_PREFETCHED_CALLS", 5)
    prompts = [f"Where is order {number}?" for number in range(20)]
    record_prompts(tmp_path, prompts)
    loaded_counts = []
    with start_replay(tmp_path) as harness:
        for prompt in prompts:
            assert get_reply_text(harness.send_request(build_chat_body(prompt, REPLAYED_SYSTEM_TEXT))) == prompt
            loaded_counts.append(count_loaded_calls(harness))
    assert loaded_counts == [1, *[7] * 6, *[13] * 6, *[19] * 6, 20]
