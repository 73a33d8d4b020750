"""Formats values for display: excerpts, text that is safe to print in a terminal, counts, costs and durations."""

import re

# Control characters other than tab and newline, and the bidirectional controls that reorder text on screen.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PARTIAL_PLACEHOLDER = re.compile(r"\[redacted:[\w:]*$")


def make_excerpt(text: str, max_length: int = 120) -> str:
    """Return the start of `text` as one line of at most `max_length` characters, without splitting a placeholder."""
    line = " ".join(text[: max_length * 2].split()).replace("\x00", "\ufffd")
    if len(line) <= max_length and len(text) <= max_length * 2:
        return line
    line = line[: max_length - 1]
    return (_PARTIAL_PLACEHOLDER.sub("", line) if "[redacted:" in line else line) + "…"


def escape_control_characters(text: str) -> str:
    """Replace control characters with backslash escapes, so that recorded text cannot send commands to a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def format_cost(amount: float | None, unpriced_count: int = 0) -> str:
    """Format `amount` in US dollars, noting if it is unknown or excludes `unpriced_count` calls."""
    if amount is None or (unpriced_count and not amount):
        return "unpriced"
    decimals = 2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6
    return f"${amount:,.{decimals}f}" + (f" + {unpriced_count:,} unpriced" if unpriced_count else "")


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {remaining_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
