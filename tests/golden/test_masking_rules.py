"""A store and a cassette that were masked under the rules of version 0.1.0 replay under other rules."""

import json

import pytest

from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.replay.matching import candidates, index
from agenttrace.settings.privacy import PrivacySettings
from tests.golden.masking_scenario import ALWAYS_MASKED, FORMERLY_CLEAR, FORMERLY_MASKED, SESSION_NAME, list_exchanges
from tests.golden.project import GOLDEN_DIRECTORY, copy_decompressed
from tests.support.harness import RecorderHarness

pytestmark = pytest.mark.sqlite_only

DATA_DIRECTORY = GOLDEN_DIRECTORY.with_name("masking_data")
CASSETTE_PATH = DATA_DIRECTORY / "cassette.jsonl"
PRIVACY_SETTINGS = {
    "default": {},
    # Masks clear values, unmasks a masked one, and changes the kind and the boundaries of two others.
    "custom": {
        "patterns": {
            "account": "[A-Z]{2}[0-9]{2}[A-Z0-9]{18}",
            "test": "PASS: Test[A-Za-z0-9]+",
            "word": "Zk8[^ ]{12}",
        },
        "unmasked": ["email"],
    },
}


def test_recording_has_masking_of_old_rules():
    cassette = CASSETTE_PATH.read_text()
    assert all(value in cassette for value in FORMERLY_CLEAR)
    assert not any(value in cassette for value in (*FORMERLY_MASKED, *ALWAYS_MASKED))


@pytest.mark.parametrize(("privacy", "is_large"), [("default", False), ("custom", False), ("default", True)])
@pytest.mark.parametrize("match", ["equivalent", "exact"])
@pytest.mark.parametrize("source", ["store", "cassette"])
def test_replay_serves_each_call_its_own_reply_in_reverse_order(
    tmp_path, monkeypatch, source, match, privacy, is_large
):
    if is_large:  # Calls are then looked up by their titles, and indexed by their words.
        monkeypatch.setattr(index, "MAX_EAGERLY_LOADED_CALLS", 0)
        monkeypatch.setattr(candidates, "_MAX_UNINDEXED_ENTRIES", 0)
    if source == "store":
        copy_decompressed(DATA_DIRECTORY / "store", tmp_path)
    ref = SESSION_NAME if source == "store" else str(CASSETTE_PATH)
    settings = {"replay_settings": {"match": match}, "privacy": PRIVACY_SETTINGS[privacy]}
    with RecorderHarness(tmp_path, replay=ref, **settings) as harness:
        unrecorded = {"model": "golden-chat", "messages": [{"role": "user", "content": "Pay NL91ABNA0417164300 today"}]}
        assert harness.send_request(unrecorded).refusal_code
        for exchange in reversed(list_exchanges()):
            response = harness.send_request(exchange.body)
            assert b"".join(response.chunks).decode() == exchange.chunks[0], exchange.body


def test_current_rules_mask_recorded_values_differently():
    masker = Masker(b"k" * 32, PrivacySettings())
    bodies = [json.dumps(exchange.body).encode() for exchange in list_exchanges()]
    masked = b"".join(masker.mask_json(body, KnownSecrets()).data for body in bodies).decode()
    assert [value for value in (*FORMERLY_CLEAR, *ALWAYS_MASKED) if value in masked] == []
    assert [value for value in FORMERLY_MASKED if value not in masked] == []
