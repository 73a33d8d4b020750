"""The clock for recorded times. It never steps back, because ordering, linking and durations depend on it."""

import time

_latest_timestamp = 0.0
_offset_seconds = 0.0
"""How far this clock is ahead of a system clock that has stepped back."""


def get_timestamp() -> float:
    """Return the Unix time. If the system clock has stepped back, continue from the latest result instead."""
    global _latest_timestamp, _offset_seconds
    latest = _latest_timestamp  # Read first, or another thread's later result would look like a step back.
    now = time.time()
    if now >= latest:
        _offset_seconds = 0.0
    else:
        _offset_seconds = max(_offset_seconds, latest - now + 1e-6)
        now += _offset_seconds
    _latest_timestamp = now
    return now


def reset_clock() -> bool:
    """Return to the system clock, and return whether that is a step back."""
    global _latest_timestamp
    _latest_timestamp = 0.0
    return _offset_seconds > 0
