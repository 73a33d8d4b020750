"""A call that exceeds a size limit is still recorded, and nothing is stored unmasked."""

import asyncio
import json
import threading
from bisect import bisect_left
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agenttrace.dialects import json_dialect, parse_limits
from agenttrace.dialects.sse import parse_json_object
from agenttrace.domain import request
from agenttrace.domain.blocks import RAW_BODY_FIELD
from agenttrace.privacy import (
    PLACEHOLDER_PATTERN,
    KnownSecrets,
    Masker,
    escapes,
    known_secrets,
    restore_values,
    scanner,
)
from agenttrace.privacy.restore import RestoreError
from agenttrace.proxy.flow_control import LARGE_BODY_BYTES, MAX_RESERVED_BYTES, MemoryBudget
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.recorder import MAX_QUEUED_BYTES
from agenttrace.settings.privacy import PrivacySettings
from benchmarks.fuzz import targets
from benchmarks.fuzz.inputs import SECRET
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.masking import mask_and_verify
from tests.support.stored_data import read_stored_bytes

masker = Masker(bytes(32), PrivacySettings())


@pytest.fixture
def harness(tmp_path, monkeypatch):
    for module, limit_name in (
        (request, "MAX_ENTRIES"),
        (request, "MAX_MASKED_VALUES"),
        (json_dialect, "MAX_TOOL_CALLS"),
        (scanner, "MAX_SECRET_MATCHES"),
    ):
        monkeypatch.setattr(module, limit_name, 20)
    monkeypatch.setattr(parse_limits, "MAX_VALUES", 500)
    monkeypatch.setattr(parse_limits, "MAX_CONTAINERS", 500)
    with RecorderHarness(tmp_path) as harness:
        yield harness
    assert SECRET.lower().encode() not in read_stored_bytes(tmp_path)


def record_and_load_call(harness, *contents, reply=None):
    messages = [{"role": "user", "content": content} for content in contents]
    exchange = harness.send_request({"messages": messages}, reply or build_completion("Done."))
    assert harness.get_call_row(exchange)["outcome"] == "ok"
    return CallLoader(harness.db).load_call(exchange.id)


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "contents",
    [[SECRET, *"x" * 20], [SECRET, [[]] * 500], [SECRET, [0] * 600], [f"{SECRET} " * 11] * 2],
    ids=["entries", "containers", "values", "masks"],
)
def test_request_is_stored_as_raw_body_when_over_limit(harness, contents):
    call = record_and_load_call(harness, *contents)
    assert list(call.request.fields) == [RAW_BODY_FIELD]
    assert call.result.reply.message.text == "Done."


@pytest.mark.sqlite_only
def test_request_is_parsed_when_at_limits(harness):
    assert len(record_and_load_call(harness, *[SECRET] * 20).history) == 20


@pytest.mark.sqlite_only
def test_reply_is_not_parsed_when_over_limit(harness):
    call = record_and_load_call(harness, "Hi", reply=build_completion(SECRET) | {"more": [[]] * 500})
    assert call.result.reply.message.text == ""


@pytest.mark.sqlite_only
def test_reply_tool_calls_are_truncated_when_over_limit(harness):
    reply = build_completion(*[build_tool_call("look", key=index) for index in range(25)])
    call = record_and_load_call(harness, "Hi", reply=reply)
    assert [tool_call.arguments["key"] for tool_call in call.result.reply.message.tool_calls] == list(range(20))
    assert call.result.reply.usage.input_tokens == 100


def test_reply_omits_deeply_nested_values_without_stage_failure(tmp_path):
    def build_reply(depth):
        nested = b"[" * depth + b"]" * depth
        tool_use = b'{"type":"tool_use","id":"t1","name":"look","input":{"a":%b}}' % nested
        return b'{"content":[%b],"usage":{"input_tokens":7,"more":%b}}' % (tool_use, nested)

    min_unparsable_depth = bisect_left(
        range(100_000), True, key=lambda depth: parse_json_object(build_reply(depth)) is None
    )
    with RecorderHarness(tmp_path) as harness:
        depths = [199, 200, *range(min_unparsable_depth - 12, min_unparsable_depth + 12)]
        exchanges = [harness.send_request({}, build_reply(depth), path="/v1/messages") for depth in depths]
        # If a pipeline stage raises, the call is recorded as aborted.
        assert [row["outcome"] for row in harness.list_calls()] == ["ok"] * len(depths)
        loader = CallLoader(harness.db)
        at_limit, over_limit = (loader.load_call(exchange.id).result.reply for exchange in exchanges[:2])
    assert at_limit.message.tool_calls[0].arguments
    assert over_limit.message.tool_calls[0].arguments is None
    assert over_limit.usage.input_tokens == 7


@pytest.mark.parametrize("ascii_only", [True, False])
def test_masker_replaces_values_across_decode_chunks_of_escaped_text(ascii_only, monkeypatch):
    monkeypatch.setattr(escapes, "_DECODE_CHUNK_BYTES", 1000)
    text = ('Köln \\ "😀"\n' * 900 + SECRET + " ") * 3
    masked = masker.mask_json(json.dumps(text, ensure_ascii=ascii_only).encode(), KnownSecrets())
    assert json.loads(masked.data) == text.replace(SECRET, *masked.values)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("encode", [" ".join, lambda values: json.dumps({"rows": values})], ids=["text", "json"])
