"""`Masker`: credentials, headers, queries, learned values, sealing and settings."""

import base64
import json

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.privacy import PLACEHOLDER_PATTERN, Masker, restore_values
from agenttrace.settings.load import load_settings
from agenttrace.settings.privacy import PrivacySettings
from tests.support.masking import MASKER, NO_KNOWN_SECRETS, build_known_secrets, build_random_string, mask_and_verify

API_KEY = build_random_string(32)
OTHER_KEY_MASKER = Masker(b"o" * 32, PrivacySettings())


def build_masker(**settings):
    return Masker(b"k" * 32, PrivacySettings(**settings))


def encode_message(text):
    return json.dumps({"content": text}).encode()


@pytest.mark.parametrize(
    ("headers", "query"),
    [
        ([("authorization", f"Bearer {API_KEY}")], ""),
        ([("authorization", f"bearer  {API_KEY} ")], ""),
        ([("authorization", API_KEY)], ""),
        ([("authorization", "Basic " + base64.b64encode(f"ann:{API_KEY}".encode()).decode())], ""),
        ([("authorization", f"AWS4-HMAC-SHA256 Credential={API_KEY}/20260101/us-east-1/bedrock, Signature=1")], ""),
        ([("x-api-key", ""), ("authorization", f"Bearer {API_KEY}")], ""),
        ([("x-agenttrace-token", build_random_string(20)), ("x-api-key", API_KEY)], ""),
        ([("api-key", API_KEY)], ""),
        ([("x-goog-api-key", API_KEY)], ""),
        ([], f"alt=sse&key={API_KEY}"),
    ],
)
def test_extract_credentials_returns_same_fingerprint_for_every_auth_scheme(headers, query):
    credentials = MASKER.extract_credentials(headers, query)
    assert credentials.fingerprint == MASKER.compute_fingerprint(API_KEY)
    assert credentials.fingerprint != OTHER_KEY_MASKER.compute_fingerprint(API_KEY)
    known_secrets = credentials.known_secrets
    stored = [MASKER.mask_headers(headers, known_secrets), MASKER.mask_query(query, known_secrets), credentials]
    assert API_KEY not in repr(stored)
    assert API_KEY not in MASKER.mask_text(f"Wrong key x{API_KEY}x", known_secrets)


@pytest.mark.parametrize(
    "header",
    [("x-agenttrace-token", API_KEY), ("cookie", f"a=b; session={API_KEY}"), ("x-amz-security-token", API_KEY)],
)
def test_secondary_credentials_are_masked_but_not_fingerprinted(header):
    credentials = MASKER.extract_credentials([header], "")
    assert credentials.fingerprint is None
    masked = mask_and_verify(MASKER.mask_json, encode_message(API_KEY), credentials.known_secrets)
    assert API_KEY.encode() not in masked.data


def test_mask_text_ignores_short_credential():
    assert MASKER.mask_text("ollama is running", build_known_secrets("ollama")) == "ollama is running"


def test_extract_credentials_resolves_aliases(monkeypatch):
    monkeypatch.setenv("TEAM_KEY", API_KEY)
    configured_aliases = {"env:TEAM_KEY": "team", "env:UNSET_KEY": "no", MASKER.compute_fingerprint("b"): "mine"}
    masker = build_masker(aliases=configured_aliases)
    aliases = [masker.extract_credentials([("x-api-key", key)], "").alias for key in (API_KEY, "b", "c", "")]
    assert aliases == ["team", "mine", None, None]


@pytest.mark.parametrize("replay_key", ["x", 'du"mmy', build_random_string(50), ""])
def test_restore_values_replaces_recorded_credential_with_replay_credential(replay_key):
    masked = mask_and_verify(MASKER.mask_body, encode_message(f"Wrong key: {API_KEY}."), build_known_secrets(API_KEY))
    assert masked.values == {}
    restored = restore_values(masked.data, masked.restore_plan, {}, build_known_secrets(replay_key))
    assert restored == encode_message(f"Wrong key: {replay_key}.")


def test_mask_json_excludes_credential_from_values_when_inside_longer_secret():
    data = json.dumps({"password": f"ann:{API_KEY}:1"}).encode()
    masked = mask_and_verify(MASKER.mask_json, data, build_known_secrets(API_KEY))
    assert sorted(masked.values.values()) == [":1", "ann:"]


@pytest.mark.parametrize("api_key", ["sk-proj-" + build_random_string(40), API_KEY])
def test_api_key_in_body_matches_and_is_restored_when_replay_uses_dummy_key(api_key):
    request = encode_message(f"API_KEY={api_key}")
    dummy_secrets = build_known_secrets("dummy")
    replayed_request = MASKER.mask_json(request, dummy_secrets)
    assert replayed_request.data == MASKER.mask_json(request, build_known_secrets(api_key)).data
    reply = encode_message(f"It is {api_key}")
    masked_reply = MASKER.mask_json(reply, build_known_secrets(api_key))
    assert restore_values(masked_reply.data, masked_reply.restore_plan, replayed_request.values, dummy_secrets) == reply


