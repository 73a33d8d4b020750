"""Parsing of the relative and absolute times that filters accept."""

import re
import time
from datetime import date, datetime, timedelta

from agenttrace.errors import AgentTraceError

_DURATION_PATTERN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|d|w)")
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_time(text: str) -> float:
    """Return `text` as a Unix timestamp. A duration counts back from now, and a time without a zone is local."""
    text = text.strip()
    if duration := _DURATION_PATTERN.fullmatch(text.lower()):
        return time.time() - float(duration[1]) * _SECONDS_PER_UNIT[duration[2]]
    if text.lower() in _DAYS_AGO:
        text = (date.today() - timedelta(_DAYS_AGO[text.lower()])).isoformat()
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError, OverflowError:
        raise AgentTraceError(
            f"{text!r} is not a time. Use a value like 30m, 2h, 7d, today or 2027-01-31T09:00."
        ) from None
