import json

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from tests.support.harness import RecorderHarness


@pytest.fixture(scope="module")
def why(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("why") / "data"
    with RecorderHarness(data_directory) as harness:
        chat = harness.start_chat("I am ann.lee@gmail.com. Cancel my order.")
        order = {"order": "ORD-48213", "city": "北京", "item": '𠮷田 "café"', "note": "\x1b[2J"}
        chat.call_tool("find_order", json.dumps(order), name="Ann")
        chat.call_tool("cancel_order", "Cancelled\x1b[2J it", order="ORD-48213")
        chat.add_reply("ORD-48213 is cancelled, under RF-99120.")
    return lambda *arguments: CliRunner().invoke(main, ["why", "last", *arguments, "--data", str(data_directory)])


def parse_occurrences(result):
    occurrences = map(json.loads, result.stdout.splitlines())
    return [(occurrence["step"], occurrence["source"], occurrence["tool"]) for occurrence in occurrences]


def test_why_traces_value_from_tool_result(why):
    assert why("ord-48213").stdout.startswith(
        "It entered the context at step 2, message 4: the result of find_order, called at step 1."
    )
    expected = [(2, "tool", "find_order"), (2, "model", "cancel_order"), (3, "model", None)]
    assert parse_occurrences(why("ORD-48213", "--json")) == expected


def test_why_attributes_value_to_model_when_not_in_context(why):
    assert "at step 3, in the model's reply. The context did not contain it." in why("RF-99120").stdout


def test_why_finds_masked_and_escaped_values(why):
    result = why("ann.lee@gmail.com", "--json")
    assert parse_occurrences(result) == [(1, "user", None)]
    assert "gmail" not in result.stdout
    for value in ("北京", "𠮷田", '"café"'):
        assert parse_occurrences(why(value, "--json")) == [(2, "tool", "find_order")], value


def test_why_escapes_control_characters(why):
    assert "Cancelled\\x1b[2J it" in why("[2J it").stdout


@pytest.mark.parametrize(("text", "expected_message"), [("ORD-1", "No message or reply"), (" ", "TEXT is empty")])
def test_why_fails_when_text_is_empty_or_absent(why, text, expected_message):
    result = why(text)
    assert result.exit_code == 1
    assert expected_message in result.stderr
