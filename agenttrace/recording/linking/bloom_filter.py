"""A Bloom filter of link keys, which saves a query for each key that cannot be in the store."""

from agenttrace.storage.backends.base import Database
from agenttrace.storage.tables import links

KEYS_PER_PAGE = 4000
_SIZE_BYTES = 1 << 22
_BIT_MASKS = [1 << first | 1 << second | 1 << third for first in range(8) for second in range(8) for third in range(8)]
"""Indexed by the top nine bits of a 63-bit key."""


class BloomFilter:
    """Each key sets up to three bits of one byte. Keys are hashes already, and a false positive only costs a query."""

    def __init__(self, *, is_complete: bool) -> None:
        """Pass `is_complete=True` if no key that is already in the store will be looked up."""
        self.is_complete = is_complete
        """Whether every relevant stored key has been added. Until then, `may_contain` always returns True."""
        self._bits = bytearray(_SIZE_BYTES)
        self._last_loaded_key = -1

    def add(self, key: int) -> None:
        self._bits[key % _SIZE_BYTES] |= _BIT_MASKS[key >> 54]

    def may_contain(self, key: int) -> bool:
        return not (self.is_complete and _BIT_MASKS[key >> 54] & ~self._bits[key % _SIZE_BYTES])

    def invalidate(self) -> None:
        """Restart loading, because another process has written links."""
        self.is_complete = False
        self._last_loaded_key = -1

    def load_more_keys(self, db: Database) -> None:
        """Add the next page of stored keys. Loading all at once would delay calls if the store is large."""
        if self.is_complete:
            return
        keys = links.list_link_keys(db, self._last_loaded_key, KEYS_PER_PAGE)
        for key in keys:
            self.add(key)
        self.is_complete = len(keys) < KEYS_PER_PAGE
        if keys:
            self._last_loaded_key = keys[-1]
