"""Logprobs and token ids, in each server's format, must not reveal a masked value."""

import json
import re
from functools import partial

import pytest

from agenttrace.privacy import RestoreError, restore_values
from tests.support.harness import RecorderHarness
from tests.support.masking import (
    MASKER,
    NO_KNOWN_SECRETS,
    build_known_secrets,
    build_random_string,
    encode_ascii_sse,
    mask_and_verify,
    parse_sse_events,
)
from tests.support.stored_data import read_stored_bytes

PIECES = ["to", " qzann", "@qzexam", "qzple", ".org", " now"]
TEXT = "".join(PIECES)
TOKEN_IDS = list(range(770_001, 770_007))
TOKENS = list(zip(TOKEN_IDS, PIECES, strict=True))
REQUEST_RESULTS = [MASKER.mask_json(json.dumps(TEXT).encode(), NO_KNOWN_SECRETS)]


def build_logprob_entry(piece, **fields):
    entry = {**fields, "token": piece, "logprob": -0.5, "bytes": list(piece.encode())}
    return entry | {"top_logprobs": [entry, {"token": "qz]}", "logprob": -9}]}


def build_chat_logprobs(pieces):
    return {"content": [build_logprob_entry(piece) for piece in pieces]}


def build_chat_reply(text, **fields):
    return {"choices": [{"index": 0, "delta": {"content": text}, **fields}]}


def build_gemini_reply(text, tokens):
    chosen = [{"token": piece, "tokenId": token_id} for token_id, piece in tokens]
    result = {"topCandidates": [{"candidates": [candidate]} for candidate in chosen], "chosenCandidates": chosen}
    return {"candidates": [{"content": {"parts": [{"text": text}]}, "logprobsResult": result}]}


def build_llama_cpp_reply(text, tokens):
    entries = [build_logprob_entry(piece, id=token_id) for token_id, piece in tokens]
    return {"content": text, "tokens": [token_id for token_id, _ in tokens], "completion_probabilities": entries}


def build_legacy_reply(text, tokens):
    logprobs = {"tokens": [piece for _, piece in tokens], "top_logprobs": [{piece: -1} for _, piece in tokens]}
    return {"choices": [{"text": text, "logprobs": logprobs}]}


# Each function builds a complete reply or one stream event from a text and its (id, piece) pairs.
REPLY_BUILDERS = {
    "openai": lambda text, tokens: build_chat_reply(text, logprobs=build_chat_logprobs(piece for _, piece in tokens)),
    "no text": lambda text, tokens: {"logprobs": build_chat_logprobs(piece for _, piece in tokens)},
    "legacy": build_legacy_reply,
    "gemini": build_gemini_reply,
    "vllm": lambda text, tokens: build_chat_reply(text, token_ids=[token_id for token_id, _ in tokens]),
    "vllm names": lambda text, tokens: build_chat_reply(
        text, logprobs=build_chat_logprobs(f"token_id:{token_id}" for token_id, _ in tokens)
    ),
    "llama.cpp": build_llama_cpp_reply,
    "sglang": lambda text, tokens: {
        "text": text,
        "output_ids": [token_id for token_id, _ in tokens],
        "meta_info": {"output_token_logprobs": [[-0.5, token_id, None] for token_id, _ in tokens]},
    },
    "one id": lambda text, tokens: {"choices": [{"delta": {"token_id": tokens[0][0], "content": text}}]},
}
PROMPT_TOKENS_BY_FIELD = {
    "context": TOKEN_IDS,
    "tokens": TOKEN_IDS,
    "prompt_token_ids": TOKEN_IDS,
    "prompt_logprobs": [
        None,
        *({str(token_id): {"logprob": -1, "decoded_token": piece}} for token_id, piece in TOKENS),
    ],
    "input_token_logprobs": [[None, token_id, None] for token_id in TOKEN_IDS],
    "prefill": [{"id": token_id, "text": piece} for token_id, piece in TOKENS],
}


def reveals_tokens(masked):
    """Return whether `masked` contains the secret's tokens as text, as ids, or as the byte values of `qz`."""
    text = re.sub(rb"\[redacted:.*?\]", b"", masked.data) + json.dumps(masked.restore_plan).encode()
    return bool(re.search(rb"qz|77000|113,\s*122", text))


