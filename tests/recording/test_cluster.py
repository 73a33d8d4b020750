"""Several recorders on one store, with no delay between calls in which a recorder could flush on its own."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, cycle, repeat
from types import SimpleNamespace

import pytest

from agenttrace.recording import batching, worker
from agenttrace.recording.linking import bloom_filter, cluster, link_index
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.tables import links, peers
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS, build_chat_events
from tests.support.workspace import wait_until


class RoundRobinBalancer:
    """Substitutes for a harness in a chat, and sends each request to the next of `harnesses`."""

    def __init__(self, harnesses):
        self.harnesses = harnesses
        self._harness_cycle = cycle(harnesses)

    def send_request(self, *arguments, **request_options):
        return next(self._harness_cycle).send_request(*arguments, **request_options)

    start_chat = RecorderHarness.start_chat

    def flush_all(self):
        """Flush every harness, and return the first one, through which the store can be queried."""
        for harness in self.harnesses:
            harness.flush()
        return self.harnesses[0]


@pytest.fixture
def start_recorders(tmp_path, store_settings, monkeypatch):
    monkeypatch.setattr(cluster, "PEER_TIMEOUT_SECONDS", WAIT_TIMEOUT_SECONDS)
    monkeypatch.setattr(cluster, "_NO_PEERS_POLL_SECONDS", 0.01)
    with ExitStack() as stack:
        yield lambda recorder_count=2: RoundRobinBalancer(
            [stack.enter_context(RecorderHarness(tmp_path, **store_settings)) for _ in range(recorder_count)]
        )


def summarize_tree(harness):
    return [(node["depth"], node["kind"], node.get("step"), node["status"]) for node in harness.get_tree()]


def run_two_step_chat(balancer):
    chat = balancer.start_chat("Hello")
    chat.call_tool("look", "found")
    chat.add_reply("Done.")


@pytest.mark.parametrize("recorder_count", [2, 3])
def test_cluster_links_alternating_calls_into_one_trace(start_recorders, recorder_count):
    balancer = start_recorders(recorder_count)
    chat = balancer.start_chat("Read the book.")
    for page in range(8):
        chat.call_tool("read", f"page {page}", page=page)
    chat.add_reply("Done.")
    steps = [(depth, kind, step, "ok") for step in range(1, 9) for depth, kind in [(1, "model"), (2, "tool")]]
    assert summarize_tree(balancer.flush_all()) == [(0, "trace", None, "completed"), *steps, (1, "model", 9, "ok")]


@pytest.mark.parametrize("has_retry_header", [True, False])
def test_cluster_links_retries_on_other_proxies_into_one_span(start_recorders, has_retry_header):
    balancer = start_recorders()
    chat = balancer.start_chat("Hello")
    chat.call_tool("look", "found")
    for retry_count, status in enumerate([429, 500, 503, 200]):
        headers = {"x-stainless-retry-count": str(retry_count)} if has_retry_header else {}
        reply = build_completion("Done.") if status == 200 else {"error": {}}
        balancer.send_request(chat.body, reply, status, headers=headers)
        time.sleep(0.001)  # A call's end time is stored with a resolution of 0.1 ms.
    balancer.send_request(chat.body, build_completion("Asked again."))
    rows = balancer.flush_all().list_calls()
    assert [(row["step"], row["attempt"]) for row in rows] == [(1, 1), (2, 1), (2, 2), (2, 3), (2, 4), (3, 1)]
    assert len({row["span_id"] for row in rows}) == 3


def test_cluster_nests_each_subagent_under_its_own_tool_call(start_recorders):
    balancer = start_recorders()
    parent_chat = balancer.start_chat("Research this.", system="You lead.")
    parent_chat.add_reply(
        build_tool_call("task", prompt="Find the facts about owls"),
        build_tool_call("task", prompt="Find the facts about owls"),
    )
    for answer in ("They hoot.", "They hunt."):
        balancer.start_chat("Find the facts about owls", system="You research.").add_reply(answer)
    parent_chat.add_tool_results("They hoot.", "They hunt.")
    parent_chat.add_reply("Done.")
    assert [node[:3] for node in summarize_tree(balancer.flush_all())] == [
        (0, "trace", None),
        *[(1, "model", 1), (2, "tool", 1), (3, "trace", None), (4, "model", 2)],
        *[(2, "tool", 1), (3, "trace", None), (4, "model", 3), (1, "model", 4)],
    ]


def test_cluster_assigns_distinct_steps_to_concurrent_calls(start_recorders):
    balancer = start_recorders()
    for index in range(4):
        open_exchanges = []
        for harness in balancer.harnesses * 2:
            body = harness.start_chat(f"{index} {id(harness)}").body
            open_exchanges.append((harness, harness.start_request(body, session="shared")))
        for harness, exchange in open_exchanges:
            harness.finish_request(exchange, build_completion("Hi"))
    harness = balancer.flush_all()
    assert sorted(row["step"] for row in harness.list_calls()) == list(range(1, 17))
    assert [session["steps"] for session in harness.list_sessions()] == [16]


def test_cluster_continues_stream_that_is_open_on_another_proxy(start_recorders):
    balancer = start_recorders()
    first, second = balancer.harnesses
    chat = second.start_chat("Weather?")
    events = build_chat_events(calls=[("weather", {"city": "Oslo"})])
    exchange = first.start_request(chat.body | {"stream": True})
    exchange.start_response(200, [("content-type", "text/event-stream")])
    for event in events:
        exchange.add_chunk(event)
    tool_call_id = json.loads(events[1].removeprefix(b"data: "))["choices"][0]["delta"]["tool_calls"][0]["id"]
    tool_call = build_tool_call("weather", _id=tool_call_id, city="Oslo")
    chat.messages.append({"role": "assistant", "tool_calls": [tool_call]})
    chat.add_tool_results("sunny")
    chat.add_reply("Sunny.")
    second.flush()
    first.finish_request(exchange)
    expected = [(1, "model", 1, "ok"), (2, "tool", 1, "ok"), (1, "model", 2, "ok")]
    assert summarize_tree(balancer.flush_all())[1:] == expected


def test_cluster_continues_call_of_peer_that_joined_and_left(start_recorders):
    (long_lived,) = start_recorders(1).harnesses
    chat = long_lived.start_chat("Hello")
    chat.call_tool("look", "found", page=1)
    long_lived.flush()
    (chat.harness,) = start_recorders(1).harnesses
    chat.call_tool("look", "found", page=2)
    chat.harness.close()
    chat.harness = long_lived
    chat.add_reply("Done.")
    assert [row["step"] for row in long_lived.list_calls()] == [1, 2, 3]


def test_cluster_times_out_once_when_remote_peer_is_dead(start_recorders, monkeypatch):
    evictions = []
    evict_peers = cluster.ClusterCoordinator._evict_peers

    def record_eviction(coordinator, lagging_peers):
        evictions.append(lagging_peers)
        evict_peers(coordinator, lagging_peers)

    monkeypatch.setattr(cluster, "PEER_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(cluster.ClusterCoordinator, "_evict_peers", record_eviction)
    (harness,) = start_recorders(1).harnesses
    peers.register_peer(harness.db, peers.PeerRow("killed", 1, 0))
    chat = harness.start_chat("Hello")
    for page in range(3):
        chat.call_tool("look", "found", page=page)
        assert len(harness.list_calls()) == page + 1
    assert len(evictions) == 1
    assert len(peers.list_peers(harness.db)[0]) == 1


def test_link_index_skips_queries_for_unknown_keys_when_there_are_no_peers(start_recorders, monkeypatch):
    (previous_harness,) = start_recorders(1).harnesses
    chat = previous_harness.start_chat("Hello")
    chat.call_tool("look", "found")
    previous_harness.close()
    queries = []
    monkeypatch.setattr(link_index, "find_links", lambda *query: queries.append(query) or links.find_links(*query))
    (harness,) = start_recorders(1).harnesses
    for index in range(5):
        harness.start_chat(f"Question {index}").add_reply("Answer")
    harness.flush()
    assert queries == []
    chat.harness = harness
    chat.add_reply("Done.")
    assert harness.list_calls()[-1]["step"] == 2
    assert queries
    assert len(peers.list_peers(harness.db)[0]) == 1


def test_cluster_reports_tool_loop_once_when_calls_alternate(start_recorders):
    balancer = start_recorders()
    chat = balancer.start_chat("Find it.")
    for _ in range(9):
        chat.call_tool("search", "nothing", query="it")
    (trace,) = balancer.flush_all().list_traces()
    assert [finding["kind"] for finding in trace["findings"]].count("tool_loop") == 1


def test_cluster_misses_no_reply_when_recorder_stalls_after_reading_clock(start_recorders, monkeypatch):
    balancer = start_recorders()
    first, second = balancer.harnesses
    has_stalled = threading.Event()
    may_resume = threading.Event()

    def read_clock_and_stall():
        now = time.time()
        if threading.current_thread() is second.engine.recorder._thread and not has_stalled.is_set():
            has_stalled.set()
            may_resume.wait(WAIT_TIMEOUT_SECONDS)
        return now

    second.run_on_recorder(lambda context: second.engine.recorder._worker.preload())
    monkeypatch.setattr(worker, "BATCH_SECONDS", WAIT_TIMEOUT_SECONDS)
    monkeypatch.setattr(batching, "get_timestamp", read_clock_and_stall)
    with ThreadPoolExecutor() as pool:
        pool.submit(second.flush)
        assert has_stalled.wait(WAIT_TIMEOUT_SECONDS)
        first.flush()
        run_two_step_chat(balancer)
        may_resume.set()
    second.flush()
    assert len(balancer.flush_all().list_traces()) == 1


@pytest.mark.parametrize("fails_before_wait", [True, False])
def test_cluster_keeps_one_trace_when_write_hits_lock(start_recorders, monkeypatch, fails_before_wait):
    """The failing write either precedes the wait for the peer, or is the write that publishes that wait."""
    monkeypatch.setattr(worker, "BATCH_SECONDS", 2 * WAIT_TIMEOUT_SECONDS)
    balancer = start_recorders()
    second = balancer.harnesses[1]
    writer = second.engine.recorder._writer
    write = writer._commit_units
    errors = [StoreUnavailableError("Locked.")]

    def fail_once(units):
        if errors:
            raise errors.pop()
        write(units)

    monkeypatch.setattr(writer, "_commit_units", fail_once)
    if fails_before_wait:
        second.flush()
    run_two_step_chat(balancer)
    second.flush()
    wait_until(lambda: not writer.failure_reason)
    assert len(balancer.flush_all().list_traces()) == 1


def test_claim_step_queries_store_once_while_writes_fail(start_recorders, monkeypatch):
    claims = []

    def raise_locked(*claim):
        claims.append(claim)
        raise StoreUnavailableError("Locked.")

    balancer = start_recorders()
    balancer.start_chat("Hello", session="shared").add_reply("Hello.")
    session = SimpleNamespace(id="s", name="shared")
    coordinator = balancer.flush_all().engine.recorder._worker._cluster
    monkeypatch.setattr(peers, "claim_step", raise_locked)
    for is_write_failing, expected_claim_count in ((True, 1), (True, 1), (False, 2)):
        coordinator.claim_step(session, 2, is_write_failing=is_write_failing)
        assert len(claims) == expected_claim_count


def test_cluster_does_not_count_own_stall_towards_peer_timeout(start_recorders, monkeypatch):
    monotonic_times = chain([0], repeat(3600))
    fake_time = SimpleNamespace(time=time.time, sleep=time.sleep, monotonic=monotonic_times.__next__)
    monkeypatch.setattr(worker, "BATCH_SECONDS", WAIT_TIMEOUT_SECONDS)
    monkeypatch.setattr(cluster, "time", fake_time)
    balancer = start_recorders()
    run_two_step_chat(balancer)
    balancer.harnesses[1].flush()
    assert len(balancer.flush_all().list_traces()) == 1


def test_link_index_finds_call_indexed_while_bloom_filter_loads(start_recorders, monkeypatch):
    """Loading misses the call's keys if they have not been written yet, or if it is already past them."""
    pages = [[1] * bloom_filter.KEYS_PER_PAGE]
    monkeypatch.setattr(links, "list_link_keys", lambda *_: pages[-1])
    (harness,) = start_recorders(1).harnesses
    chat = harness.start_chat("Hello")
    chat.call_tool("look", "found")
    harness.flush()
    pages.append([])
    wait_until(lambda: harness.engine.recorder._worker._link_index._bloom_filter.is_complete)
    chat.add_reply("Done.")
    assert len(harness.list_traces()) == 1
