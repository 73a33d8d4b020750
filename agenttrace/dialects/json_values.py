"""Accessors for JSON of any shape. A value of the wrong type is treated as absent."""

from collections.abc import Container
from typing import Any

from agenttrace.utils import jsonio

type JsonObject = dict[str, Any]

# Far above any real count, but small enough that the sum of many counts fits in a database integer.
_MAX_COUNT = 2**40


def coerce_object(value: Any) -> JsonObject:
    return value if type(value) is dict else {}


def coerce_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def coerce_string(value: Any) -> str:
    return value if type(value) is str else ""


def coerce_name(value: Any) -> str | None:
    """Return an id or a name, or None. Some providers send an empty string instead of null."""
    return value if value and type(value) is str else None


def coerce_count(value: Any) -> int:
    """Return `value` as an integer, or 0 unless it is a positive number below `_MAX_COUNT`."""
    return int(value) if value and type(value) in (int, float) and 0 < value < _MAX_COUNT else 0


def coerce_text(value: Any) -> str:
    """Return a string unchanged, None as an empty string, and any other value as JSON."""
    if type(value) is str:
        return value
    return "" if value is None else jsonio.dumps(value).decode()


def filter_objects(value: Any) -> list[JsonObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def get_nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value


def get_first_choice(choices: Any) -> JsonObject:
    """Return the choice or candidate whose `index` is zero, regardless of its position in `choices`."""
    for choice in filter_objects(choices):
        if not choice.get("index"):
            return choice
    return {}


def parse_tool_arguments(value: Any) -> Any:
    """Parse a tool call's arguments. Invalid JSON is returned as text.

    Missing arguments become `{}`, which is how clients resend them.
    """
    if value is None or value == "":
        return {}
    if type(value) is not str:
        return value
    try:
        return jsonio.loads(value)
    except ValueError:
        return value


def omit_keys(value: Any, keys: Container[str]) -> Any:
    return {key: item for key, item in value.items() if key not in keys} if type(value) is dict else value


def merge_non_null(old: Any, new: JsonObject) -> JsonObject:
    """Return `old` updated with the non-null fields of `new`. Streams report running totals this way."""
    return {**coerce_object(old), **{key: value for key, value in new.items() if value is not None}}


def filter_nonzero_counts(units: JsonObject) -> dict[str, int] | None:
    """Return the nonzero counts in `units`, or None if there are none."""
    return {unit: coerce_count(value) for unit, value in units.items() if value} if any(units.values()) else None


class FragmentBuffer:
    """Collects streamed fragments of string fields and joins each field once, which keeps merging linear."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[JsonObject, list[str]]] = {}

    def add(self, target: JsonObject, key: str, fragment: Any) -> None:
        """Queue `fragment` to be appended to `target[key]`. A fragment that is not a string is ignored."""
        if type(fragment) is str:
            field = self._fields.get((id(target), key))
            if field is None:
                self._fields[id(target), key] = (target, [coerce_string(target.get(key)), fragment])
            else:
                field[1].append(fragment)

    def add_fields(self, target: JsonObject, fields: JsonObject, appended_keys: Container[str]) -> None:
        """Append the `fields` named in `appended_keys` to `target`, and assign the others.

        An empty value never overwrites an existing one.
        """
        for key, value in fields.items():
            if key in appended_keys:
                self.add(target, key, value)
            elif value or key not in target:
                target[key] = value

    def flush(self) -> None:
        """Write the joined strings into their target objects."""
        for (_, key), (target, fragments) in self._fields.items():
            target[key] = "".join(fragments)
