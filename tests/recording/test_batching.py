"""How ended exchanges are divided into batches, and that batching does not change what is stored."""

from collections import deque

from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.batching import take_batch
from agenttrace.recording.stages import writing
from tests.support.harness import RecorderHarness, build_completion, build_tool_call


def build_exchange(started_at, responded_at, body_bytes=10):
    return HttpExchange("POST", "", "", "", "", [], bytes(body_bytes), started_at=started_at, responded_at=responded_at)


def compute_batch_sizes(*exchanges):
    ended = deque(exchanges)
    return [len(batch) for batch in iter(lambda: take_batch(ended), [])]


def send_concurrently(harness, chats, replies):
    """Open a request for every chat before any of them is answered, and return the exchanges."""
    exchanges = [harness.start_request(chat.body) for chat in chats]
    for chat, exchange, reply in zip(chats, exchanges, replies, strict=True):
        chat.messages.append(reply["choices"][0]["message"])
        harness.finish_request(exchange, reply)
    return exchanges


def test_take_batch_splits_at_possible_successor_and_at_size_limit():
    assert compute_batch_sizes(*[build_exchange(*times) for times in ((1, 5), (2, 4), (3, 9), (4, 9))]) == [3, 1]
    # The second may be a retry of the first.
    assert compute_batch_sizes(build_exchange(1, None), build_exchange(2, 3)) == [1, 1]
    assert compute_batch_sizes(*[build_exchange(1, 2, body_bytes) for body_bytes in (10, 3_000_000, 10, 10)]) == [
        1,
        1,
        2,
    ]


def test_batch_keeps_concurrent_conversations_in_separate_traces(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chats = [harness.start_chat(f"Task {index}") for index in range(20)]
        for step in range(3):
            replies = [build_completion(build_tool_call("read", _id="call_0", page=step)) for _ in chats]
            send_concurrently(harness, chats, replies)
            for index, chat in enumerate(chats):
                chat.add_tool_results(f"Page {step} of {index}")
        send_concurrently(harness, chats, [build_completion("Done.") for _ in chats])
    assert [(trace["calls"], trace["status"]) for trace in harness.list_traces()] == [(4, "completed")] * 20


def test_batch_records_other_calls_when_stage_raises_for_one(tmp_path, monkeypatch):
    def raise_for_one_reply(call_id, body, *arguments):
        if b"spoilt" in body:
            raise RuntimeError
        add_response_content(call_id, body, *arguments)

    add_response_content = writing.add_response_content
    monkeypatch.setattr(writing, "add_response_content", raise_for_one_reply)
    with RecorderHarness(tmp_path) as harness:
        chats = [harness.start_chat(f"Task {index}") for index in range(3)]
        replies = [build_completion(text) for text in ("one", "spoilt", "three")]
        exchanges = send_concurrently(harness, chats, replies)
    assert [harness.get_call_row(exchange)["outcome"] for exchange in exchanges] == ["ok", "aborted", "ok"]
    assert harness.run_summary.lost_count == 0
