"""Random ids for sessions, traces, spans, calls and events."""

import os
from collections import deque

_id_pool: deque[str] = deque()


def generate_id() -> str:
    """Return 16 random hex digits.

    Ids are generated in groups of 512 that share a three-digit prefix, so a batch of rows touches only a few index
    pages, however large the store is. Fully random ids would dirty one page each.
    """
    while True:
        try:
            return _id_pool.popleft()
        except IndexError:
            digits = os.urandom(3330).hex()
            _id_pool.extend([digits[:3] + digits[start : start + 13] for start in range(3, 6659, 13)])
