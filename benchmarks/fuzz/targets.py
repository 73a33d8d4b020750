"""The fuzz targets. Each draws one input and asserts a property of the code under test."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hypothesis import strategies as st

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.errors import AgentTraceError
from agenttrace.privacy import KnownSecrets, Masker, restore_values
from agenttrace.queries.call_loader import CallLoader
from agenttrace.replay.cassette import import_cassette, write_cassette
from agenttrace.settings.privacy import PrivacySettings
from benchmarks.fuzz.inputs import SECRET, SEED_EXCHANGES, mutate_bytes, mutate_json
from tests.support.harness import RecorderHarness
from tests.support.provider_payloads import encode_aws_frame, encode_sse
from tests.support.stored_data import read_stored_bytes

type Draw = Callable[[st.SearchStrategy[Any]], Any]
type FuzzTarget = Callable[[Draw], None]

_CALLS_PER_INPUT = 10
_PATHS = st.sampled_from(list(SEED_EXCHANGES))
_MASKER = Masker(bytes(32), PrivacySettings())


def fuzz_parsers(draw: Draw) -> None:
    """Assert that each dialect parses SSE, AWS event streams, JSON arrays and JSON documents without an exception."""
    path = draw(_PATHS)
    dialect = get_dialect_for_endpoint("POST", path)
    body = _draw_reply(draw, draw(st.just(path) | _PATHS))
    text = dialect.to_text(body)
    assert dialect.from_text(text) == body
    reply = dialect.parse_reply(draw(st.sampled_from((200, 200, 200, 429))), text)
    assert 0 <= (reply.first_token_offset or 0) <= len(body)


def fuzz_masker(draw: Draw) -> None:
    """Assert that masking removes `SECRET`, and that restoring returns the original bytes."""
    path = draw(_PATHS)
    if draw(st.booleans()):
        body = _draw_request(draw, path)
    else:
        body = get_dialect_for_endpoint("POST", path).to_text(_draw_reply(draw, path))
    masked = _MASKER.mask_body(body, KnownSecrets())
    assert SECRET.encode() not in masked.data
    assert restore_values(masked.data, masked.restore_plan, masked.values, KnownSecrets()) == body


def fuzz_recorder(draw: Draw) -> None:
    """Assert that calls are recorded without an internal error and can be loaded, and that `SECRET` is not stored."""
    with tempfile.TemporaryDirectory() as directory, RecorderHarness(directory) as harness:
        path = draw(_PATHS)
        call_ids = []
        for _ in range(_CALLS_PER_INPUT):
            request = _draw_request(draw, path)
            reply = _draw_reply(draw, path)
            status = draw(st.sampled_from((200, 200, 200, 500)))
            call_ids.append(harness.send_request(request, reply, status, path=path).id)
        assert len(harness.list_calls()) == len(call_ids)
        assert not harness.log_messages, harness.log_messages
        assert all(CallLoader(harness.db).load_call(call_id) for call_id in call_ids)
        assert SECRET.lower().encode() not in read_stored_bytes(Path(directory))


@contextlib.contextmanager
def set_up_cassette_target() -> Iterator[FuzzTarget]:
    """Yield a target that asserts that a mutated cassette is imported and loadable, or rejected with a line number."""
    with tempfile.TemporaryDirectory() as directory, RecorderHarness(Path(directory, "data")) as harness:
        cassette_path = Path(directory, "cassette.jsonl")
        store = harness.engine.store
        for path, seed in SEED_EXCHANGES.items():
            reply = encode_sse(*seed.events) if "chat" in path else seed.reply
            harness.send_request(seed.request, reply, path=path, session="one")
        write_cassette(store, harness.list_sessions()[0]["id"], cassette_path, True, harness.settings)
        valid_lines = cassette_path.read_bytes().splitlines()[:-1]

        def fuzz_cassette_import(draw: Draw) -> None:
            lines = list(valid_lines)
            index = draw(st.integers(0, len(lines) - 1))
            mutated_line = _draw_mutated_document(draw, json.loads(lines[index]))
            replaced_count = draw(st.sampled_from((1, 1, 1, 0, 2)))
            lines[index : index + replaced_count] = [mutated_line]
            cassette_path.write_bytes(b"\n".join([*lines, b'{"end":null}']))
            try:
                session_id = import_cassette(store, cassette_path, harness.settings)
            except AgentTraceError as error:
                assert ", line " in str(error)
                assert SECRET not in str(error)
            else:
                CallLoader(store.db).load_session_calls(session_id)

        yield fuzz_cassette_import
        assert SECRET.lower().encode() not in read_stored_bytes(store.data_directory)


def _draw_request(draw: Draw, path: str) -> bytes:
    return _draw_mutated_document(draw, SEED_EXCHANGES[path].request)


def _draw_reply(draw: Draw, path: str) -> bytes:
    seed = SEED_EXCHANGES[path]
    reply_format = draw(st.sampled_from(("document", "stream", "stream", "array")))
    if reply_format != "stream":
        return _draw_mutated_document(draw, seed.reply if reply_format == "document" else seed.events)
    events = draw(mutate_json(seed.events))
    body = _encode_aws_stream(events) if "converse" in path else encode_sse(*map(_encode_json, events))
    return _draw_mutated_bytes(draw, body)


def _draw_mutated_document(draw: Draw, value: object) -> bytes:
    return _draw_mutated_bytes(draw, _encode_json(draw(mutate_json(value))))


def _draw_mutated_bytes(draw: Draw, body: bytes) -> bytes:
    """Return `body`, mutated in about half of the draws."""
    return bytes(draw(mutate_bytes(body))) if draw(st.booleans()) else body


def _encode_aws_stream(events: list[Any]) -> bytes:
    """Encode the events that are still [type, payload] pairs after mutation."""
    frames = []
    for event_type, payload in (event for event in events if isinstance(event, list) and len(event) == 2):
        headers = {":event-type": ascii(event_type).strip("'")[:50], ":message-type": "event"}
        frames.append(encode_aws_frame(_encode_json(payload), headers))
    return b"".join(frames)


def _encode_json(value: object) -> bytes:
    return json.dumps(value).encode()
