"""Exporting, importing and replaying cassettes."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.cli import main
from agenttrace.errors import AgentTraceError
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.queries.steps import load_step_detail
from agenttrace.recording.run_info import RunInfo
from agenttrace.replay.cassette import import_cassette, write_cassette
from agenttrace.settings.load import load_settings
from agenttrace.storage import lookups
from agenttrace.storage.inserts import insert_rows
from agenttrace.storage.store import Store
from agenttrace.storage.tables.tool_runs import ToolRunRow, get_session_tool_runs
from tests.support import corpus
from tests.support.harness import API_KEY, RecorderHarness, build_completion, build_tool_call
from tests.support.provider_payloads import GEMINI_ARRAY_BODY, STREAMS_BY_DIALECT, build_chat_chunk, encode_sse
from tests.support.replay import build_chat_body, build_tool_messages, get_reply_text, record_exchanges, start_replay

CASSETTE_KEY = "a secret of the whole team"
# The path, request and response of each recorded exchange.
EXCHANGES = [
    (
        "/v1/chat/completions",
        build_chat_body("Mail ann@gmail.com"),
        json.dumps(build_completion(build_tool_call("send", "call_1")), indent=2).encode(),
    ),
    (
        "/v1/chat/completions",
        build_chat_body("Mail ann@gmail.com", None, *build_tool_messages("send", "Error: full")),
        STREAMS_BY_DIALECT["openai-chat"],
    ),
    ("/v1/responses", {"input": "Hi"}, STREAMS_BY_DIALECT["openai-responses"]),
    ("/v1/messages", build_chat_body("Hi", system=None), STREAMS_BY_DIALECT["anthropic"].replace(b"\n", b"\r\n")),
    ("/v1beta/models/m:streamGenerateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}, GEMINI_ARRAY_BODY),
    (
        "/model/m/converse-stream",
        {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
        STREAMS_BY_DIALECT["bedrock"],
    ),
    ("/v1/audio/speech", b"\xff\x00raw", b"\x00\xff\n\n\xfe"),
    ("/v1/models", b"", b""),
]


class ExportedSession(NamedTuple):
    harness: RecorderHarness
    session_id: str
    path: Path
    text: str


def create_store(data_directory):
    return Store(load_settings(flags={"data": str(data_directory)}), create=True)


def load_team_settings():
    return load_settings(flags={"replay.cassette_key": CASSETTE_KEY})


def export_session(harness, path, **options):
    return write_cassette(Store(harness.settings), harness.engine.session_id, path, **options)


def edit_cassette(text, old, new):
    """Return `text` with the first `old` replaced by `new`, and with checksums disabled."""
    assert old in text
    return text.replace(old, new, 1).rpartition('{"end"')[0] + '{"end":null}\n'


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    run_info = RunInfo("mail", ["agent"], {"OPENAI_BASE_URL": "/openai/v1"})
    with RecorderHarness(directory / "data", run_info) as harness:
        for path, request, response in EXCHANGES:
            exchange = harness.start_request(request, path)
            harness.finish_request(exchange, response, headers={"location": "https://elsewhere.example/"})
    cassette_path = directory / "mail.jsonl"
    assert export_session(harness, cassette_path) == []
    return ExportedSession(harness, harness.engine.session_id, cassette_path, cassette_path.read_text())


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    return create_store(tmp_path_factory.mktemp("empty"))


def test_cassette_replays_identical_bytes_in_new_store(exported, tmp_path):
    with start_replay(tmp_path / "new", exported.path) as harness:
        for path, request, response in EXCHANGES:
            assert b"".join(harness.send_request(request, path=path).chunks) == response
    assert harness.get_tree(exported.session_id) == exported.harness.get_tree(exported.session_id)
    write_cassette(Store(harness.settings), exported.session_id, tmp_path / "again.jsonl")
    assert (tmp_path / "again.jsonl").read_text() == exported.text


@corpus.requires_corpus
def test_cassette_replays_identical_bytes_for_corpus_traffic(tmp_path):
    samples = [sample for cassette in corpus.load_corpus_cassettes()[::6] for sample in cassette]
    assert samples
    with RecorderHarness(tmp_path / "a", RunInfo()) as harness:
        for sample in samples:
            harness.send_request(sample.request, sample.response, sample.status, path=sample.path, method=sample.method)
    export_session(harness, tmp_path / "c.jsonl", include_sealed=True, settings=load_team_settings())
    with start_replay(tmp_path / "b", tmp_path / "c.jsonl", cassette_key=CASSETTE_KEY) as harness:
        for sample in samples:
            exchange = harness.send_request(sample.request, path=sample.path, method=sample.method)
            assert b"".join(exchange.chunks) == sample.response


def test_cassette_is_masked_readable_and_deduplicated(exported):
    assert not any(secret in exported.text for secret in ("ann@gmail.com", API_KEY, "elsewhere.example"))
    lines = map(json.loads, exported.text.split("\n")[:-1])
    sent_values = [line["sent"].get("json") for line in lines if "sent" in line]
    assert sum("Mail [redacted:email:" in json.dumps(value) for value in sent_values) == 1
    assert build_tool_messages("send", "Error: full")[1] in sent_values


def test_import_is_idempotent_regardless_of_bom_and_line_endings(exported, tmp_path):
    new_store = create_store(tmp_path)
    path = tmp_path / "c.jsonl"
    text = exported.text
    for variant in (text, "\ufeff" + text.replace("\n", "\r\n"), text.strip(), text + "\n\n"):
        path.write_bytes(variant.encode())
        for store in (new_store, Store(exported.harness.settings)):
            assert import_cassette(store, path) == exported.session_id
            assert store.db.query_value("SELECT COUNT(*) FROM calls") == len(EXCHANGES)


def test_import_assigns_new_ids_when_ids_conflict(exported, tmp_path):
    store = create_store(tmp_path)
    edited_path = tmp_path / "c.jsonl"
    edited_path.write_text(edit_cassette(exported.text, '"content": "Mail', '"content": "Ring'))
    session_ids = [import_cassette(store, path) for path in (exported.path, edited_path, edited_path)]
    assert session_ids[0] != session_ids[1] == session_ids[2]
    for session_id, word in zip(session_ids, ("Mail", "Ring"), strict=False):
        with start_replay(tmp_path, session_id) as harness:
            assert harness.send_request(build_chat_body(f"{word} ann@gmail.com")).status == 200
        session, _ = lookups.resolve_ref(store.db, session_id)
        assert [tool_span.arguments for tool_span in load_step_detail(store.db, session, 1).tools] == [{}]


def test_import_fails_when_store_keeps_only_metadata(exported, empty_store):
    with pytest.raises(AgentTraceError, match="content: metadata"):
        import_cassette(empty_store, exported.path, load_settings(flags={"content": "metadata"}))


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.data(), st.sampled_from(["modify", "remove", "duplicate", "truncate"]))
def test_import_reports_line_number_of_corruption(exported, empty_store, data, corruption):
    lines = exported.text.split("\n")[:-1]
    index = data.draw(st.integers(1, len(lines) - 2))
    line = lines[index]
    column = data.draw(st.integers(1, len(line) - 1))
    following_lines = lines[index + 1 :]
    corrupt_suffixes = {
        "modify": [line[:column] + "§" + line[column + 1 :], *following_lines],
        "remove": following_lines,
        "duplicate": [lines[index - 1], line, *following_lines],
        "truncate": [line[:column]],
    }
    path = empty_store.data_directory / "corrupt.jsonl"
    path.write_text("\n".join(lines[:index] + corrupt_suffixes[corruption]))
    with pytest.raises(AgentTraceError, match=f"line {index + 1}:"):
        import_cassette(empty_store, path)
    assert not empty_store.db.query_value("SELECT COUNT(*) FROM sessions")


@pytest.mark.parametrize("added_count", [-1, 1])
def test_import_fails_when_line_is_added_or_removed_before_end_line(exported, empty_store, added_count):
    *lines, end_line = exported.text.split("\n")[:-1]
    edited_lines = [*lines, lines[-1]][: len(lines) + added_count]
    path = empty_store.data_directory / "corrupt.jsonl"
    path.write_text("\n".join([*edited_lines, end_line]))
    with pytest.raises(AgentTraceError, match=f"line {min(len(lines), len(edited_lines)) + 1}: checksum mismatch"):
        import_cassette(empty_store, path)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"agenttrace_cassette":1', '"agenttrace_cassette":2', "Upgrade AgentTrace"),
        ('"/openai/v1"', '"@elsewhere.example/v1"', "not a plain path"),
        ('{"trace":{"id":"', '{"trace":{"id":"../', "not an id"),
        ('{"trace":{', '{"trace":{"parent_span_id":"0123456789abcdef",', "does not refer to an earlier span"),
        ('"step":1', '"step":99999999999999999999999', "step"),
        ('"status":200', '"status":7', "not an HTTP status"),
        ('"application/json"]],"responded', '"a\\r\\nlocation: b"]],"responded', "response_headers"),
        ('"entries":[0,1]', '"entries":[0,9]', "no earlier call sent"),
        ('{"exchange":{', '{"exchange":{"recipe":[{"at":[3]}],', "recipe"),
        ('"field":"","json":{"model":"gpt-4o-mini"}', '"field":"","json":[]', "not an object"),
        ('{"sent":{"json":', '{"sent":{"json":' + "[" * 50_000, "line"),
    ],
    ids=lambda value: value[:20],
)
def test_import_validates_content_when_checksums_are_disabled(exported, empty_store, old, new, expected_message):
    path = empty_store.data_directory / "edited.jsonl"
    path.write_text(edit_cassette(exported.text, old, new))
    with pytest.raises(AgentTraceError, match=expected_message):
        import_cassette(empty_store, path)
    assert not empty_store.db.query_value("SELECT COUNT(*) FROM artifacts")


def test_import_applies_own_masking_rules_and_replay_restores_values(tmp_path):
    deltas = ["To EMP-1", "23456 and ann@gm", "ail.com and EMP-654321, ann@gmail.com"]
    request = build_chat_body("EMP-123456 is ann@gmail.com")
    response = encode_sse(*(build_chat_chunk({"content": delta}) for delta in deltas), b"[DONE]")
    path = tmp_path / "c.jsonl"
    export_session(record_exchanges(tmp_path / "a", (request, response)), path)
    with RecorderHarness(tmp_path / "b", replay=str(path), privacy={"patterns": {"staff": r"EMP-\d{6}"}}) as harness:
        assert harness.send_request(request).chunks == [response]
    assert not any(b"EMP-" in file.read_bytes() for file in (tmp_path / "b").iterdir())


def test_replay_binds_masked_values_one_to_one_by_type_when_key_differs(tmp_path):
    def build_request(sender, recipient, copy_recipient):
        return build_chat_body(f"From {sender} to {recipient}, cc {copy_recipient}")

    recorded_request = build_request("ann@gmail.com", "bob@gmail.com", "ann@gmail.com")
    equivalent_request = build_request("cy@gmail.com", "di@gmail.com", "cy@gmail.com")
    path = tmp_path / "c.jsonl"
    export_session(
        record_exchanges(tmp_path / "a", (recorded_request, build_completion("Sent to bob@gmail.com"))), path
    )
    with start_replay(tmp_path / "b", path, match="exact") as harness:
        assert harness.send_request(build_request("cy@gmail.com", "di@gmail.com", "di@gmail.com")).refusal_code
        assert harness.send_request(build_request("cy@gmail.com", "+1 415 555 2671", "cy@gmail.com")).refusal_code
        assert get_reply_text(harness.send_request(equivalent_request)) == "Sent to di@gmail.com"
    with start_replay(tmp_path / "a", path) as harness:
        assert harness.send_request(equivalent_request).refusal_code


def test_export_includes_reply_only_value_sealed_and_on_request(tmp_path):
    harness = record_exchanges(tmp_path / "a", (build_chat_body("Who?"), build_completion("bob@gmail.com")))
    path = tmp_path / "c.jsonl"
    assert "--sealed" in export_session(harness, path)[0]
    assert '"sealed"' not in path.read_text()
    assert "CASSETTE_KEY" in export_session(harness, path, include_sealed=True)[0]
    assert export_session(harness, path, include_sealed=True, settings=load_team_settings()) == []
    assert "bob@" not in path.read_text()
    for cassette_key, expected_text in ((None, None), (CASSETTE_KEY, "bob@gmail.com")):
        with start_replay(tmp_path / "b", path, cassette_key=cassette_key) as harness:
            assert get_reply_text(harness.send_request(build_chat_body("Who?"))) == expected_text


def test_cassette_round_trips_tool_runs(tmp_path):
    harness = record_exchanges(tmp_path / "a", (build_chat_body("Who?"), build_completion(build_tool_call("find"))))
    masker = Masker(harness.engine.store.key, harness.settings.privacy)
    session_id = harness.engine.session_id
    masked = masker.mask_json(b'{"result":"bob@gmail.com"}', KnownSecrets())
    tool_span_id = harness.db.query_value("SELECT id FROM spans WHERE kind = 'tool'")
    rows = [
        ToolRunRow(
            f"{index:016x}", session_id, span_id, index, 0, "server", "tools/call", "find", "key", b"{}", masked.data
        )
        for index, span_id in enumerate([None, tool_span_id])
    ]
    rows[1].recipe = json.dumps(masked.restore_plan, separators=(",", ":"))
    rows[1].sealed = masker.seal_values(masked.values)
    insert_rows(harness.db, rows)
    team_settings = load_team_settings()
    export_session(harness, tmp_path / "c.jsonl", include_sealed=True, settings=team_settings)
    store = create_store(tmp_path / "b")
    imported_rows = get_session_tool_runs(store.db, import_cassette(store, tmp_path / "c.jsonl", team_settings))
    assert Masker(store.key, team_settings.privacy).unseal_values(imported_rows[1].sealed) == masked.values
    imported_rows[1].sealed = rows[1].sealed
    assert imported_rows == rows


def test_export_and_import_commands_round_trip(exported, tmp_path):
    def invoke_command(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    path = tmp_path / "deep/er/c.jsonl"
    assert invoke_command("export", "mail", "-o", path, "--data", exported.harness.settings.data).exit_code == 0
    assert path.read_text() == exported.text
    assert exported.harness.db.query_value("SELECT target FROM audit WHERE action = 'export'") == exported.session_id
    assert invoke_command("import", path, "--data", tmp_path / "data").stdout == exported.session_id + "\n"
    assert "No such file" in invoke_command("import", tmp_path / "none.jsonl", "--data", tmp_path / "data").stderr
