"""Equivalent matching: which values may differ, and how replies are rewritten."""

import json
import time

import pytest

from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.replay import (
    build_chat_body,
    build_tool_messages,
    get_reply_message,
    get_reply_text,
    record_exchanges,
    start_replay,
)

UUIDS = "3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a9c21", "9a1c4e7b-2d5f-4a8c-9e3b-6f0d1c2b3a45"
DATE_LINES = "Today's date is 2026-03-01.", "Today's date is 2026-11-20."
DIRECTORY_LINES = "Working directory: /srv/old", "Working directory: /opt/new"


def build_request(system, tool_result=None, prompt="Go"):
    return build_chat_body(prompt, system, *(build_tool_messages("look", tool_result) if tool_result else ()))


# The recorded request, the current request, the recorded reply and the expected reply.
EQUIVALENT_CASES = [
    (*map(build_request, DATE_LINES), "Due March 1, 2026 (2026-03-01).", "Due November 20, 2026 (2026-11-20)."),
    (build_request("今天是2026年3月1日"), build_request("今天是2026年4月2日"), "是2026年3月1日", "是2026年4月2日"),
    (
        *map(build_request, DIRECTORY_LINES),
        "/srv/old/a.py, not /srv/older, /x/srv/old or /srv/old.bak\n/srv/old.",
        "/opt/new/a.py, not /srv/older, /x/srv/old or /srv/old.bak\n/opt/new.",
    ),
    (
        build_request("Notes: /home/ann/.claude/projects/-srv-old/memory/\n" + DIRECTORY_LINES[0]),
        build_request("Notes: /Users/bo/.claude/projects/-opt-new/memory/\n" + DIRECTORY_LINES[1]),
        "/home/ann/.claude/projects/-srv-old/x",
        "/Users/bo/.claude/projects/-opt-new/x",
    ),
    (build_request("cwd: /a/My Work/one"), build_request("cwd: /b/Ünï"), "See /a/My Work/one/x", "See /b/Ünï/x"),
    (build_request("cwd: /c/one on Linux"), build_request("cwd: /d/two on Linux"), "/c/one/x", "/d/two/x"),
    (build_request("cwd: /e/My Shop"), build_request("cwd: /f/My Shop"), "/e/My Shop/x", "/f/My Shop/x"),
    (build_request("Run id: 9f3a2b"), build_request("Run id: 77c0de"), "out-9f3a2b.txt", "out-77c0de.txt"),
    (
        build_request("<skill>a /usr/lib/node_modules/x/a.md</skill>\n<skill>b</skill>"),
        build_request("<skill>b</skill>\n<skill>a /opt/node_modules/x/a.md</skill>"),
        "/usr/lib/node_modules/x/a.md",
        "/opt/node_modules/x/a.md",
    ),
    (build_request(r"cwd: C:\src\a"), build_request(r"cwd: D:\b"), r"See C:\src\a\x.py", r"See D:\b\x.py"),
    (build_request("Use /tmp/tmpab12"), build_request("Use /tmp/tmpzz9"), "/tmp/tmpab12/o", "/tmp/tmpzz9/o"),
    (*(build_request(f"Session id: {uuid}") for uuid in UUIDS), f"Logged {UUIDS[0]}", f"Logged {UUIDS[1]}"),
    (*map(build_request, DATE_LINES), "Apollo 11 landed on 1969-07-20.", "Apollo 11 landed on 1969-07-20."),
    (*(build_request("", f"Started server (pid {pid})") for pid in (4312, 5120)), "kill 4312", "kill 5120"),
    *(
        (build_request("", template % "0.01"), build_request("", template % "1.52"), "Passed.", "Passed.")
        for template in (
            "--- PASS: TestLogin (%ss)",
            "ok  \texample.com/shop\t%ss",
            "Time:        %s s",
            "Finished `test` profile [unoptimized] target(s) in %ss",
            "test result: ok. 1 passed; 0 filtered out; finished in %ss",
        )
    ),
    (build_request("OS Version: Linux 6.1"), build_request("OS Version: Darwin 24"), "Linux 6.1", "Linux 6.1"),
    (
        build_chat_body("<system-reminder>\nToday's date is 2026-03-01.\n</system-reminder>\nHi"),
        build_chat_body("<system-reminder>\nToday's date is 2026-11-20.\n</system-reminder>\nHi"),
        "2026-03-01",
        "2026-11-20",
    ),
    (
        build_request(DIRECTORY_LINES[0], "/srv/old/a"),
        build_request(DIRECTORY_LINES[1], "/opt/new/a"),
        "/srv/old",
        "/opt/new",
    ),
    (
        build_request("", '{"chunk_id":"0bf24b","wall_time_seconds":0.41,"session_id":71233,"output":"hi"}'),
        build_request("", '{"chunk_id":"77aa01","wall_time_seconds":1.2e-05,"session_id":5120,"output":"hi"}'),
        "Polling 71233, not 712330",
        "Polling 5120, not 712330",
    ),
    # A date or a path from the user or a tool is data. It is preserved even if it equals a bound value.
    (
        *(build_request(line, prompt="Book 2026-03-01") for line in DATE_LINES),
        "Booked March 1, 2026",
        "Booked March 1, 2026",
    ),
    (*(build_request(line, "Arrives 2026-03-01") for line in DATE_LINES), "On 2026-03-01", "On 2026-03-01"),
    (
        *(build_request(line, prompt="Read /srv/old/a.txt") for line in DIRECTORY_LINES),
        "cp /srv/old/a.txt /srv/old/b.txt",
        "cp /srv/old/a.txt /opt/new/b.txt",
    ),
]

