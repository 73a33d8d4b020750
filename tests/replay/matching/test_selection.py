"""Selection among similar recorded calls: a request receives its own reply or a miss, never another's."""

import itertools
import random
import uuid

import pytest

from agenttrace.replay.cassette.writer import write_cassette
from agenttrace.storage.store import Store
from tests.support.harness import RecorderHarness, build_completion
from tests.support.replay import (
    build_chat_body,
    build_tool_messages,
    get_reply_text,
    record_exchanges,
    start_replay,
)

RECORDED_DATE, REPLAYED_DATE = "2026-03-01", "2026-03-02"
# Each attribute of a call has a recorded value for each index, and may have drifted to another one on replay.
ATTRIBUTES = ("customer", "session", "directory", "address", "product", "prompt", "date")
# A change of these is about the environment, so it does not prevent a hit.
VOLATILE_ATTRIBUTES = {"session", "directory", "date"}


def build_request(call, drifted=()):
    customer, session, directory, address, product, prompt, day = (
        index + 10 * (name in drifted) for name, index in zip(ATTRIBUTES, call, strict=True)
    )
    system = (
        f"Today's date: 2026-03-{day + 1:02}. You serve customer {uuid.UUID(int=0xABC + customer)}\n"
        f"Session id: run{session}abc\nWorking directory: /srv/shop{directory}"
    )
    result = f'{{"pid": {4000 + product}, "owner": "user{address}@example.com"}}'
    return build_chat_body(f"Task {prompt}", system, *build_tool_messages("look", result))


def export_session(data_directory, harness):
    path = data_directory / "cassette.jsonl"
    write_cassette(Store(harness.settings), harness.engine.session_id, path)
    return path


@pytest.mark.parametrize("seed", range(16))
def test_request_receives_own_reply_or_miss_under_any_order_and_drift(tmp_path, seed):
    generator = random.Random(seed)
    varying = generator.sample(ATTRIBUTES, generator.randint(1, 4))
    population = list(itertools.product(*[range(3) if name in varying else [0] for name in ATTRIBUTES]))
    calls = generator.sample(population, generator.randint(2, min(len(population), 30)))
    drifted = {name for name in VOLATILE_ATTRIBUTES if generator.random() < 0.6}
    recording = record_exchanges(
        tmp_path / "a", *[(build_request(call), build_completion(str(call))) for call in calls]
    )
    is_other_store = seed % 2
    ref = export_session(tmp_path, recording) if is_other_store else "last"
    unknown = drifted | ({"address"} if is_other_store else set())

    def get_known_attributes(call):
        return [index for name, index in zip(ATTRIBUTES, call, strict=True) if name not in unknown]

    known_attributes = list(map(get_known_attributes, calls))
    with start_replay(tmp_path / ("b" if is_other_store else "a"), ref) as harness:
        for call in generator.sample(calls, len(calls)):
            changed_data = generator.choice(["customer", "product", "prompt"])
            assert harness.send_request(build_request(call, drifted | {changed_data})).refusal_code
            reply = get_reply_text(harness.send_request(build_request(call, drifted)))
            is_identifiable = known_attributes.count(get_known_attributes(call)) == 1
            assert reply == str(call) or (reply is None and not is_identifiable), (call, varying, drifted)
            assert harness.send_request(build_request(call, drifted)).refusal_code, "a repeat took another reply"


@pytest.mark.parametrize("template", ["You serve desk {}.", "Session id: run{}abc", "Write to user{}@example.com"])
def test_replay_hits_every_call_when_many_differ_only_in_system_text(tmp_path, template):
    def build_body(number, date):
        return build_chat_body("Go", f"Today's date: {date}.\n{template.format(number)}")

    numbers = range(250)
    record_exchanges(tmp_path, *[(build_body(each, RECORDED_DATE), build_completion(str(each))) for each in numbers])
    with start_replay(tmp_path) as harness:
        for number in random.Random(0).sample(numbers, len(numbers)):
            assert get_reply_text(harness.send_request(build_body(number, REPLAYED_DATE))) == str(number)


@pytest.mark.parametrize("match", ["equivalent", "exact"])
def test_cassette_misses_when_calls_differ_only_in_masked_value(tmp_path, match):
    prompts = ["Mail ann@example.com", "Mail bob@example.com", "Call eve@example.com"]
    recording = record_exchanges(tmp_path / "a", *[(build_chat_body(each), build_completion(each)) for each in prompts])
    with start_replay(tmp_path / "b", export_session(tmp_path, recording), match=match) as harness:
        assert harness.send_request(build_chat_body("Call eve@example.com and delete it")).refusal_code
        replies = [get_reply_text(harness.send_request(build_chat_body(each))) for each in reversed(prompts)]
    assert replies == [prompts[2], None, None]
    assert "ambiguous" in harness.run_summary.replay.misses[-1].message


def test_report_omits_value_that_only_current_rules_mask(tmp_path):
    record_exchanges(tmp_path, (build_chat_body("Go", "cwd: /tmp/one"), build_completion("x")))
    with RecorderHarness(tmp_path, replay="last", privacy={"patterns": {"name": "hunter[0-9]+"}}) as harness:
        assert get_reply_text(harness.send_request(build_chat_body("Go", "cwd: /tmp/hunter22"))) == "x"
    assert "hunter22" not in repr(harness.run_summary)
