"""Masking and restoration of raw JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.privacy import PLACEHOLDER_PATTERN, RestoreError, restore_values
from tests.support.corpus import load_corpus_exchanges, requires_corpus
from tests.support.masking import MASKER, NO_KNOWN_SECRETS, build_random_string, mask_and_verify

GITHUB_TOKEN = "ghp_" + build_random_string(36)
SECRETS_WITH_TEMPLATES = [
    (GITHUB_TOKEN, "{}"),
    ("ann@example.org", "<{}>"),
    ("13812345678", "电话{}。"),
    ("pä/ß😀w0rd", "password='{}'"),
    ("hunter2x9", "postgres://ann:{}@db/shop"),
]
FRAGMENTS = [
    GITHUB_TOKEN.encode(),
    *(b"ann@example.org", b"13812345678", b"4111111111111111", b"password", b"hunter2x9", b"token"),
    *(b'{"content":"', b'{"password":"', b'"}', b'"', b"\\", b"\\n", b'\\"', b"\\ud83d", b"\\u0040", b"\xff", b"\xc3"),
    *(b"=", b": ", b"\n", b" ", b",", b"[", b"]", b"{", b"}", b"&", b"%40", b"data: ", b"://a:", b"@", b"\x00"),
]
deterministic = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def escape_randomly(text, random):
    """Return `text` as the content of a JSON string, choosing one of the valid forms for each character."""

    def list_forms(char):
        hex_digits = char.encode("utf-16-be", "surrogatepass").hex()
        digits = "".join(random.choice([digit, digit.upper()]) for digit in hex_digits)
        default = json.dumps(char, ensure_ascii=False)[1:-1]
        unicode_escape = "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))
        return [default, default, default, unicode_escape, "\\/" if char == "/" else default]

    return "".join(random.choice(list_forms(char)) for char in text)


def restore_with_value(masked, value):
    """Restore `masked` with `value` in place of every original value."""
    return restore_values(masked.data, masked.restore_plan, dict.fromkeys(masked.values, value), NO_KNOWN_SECRETS)


@deterministic
@given(
    st.sampled_from(SECRETS_WITH_TEMPLATES), st.text(max_size=8), st.integers(1, 3), st.randoms(use_true_random=True)
)
def test_mask_json_produces_same_placeholder_under_any_escaping(case, prefix, depth, random):
    secret, template = case
    text = f"{prefix}\n{template.format(secret)}"
    document = text
    for _ in range(depth):
        document = f'{{"{escape_randomly("a", random)}":"{escape_randomly(document, random)}"}}'
    masked = mask_and_verify(MASKER.mask_json, document.encode())
    masked_text = masked.data
    for _ in range(depth):
        masked_text = json.loads(masked_text)["a"]
    assert masked_text == MASKER.mask_text(text)
    assert secret not in masked_text + json.dumps(masked.restore_plan, ensure_ascii=False)
    assert secret in masked.values.values()


@settings(deterministic, max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map(b"".join))
def test_restore_values_round_trips_arbitrary_bytes(data):
    for mask in (MASKER.mask_json, MASKER.mask_body):
        masked = mask(data, NO_KNOWN_SECRETS)
        assert restore_values(masked.data, masked.restore_plan, masked.values, NO_KNOWN_SECRETS) == data


def test_mask_json_returns_same_object_when_nothing_is_masked():
    data = b'{"role": "user", "content": "password = get_password()", "n": 18446744073709551617}'
    masked = MASKER.mask_json(data, NO_KNOWN_SECRETS)
    assert masked.data is data
    assert (masked.restore_plan, masked.values) == (None, {})


@pytest.mark.parametrize(
    "data",
    [
        b'{"a": "ann@example.org", "a": "x"}',
        b'{"a": "\\ud83dann@example.org"}',
        b'{"a": "\xff\xfeann@example.org\\n\xc3"}',
        b'{"a": "\\u0000ann@example.org", "b": NaN}',
        b'{"ann@example.org": 1}',
        b'"ann@example.org"',
        b'{"user_id": "ann@example.org", "signature": "Yours, ann@example.org"}',
        b"[" * 5000 + b'"ann@example.org"' + b"]" * 5000,
    ],
    ids=lambda data: ascii(data[:20]),
)
def test_masking_changes_only_the_secret_when_json_is_unusual(data):
    for mask in (MASKER.mask_json, MASKER.mask_body):
        masked = mask_and_verify(mask, data)
        assert PLACEHOLDER_PATTERN.sub(b"ann@example.org", masked.data) == data
        assert b"ann@" not in masked.data


@pytest.mark.parametrize("name", ["signature", "thoughtSignature", "encrypted_content", "id", "tool_call_id"])
def test_mask_json_preserves_opaque_fields(name):
    document = {name: f"Ab+/{GITHUB_TOKEN}/13812345678==", "text": GITHUB_TOKEN}
    masked = json.loads(mask_and_verify(MASKER.mask_json, json.dumps(document).encode()).data)
    assert masked[name] == document[name]
    assert GITHUB_TOKEN not in masked["text"]


def test_mask_json_does_not_treat_logprobs_token_as_credential():
    entry = {"token": "abc123def456", "logprob": -0.1}
    data = json.dumps({"logprobs": {"content": [{**entry, "top_logprobs": [entry]}]}}).encode()
    assert MASKER.mask_json(data, NO_KNOWN_SECRETS).restore_plan is None


def test_restore_values_raises_when_value_is_missing_or_data_was_modified():
    masked = MASKER.mask_json(b'{"to": "ann@example.org"}', NO_KNOWN_SECRETS)
    with pytest.raises(RestoreError):
        restore_values(masked.data, masked.restore_plan, {}, NO_KNOWN_SECRETS)
    with pytest.raises(RestoreError):
        restore_values(b" " + masked.data, masked.restore_plan, masked.values, NO_KNOWN_SECRETS)


@deterministic
@given(st.text(max_size=12), st.randoms(use_true_random=True))
def test_restore_values_escapes_different_value_to_the_same_depth(value, random):
    arguments = f'{{"password":"{escape_randomly("pä/ß😀w0rd", random)}"}}'
    masked = MASKER.mask_json(f'{{"arguments":"{escape_randomly(arguments, random)}"}}'.encode(), NO_KNOWN_SECRETS)
    restored = restore_with_value(masked, value)
    assert json.loads(json.loads(restored)["arguments"]) == {"password": value}


def test_restore_values_applies_recorded_escape_style_to_different_value():
    masked = MASKER.mask_json(b'{"password":"a\\/b\\u00E9cd"}', NO_KNOWN_SECRETS)
    assert restore_with_value(masked, "ü/x") == b'{"password":"\\u00FC\\/x"}'


@requires_corpus
def test_mask_body_round_trips_corpus_and_masks_only_contact_details():
    bodies = [body for exchange in load_corpus_exchanges() for body in (exchange.request, exchange.response)]
    assert bodies
    placeholders = [placeholder for body in bodies for placeholder in mask_and_verify(MASKER.mask_body, body).values]
    assert {placeholder.split(":")[1] for placeholder in placeholders} <= {"email", "phone"}
