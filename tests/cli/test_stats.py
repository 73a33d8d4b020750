import asyncio
import csv
import io
import json
import random
import time
from collections import Counter
from datetime import datetime

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.domain.tokens import estimate_tokens
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.stats import tools as tool_stats
from agenttrace.queries.stats import totals
from agenttrace.queries.stats.results import StatsGrouping
from agenttrace.queries.stats.totals import compute_stats
from agenttrace.recording.tool_runs import ToolRunReport
from agenttrace.storage.tables import audit
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.workspace import build_chat_request

USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 250}}


def invoke_stats(data_directory, *arguments):
    result = CliRunner().invoke(main, ["stats", *arguments, "--data", str(data_directory)])
    assert result.exit_code == 0, result.output
    return result


def load_stats(data_directory, *arguments):
    lines = invoke_stats(data_directory, "--json", *arguments).stdout.splitlines()
    return {row["group"]: row for row in map(json.loads, lines)}


def call_tool(chat, name, result):
    tool_call = {"id": f"call_{time.monotonic_ns()}", "function": {"name": name, "arguments": "{}"}}
    chat.add_reply(tool_call, usage=USAGE)
    chat.add_tool_results(result)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("stats")
    with RecorderHarness(data_directory) as harness:
        headers = {"x-agenttrace-user": "ann", "x-agenttrace-agent": "=1+1"}
        chat = harness.start_chat("Look.", session="job", headers=headers)
        call_tool(chat, "check_db", "row " * 400)
        call_tool(chat, "read", "Error: no such file")
        harness.send_request(chat.body, {"error": "busy"}, 500, **chat.request_options)
        chat.add_reply("The file is missing.", usage=USAGE)
        harness.send_request(build_chat_request(model="house"), build_completion("Hi.", model="house"))
    with RecorderHarness(data_directory, replay="all") as harness:
        assert harness.send_request(build_chat_request(model="house")).replayed_from
    return data_directory


def test_stats_by_model_exclude_replays(data_directory):
    priced, unpriced = load_stats(data_directory).values()
    assert (priced["calls"], priced["retries"], priced["errors"], priced["input_tokens"]) == (4, 1, 1, 3000)
    assert (priced["cache_hit_rate"], priced["tool_success_rate"], priced["tool_sample"]) == (0.25, 0.5, 1)
    assert priced["cost_usd"] == pytest.approx(3 * (750 * 0.15 + 250 * 0.075 + 10 * 0.6) / 1e6)
    assert (unpriced["calls"], unpriced["cost_usd"], unpriced["unpriced_calls"]) == (1, None, 1)


@pytest.mark.parametrize("by", [by.value for by in StatsGrouping if by != "tool"])
def test_stats_sum_to_total_and_apply_filters_for_every_grouping(data_directory, by):
    assert sum(row["calls"] for row in load_stats(data_directory, "--by", by).values()) == 5
    for filter_arguments in (["job"], ["--user", "ann"], ["--model", "4O"]):
        assert sum(row["calls"] for row in load_stats(data_directory, "--by", by, *filter_arguments).values()) == 4
    assert 0.5 in [row["tool_success_rate"] for row in load_stats(data_directory, "--by", by).values()]
    assert "1 unpriced" in invoke_stats(data_directory, "--by", by).stdout
    assert "No calls match" in invoke_stats(data_directory, "--by", by, "--until", "2001-01-01").stderr


def test_tool_stats_count_result_in_each_later_call(data_directory):
    tools = load_stats(data_directory, "job", "--by", "tool")
    assert (tools["check_db"]["result_tokens"], tools["check_db"]["input_tokens"]) == (400, 800)
    assert tools["check_db"]["share"] == pytest.approx(800 / 3000)
    assert (tools["read"]["tool_success_rate"], tools["read"]["input_tokens"]) == (0, 5)
    assert "27%" in invoke_stats(data_directory, "job", "--by", "tool").stdout


def remove_large_result(messages):
    del messages[4:6]


def shorten_large_result(messages):
    messages[5] = {**messages[5], "content": "cut " * 10}


def replace_system_prompt(messages):
    messages[0] = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("edit_history", "expected_tokens"),
    [(remove_large_result, 200), (shorten_large_result, 220), (replace_system_prompt, 600)],
)
def test_tool_stats_count_only_retained_part_of_result(tmp_path, edit_history, expected_tokens):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Look.", system="Long instructions. " * 50)
        call_tool(chat, "small", "abc " * 50)
        call_tool(chat, "large", "row " * 200)
        call_tool(chat, "last", "done")
        edit_history(chat.messages)
        call_tool(chat, "last", "done again")
        chat.add_reply("Done.", usage=USAGE)
    assert len(harness.list_traces()) == 1
    tools = load_stats(tmp_path, "--by", "tool")
    assert (tools["small"]["input_tokens"], tools["large"]["input_tokens"]) == (200, expected_tokens)