# The recorded request, the current request, and the expected path of the difference.
DIFFERENT_CASES = [
    *(
        (build_request(template.format(old)), build_request(template.format(new)), "messages[0].content")
        for template, old, new in [
            ("Time: {}", "10:00", "23:30"),
            ("Current time: 2026-03-01T{}Z", "09:15:02", "17:40:59"),
            ("Invoice 7\nDate: {}", "2024-01-05", "2024-01-06"),
            ("cwd=/g date={}", "2024-01-05", "2024-01-06"),
            ("You serve customer {}", *(uuid[:-4] + "0000" for uuid in UUIDS)),
            ("Refund request id: {}", "ab12345", "ab12399"),
        ]
    ),
    *(
        (build_request("", template % old), build_request("", template % new), "messages[2].content")
        for template, old, new in [
            ('{"latency_ms": %s}', 120, 98000),
            ("elapsed: %s", 3, 4000),
            ('{"name": "Running shoes", "pid": %s}', 4312, 5120),
            ('{"session_id": %s}', 4312, 5120),
            ('{"chunk_id": "%s", "score": 1}', "0bf24b", "77aa01"),
            ("agent_id: %s", "a1234567", "b7654321"),
        ]
    ),
    (
        build_chat_body("Today's date is 2026-03-01."),
        build_chat_body("Today's date is 2026-11-20."),
        "messages[0].content",
    ),
    (build_chat_body("cwd: /srv/old"), build_chat_body("cwd: /opt/new"), "messages[0].content"),
    (build_chat_body(f"Find {UUIDS[0]}"), build_chat_body(f"Find {UUIDS[1]}"), "messages[0].content"),
    (
        build_chat_body("Book 2026-03-01", DATE_LINES[0]),
        build_chat_body("Book 2026-11-20", DATE_LINES[1]),
        "messages[1].content",
    ),
    (
        build_chat_body("List /srv/old", DIRECTORY_LINES[0]),
        build_chat_body("List /opt/new", DIRECTORY_LINES[1]),
        "messages[1].content",
    ),
    (build_chat_body("Mail ann@gmail.com"), build_chat_body("Mail bob@gmail.com"), "messages[0].content"),
    (
        *(build_chat_body(f"<system-reminder>Be {tone}</system-reminder>") for tone in ("kind", "rude")),
        "messages[0].content",
    ),
    (build_request("It ships on 2020-03-01"), build_request("It ships on 2020-03-09"), "messages[0].content"),
    (build_request("Delivery date: 2020-03-01"), build_request("Delivery date: 2020-03-09"), "messages[0].content"),
    (build_request("Edit /etc/a.conf"), build_request("Edit /etc/b.conf"), "messages[0].content"),
    (build_request("Edit /tmp/a.conf"), build_request("Edit /tmp/b.conf"), "messages[0].content"),
    (build_request("Read /home/ann/bills"), build_request("Read /home/ann/mail"), "messages[0].content"),
    (build_request("Load /data/prod/.env"), build_request("Load /data/test/.env"), "messages[0].content"),
    (build_request("cwd: /a/b. Be brief"), build_request("cwd: /a/b. Be long"), "messages[0].content"),
    (build_request("cwd: /a/b read only"), build_request("cwd: /a/c read write"), "messages[0].content"),
    (build_request("cwd: /a/b"), build_request("cwd: /a/b read only"), "messages[0].content"),
    (build_request(DATE_LINES[0] + " Be brief."), build_request(DATE_LINES[1] + " Be long."), "messages[0].content"),
    (build_request(f"{UUIDS[0]} {UUIDS[0]}"), build_request(f"{UUIDS[1]} {'1a' * 9}"), "messages[0].content"),
    (
        build_request(DATE_LINES[0], "Due 2026-03-05"),
        build_request(DATE_LINES[1], "Due 2026-11-24"),
        "messages[3].content",
    ),
    (build_request("", "Today is 2025-03-01"), build_request("", "Today is 2025-11-20"), "messages[2].content"),
    (build_request("", f"Order {UUIDS[1]}"), build_request("", f"Order {UUIDS[0]}"), "messages[2].content"),
    (build_request("", "duration: 90 min"), build_request("", "duration: 45 min"), "messages[2].content"),
    (build_request("", "3 passed in 0.1s"), build_request("", "2 passed in 0.3s"), "messages[2].content"),
    (build_chat_body("Go", DATE_LINES[0]), build_chat_body("Go", DATE_LINES[1], model="gpt-4o"), "model"),
    (
        build_chat_body("Go", DATE_LINES[0], temperature=0),
        build_chat_body("Go", DATE_LINES[1], temperature=1),
        "temperature",
    ),
    (*(build_chat_body("Go", tools=[{"function": {"name": name}}]) for name in "ab"), "tools[0].function.name"),
]


