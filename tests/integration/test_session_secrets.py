"""A value that was masked once is masked for the rest of its session, and in every export."""

import json
from contextlib import ExitStack

import pytest

from agenttrace.privacy import Masker
from agenttrace.privacy import secret_index as secret_index_module
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.storage.tables import secret_locators
from agenttrace.testing.fixture import AgentRun
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.provider_payloads import build_chat_chunk, encode_sse
from tests.support.replay import get_reply_text, start_replay
from tests.support.stored_data import invoke_cli, invoke_cli_json, read_stored_bytes

SECRET = "Kq7vTz92mWxp4R"
ASSIGNMENT = f"DB_PASSWORD={SECRET}"


def is_stored(data_directory, value=SECRET):
    return value.lower().encode() in read_stored_bytes(data_directory)


def build_split_stream(text):
    chunks = [build_chat_chunk({"content": text[start : start + 3]}) for start in range(0, len(text), 3)]
    return encode_sse(*chunks, build_chat_chunk({}, "stop")) + b"data: [DONE]\n\n"


@pytest.fixture(params=["run", "serve", "headers", "restart", "peers"])
def next_proxy(request, tmp_path):
    """A function that returns the proxy for the next call, and the options of its request."""
    with ExitStack() as stack:
        proxies = []

        def get_next_proxy():
            if proxies and request.param == "restart":
                stack.close()
                proxies.clear()
            if len(proxies) < (2 if request.param == "peers" else 1):
                run_info = RunInfo() if request.param == "run" else None
                proxies.append(stack.enter_context(RecorderHarness(tmp_path, run_info, privacy={"seal": False})))
            proxies.reverse()
            proxies[-1].flush()
            return proxies[0], {"headers": {"x-agenttrace-session": "job"}} if request.param == "headers" else {}

        yield get_next_proxy


def route_chat(chat, next_proxy):
    chat.harness, chat.request_options = next_proxy()
    return chat


@pytest.mark.sqlite_only
def test_secret_stays_masked_in_subagent_and_after_trimming(next_proxy, tmp_path):
    harness, options = next_proxy()
    chat = harness.start_chat("Migrate the database.", **options)
    chat.call_tool("read_file", ASSIGNMENT, path=".env")
    task = f"Connect with {SECRET} and list the tables."
    route_chat(chat, next_proxy).add_reply(build_tool_call("task", prompt=task))
    harness, options = next_proxy()
    harness.send_request(
        harness.start_chat(task, "You are a DBA.").body, build_split_stream(f"Used {SECRET}."), **options
    )
    chat.add_tool_results(json.dumps({"log": f"line\n{SECRET}"}))
    del chat.messages[2:4]
    route_chat(chat, next_proxy).add_reply(f"{SECRET} worked.")
    chat.messages[1:-1] = []
    chat.add_user_message("Which one?")
    harness, options = next_proxy()
    harness.send_request(chat.body, build_split_stream(f"It was {SECRET}."), **options)
    harness.send_request(b"", {}, path=f"/v1/files/{SECRET}", method="GET", **options)

    traces = sorted(harness.list_traces(), key=lambda trace: trace["started_at"])
    assert traces[1]["parent_span_id"] and traces[1]["title"].startswith("Connect with [redacted:secret:")
    assert sum(call["trace_id"] == traces[0]["id"] for call in harness.list_calls()) >= 3
    assert not is_stored(tmp_path)


@pytest.mark.parametrize("named_by", ["user", "reply", "other conversation"])
def test_conversation_is_intact_when_earlier_messages_become_masked(next_proxy, named_by):
    harness, options = next_proxy()
    chat = harness.start_chat(f"Is {SECRET} long enough?", **options)
    chat.add_reply(f"{SECRET} is.")
    chat.add_user_message(ASSIGNMENT if named_by == "user" else "Write the line.")
    if named_by == "other conversation":
        route_chat(harness.start_chat(ASSIGNMENT, "You are a linter."), next_proxy).add_reply("Fine.")
    route_chat(chat, next_proxy).add_reply(ASSIGNMENT if named_by == "reply" else "OK")
    for question in ("Thanks.", "Bye."):
        chat.add_user_message(question)
        last_exchange = route_chat(chat, next_proxy).add_reply("OK")

    harness = chat.harness
    trace_id = harness.get_call_row(last_exchange)["trace_id"]
    changes = harness.db.query("SELECT changes FROM spans WHERE trace_id = ?", [trace_id])
    assert [set(json.loads(text)) for (text,) in changes] == [{"added", "added_tokens"}] * 4


