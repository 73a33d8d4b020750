"""Measures the recorder's CPU time in each dialect, for a streamed reply to a history of entirely new messages."""

import json
import tempfile
from functools import partial
from pathlib import Path

from agenttrace.dialects import get_dialect_for_endpoint
from benchmarks.support.timing import Measurements, measure_cpu_ms_per_call
from benchmarks.support.traffic import generate_text
from tests.support.harness import RecorderHarness
from tests.support.provider_payloads import STREAMS_BY_DIALECT

_WARM_UP_CALL_COUNT = 10
_MEASURED_CALL_COUNT = 50
_PATHS_BY_DIALECT = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent",
    "bedrock": "/model/m/converse-stream",
}


def measure_dialects(parent_directory: Path, message_count: int) -> Measurements:
    for name, path in _PATHS_BY_DIALECT.items():
        bodies = [_build_request(path, message_count) for _ in range(_WARM_UP_CALL_COUNT + _MEASURED_CALL_COUNT)]
        with tempfile.TemporaryDirectory(dir=parent_directory) as directory, RecorderHarness(directory) as harness:
            _record_calls(harness, name, bodies[:_WARM_UP_CALL_COUNT])
            record_measured_calls = partial(_record_calls, harness, name, bodies[_WARM_UP_CALL_COUNT:])
            yield f"{name}, CPU per call", measure_cpu_ms_per_call(record_measured_calls, _MEASURED_CALL_COUNT)


def _build_request(path: str, message_count: int) -> bytes:
    """Return a request for `path` with `message_count` unique user messages of 1 KB."""
    dialect = get_dialect_for_endpoint("POST", path)
    assert dialect.editor and dialect.history_field
    history = [dialect.editor.build_user_entry(generate_text(1000)) for _ in range(message_count)]
    return json.dumps({"model": "m", dialect.history_field: history}).encode()


def _record_calls(harness: RecorderHarness, dialect_name: str, bodies: list[bytes]) -> None:
    for body in bodies:
        harness.send_request(body, STREAMS_BY_DIALECT[dialect_name], path=_PATHS_BY_DIALECT[dialect_name])
    harness.flush()