@pytest.mark.parametrize("extra_secret_count", [0, 20])
def test_learned_value_is_masked_when_repeated_without_context(extra_secret_count):
    lines = ["PASSWORD=hunter2x9", "A_PASSWORD=postgres", "SECRET=gpt-4o-mini", "B_PASSWORD='é\"1/abcd'"]
    lines += [f"SECRET={build_random_string(20 + index)}" for index in range(extra_secret_count)]
    first_result = MASKER.mask_json(encode_message("\n".join(lines)), NO_KNOWN_SECRETS)
    known_secrets = NO_KNOWN_SECRETS.learn_from_result(first_result)

    template = "Try\n{} on postgres or gpt-4o-mini, not hunter2x99"
    masked = mask_and_verify(MASKER.mask_json, encode_message(template.format("hunter2x9")), known_secrets)
    assert masked.values.items() <= first_result.values.items()
    assert PLACEHOLDER_PATTERN.sub(b"X", masked.data) == encode_message(template.format("X"))
    escaped = mask_and_verify(MASKER.mask_json, encode_message('é"1/abcd'), known_secrets)
    assert list(escaped.values.values()) == ['é"1/abcd']

    assert known_secrets.learn_from_result(first_result) is known_secrets
    assert known_secrets.learn_from_result(MASKER.mask_json(b"{}", known_secrets)) is known_secrets
    assert known_secrets.cache_key == build_known_secrets("").learn_from_result(first_result).cache_key
    assert known_secrets.cache_key != NO_KNOWN_SECRETS.cache_key
    assert "hunter2x9" not in repr([known_secrets, first_result])


def test_mask_result_repr_contains_only_masked_data():
    masked = MASKER.mask_json(encode_message("ann@example.org"), NO_KNOWN_SECRETS)
    assert repr(masked) == f"MaskResult({masked.data!r})"


def test_mask_headers_applies_allowlist_and_scans_allowed_values():
    allowed = [
        ("content-type", "text/event-stream"),
        ("retry-after-ms", "20"),
        ("x-request-id", "13812345678"),
        ("x-ratelimit-remaining-tokens", "9"),
        ("x-should-retry", "false"),
    ]
    disallowed = [("set-cookie", "a=b"), ("x-team", "blue")]
    location = f"/next/{API_KEY}"
    known_secrets = build_known_secrets(API_KEY)
    masked = MASKER.mask_headers([*allowed, *disallowed, ("location", location)], known_secrets)
    masked_location = MASKER.mask_text(location, known_secrets)
    assert masked == [*allowed, ("set-cookie", ""), ("x-team", ""), ("location", masked_location)]
    assert API_KEY not in repr(masked)
    masker = build_masker(keep_headers=("X-Team", "set-cookie"))
    assert masker.mask_headers(disallowed, NO_KNOWN_SECRETS) == [("set-cookie", ""), ("x-team", "blue")]


def test_mask_query_drops_credentials_and_keeps_queries_distinct():
    def mask_query(query):
        return MASKER.mask_query(query, NO_KNOWN_SECRETS)

    assert mask_query(f"key={API_KEY}&alt=sse&api-version=2024-10-21&flag") == "alt=sse&api-version=2024-10-21&flag"
    masked = mask_query("q=cats")
    assert masked != mask_query("q=dogs")
    assert "cats" not in masked
    assert mask_query(masked) == masked
    assert mask_query("after=ann%40example.org") == "after=" + MASKER.mask_text("ann@example.org")
    assert build_masker(keep_query=("q", "key")).mask_query("q=cats&key=a", NO_KNOWN_SECRETS) == "q=cats"


def test_mask_text_preserves_undecodable_bytes():
    assert MASKER.mask_text("\udcff ann@example.org") == "\udcff " + MASKER.mask_text("ann@example.org")


def test_unseal_values_requires_intact_data_and_same_key():
    values = {"[redacted:email:0]": "ann@example.org\udcff"}
    sealed = MASKER.seal_values(values)
    assert b"ann" not in sealed
    assert MASKER.unseal_values(sealed) == values
    assert OTHER_KEY_MASKER.unseal_values(sealed) == {}
    assert MASKER.unseal_values(sealed[:-1]) == {}
    assert MASKER.unseal_values(b"") == {}
    assert MASKER.seal_values({}) is None
    assert build_masker(seal=False).seal_values(values) is None


def test_derived_values_depend_on_store_key():
    def derive_values(masker):
        placeholder = masker.mask_text("ann@example.org")
        return {masker.key_id, masker.compute_digest(b"a"), masker.compute_fingerprint("a"), placeholder}

    assert derive_values(MASKER) == derive_values(build_masker())
    assert len(derive_values(MASKER) | derive_values(OTHER_KEY_MASKER)) == 8


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"EMP-\d{6}", "a\nEMP-123456", "EMP-123456"),
        (r"工号\s(?P<value>\d+)", "工号\n42", "42"),
        (r"^E\d$", "E1", "E1"),
    ],
)
def test_mask_json_applies_custom_patterns(pattern, text, expected):
    masker = build_masker(patterns={"employee": pattern})
    masked = mask_and_verify(masker.mask_json, json.dumps({"arguments": encode_message(text).decode()}).encode())
    kinds_and_values = [(placeholder.split(":")[1], value) for placeholder, value in masked.values.items()]
    assert kinds_and_values == [("employee", expected)]


def test_mask_json_skips_unmasked_kinds():
    masker = build_masker(unmasked=("email",))
    masked = masker.mask_json(encode_message("ann@example.org 13812345678"), NO_KNOWN_SECRETS)
    assert list(masked.values.values()) == ["13812345678"]


@pytest.mark.parametrize(
    ("patterns", "expected_error"),
    [({"a": "(?=x)"}, "`a` is not valid"), ({"a": "x*"}, "matches empty text"), ({"A b": "x"}, "cannot name")],
)
def test_load_settings_rejects_invalid_custom_pattern(patterns, expected_error):
    with pytest.raises(AgentTraceError, match=expected_error):
        load_settings(flags={"privacy.patterns": patterns})