@pytest.fixture(scope="module")
def replay_harness(tmp_path_factory):
    """A replay of all cases. Each is recorded under its own URL path, so that it cannot match another."""
    data_directory = tmp_path_factory.mktemp("data")
    exchanges = [(request, build_completion(reply)) for request, _, reply, _ in EQUIVALENT_CASES]
    exchanges += [(request, build_completion("x")) for request, _, _ in DIFFERENT_CASES]
    with RecorderHarness(data_directory, RunInfo()) as harness:
        for index, (request, reply) in enumerate(exchanges):
            harness.send_request(request, reply, path=f"/{index}/chat/completions")
    with start_replay(data_directory) as harness:
        yield harness


@pytest.mark.parametrize("index", range(len(EQUIVALENT_CASES)))
def test_replay_matches_and_rewrites_reply_when_only_volatile_values_differ(replay_harness, index):
    _, request, _, expected = EQUIVALENT_CASES[index]
    assert get_reply_text(replay_harness.send_request(request, path=f"/{index}/chat/completions")) == expected


@pytest.mark.parametrize("index", range(len(DIFFERENT_CASES)))
def test_replay_misses_and_reports_first_non_volatile_difference(replay_harness, index):
    _, request, expected_path = DIFFERENT_CASES[index]
    exchange = replay_harness.send_request(request, path=f"/{len(EQUIVALENT_CASES) + index}/chat/completions")
    assert exchange.refusal_code == "replay_miss"
    assert dict(exchange.response_headers)["x-agenttrace-detail"].endswith(f"path={expected_path}")


def test_replay_matches_follow_up_and_subagent_requests_that_contain_rewritten_reply(tmp_path):
    def iter_exchanges(directory):
        system = f"Working directory: {directory}"
        task = f"Count the files in {directory} now"
        yield build_chat_body("Go", system), build_completion(build_tool_call("helper", "call_1", task=task))
        yield build_chat_body(task, "You count."), build_completion(f"One in {directory}")
        tool_messages = build_tool_messages("helper", f"One in {directory}", task=task)
        yield build_chat_body("Go", system, *tool_messages), build_completion(f"Done in {directory}")

    record_exchanges(tmp_path, *iter_exchanges("/srv/old"))
    with start_replay(tmp_path) as harness:
        for request, reply in iter_exchanges("/opt/new"):
            assert get_reply_message(harness.send_request(request)) == reply["choices"][0]["message"]
    report = harness.run_summary.replay
    assert (report.exact_count, len(report.equivalent_matches), report.misses, report.unused_steps) == (0, 3, [], [])
    assert report.equivalent_matches[0].differences == ["directory (/srv/old → /opt/new)"]
    events = [event for node in harness.get_tree(harness.engine.session_id) for event in node.get("events", ())]
    assert [event["kind"] for event in events] == ["replay_equivalent"] * 3


def test_replay_inherits_bindings_when_provider_stores_history(tmp_path):
    def build_response(number, item):
        return {"id": f"resp_a1b2c3d4e5f6{number}", "status": "completed", "output": [item]}

    def iter_exchanges(directory):
        tool_call = {"type": "function_call", "call_id": "c1", "name": "ls", "arguments": "{}"}
        tool_result = {"type": "function_call_output", "call_id": "c1", "output": "a.txt"}
        content = [{"type": "output_text", "text": f"In {directory}"}]
        message = {"type": "message", "role": "assistant", "content": content}
        yield {"model": "m", "instructions": f"cwd: {directory}", "input": "Go"}, build_response(1, tool_call)
        follow_up = {"model": "m", "previous_response_id": "resp_a1b2c3d4e5f61", "input": [tool_result]}
        yield follow_up, build_response(2, message)

    record_exchanges(tmp_path, *iter_exchanges("/srv/old"), path="/v1/responses")
    with start_replay(tmp_path) as harness:
        for request, reply in iter_exchanges("/opt/new"):
            assert json.loads(harness.send_request(request, path="/v1/responses").chunks[0]) == reply