@pytest.mark.parametrize("id_style", ["unique", "repeated"])
def test_tool_stats_stop_counting_cleared_results(tmp_path, id_style):
    rng = random.Random(1)
    expected = Counter()
    tool_by_result = {}
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Look.", session="job")
        for step in range(40):
            results = [message for message in chat.messages if message["role"] == "tool" and message["content"]]
            if len(results) > 6 and rng.random() < 0.5:
                rng.choice(results[:-2])["content"] = ""
            for message in results:
                expected[tool_by_result.get(message["content"])] += estimate_tokens(message["content"])
            tool_names = rng.sample(["read", "list", "ping"], rng.randint(1, 2))
            tool_calls = [
                build_tool_call(name, f"call_{index}" if id_style == "repeated" else None, step=step)
                for index, name in enumerate(tool_names)
            ]
            chat.add_reply(*tool_calls, usage={"prompt_tokens": 10**6, "completion_tokens": 1})
            texts = ["pong" if name == "ping" else f"{name} {step} " * rng.randint(1, 30) for name in tool_names]
            tool_by_result |= zip(texts, tool_names, strict=True)
            chat.add_tool_results(*texts)
    assert len(harness.list_traces()) == 1
    stats = compute_stats(harness.db, "tool", QueryFilters())
    assert {tool.group: tool.input_tokens for tool in stats} == +expected


def test_percentiles_are_measured_latencies(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        exchanges = [
            harness.send_request(build_chat_request(str(index)), build_completion("Hi.")) for index in range(20)
        ]
    for rank, exchange in enumerate(exchanges, 1):
        harness.db.execute("UPDATE calls SET latency_ms = ? WHERE id = ?", [rank * 100 + 0.3, exchange.id])
    (group,) = compute_stats(harness.db, "model", QueryFilters())
    assert (group.latency_p50_ms, group.latency_p95_ms) == (1000.3, 1900.3)


@pytest.fixture
def berlin_timezone(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_periods_follow_local_time_when_dst_ends(tmp_path, berlin_timezone):
    with RecorderHarness(tmp_path) as harness:
        for local_time in ("02:30+02:00", "02:30+01:00", "23:30+01:00", "23:30+00:00"):
            started_at = datetime.fromisoformat(f"2026-10-25T{local_time}").timestamp()
            harness.send_request(build_chat_request(local_time), build_completion("Hi."), started_at=started_at)
    days = load_stats(tmp_path, "--by", "day")
    assert {day: row["calls"] for day, row in days.items()} == {"2026-10-25": 3, "2026-10-26": 1}
    assert list(load_stats(tmp_path, "--by", "hour"))[:2] == ["2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"]


def test_tool_stats_are_labelled_and_extrapolated_when_sampled(tmp_path, monkeypatch):
    with RecorderHarness(tmp_path) as harness:
        for index in range(4):
            chat = harness.start_chat(f"Task {index}.")
            call_tool(chat, "read", "abc " * 50)
            chat.add_reply("Done.", usage=USAGE)
    for trace, suffix in zip(harness.list_traces(), ("0000", "4000", "8000", "c000"), strict=True):
        for table, column in (("calls", "trace_id"), ("spans", "trace_id"), ("traces", "id")):
            harness.db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", ["0" * 12 + suffix, trace["id"]])
    monkeypatch.setattr(tool_stats, "_SAMPLE_CALL_COUNT", 4)
    monkeypatch.setattr(totals, "_TOOL_SAMPLE_CALL_COUNT", 4)
    row = load_stats(tmp_path, "--by", "tool")["read"]
    assert (row["calls"], row["input_tokens"], row["tool_sample"]) == (4, 200, 0.5)
    assert "sample of 50.0%" in invoke_stats(tmp_path).stderr
    harness.db.execute("UPDATE calls SET end_user = trace_id")
    assert [group.tool_sample for group in compute_stats(harness.db, "user", QueryFilters(limit=1))] == [0.5]


def test_csv_escapes_formulas(data_directory):
    table = list(csv.DictReader(io.StringIO(invoke_stats(data_directory, "--by", "agent", "--csv").stdout)))
    assert [(row["group"], row["calls"]) for row in table] == [("'=1+1", "4"), ("", "1")]


def test_unrequested_tool_calls_are_counted_and_audited(tmp_path):
    async def report_tool_run(tools, answer):
        directive = await tools.begin_run(ToolRunReport("send_mail", "send_mail", "one"), b'{"to": "U-17"}', "job")
        if directive.run_id:
            await tools.end_run(directive.run_id, 0.25, answer)

    for replay in (None, "job"):
        with RecorderHarness(tmp_path, replay=replay) as harness:
            for answer in (b'{"result": "Sent."}', b'{"raised": {"type": "OSError", "message": "down"}}'):
                asyncio.run(report_tool_run(harness.engine.tools, answer))
    row = load_stats(tmp_path, "--by", "tool")["send_mail"]
    assert (row["calls"], row["errors"], row["input_tokens"], row["latency_p50_ms"]) == (2, 1, 0, 250)
    assert load_stats(tmp_path, "--by", "tool", "--model", "gpt") == {}
    logged = [(entry.target, entry.result) for entry in audit.iter_entries(harness.db)]
    assert logged == [("U-17", "ok"), ("U-17", "error")]