@pytest.mark.sqlite_only
def test_secret_is_masked_before_its_name_in_the_same_request(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat(f"Try {SECRET} first.")
        chat.add_user_message(ASSIGNMENT)
        chat.add_reply("OK")
    assert not is_stored(tmp_path)


def test_value_that_was_named_later_is_masked_in_findings_and_can_be_looked_up(tmp_path):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        chat = harness.start_chat("Log in.")
        chat.call_tool("login", f"Error: {SECRET} was rejected", text=SECRET)
        harness.start_chat(ASSIGNMENT, "You are a linter.").add_reply("Fine.")
        chat.add_reply(build_tool_call("check", text=SECRET))
        chat.add_tool_results("Error: rejected")
        chat.add_reply("Done! The login succeeded.")
        other = harness.start_chat("Try it.", "You are a tester.")
        other.call_tool("login", "Error: Wx4nRb81qLm2 was rejected")
        other.add_reply("Done! The login succeeded with DB_PASSWORD=Wx4nRb81qLm2 as planned.")
        run = AgentRun(harness.engine, tmp_path, True)
        assert run.called("login", text=SECRET) and run.called("check", text=SECRET)
        assert not run.called("check", text="other")
    findings = str(harness.db.query("SELECT message, data FROM events WHERE type = 'finding'"))
    assert "Error: [redacted:secret:" in findings and "Wx4nRb81qLm2" not in findings
    assert 2 in [hit["step"] for hit in invoke_cli_json(tmp_path, "search", SECRET)]


@pytest.mark.sqlite_only
def test_value_of_custom_pattern_stays_masked_without_its_label(tmp_path):
    with RecorderHarness(tmp_path, privacy={"patterns": {"patient": r"Patient: (?P<value>\w+ \w+)"}}) as harness:
        harness.start_chat("Patient: Annika Lindqvist").add_reply("Annika Lindqvist is due.")
    assert not is_stored(tmp_path, "Lindqvist")


@pytest.mark.sqlite_only
def test_session_secret_is_reloaded_after_eviction(tmp_path, monkeypatch):
    monkeypatch.setattr(secret_locators, "MAX_LOCATORS", 2)
    options = {"headers": {"x-agenttrace-session": "job"}}
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat(ASSIGNMENT, **options).add_reply("OK")
        for index in range(3):
            harness.start_chat(f"DB_PASSWORD=Zr8wQn4kLp{index}x").add_reply("OK")
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat(f"Use {SECRET}.", **options).add_reply(f"I used {SECRET}.")
    assert not is_stored(tmp_path)


@pytest.mark.parametrize("value", [SECRET, 'p"a\\ss-9Xw!', "pässwörd-77Qz", "a!b@c#d$e%"])
def test_index_finds_escaped_values_and_stays_bounded(value, monkeypatch):
    monkeypatch.setattr(secret_index_module, "MAX_LOCATORS", 4)
    index = Masker(b"k" * 32, PrivacySettings()).secret_index
    index.add_values([f"other-{number}".encode() for number in range(50)])
    index.add_values([value.encode()])
    text = f"{'x ' * 131_070}-p{value}\n"
    for _ in range(3):
        assert index.find_values(text.encode()) == {value.encode()}
        text = json.dumps(text)
    assert len(index) <= 8
    assert not index.find_values(value[1:].encode())


def record_late_naming(data_directory, **settings):
    """Record a session in which `SECRET` is named last, and return the request bodies and the replies' texts."""
    question = f"{'Check this. ' * 9}{SECRET} is what I have."  # The title is truncated inside the value.
    with RecorderHarness(data_directory, RunInfo(), **settings) as harness:
        chat = harness.start_chat(question)
        bodies = [json.dumps(chat.body).encode()]
        harness.send_request(bodies[0], build_split_stream(f"I see {SECRET}."))
        chat.messages.append({"role": "assistant", "content": f"I see {SECRET}."})
        for text in ("Again.", ASSIGNMENT):
            chat.add_user_message(text)
            bodies.append(json.dumps(chat.body).encode())
            chat.add_reply(f"Still {SECRET}.")
    return bodies


@pytest.mark.parametrize("seal", [True, False])
def test_exports_omit_value_that_was_named_later(tmp_path, seal):
    record_late_naming(tmp_path / "data", privacy={"seal": seal})
    for arguments in (["a.jsonl"], ["a.html"], ["test_a.py", "--as-test"]):
        result = invoke_cli(
            tmp_path / "data", "export", "last", "-o", str(tmp_path / "out" / arguments[0]), *arguments[1:]
        )
        assert result.exit_code == 0, result.output
    paths = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(paths) == 4
    for path in paths:
        assert not [start for start in range(len(SECRET) - 4) if SECRET[start : start + 5] in path.read_text()], path
    assert '"2mW"' not in (tmp_path / "out/a.jsonl").read_text()


@pytest.mark.parametrize("source", ["store", "cassette"])
def test_session_with_late_naming_replays(tmp_path, source):
    bodies = record_late_naming(tmp_path / "data", privacy={"seal": False})
    invoke_cli(tmp_path / "data", "export", "last", "-o", str(tmp_path / "a.jsonl"))
    arguments = (tmp_path / "data",) if source == "store" else (tmp_path / "other", tmp_path / "a.jsonl")
    with start_replay(*arguments) as replay:
        stream, *exchanges = [replay.send_request(body) for body in bodies]
    assert b"".join(stream.chunks) == build_split_stream(f"I see {SECRET}.")
    assert list(map(get_reply_text, exchanges)) == [f"Still {SECRET}."] * 2


@pytest.mark.sqlite_only
@pytest.mark.parametrize("removal", ["delete", "prune", "metadata"])
def test_removal_keeps_only_names(tmp_path, removal):
    names = {"session", "agent", "user", "model", "tool"}
    places = [*names, "path", "query", "header", "system", "question", "option", "argument", "result", "reply", "error"]
    markers = {place: f"zq{place}qz" for place in [*places, "command", "file", "upload"]}
    headers = {f"x-agenttrace-{name}": markers[name] for name in ("agent", "user")}
    headers |= {"user-agent": markers["header"], f"x-{markers['header']}": "1"}
    options = {"headers": headers, "query": f"api-version={markers['query']}&{markers['query']}=1"}
    if removal == "prune":
        names.remove("session")  # Retention spares named sessions.
    run_info = RunInfo(markers["session"] if "session" in names else None, ["python", "job.py", markers["command"]])
    with RecorderHarness(tmp_path, run_info, content="metadata" if removal == "metadata" else "whole") as harness:
        body_options = {"model": markers["model"], "stop": [markers["option"]]}
        path = f"/{markers['path']}/v1/chat/completions"
        chat = harness.start_chat(markers["question"], markers["system"], body_options, path=path, **options)
        for _ in range(6):
            chat.call_tool(markers["tool"], f"Error: {markers['result']} {ASSIGNMENT}", query=markers["argument"])
        chat.add_reply(markers["reply"])
        error = {"error": {"message": markers["error"], "type": markers["error"], "code": markers["error"]}}
        for _ in range(4):
            harness.send_request(chat.body, error, 500, path=path, **options)
        harness.send_request(
            markers["upload"].encode(), build_completion(markers["file"]), path=f"/v1/{markers['file']}"
        )
    if removal == "delete":
        invoke_cli(tmp_path, "search", markers["reply"])
        assert invoke_cli(tmp_path, "delete", "last", "--yes").exit_code == 0
    elif removal == "prune":
        assert invoke_cli(tmp_path, "prune", summary_days=0, spare="named").exit_code == 0
    assert harness.db.query("SELECT * FROM secret_locators") == []
    harness.db.close()
    assert {place for place, marker in markers.items() if is_stored(tmp_path, marker)} == names


@pytest.mark.sqlite_only
@pytest.mark.parametrize("value", ["hunter2", "k9#Zq2", "48291736", "correcthorsebattery"])
def test_short_or_simple_secret_stays_masked(tmp_path, value):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        harness.start_chat(f"DB_PASSWORD={value}").add_reply("Noted.")
        harness.start_chat(f"Log in with {value}.").add_reply(f"Used {value}.")
        harness.start_chat("Which one?").add_reply(f"It was {value}.")
    assert not is_stored(tmp_path, value)


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "value", ["postgres", "python3", "sha256", "user01", "4821", "12345678", "20270107", "16777216"]
)
def test_secret_with_ordinary_meaning_is_masked_only_beside_its_name(tmp_path, value):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        harness.start_chat(f"DB_PASSWORD={value}").add_reply("Noted.")
        harness.start_chat("Which one?").add_reply(f"Try {value} first.")
    assert is_stored(tmp_path, f"Try {value} first.")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("session_name", ["owner", "unrelated"])
