"""A shared masker, fake secrets, and assertions of the invariants of masking."""

import json
import random
import string
from collections.abc import Callable
from typing import Any

from agenttrace.privacy import KnownSecrets, Masker, MaskResult, restore_values
from agenttrace.settings.privacy import PrivacySettings

MASKER = Masker(b"k" * 32, PrivacySettings())
NO_KNOWN_SECRETS = KnownSecrets()


def build_random_string(length: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    """Return a string seeded by `length`. Fake keys are built at run time so that secret scanners do not flag them."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def build_known_secrets(api_key: str, masker: Masker = MASKER) -> KnownSecrets:
    return masker.extract_credentials([("authorization", f"Bearer {api_key}")], "").known_secrets


def mask_and_verify(
    mask: Callable[[bytes, KnownSecrets], MaskResult], data: bytes, known_secrets: KnownSecrets = NO_KNOWN_SECRETS
) -> MaskResult:
    """Apply `mask` (`MASKER.mask_json` or `MASKER.mask_body`), and assert that it is reversible and idempotent."""
    masked = mask(data, known_secrets)
    stored_plan = json.loads(json.dumps(masked.restore_plan))
    assert restore_values(masked.data, stored_plan, masked.values, known_secrets) == data
    assert mask(masked.data, known_secrets).data == masked.data
    return masked


def encode_ascii_sse(*events: object) -> bytes:
    return b"".join(b"data: %b\n\n" % json.dumps(event, separators=(",", ":")).encode() for event in events)


def parse_sse_events(stream: bytes) -> list[dict[str, Any]]:
    return [json.loads(line.removeprefix(b"data: ")) for line in stream.splitlines() if line.startswith(b"data: {")]