@pytest.mark.parametrize("value_count", [30, 60])
def test_only_the_tool_result_is_withheld_when_there_are_too_many_values(harness, monkeypatch, encode, value_count):
    monkeypatch.setattr(request, "MAX_MASKED_VALUES", 100_000)
    content = encode([SECRET] * value_count)
    call = record_and_load_call(harness, content)
    assert call.history[0].message.role == "user"
    assert "[redacted:withheld:" in call.history[0].message.text
    mask_and_verify(masker.mask_json, json.dumps({"content": content}).encode())


@pytest.mark.sqlite_only
def test_text_is_kept_up_to_the_limit_when_there_are_too_many_values(harness):
    lines = [f"{index},user{index}@example.org" for index in range(30)]
    *kept_lines, last_line = masker.mask_text("\n".join(lines)).split("\n")
    assert [line[:-17] for line in kept_lines] == [f"{index},[redacted:email:" for index in range(20)]
    assert last_line[:-17] == "20,[redacted:withheld:"


@pytest.mark.sqlite_only
@pytest.mark.parametrize("content", [" ".join([SECRET] * 30), [SECRET] * 50], ids=["remainder", "entire"])
def test_withheld_text_is_reported_once(harness, monkeypatch, caplog, content):
    monkeypatch.setattr(request, "MAX_MASKED_VALUES", 100_000)
    record_and_load_call(harness, content)
    assert caplog.text.count("too many values to mask") == 1
    assert SECRET not in caplog.text


def test_csv_with_contact_details_in_each_row_is_stored_completely(tmp_path):
    rows = [f"{index},user{index}@example.org,+1 415 55{index:05}" for index in range(13_000)]
    with RecorderHarness(tmp_path) as harness:
        text = record_and_load_call(harness, "\n".join(rows)).history[0].message.text
    assert PLACEHOLDER_PATTERN.sub(rb"\1", text.encode()).split() == [b"%d,email,phone" % row for row in range(13_000)]


@pytest.mark.sqlite_only
def test_message_is_withheld_and_values_stay_masked_when_too_many_strings_have_values(harness, monkeypatch):
    monkeypatch.setattr(request, "MAX_MASKED_VALUES", 100_000)
    content = ["DB_PASSWORD=hunter2x9Zq\n", *[SECRET] * 50]
    call = record_and_load_call(harness, content, "Go on.", reply=build_completion("It is hunter2x9Zq"))
    assert list(json.loads(call.history[0].data)) == ["too_many_values_to_mask"]
    assert call.history[1].message.text == "Go on."
    assert "hunter2" not in call.result.reply.message.text
    masked = masker.mask_body(json.dumps(content).encode(), KnownSecrets())
    with pytest.raises(RestoreError):
        restore_values(masked.data, masked.restore_plan, masked.values, KnownSecrets())


@pytest.mark.parametrize("preceding_count", range(scanner._MEMBER_BATCH_SIZE - 3, scanner._MEMBER_BATCH_SIZE + 2))
def test_masker_pairs_label_and_value_across_batch_boundary(preceding_count):
    document = [*"x" * preceding_count, {"name": "DB_PASSWORD", "value": "swordfish"}, *"x" * 600, SECRET]
    masked = masker.mask_json(json.dumps(document).encode(), KnownSecrets())
    assert sorted(masked.values.values()) == [SECRET, "swordfish"]


def test_masker_treats_body_as_text_when_few_bytes_are_invalid():
    log = b"\0K\xf6ln\n" + b"The job has started.\n" * 3 + SECRET.encode()
    assert list(masker.mask_body(log, KnownSecrets()).values.values()) == [SECRET]


def test_known_secrets_compiles_few_patterns_when_values_are_added_singly(monkeypatch):
    compile_bytes = Mock(wraps=known_secrets.compile_bytes)
    monkeypatch.setattr(known_secrets, "compile_bytes", compile_bytes)
    values = [f"hunter{index}x9Zq" for index in range(200)]
    learned_secrets = KnownSecrets()
    for value in values:
        learned_secrets = learned_secrets.learn_values(frozenset([value.encode()]))
        assert "hunter" not in masker.mask_text(f"{values[0]} and {value}", learned_secrets)
    assert "hunter" not in masker.mask_text(" ".join(values), learned_secrets)
    assert 0 < compile_bytes.call_count < 50


async def test_memory_budget_serializes_large_requests():
    budget = MemoryBudget()
    budget.reserve_bytes("small", LARGE_BODY_BYTES)
    budget.reserve_bytes("first", MAX_RESERVED_BYTES)
    await budget.wait_for_capacity("first")
    waiter = asyncio.create_task(budget.wait_for_capacity("second"))
    budget.release_bytes("small")
    await asyncio.sleep(0)
    assert not waiter.done()
    budget.release_bytes("first")
    await waiter


@pytest.mark.parametrize("target", [targets.fuzz_parsers, targets.fuzz_masker])
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_fuzz_target_handles_malformed_messages(target, data):
    target(data.draw)


def test_queue_stays_below_limit_when_one_large_exchange_is_queued(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        exchange = harness.start_request(b"a " * 10_000_000)
        may_resume = threading.Event()
        harness.engine.recorder._jobs.put((lambda context: may_resume.wait(), lambda result, error: None))
        harness.finish_request(exchange)
        queued_bytes = harness.engine.recorder.get_health().queued_bytes
        may_resume.set()
    assert queued_bytes < MAX_QUEUED_BYTES
