import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from agenttrace.diff.sessions import diff_sessions
from agenttrace.recording.run_info import RunInfo
from agenttrace.storage import lookups
from agenttrace.utils.sequences import align_sequences
from tests.support.harness import RecorderHarness, build_tool_call


@pytest.fixture
def compare(tmp_path):
    def record_and_diff(a, b):
        """Record the scripts `a` and `b` as sessions, and return their diff in its JSON form."""
        for name, script in (("a", a), ("b", b)):
            with RecorderHarness(tmp_path, RunInfo(name)) as harness:
                script(harness)
        diff = to_builtins(
            diff_sessions(harness.db, lookups.resolve_ref(harness.db, "a"), lookups.resolve_ref(harness.db, "b"))
        )
        assert json.loads(json.dumps(diff)) == diff
        return diff

    return record_and_diff


def make_trip_script(system="Be brief.", weather="sunny", city="Oslo", answer="Go.", has_extra_step=False, **options):
    def run_script(harness):
        chat = harness.start_chat("Plan a trip.", system, options)
        chat.call_tool("weather", weather, city="Oslo")
        if has_extra_step:
            chat.call_tool("news", "none")
        chat.call_tool("book", "booked", city=city)
        chat.add_reply(answer)

    return run_script


def list_outputs(diff):
    return [row["output"] for row in diff["steps"]]


def list_input_paths(row):
    return [difference["path"] for difference in row["input"]]


def test_diff_ignores_ids_and_streaming(compare):
    diff = compare(make_trip_script(), make_trip_script(stream=True))
    assert (diff["verdict"], diff["first_divergence"], diff["first_input_change"]) == ("same", None, None)
    assert [row["same_input"] for row in diff["steps"]] == [True] * 3
    assert (diff["a"]["input_tokens"], diff["a"]["tools"]) == (300, ["weather", "book"])
    assert diff["a"]["cost_usd"] == pytest.approx(3 * (100 * 0.15 + 10 * 0.6) / 1e6)


def test_diff_reports_output_change_when_input_is_same(compare):
    diff = compare(make_trip_script(), make_trip_script(city="Bergen", answer="Stay."))
    assert (diff["verdict"], diff["first_divergence"]) == ("output_changed", 1)
    assert list_outputs(diff) == ["same", "arguments", "answer"]
    (difference,) = diff["steps"][1]["differences"]
    assert difference == {"path": "the call of book.city", "before": '"Oslo"', "after": '"Bergen"'}
    assert diff["steps"][2]["same_input"] is False


def test_diff_reports_input_change_only_at_first_step(compare):
    diff = compare(
        make_trip_script(), make_trip_script(system="Be kind.", weather="rain", answer="Stay.", temperature=1)
    )
    assert (diff["verdict"], diff["first_divergence"], diff["first_input_change"]) == ("input_changed", 2, 0)
    assert [list_input_paths(row) for row in diff["steps"]] == [
        ["temperature", "the system text"],
        ["the result of weather"],
        [],
    ]


def test_diff_reports_same_output_when_only_input_differs(compare):
    assert compare(make_trip_script(), make_trip_script(model="gpt-4o"))["verdict"] == "same_output"


def test_diff_keeps_alignment_when_one_side_has_extra_step(compare):
    diff = compare(make_trip_script(), make_trip_script(has_extra_step=True))
    assert list_outputs(diff) == ["same", "only_b", "same", "same"]
    assert diff["verdict"] == "output_changed"
    assert [(row["a"]["step"], row["b"]["step"]) for row in diff["steps"][2:]] == [(2, 3), (3, 4)]


def test_diff_pairs_subagents_by_task_and_ignores_retries_and_titles(compare):
    tasks = ["Find the cheapest flight to Oslo in May.", "Find a quiet hotel near the Oslo harbour."]

    def make_team_script(order, has_title_and_retry):
        def run_script(harness):
            main_agent = harness.start_chat("Plan a trip.")
            if has_title_and_retry:
                harness.start_chat("Plan a trip.", "You are a title generator.").add_reply("A trip")
                harness.send_request(main_agent.body, {"error": {"message": "Busy."}}, 429)
            main_agent.add_reply(*(build_tool_call("task", prompt=task) for task in order))
            for task in order:
                harness.start_chat(task, "You are a scout.").add_reply(f"Did: {task}")
            main_agent.add_tool_results(*order)
            main_agent.add_reply("Done.")

        return run_script

    diff = compare(make_team_script(tasks, False), make_team_script(tasks[::-1], True))
    assert diff["verdict"] == "same"
    assert [row["depth"] for row in diff["steps"]] == [0, 1, 1, 0]
    assert diff["steps"][0]["b"]["attempts"] == 2


def test_diff_detects_changed_attachment(compare):
    def make_image_script(data):
        content = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]
        return lambda harness: harness.start_chat(content).add_reply("A cat.")

    diff = compare(make_image_script("AAAA"), make_image_script("BBBB"))
    assert list_input_paths(diff["steps"][0]) == ["an attachment"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_align_sequences_preserves_all_items_in_order(a, b):
    pairs = list(align_sequences(list(enumerate(a)), list(enumerate(b)), lambda item: item[1]))
    assert [old for old, _ in pairs if old] == list(enumerate(a))
    assert [new for _, new in pairs if new] == list(enumerate(b))
    assert not any(first[0] is None and second[1] is None for first, second in pairwise(pairs))
