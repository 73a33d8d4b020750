"""Finds secrets that were masked earlier, in text that lacks the context which identified them.

The index contains no values, only locators, so it can be stored. A locator's *anchor* is the last few characters of
the value's longest alphanumeric run. A search hashes the end of each run in the text, cuts out a candidate wherever
that hash is an anchor's, and compares the candidate's keyed tag. Its time does not depend on the number of locators.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

from xxhash import xxh32_intdigest

from agenttrace.privacy.crypto import StoreKey
from agenttrace.privacy.escapes import JSON_CODEC
from agenttrace.privacy.rules.rule_set import MAX_JSON_NESTING_DEPTH

MAX_LOCATORS = 20_000
"""The number of most recent locators that an index always contains. It may contain up to twice as many."""
MAX_VALUE_BYTES = 512

# Stored locators depend on these three. The hash is short, because it helps anyone with the key to guess the value.
_ANCHOR_HASH_MASK = 0xFFFF
_get_anchor = itemgetter(slice(-4, None))
_SEPARATORS_TO_SPACES = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))

_ASCII_ESCAPE = b"\\u00"
_MAX_PREFILTER_ANCHORS = 32  # Up to this count, one substring search per anchor is faster than hashing each run.
_WINDOW_BYTES = 256 * 1024  # Bounds the memory that the runs of a large text use.


class SecretLocator(NamedTuple):
    tag: str
    """The keyed hash of the value, as in its placeholder."""
    anchor_hash: int
    anchor_end: int
    """The offset in the value at which the anchor ends."""
    size: int
    learned_at: float


class SecretIndex:
    def __init__(self, store_key: StoreKey) -> None:
        self.has_evicted = False
        self._store_key = store_key
        self._seed = int(store_key.compute_digest(b"anchor seed")[:8], 16)
        self._locators: dict[str, SecretLocator] = {}
        """By tag, in the order of their last addition."""
        self._layouts: dict[int, set[tuple[int, int]]] = {}
        """The `(anchor_end, size)` pairs of each anchor hash."""
        self._anchors: dict[str, bytes] = {}
        """The anchors of the first values, by tag. A stored locator has only the hash of its anchor."""
        self._max_learned_at = math.inf

    def __len__(self) -> int:
        return len(self._locators)

    def add_values(self, values: Iterable[bytes]) -> list[SecretLocator]:
        """Add `values` and return their locators. A value without an ASCII letter or digit has none."""
        now = time.time()
        locators = []
        for value in sorted(values):
            spaced = b" %b " % value.translate(_SEPARATORS_TO_SPACES)
            if run := max(reversed(spaced.split()), key=len, default=b""):
                anchor_hash = xxh32_intdigest(_get_anchor(run), self._seed) & _ANCHOR_HASH_MASK
                anchor_end = spaced.rindex(b" %b " % run) + len(run)
                tag = self._store_key.compute_tag(value)
                self.add_locator(SecretLocator(tag, anchor_hash, anchor_end, len(value), now))
                locators.append(self._locators[tag])
                if len(self._locators) <= _MAX_PREFILTER_ANCHORS:
                    self._anchors[tag] = _get_anchor(run)
        return locators

    def add_locator(self, locator: SecretLocator) -> bool:
        """Add `locator`, or protect it from eviction if it is present. Return whether it is new."""
        existing = self._locators.pop(locator.tag, None)
        self._locators[locator.tag] = existing or locator
        self._layouts.setdefault(locator.anchor_hash, set()).add((locator.anchor_end, locator.size))
        if len(self._locators) > 2 * MAX_LOCATORS:
            recent_locators = list(self._locators.values())[-MAX_LOCATORS:]
            self._locators, self._layouts, self._anchors, self.has_evicted = {}, {}, {}, True
            for recent_locator in recent_locators:
                self.add_locator(recent_locator)
        return existing is None

    def compute_tag(self, value: bytes) -> str:
        return self._store_key.compute_tag(value)

    def list_learning_times(self, values: Iterable[bytes]) -> list[float]:
        """Return the distinct times at which `values` were first added, latest first."""
        locators = (self._locators.get(self._store_key.compute_tag(value)) for value in values)
        return sorted({locator.learned_at for locator in locators if locator}, reverse=True)

    @contextmanager
    def ignore_values_since(self, learned_at: float) -> Iterator[None]:
        """Make searches find only the values that were added before `learned_at`."""
        self._max_learned_at = learned_at
        try:
            yield
        finally:
            self._max_learned_at = math.inf

    def find_values(self, data: bytes) -> frozenset[bytes]:
        """Return the indexed values that occur in `data`, at any level of JSON escaping."""
        if not self._may_contain_anchor(data):
            return frozenset()
        values: set[bytes] = set()
        for _ in range(MAX_JSON_NESTING_DEPTH):
            anchor_count = 0
            for start in range(0, len(data), _WINDOW_BYTES):
                anchor_count += self._search_window(data[start : start + _WINDOW_BYTES + MAX_VALUE_BYTES], values)
            # Decoding can complete a value only if its anchor is there already, or is itself escaped.
            if not (anchor_count or _ASCII_ESCAPE in data) or (decoded := JSON_CODEC.decode(data)) == data:
                break
            data = decoded
        return frozenset(values)

    def _may_contain_anchor(self, data: bytes) -> bool:
        if not self._locators:
            return False
        if len(self._anchors) < len(self._locators) or _ASCII_ESCAPE in data:
            return True
        return any(map(data.__contains__, self._anchors.values()))

    def _search_window(self, text: bytes, values: set[bytes]) -> int:
        """Add the indexed values in `text` to `values`, and return the number of distinct anchors in `text`."""
        layouts, seed = self._layouts, self._seed
        spaced = text.translate(_SEPARATORS_TO_SPACES)
        layouts_by_anchor = {
            anchor: layouts[anchor_hash]
            for anchor in set(map(_get_anchor, spaced.split()))
            if (anchor_hash := xxh32_intdigest(anchor, seed) & _ANCHOR_HASH_MASK) in layouts
        }
        candidates = set()
        run_end = -1
        for run in spaced.split(b" ") if layouts_by_anchor else ():
            run_end += len(run) + 1
            for anchor_end, size in layouts_by_anchor.get(_get_anchor(run), ()):
                if run_end >= anchor_end:
                    candidates.add(text[run_end - anchor_end : run_end - anchor_end + size])
        for candidate in candidates:
            locator = self._locators.get(self._store_key.compute_tag(candidate))
            if locator and locator.learned_at < self._max_learned_at:
                values.add(candidate)
        return len(layouts_by_anchor)
