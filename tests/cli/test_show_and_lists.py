"""The text and JSON output of `show`, `sessions`, `traces` and `calls`."""

import json

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from tests.support.harness import RecorderHarness, build_tool_call


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    with RecorderHarness(tmp_path_factory.mktemp("data")) as harness:
        chat = harness.start_chat("北京的天气怎么样？", session="trip", headers={"x-agenttrace-user": "ana"})
        chat.add_reply(build_tool_call("weather", city="北京"), build_tool_call("research", task="Find the forecast"))
        harness.start_chat("Find the forecast", "Researcher", session="trip").add_reply("Rain")
        chat.add_tool_results("\x1b]0;owned\x07sunny", "Rain")
        harness.send_request(chat.body, {"error": {"message": "Slow down"}}, 429, **chat.request_options)
        chat.add_reply("晴天")
        other = harness.start_chat("Hi", options={"model": "other_model"}, headers={"x-agenttrace-agent": "greeter"})
        harness.send_request(other.body, {"error": {"message": "No such model"}}, 404, **other.request_options)

    def invoke_command(*arguments, exit_code=0):
        result = CliRunner().invoke(main, [*arguments, "--data", harness.settings.data], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke_command


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_show_prints_tree_depth_first(cli):
    lines = cli("show", "trip").splitlines()
    expected = [
        "├─ 1 gpt-4o-mini calls weather, research",
        '│  ├─ weather(city="北京")  ok',
        '│  └─ research(task="Find the forecast")  ok  → Rain',
        "│     └─ Trace ",
        "│        └─ 2 gpt-4o-mini answers: Rain",
        "└─ 3 gpt-4o-mini answers: 晴天",
        "      attempt 1: 429 Slow down",
    ]
    assert [line[: len(start)] for line, start in zip(lines[-7:], expected, strict=True)] == expected
    assert "4 calls (1 retried) · 300 tokens in, 30 out · $0.000063" in lines[1]


def test_show_step_prints_model_input_and_output(cli):
    model_input, model_output = cli("show", "trip", "--step", "3").split("Model output")
    assert "You are a helpful assistant." in model_input and "北京的天气怎么样？" in model_input
    assert model_input.count("[new]") == 3
    assert "晴天" in model_output
    assert "Its steps go from 1 to 3" in cli("show", "trip", "--step", "4", exit_code=1)


@pytest.mark.parametrize("arguments", [("show", "trip"), ("show", "trip", "--step", "3")])
def test_show_escapes_control_characters(cli, arguments):
    output = cli(*arguments)
    assert "\\x1b]0;owned\\x07sunny" in output and "\x07" not in output


def test_show_accepts_id_prefix_name_or_last(cli):
    trip, last = parse_json_lines(cli("sessions", "--json"))
    for ref, session in (("trip", trip), (trip["id"], trip), (trip["id"][:9], trip), ("last", last)):
        assert json.loads(cli("show", ref, "--json"))["id"] == session["id"]
    child = parse_json_lines(cli("traces", "--json"))[1]
    assert [item["kind"] for item in json.loads(cli("show", child["id"], "--json"))["tree"]] == ["trace", "model"]
    assert "`agenttrace sessions` lists them" in cli("show", "nothing'--", exit_code=1)


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        ((), (2, 3, 5)),
        (("--model", "OTHER_"), (1, 1, 1)),
        (("--model", "gpt_4"), (0, 0, 0)),
        (("--user", "ana"), (1, 1, 3)),
        (("--agent", "greeter"), (1, 1, 1)),
        (("--key", "nobody"), (0, 0, 0)),
        (("--since", "1h"), (2, 3, 5)),
        (("--until", "2020-01-01"), (0, 0, 0)),
        (("trip",), (1, 2, 4)),
        (("-n", "1"), (1, 1, 1)),
    ],
)
def test_lists_apply_filters(cli, options, expected_counts):
    outputs = [cli(command, "--json", *options) for command in ("sessions", "traces", "calls")]
    assert tuple(len(parse_json_lines(output)) for output in outputs) == expected_counts


def test_lists_filter_by_status_and_key(cli):
    failed_traces = parse_json_lines(cli("traces", "--json", "--status", "failed"))
    assert [row["error"] for row in failed_traces] == ["No such model"]
    assert [row["status"] for row in parse_json_lines(cli("calls", "--json", "--status", "error"))] == [429, 404]
    (call,) = parse_json_lines(cli("calls", "--json", "--status", "429"))
    assert len(parse_json_lines(cli("calls", "--json", "--key", call["key_fingerprint"]))) == 5


def test_lists_print_header_and_one_line_per_row(cli):
    assert [len(cli(command).splitlines()) for command in ("sessions", "traces", "calls")] == [3, 4, 6]
    assert "like 30m" in cli("calls", "--since", "soon", exit_code=2)


def test_show_fails_without_creating_directory_when_store_is_missing(tmp_path):
    result = CliRunner().invoke(main, ["show", "--data", str(tmp_path / "typo")])
    assert result.exit_code == 1 and "agenttrace demo" in result.output
    assert not (tmp_path / "typo").exists()


def test_lists_are_empty_without_store_unless_data_directory_is_missing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENTTRACE_DATA", raising=False)
    for options, exit_code in (([], 0), (["--data", str(tmp_path)], 0), (["--data", "mistyped"], 1)):
        result = CliRunner().invoke(main, ["calls", "--json", *options], catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (exit_code, "") and "Nothing is recorded" in result.stderr
    assert not list(tmp_path.iterdir())