def test_guessable_secret_is_masked_only_in_replies_of_its_session(tmp_path, session_name):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("password: test1234", headers={"x-agenttrace-session": "owner"}).add_reply("Noted.")
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Name a database.", headers={"x-agenttrace-session": session_name})
        chat.add_reply("Use test1234.")
        harness.flush()
        chat.add_user_message("Create it.")
        chat.add_reply("Created test1234.")
    assert is_stored(tmp_path, "Use test1234.") == (session_name == "unrelated")
    assert len(invoke_cli_json(tmp_path, "traces")) == 2
    cassette = tmp_path / "cassette.jsonl"
    assert invoke_cli(tmp_path, "export", session_name, "-o", str(cassette)).exit_code == 0
    assert ("Use test1234." in cassette.read_text()) == (session_name == "unrelated")


@pytest.mark.sqlite_only
def test_pin_stays_masked_as_json_number(tmp_path):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        harness.start_chat("CARD_PIN=48291736").add_reply("Noted.")
        harness.start_chat("Unlock it.").call_tool("enter", '{"codes": [48291736, 148291737]}', code=48291736)
        harness.start_chat('{"codes": [48291736, 148291737]}').add_reply("Done.")
    assert not is_stored(tmp_path, "48291736")
    assert is_stored(tmp_path, "148291737")
