import random
from dataclasses import replace

import pytest

from agenttrace.queries import paging
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_calls, list_sessions, list_traces
from tests.support.harness import RecorderHarness, build_completion

START_TIME = 1_700_000_000
CALL_FILTERS = [{"model": "retired"}, {"model": "GPT"}, {"user": "bob", "model": "retired"}, {"user": "nobody"}]


def send_question(harness, text, model="gpt-4o", status=200, **request):
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    return harness.send_request(body, build_completion("Yes.", model=model), status, **request)


def collect_paged_ids(list_page, db, filters):
    ids = []
    while page := list_page(db, filters):
        assert len(ids) % filters.limit == 0, "only the last page may be incomplete"
        ids += [item.id for item in page]
        filters = replace(filters, after=(page[-1].started_at, page[-1].id))
    return ids


@pytest.mark.parametrize("batch_sizes", [(2, 3), (5, 20), (1000,)])
def test_call_filters_return_same_pages_for_any_scan_batch_size(tmp_path, monkeypatch, batch_sizes):
    monkeypatch.setattr(paging, "_CALL_SCAN_BATCH_SIZES", batch_sizes)
    rng = random.Random(1)
    with RecorderHarness(tmp_path) as harness:
        for index in range(60):
            # Sessions overlap, one model is rarely used after the start, and start times are out of order.
            headers = {
                "x-agenttrace-session": f"job {rng.randrange(index // 2 + 1)}",
                "x-agenttrace-user": rng.choice(["ann", "ann", "bob", f"guest {index}"]),
            }
            model = "Retired-1" if index < 20 or index == 55 else "gpt-4o"
            started_at = START_TIME + 20 * (index - rng.randrange(3))
            send_question(harness, f"Question {index}", model, headers=headers, started_at=started_at)
        calls = harness.list_calls()
    for list_page, column in ((list_sessions, "session_id"), (list_traces, "trace_id")):
        unfiltered = list_page(harness.db, QueryFilters())
        for call_filters in CALL_FILTERS:
            owner_id_sets = [
                {call[column] for call in calls if value.lower() in call[name].lower()}
                for name, value in call_filters.items()
            ]
            for since in (None, START_TIME + 200):
                expected = [
                    item.id
                    for item in unfiltered
                    if item.started_at >= (since or 0) and all(item.id in owner_ids for owner_ids in owner_id_sets)
                ]
                filters = QueryFilters(limit=4, since=since, **call_filters)
                assert collect_paged_ids(list_page, harness.db, filters) == expected
                assert collect_paged_ids(list_page, harness.db, replace(filters, oldest_first=True)) == expected[::-1]


def test_list_calls_filters_by_http_status_or_outcome(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        for status in (200, 201, 307, 429):
            send_question(harness, f"Answer {status}", status=status)
        calls = harness.list_calls()
    for status in ("200", "201", "307", "429", "500", "ok", "error"):
        expected = [call["id"] for call in calls if status in (str(call["status"]), call["outcome"])]
        filters = QueryFilters(status=status, oldest_first=True)
        assert [call.id for call in list_calls(harness.db, filters)] == expected


@pytest.mark.parametrize("list_page", [list_sessions, list_traces])
def test_call_filter_matches_when_call_clock_is_behind(tmp_path, list_page):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Hello", headers={"x-agenttrace-session": "job"}, started_at=START_TIME + 600)
        chat.add_reply("Hi.")
        harness.flush()
        chat.add_user_message("And now?")
        chat.options["model"] = "rare-model"
        chat.request_options["started_at"] = START_TIME
        chat.add_reply("Bye.")
    (summary,) = list_page(harness.db, QueryFilters())
    assert list_page(harness.db, QueryFilters(model="rare", since=summary.started_at)) == [summary]
