import json
import stat
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.analysis.search_text import extract_snippet, join_json_values, normalize_search_text
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.search import search_calls
from agenttrace.storage.search import index as search_index
from agenttrace.storage.search import matches
from tests.support import provider_payloads
from tests.support.harness import RecorderHarness, build_completion
from tests.support.stored_data import invoke_cli, invoke_cli_json, record_mail_session


def find_hits(harness, text, **filters):
    harness.flush()
    hits = search_calls(harness.engine.store, text, QueryFilters(**filters))
    return [(hit.step, hit.role) for hit in reversed(hits)]


@pytest.fixture(scope="module")
def populated_harness(tmp_path_factory):
    with RecorderHarness(tmp_path_factory.mktemp("data")) as harness:
        chat = harness.start_chat('Ask zoe@corp-mail.com about the Straße: 100% "sure"?', "Be\nbrief.")
        chat.call_tool("lookup", json.dumps({"weather": "北京下雨", "inner": json.dumps({"deep": 'a"b'})}), city="Oslo")
        chat.call_tool("read", "before\x00after 猫", path=r"C:\new")
        chat.call_tool("read", 'Cut off: {"text": "\\u4e0a\\u6d77', path=4711)
        chat.messages[1] = chat.messages[1] | {"cache_control": {"type": "ephemeral"}}
        chat.add_reply("It rains in Oslo.")
        chat.add_user_message("Thanks.")
        harness.send_request(chat.body, {"error": {"message": "overloaded"}}, 500)
        harness.send_request(chat.body, provider_payloads.STREAMS_BY_DIALECT["openai-chat"])
        yield harness


@pytest.mark.parametrize("max_sorted_matches", [20_000, 1])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("be brief", [(1, "system")]),
        ("STRASSE", [(1, "user")]),
        ('0% "SU', [(1, "user")]),
        ("zoe@corp-mail.com", [(1, "user")]),
        ("Zoe@Corp-Mail.com", [(1, "user")]),
        ("oslo", [(1, "tool_call"), (4, "assistant")]),
        ("北京下", [(2, "tool")]),
        ("下雨", [(2, "tool")]),
        ("猫", [(3, "tool")]),
        ('a"b', [(2, "tool")]),
        ("after", [(3, "tool")]),
        (r"c:\new", [(2, "tool_call")]),
        ("上海", [(4, "tool")]),
        ("4711", [(3, "tool_call")]),
        ("thanks", [(5, "user")]),
        ("overloaded", [(5, "error")]),
        ("天气 is near", [(5, "assistant")]),
        ("hmm", [(5, "reasoning")]),
        *((key, []) for key in ("content", "city", "deep", "ephemeral", "北雨", "*", "a OR b")),
    ],
)
def test_search_finds_text_once_at_step_where_it_entered(
    populated_harness, monkeypatch, max_sorted_matches, text, expected
):
    monkeypatch.setattr(matches, "_MAX_SORTED_MATCHES", max_sorted_matches)
    assert find_hits(populated_harness, text) == expected


def test_search_reports_same_result_of_other_tool_call_separately(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Try.")
        chat.call_tool("a", "denied, and much more")
        chat.call_tool("b", "denied, and much more")
        chat.messages[3] = chat.messages[3] | {"content": "denied…"}
        chat.add_reply("No.")
        assert find_hits(harness, "denied") == [(2, "tool"), (3, "tool")]


def test_search_indexes_calls_that_are_written_or_end_late(tmp_path, monkeypatch):
    monkeypatch.setattr(search_index, "_BATCH_SIZE", 2)
    with RecorderHarness(tmp_path) as harness:
        for index in range(20):
            harness.start_chat(f"Needle {index}", started_at=1000.0 + index // 6).add_reply("Fine.")
        pending_exchange = harness.start_request(harness.start_chat("Needle, slowly").body, started_at=time.time() - 1)
        while len(harness.list_calls()) < 21:
            time.sleep(0.02)
        assert len(find_hits(harness, "needle")) == 21
        harness.finish_request(pending_exchange, build_completion("At last."))
        harness.start_chat("Needle of old", started_at=1001.5).add_reply("Fine.")
        assert (len(find_hits(harness, "needle")), find_hits(harness, "at last")) == (22, [(1, "assistant")])
        assert len(find_hits(harness, "needle", since=1001.2, until=1002.5)) == 7


@pytest.mark.sqlite_only
def test_search_rebuilds_index_when_store_is_replaced(tmp_path):
    for word in ("rain", "snow"):
        with RecorderHarness(tmp_path) as harness:
            record_mail_session(harness, word)
        harness.db.close()
        assert len(invoke_cli_json(tmp_path, "search", word)) == 4
        for path in tmp_path.glob("agenttrace.db*"):
            path.unlink()


def test_search_command_filters_limits_and_reports_errors(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        first = record_mail_session(harness, "rain")
        second = record_mail_session(harness, "rain", headers={"x-agenttrace-user": "ann"})
    assert [hit["session_id"] for hit in invoke_cli_json(tmp_path, "search", "RAIN")] == [first] * 4 + [second] * 4
    assert {hit["session_id"] for hit in invoke_cli_json(tmp_path, "search", "rain", first)} == {first}
    assert {hit["session_id"] for hit in invoke_cli_json(tmp_path, "search", "rain", "--user", "ann")} == {second}
    result = invoke_cli(tmp_path, "search", "rain", "-n", "1")
    assert "assistant  I told them about rain." in result.stdout
    assert "latest 1" in result.stderr
    assert "nothing to search for" in invoke_cli(tmp_path, "search", " ").output
    (index_path,) = tmp_path.glob("search-*.db")
    assert stat.S_IMODE(index_path.stat().st_mode) == 0o600
    index_path.write_bytes(b"damaged" * 100)
    assert "delete that file" in invoke_cli(tmp_path, "search", "rain").output


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(st.sampled_from('aßİ猫😀 \n\x00"\\/u0{[')), st.text(st.sampled_from('bß雨😀"\\/'), min_size=1))
def test_snippet_contains_any_substring_of_json_value(prefix, substring):
    text = join_json_values(json.dumps({"key": [f"x{prefix * 9}{substring}"]}))
    needle = normalize_search_text(substring)
    assert needle in normalize_search_text(extract_snippet(text, needle))
