"""Masking of values that are split across stream deltas, in each provider's event format."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.privacy import restore_values
from tests.support.masking import (
    MASKER,
    NO_KNOWN_SECRETS,
    build_known_secrets,
    build_random_string,
    encode_ascii_sse,
    mask_and_verify,
    parse_sse_events,
)

API_KEY = "sk-proj-" + build_random_string(40)
TEXTS = [
    f"Use {API_KEY}\nthen write to ann@example.org",
    json.dumps({"to": "bob@example.org", "password": 'pä"ß/w0rd', "note": "电话13812345678", "n": 13812345678}),
    "PASSWORD=hunter2x9\nLog in with hunter2x9",
    "4111 1111 1111 1111",
    "Nothing here but 2772012052123 and password = get_password()",
]
DELTA_MARKER = "«»"


def build_chat_event(delta, index=0):
    return {"choices": [{"index": index, "delta": delta}]}


def build_content_stream(*texts):
    return encode_ascii_sse(*(build_chat_event({"content": text}) for text in texts))


# Each function builds the event that appends `text` to the channel `index`, which is 0 or 1.
EVENT_BUILDERS = {
    "choices": lambda index, text: build_chat_event({"content": text}, index),
    "reasoning": lambda index, text: build_chat_event({("content", "reasoning_content")[index]: text}),
    "tools": lambda index, text: build_chat_event({"tool_calls": [{"index": index, "function": {"arguments": text}}]}),
    "index last": lambda index, text: {"choices": [{"text": text, "index": index}]},
    "responses": lambda index, text: {"type": "response.output_text.delta", "delta": text, "output_index": index},
    "anthropic": lambda index, text: {"type": "content_block_delta", "index": index, "delta": {"partial_json": text}},
    "gemini": lambda index, text: {
        "candidates": [{"content": {"parts": [{"text": text}]}, **({"index": index} if index else {})}]
    },
    "thought": lambda index, text: {"parts": [{"text": text, **({"thought": True} if index else {})}]},
    "bedrock": lambda index, text: {"contentBlockIndex": index, "delta": {"toolUse": {"input": text}}},
}
# The encoder and the decoder of each way to frame a list of events.
FRAMINGS = {
    "sse": (lambda events: encode_ascii_sse(*events), parse_sse_events),
    "array": (lambda events: json.dumps(events, indent=2).encode(), json.loads),
    "lines": (
        lambda events: "".join(f"delta {json.dumps(event, ensure_ascii=False)}\r\n" for event in events).encode(),
        lambda data: [json.loads(line[6:]) for line in data.splitlines()],
    ),
}


def iter_marked_values(template, value):
    """Yield the parts of `value` at the positions where `template` has `DELTA_MARKER`."""
    if template == DELTA_MARKER:
        yield value
    elif isinstance(template, dict | list):
        for key in template if isinstance(template, dict) else range(len(template)):
            yield from iter_marked_values(template[key], value[key])


def split_randomly(text, random):
    boundaries = sorted(random.sample(range(1, len(text)), random.randrange(len(text) - 1)))
    return [text[start:end] for start, end in pairwise([0, *boundaries, len(text)])]


def join_deltas(events, channel_indexes, build_event):
    texts = ["", ""]
    for index, event in zip(channel_indexes, events, strict=True):
        texts[index] += next(iter_marked_values(build_event(index, DELTA_MARKER), event))
    return texts


@pytest.mark.parametrize("build_event", EVENT_BUILDERS.values(), ids=list(EVENT_BUILDERS))
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.tuples(st.sampled_from(TEXTS), st.sampled_from(TEXTS)),
    st.sampled_from(list(FRAMINGS)),
    st.randoms(use_true_random=True),
)
def test_masked_stream_joins_to_the_same_text_as_masked_history(build_event, texts, framing, random):
    encode, decode = FRAMINGS[framing]
    deltas = [split_randomly(text, random) for text in texts]
    channel_indexes = [index for index in (0, 1) for _ in deltas[index]]
    random.shuffle(channel_indexes)
    stream = encode([build_event(index, deltas[index].pop(0)) for index in channel_indexes])

    masked = mask_and_verify(MASKER.mask_body, stream)
    history = MASKER.mask_json(json.dumps(texts).encode(), NO_KNOWN_SECRETS)
    assert join_deltas(decode(masked.data), channel_indexes, build_event) == json.loads(history.data)
    assert masked.values == history.values
    assert not any(value[:6] in json.dumps(masked.restore_plan) for value in masked.values.values())

    other_values = {placeholder: f'é"{value}'[: len(value)] for placeholder, value in masked.values.items()}
    restored_stream = restore_values(masked.data, masked.restore_plan, other_values, NO_KNOWN_SECRETS)
    restored_history = restore_values(history.data, history.restore_plan, other_values, NO_KNOWN_SECRETS)
    assert join_deltas(decode(restored_stream), channel_indexes, build_event) == json.loads(restored_history)


@pytest.mark.parametrize("event_format", ["choices", "index last"])
def test_mask_body_masks_complete_secret_when_stream_is_truncated_anywhere(event_format):
    build_event = EVENT_BUILDERS[event_format]
    stream = encode_ascii_sse(*(build_event(1, text) for text in ("to an", "n@exam", "ple.org", " now")))
    secret_end = stream.index(b"ple.org") + len(b"ple.org")
    for length in range(len(stream)):
        masked = mask_and_verify(MASKER.mask_body, stream[:length])
        assert length < secret_end or b"n@exam" not in masked.data


def test_mask_body_neither_stores_nor_seals_truncated_credential():
    credential = build_random_string(40)
    stream = build_content_stream(credential[:10], credential[10:38])
    masked = mask_and_verify(MASKER.mask_body, stream, build_known_secrets(credential))
    assert credential[:10].encode() not in masked.data
    assert masked.values == {}


def test_mask_body_does_not_join_events_that_repeat_complete_text():
    item = {"output_index": 0, "text": "ann@example.org"}
    stream = encode_ascii_sse({"type": "response.a.done", **item}, {"type": "response.b.done", **item})
    assert list(mask_and_verify(MASKER.mask_body, stream).values.values()) == ["ann@example.org"]


@pytest.mark.parametrize("secret", ["13812345678", API_KEY])
def test_mask_body_scans_records_separately_when_they_resemble_a_stream(secret):
    for encode, _ in (FRAMINGS["array"], FRAMINGS["lines"]):
        masked = mask_and_verify(MASKER.mask_body, encode([{"text": "call 1"}, {"text": secret}, {"text": " ok"}]))
        assert list(masked.values.values()) == [secret]


def test_mask_body_does_not_join_batch_results():
    lines = [json.dumps({"id": "batch_req_1", "custom_id": name, "content": "ann@example.org"}) for name in "ab"]
    assert list(mask_and_verify(MASKER.mask_body, "\n".join(lines).encode()).values.values()) == ["ann@example.org"]


def test_mask_body_does_not_treat_malformed_key_as_delta():
    malformed_event = b'data: {"choices":[{"index":0,"delta":{"content":"Use ","role"?:"assistant"}}]}\n\n'
    masked = mask_and_verify(MASKER.mask_body, malformed_event + build_content_stream(API_KEY[:9], API_KEY[9:]))
    assert list(masked.values.values()) == [API_KEY]


def test_mask_body_ignores_delta_that_is_prefix_of_longer_number():
    assert MASKER.mask_body(build_content_stream("13812345678", "9"), NO_KNOWN_SECRETS).restore_plan is None
