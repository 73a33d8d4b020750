"""No dialect method raises or returns an ill-typed value, whatever JSON it receives."""

import copy
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenttrace.dialects
from agenttrace.dialects import DIALECTS_BY_NAME, get_dialect_by_name
from agenttrace.dialects.types import Message, Reply, RequestOptions
from agenttrace.utils import jsonio
from tests.support import provider_payloads

# Random keys would never reach a branch, so keys are drawn from the string literals in the parsers.
SOURCE = "".join(file.read_text() for file in sorted(Path(agenttrace.dialects.__file__).parent.rglob("*.py")))
WIRE_STRINGS = st.sampled_from(sorted(set(re.findall(r'"([\w.]+)"', SOURCE))))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WIRE_STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WIRE_STRINGS, inner, max_size=4),
    max_leaves=10,
)
EVENTS = {
    "openai-chat": provider_payloads.CHAT_EVENTS,
    "openai-responses": provider_payloads.RESPONSES_EVENTS[:-1],
    "anthropic": provider_payloads.ANTHROPIC_EVENTS,
    "gemini": provider_payloads.GEMINI_EVENTS,
    "bedrock": [payload for _, payload in provider_payloads.BEDROCK_EVENTS],
}
UNEXPECTED_VALUES = [None, True, -1, 2**70, "x", [], [None, [1], {}], {}, {"type": ["text"]}]


def is_well_typed(value, expected_type):
    """Round-trip `value` through msgspec, which validates every field against its annotation."""
    return msgspec.json.decode(jsonio.dumps(value), type=expected_type) is not None


def check_parsing(dialect, value):
    before = repr(value)
    assert is_well_typed(dialect.parse_entry(value), Message)
    assert is_well_typed(dialect.parse_reply(200, provider_payloads.encode_compact_json(value)), Reply)
    for field in dialect.content_fields:
        assert is_well_typed(dialect.parse_content_field(field, value), Message)
    for field in (None, dialect.history_field, *dialect.content_fields):
        dialect.normalize_value(value, field)
    assert repr(value) == before


def iter_mutants(value):
    """Yield copies of `value` in which one node is replaced by one of `UNEXPECTED_VALUES`."""
    yield from copy.deepcopy(UNEXPECTED_VALUES)
    if type(value) is dict:
        yield from ({**value, key: mutant} for key in value for mutant in iter_mutants(value[key]))
    elif type(value) is list:
        for index, item in enumerate(value):
            yield from ([*value[:index], mutant, *value[index + 1 :]] for mutant in iter_mutants(item))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(JSON_VALUES)
def test_dialects_accept_arbitrary_json(value):
    for dialect in DIALECTS_BY_NAME.values():
        check_parsing(dialect, value)
        assert is_well_typed(dialect.parse_options("/", value if type(value) is dict else {}), RequestOptions)
        assert is_well_typed(dialect.parse_reply(200, provider_payloads.encode_sse(value, value)), Reply)
        assert dialect.parse_reply(500, provider_payloads.encode_compact_json(value)).error


@pytest.mark.parametrize("name", EVENTS)
def test_stream_parsing_tolerates_any_single_mistyped_value(name):
    for events in iter_mutants(EVENTS[name]):
        if type(events) is list:
            reply = get_dialect_by_name(name).parse_reply(200, provider_payloads.encode_sse(*events))
            assert is_well_typed(reply, Reply)


@pytest.mark.parametrize("name", EVENTS)
def test_document_and_entry_parsing_tolerates_any_single_mistyped_value(name):
    dialect = get_dialect_by_name(name)
    body = provider_payloads.encode_sse(*EVENTS[name])
    for original in (dialect.assemble_document(body), *dialect.editor.build_reply_entries(body)):
        for value in iter_mutants(original):
            check_parsing(dialect, value)


@pytest.mark.parametrize("prefix", [b"", b"[", b"data: "])
def test_reply_is_incomplete_when_nesting_exceeds_parser_limit(prefix):
    body = prefix + b'{"a":' * 50_000 + b"1" + b"}" * 50_000
    assert not get_dialect_by_name("gemini").parse_reply(200, body).complete