@pytest.mark.parametrize("server", REPLY_BUILDERS)
def test_mask_body_masks_tokens_when_text_contains_secret(server):
    build_reply = REPLY_BUILDERS[server]
    body = json.dumps(build_reply(TEXT, TOKENS), indent=1).encode()
    stream = encode_ascii_sse(*(build_reply(piece, [(token_id, piece)]) for token_id, piece in TOKENS))
    masked_body = mask_and_verify(MASKER.mask_body, body)
    masked_stream = mask_and_verify(MASKER.mask_body, stream)
    assert not reveals_tokens(masked_body)
    assert not reveals_tokens(masked_stream)
    assert json.loads(masked_body.data)
    assert len(parse_sse_events(masked_stream.data)) == len(TOKENS)
    assert masked_stream.data.count(b"[redacted:tokens:") == 1


def test_mask_body_masks_tokens_when_only_last_event_has_complete_text():
    events = [
        {"index": index, "token": {"id": token_id, "text": piece}} for index, (token_id, piece) in enumerate(TOKENS)
    ]
    assert not reveals_tokens(mask_and_verify(MASKER.mask_body, encode_ascii_sse(*events, {"generated_text": TEXT})))


def test_mask_body_masks_tokens_when_reply_is_truncated_after_secret():
    data = json.dumps(build_llama_cpp_reply(TEXT, TOKENS)).encode()
    for length in range(data.index(b"now"), len(data), 7):
        assert not reveals_tokens(mask_and_verify(MASKER.mask_body, data[:length]))


@pytest.mark.parametrize("field", PROMPT_TOKENS_BY_FIELD)
def test_mask_body_masks_prompt_tokens_when_request_contained_secret(field):
    reply = {"response": "Done.", field: PROMPT_TOKENS_BY_FIELD[field], "logprobs": [{"token": "Done"}]}
    for data in (json.dumps(reply).encode(), encode_ascii_sse(reply)):
        masked = mask_and_verify(partial(MASKER.mask_body, request_results=REQUEST_RESULTS), data)
        assert not reveals_tokens(masked)
        assert b'"token"' in masked.data
        unmasked = MASKER.mask_body(data, NO_KNOWN_SECRETS)
        assert unmasked.data == data
        assert reveals_tokens(unmasked)


@pytest.mark.parametrize("server", REPLY_BUILDERS)
def test_mask_body_preserves_tokens_when_text_has_no_secret(server):
    data = json.dumps(REPLY_BUILDERS[server]("to now", [TOKENS[0], TOKENS[-1]])).encode()
    assert MASKER.mask_body(data, NO_KNOWN_SECRETS).restore_plan is None


def test_mask_json_preserves_unrelated_fields_with_token_field_names():
    fields = {"context": ["a"], "tokens": {"input": 5}, "token_id": "t1", "logprobs": None, "top_logprobs": []}
    masked = mask_and_verify(MASKER.mask_json, json.dumps({"to": TEXT, **fields}).encode())
    assert json.loads(masked.data).items() > fields.items()


def test_mask_json_masks_ollama_context_in_request():
    request = json.dumps({"prompt": "Go on.", "context": TOKEN_IDS * 2}).encode()
    assert not reveals_tokens(mask_and_verify(MASKER.mask_json, request))


@pytest.mark.sqlite_only
def test_ollama_conversation_is_stored_without_token_ids_and_replayed_exactly(tmp_path):
    exchanges = [
        ({"prompt": TEXT}, json.dumps({"response": "Done.", "context": TOKEN_IDS * 2}).encode()),
        (
            {"prompt": "Go on.", "context": TOKEN_IDS * 2},
            json.dumps({"response": "No.", "context": TOKEN_IDS * 3}).encode(),
        ),
    ]
    with RecorderHarness(tmp_path) as harness:
        for request, reply in exchanges:
            harness.send_request(request, reply, path="/api/generate", session="one")
    stored_bytes = read_stored_bytes(tmp_path)
    assert b"770002" not in stored_bytes
    assert b"go on." in stored_bytes
    with RecorderHarness(tmp_path, replay="last") as harness:
        for request, reply in exchanges:
            assert b"".join(harness.send_request(request, path="/api/generate").chunks) == reply


@pytest.mark.parametrize("is_key_in_reply", [True, False])
def test_mask_body_discards_tokens_that_may_encode_api_key(is_key_in_reply):
    api_key = build_random_string(30)
    known_secrets = build_known_secrets(api_key)
    request_results = [] if is_key_in_reply else [MASKER.mask_json(json.dumps(api_key).encode(), known_secrets)]
    reply = {"response": api_key if is_key_in_reply else "", "context": TOKEN_IDS}
    masked = MASKER.mask_body(json.dumps(reply).encode(), known_secrets, request_results)
    assert not reveals_tokens(masked)
    assert not masked.values
    with pytest.raises(RestoreError):
        restore_values(masked.data, masked.restore_plan, masked.values, known_secrets)
