"""Matches an invocation that an instrumented tool reports to the tool call that a model requested.

The two can differ, because frameworks strip name prefixes, convert types and fill in default values.
"""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any

from agenttrace.dialects.types import ToolCall
from agenttrace.utils import jsonio

_SEPARATORS = re.compile(r"[\W_]+")


def score_tool_call_match(requested_call: ToolCall, name: str, arguments: Any) -> tuple[bool, int] | None:
    """Return a score that is greater for a closer match, or None if `name` and `arguments` cannot be this call."""
    requested_name = _normalize_name(requested_call.name)
    reported_name = _normalize_name(name)
    if not requested_name.endswith(reported_name):
        return None
    requested = requested_call.arguments or {}
    # A tool may receive the model's entire argument object, or its free text, as a single parameter.
    values = arguments.values() if isinstance(arguments, dict) else ()
    if _are_compatible(requested, arguments) or any(
        type(value) is type(requested) and _are_compatible(requested, value) and value for value in values
    ):
        return requested_name == reported_name, len(requested) if isinstance(requested, dict) else 1
    return None


@lru_cache(1024)
def _normalize_name(name: str) -> str:
    """Return `name` in lowercase with `_` before each word, so that a suffix matches only at a word boundary."""
    return _SEPARATORS.sub("_", f"_{name.lower()}")


def _are_compatible(requested: Any, reported: Any) -> bool:
    """Return whether a framework could have converted the value `requested` to `reported`."""
    if requested == reported or requested is None:  # With a strict schema, null selects the default value.
        return True
    if isinstance(requested, dict) and isinstance(reported, dict):
        shared_keys = requested.keys() & reported.keys()
        if requested and reported and not shared_keys:
            return False
        return all(_are_compatible(requested[key], reported[key]) for key in shared_keys)
    if isinstance(requested, list) and isinstance(reported, list):
        if len(requested) == len(reported) and all(map(_are_compatible, requested, reported, strict=True)):
            return True
        # The parameter may be a set, which has no order.
        return set(map(jsonio.dumps_canonical, requested)) == set(map(jsonio.dumps_canonical, reported))
    if isinstance(requested, str) and isinstance(reported, str):
        return requested.strip().rstrip("/") == reported.strip().rstrip("/") or _are_equal_times(requested, reported)
    if isinstance(requested, str) or isinstance(reported, str):
        text, other = (requested, reported) if isinstance(requested, str) else (reported, requested)
        try:
            parsed = jsonio.loads(text.lower() if isinstance(other, bool) else text)
        except ValueError:
            return False
        return parsed is not None and _are_compatible(parsed, other)
    return False


def _are_equal_times(requested: str, reported: str) -> bool:
    try:
        return datetime.fromisoformat(requested) == datetime.fromisoformat(reported)
    except ValueError:
        return False
