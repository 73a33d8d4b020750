"""Any request is stored once, masked, and can be loaded unchanged."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.queries.call_loader import CallLoader
from agenttrace.storage.packing import unpack
from tests.support.harness import API_KEY, RecorderHarness, build_completion, build_tool_call


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness


def load_request_body(harness, exchange):
    harness.flush()
    return CallLoader(harness.db).load_call(exchange.id).request.build_body()


def read_all_stored_bytes(harness):
    blobs = harness.db.query("SELECT data FROM artifacts UNION ALL SELECT data FROM payloads")
    files = [path.read_bytes() for path in harness.engine.store.data_directory.iterdir() if path.is_file()]
    return b"".join([unpack(blob) for (blob,) in blobs] + files)


def test_history_is_stored_once(harness):
    chat = harness.start_chat("Read")
    for number in range(30):
        chat.call_tool("read", f"line {number} " * 500, number=number)
    harness.flush()
    assert harness.db.query_value("SELECT COUNT(*) FROM contents") == 3 + 2 * 29
    assert harness.db.query_value("SELECT SUM(size) FROM artifacts") < 1.2 * len(json.dumps(chat.body))


def test_history_round_trips_after_any_sequence_of_edits(harness):
    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.lists(st.tuples(st.sampled_from(["keep", "drop", "edit", "repeat"]), st.integers(0, 20)), max_size=8))
    def check_edits(edits):
        chat = harness.start_chat("Work")
        sent_bodies = {}
        for edit, index in [("keep", 0), *edits]:
            index %= max(len(chat.messages) - 2, 1)
            if edit == "drop":
                del chat.messages[index]
            elif edit == "edit":
                chat.messages[index] = {**chat.messages[index], "content": "edited"}
            elif edit == "repeat":
                chat.messages.insert(0, chat.messages[index])
            body = json.loads(json.dumps(chat.body))
            sent_bodies[chat.call_tool("work", "done")] = body
        assert [load_request_body(harness, exchange) for exchange in sent_bodies] == list(sent_bodies.values())

    check_edits()


def test_integers_over_64_bits_keep_digits_and_distinct_match_keys(harness):
    exchanges = [harness.start_chat("Hi", options={"seed": seed}).add_reply("Hello") for seed in (2**64, 2**64 + 1)]
    assert [load_request_body(harness, exchange)["seed"] for exchange in exchanges] == [2**64, 2**64 + 1]
    assert len({row["match_key"] for row in harness.list_calls()}) == 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'"half \\ud83d a pair"', "half \ufffd a pair"),
        (b'"not \xff UTF-8"', "not \ufffd UTF-8"),
        (b'"a \\u0000 NUL"', "a \x00 NUL"),
        (b'"fine","weight":NaN', "fine"),
    ],
)
def test_nonstandard_json_is_parsed_and_masked(harness, content, expected):
    body = b'{"model":"m","messages":[{"role":"user","content":%b},{"role":"user","content":"%b"}]}'
    exchange = harness.send_request(body % (content, API_KEY.encode()), {"error": {"message": "Bad JSON"}}, 400)
    assert load_request_body(harness, exchange)["messages"][0]["content"] == expected
    row = harness.get_call_row(exchange)
    assert (row["model"], row["outcome"]) == ("m", "error")
    assert API_KEY.encode() not in read_all_stored_bytes(harness)


@pytest.mark.parametrize("body", [b"", b"\x00\xff binary", b"[1, 2]", b'{"messages":' + b"[" * 100_000, b'{"cut'])
def test_body_is_stored_verbatim_when_not_json_object(harness, body):
    assert load_request_body(harness, harness.send_request(body, b"Bad request", 400)) == body


def test_call_is_stored_when_usage_overflows_column(harness):
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 2**70}}
    assert harness.get_call_row(harness.start_chat("Hi").add_reply("Hello", usage=usage))["text"] == "Hello"


def test_multipart_match_key_ignores_boundary(harness):
    for boundary, text in (("aaa111", "one"), ("bbb222", "one"), ("ccc333", "two")):
        body = f'--{boundary}\r\nContent-Disposition: form-data; name="file"\r\n\r\n{text}\r\n--{boundary}--\r\n'
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        harness.send_request(body.encode(), {"id": "file"}, path="/v1/files", headers=headers)
    first, same, other = (row["match_key"] for row in harness.list_calls())
    assert first == same != other


def test_secrets_are_masked_in_every_part_of_store(harness):
    address = "ana.silva@example.com"
    password = "hunter2x9Zq"
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6"
    headers = {"x-agenttrace-user": address, "x-agenttrace-agent": token, "x-custom": password}
    request_options = {"headers": headers, "query": f"key={API_KEY}&who={password}", "session": address}
    chat = harness.start_chat(
        f"Mail {address}", options={"user": address}, priced_as=f"https://u:{password}@x.invalid", **request_options
    )
    chat.call_tool("shell", f"DB_PASSWORD={password}\nGITHUB={token}", command=f"cat .env # {address}")
    chat.add_reply(f"The password is {password}", build_tool_call("mail", to=address, body=token))
    chat.add_tool_results("sent")
    harness.send_request(chat.body, {"error": {"message": f"Incorrect key {API_KEY}"}}, 401, **request_options)
    harness.send_request({}, build_completion("Hi"), path=f"/v1/users/{address}", **request_options)
    assert len(harness.list_calls()) == 4
    stored_bytes = read_all_stored_bytes(harness)
    assert b"cat .env" in stored_bytes
    assert [secret for secret in (address, password, token, API_KEY) if secret.encode() in stored_bytes] == []


def test_call_row_reports_error_when_parsing_raises(harness, monkeypatch):
    def raise_with_secret(entry):
        raise RuntimeError(API_KEY)

    monkeypatch.setattr(get_dialect_for_endpoint("POST", "/v1/chat/completions"), "parse_entry", raise_with_secret)
    row = harness.get_call_row(harness.start_chat("Hi").add_reply("Hello"))
    assert row["status"] == 200
    assert "could not read this call (RuntimeError)" in row["error"]
