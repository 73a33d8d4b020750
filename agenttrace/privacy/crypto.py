"""Values derived from the store's key: placeholders, fingerprints, digests and sealed (encrypted) values."""

import json
import os
import re
from hashlib import blake2b

lazy from cryptography.exceptions import InvalidTag
lazy from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PLACEHOLDER_PATTERN = re.compile(rb"\[redacted:([a-z][a-z0-9_]{0,39}):([0-9a-f]{16})\]")
_SALT_BYTES = 16


def to_bytes(text: str) -> bytes:
    """Invert `to_text`. Also accept the unpaired surrogates that the `json` module can produce."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def to_text(data: bytes) -> str:
    """Decode `data` as UTF-8, preserving invalid bytes as surrogates."""
    return data.decode(errors="surrogateescape")


class StoreKey:
    """A store's secret key.

    Each operation hashes with its own label (domain separation), so that one result reveals nothing about another.
    Stored data depends on the labels and digest sizes: never change them.
    """

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.id = self._compute_hash(b"key id", b"", 8).hex()

    def build_placeholder(self, kind: str, value: bytes) -> str:
        return f"[redacted:{kind}:{self.compute_tag(value)}]"

    def compute_tag(self, value: bytes) -> str:
        """Return the part of a placeholder that identifies `value`."""
        return self._compute_hash(b"placeholder", value, 8).hex()

    def compute_fingerprint(self, credential: str) -> str:
        return self._compute_hash(b"fingerprint", to_bytes(credential), 8).hex()

    def compute_digest(self, data: bytes) -> str:
        return self._compute_hash(b"digest", data, 16).hex()

    def seal_values(self, values: dict[str, str]) -> bytes:
        """Return a random salt followed by the AES-GCM encryption of `values`."""
        salt = os.urandom(_SALT_BYTES)
        return salt + self._build_cipher(salt).encrypt(salt, json.dumps(values).encode(), None)

    def unseal_values(self, sealed: bytes) -> dict[str, str]:
        """Decrypt `sealed`. Return an empty dict if it is corrupt or was sealed with another key."""
        salt, ciphertext = sealed[:_SALT_BYTES], sealed[_SALT_BYTES:]
        try:
            return dict(json.loads(self._build_cipher(salt).decrypt(salt, ciphertext, None)))
        except InvalidTag, ValueError:
            return {}

    def _build_cipher(self, salt: bytes) -> AESGCM:
        # Derive a key per message, so that AES-GCM's limit on messages per key never applies to the store's key.
        return AESGCM(self._compute_hash(b"seal", salt, 32))

    def _compute_hash(self, label: bytes, data: bytes, digest_size: int) -> bytes:
        return blake2b(data, key=self._key, person=label, digest_size=digest_size).digest()
