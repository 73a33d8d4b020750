"""Interpreter tuning for a proxy process: the garbage collector and the GIL."""

import gc
import time

_LARGE_DATA_BYTES = 4 * 1024 * 1024


def raise_gc_threshold(allocation_count: int = 30_000) -> None:
    """Collect less often. Imports and calls create almost no reference cycles, so most collections free nothing."""
    gc.set_threshold(allocation_count, 10, 10)


def yield_gil_if_large(data: bytes) -> None:
    """Sleep briefly if `data` is large, so that the event loop can run between two operations that hold the GIL.

    Otherwise a relayed call would wait for one such operation at each of its system calls.
    """
    if len(data) > _LARGE_DATA_BYTES:
        time.sleep(0.02)