def test_replay_allows_client_generated_tool_call_id_to_differ_but_not_id_in_result(tmp_path):
    def build_gemini_body(call_id, order_id):
        tool_call = {"functionCall": {"id": call_id, "name": "find", "args": {}}}
        result = {"functionResponse": {"id": call_id, "name": "find", "response": {"id": order_id}}}
        return {"contents": [{"parts": [{"text": "Go"}]}, {"role": "model", "parts": [tool_call]}, {"parts": [result]}]}

    path = "/v1beta/models/m:generateContent"
    record_exchanges(tmp_path, (build_gemini_body("find_1798880800408_0", "A"), {"candidates": []}), path=path)
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_gemini_body("find_1798999900001_0", "B"), path=path).refusal_code
        assert harness.send_request(build_gemini_body("find_1798999900001_0", "A"), path=path).status == 200


def test_replay_misses_when_reply_cannot_be_rewritten_safely(tmp_path):
    record_exchanges(
        tmp_path,
        (build_request("", "PGID: 49"), build_completion(build_tool_call("shell", command="kill 49"))),
        (build_request(DATE_LINES[0], "Sent 2026-03-01, due 2026-03-01", "When?"), build_completion("2026-03-01")),
    )
    with start_replay(tmp_path) as harness:
        harness.send_request(build_request("", "PGID: 52"))
        harness.send_request(build_request(DATE_LINES[1], "Sent 2026-11-20, due 2026-03-01", "When?"))
    short_id_miss, inconsistent_date_miss = harness.run_summary.replay.misses
    assert "too short" in short_id_miss.message
    assert "in one place and not in another" in inconsistent_date_miss.message


def test_replay_allows_unlabelled_date_to_differ_when_it_is_date_of_each_call(tmp_path):
    def build_dated_body(timestamp):
        return build_chat_body("Go", time.strftime("You help. %d %B %Y", time.localtime(timestamp)))

    recorded_at = 1_772_366_400
    replayed_at = 1_795_176_000
    record_exchanges(tmp_path, (build_dated_body(recorded_at), build_completion("x")), started_at=recorded_at)
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_dated_body(replayed_at), started_at=replayed_at + 5 * 86400).refusal_code
        assert harness.send_request(build_dated_body(replayed_at), started_at=replayed_at).status == 200


def test_replay_ignores_order_of_skills_but_not_their_names(tmp_path):
    def build_skills_body(*names):
        definition = {"description": f"Use one (Available: {', '.join(names)}).", "parameters": {"enum": names}}
        return build_chat_body("Go", tools=[{"type": "function", "function": {"name": "activate_skill", **definition}}])

    record_exchanges(tmp_path, (build_skills_body("a", "b"), build_completion("x")))
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_skills_body("c", "a")).refusal_code
        assert harness.send_request(build_skills_body("b", "a")).status == 200


def test_exact_matching_refuses_equivalent_request_with_hint(tmp_path):
    record_exchanges(tmp_path, (build_chat_body("Go", DATE_LINES[0]), build_completion("x")))
    with start_replay(tmp_path, match="exact") as harness:
        assert harness.send_request(build_chat_body("Go", DATE_LINES[1])).refusal_code
    assert "Without `--match exact`" in harness.run_summary.replay.misses[0].message


def test_replay_applies_configured_volatile_patterns_and_paths(tmp_path):
    def build_body(run_number, seed, user_name, verb="Close"):
        second_message = {"role": "user", "name": user_name, "content": "Now"}
        return build_chat_body(f"{verb} run-{run_number}", None, second_message, seed=seed)

    record_exchanges(tmp_path, (build_body(1001, 1, "a"), build_completion("Closed run-1001")))
    volatile_paths = ["seed", "messages[1].name"]
    with start_replay(tmp_path, volatile_patterns=["run-[0-9]+"], volatile_paths=volatile_paths) as harness:
        assert harness.send_request(build_body(77, 2, "b", "Open")).refusal_code
        assert get_reply_text(harness.send_request(build_body(77, 2, "b"))) == "Closed run-77"


def test_replay_misses_when_tool_call_has_changed_id_as_json_number(tmp_path):
    def build_messages_body(pid):
        result = {"type": "tool_result", "tool_use_id": "t", "content": f"PGID: {pid}"}
        return {"model": "m", "messages": [{"role": "user", "content": [result]}]}

    reply = {"content": [{"type": "tool_use", "id": "u", "name": "stop", "input": {"pid": 4312}}]}
    record_exchanges(tmp_path, (build_messages_body(4312), reply), path="/v1/messages")
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_messages_body(5120), path="/v1/messages").refusal_code
    assert "as a number" in harness.run_summary.replay.misses[0].message
