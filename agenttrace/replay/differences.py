"""Differences between two requests or JSON values. Request differences that cannot affect the response are ignored."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from agenttrace.domain.blocks import OPTIONS_FIELD, RAW_BODY_FIELD, Block
from agenttrace.domain.request import ParsedRequest
from agenttrace.utils import jsonio

ABSENT: Any = object()
"""A sentinel for a missing key or item, which is distinct from JSON null."""
_MAX_STRING_EXCERPT_LENGTH = 70
_MAX_JSON_EXCERPT_LENGTH = 140


@dataclass(slots=True, frozen=True)
class Difference:
    """A difference for display: its path, and excerpts of both values."""

    path: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.path}:\n  recorded: {self.before}\n  now:      {self.after}"


class LeafDifference(NamedTuple):
    """The innermost pair of values that differ. Either may be `ABSENT`."""

    path: str
    old: Any
    new: Any

    def to_difference(self) -> Difference:
        start = 0
        if isinstance(self.old, str) and isinstance(self.new, str):
            # Center the excerpts on the first differing character.
            char_pairs = enumerate(zip_longest(self.old, self.new))
            mismatch_index = next((index for index, (old, new) in char_pairs if old != new), 0)
            start = max(mismatch_index - _MAX_STRING_EXCERPT_LENGTH // 2, 0)
        path = self.path.lstrip(".") or "the body"
        return Difference(path, _format_excerpt(self.old, start), _format_excerpt(self.new, start))


def iter_request_differences(before: ParsedRequest, after: ParsedRequest) -> Iterator[Difference]:
    for name in ("method", "path", "upstream", "query"):
        yield from iter_value_differences(f"the {name}", getattr(before, name), getattr(after, name))

    def iter_block_differences(path: str, field: str, old: Block | None, new: Block | None) -> Iterator[Difference]:
        if not (old and new and old.match_hash == new.match_hash):
            yield from iter_value_differences(path, _parse_block(before, field, old), _parse_block(after, field, new))

    for name in before.fields | after.fields:
        yield from iter_block_differences(name.removeprefix("$"), name, before.fields.get(name), after.fields.get(name))
    history_field = after.dialect.history_field or ""
    for index, (old, new) in enumerate(zip_longest(before.history, after.history)):
        path = history_field if after.is_bare_history else f"{history_field}[{index}]"
        yield from iter_block_differences(path, history_field, old, new)


def iter_value_differences(path: str, before: Any, after: Any) -> Iterator[Difference]:
    return map(LeafDifference.to_difference, iter_leaf_differences(path, before, after))


def iter_leaf_differences(path: str, old: Any, new: Any) -> Iterator[LeafDifference]:
    """Compare two JSON values recursively. Equal values of different types, such as 1 and true, differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from iter_leaf_differences(f"{path}.{key}", old.get(key, ABSENT), new.get(key, ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (old_item, new_item) in enumerate(zip_longest(old, new, fillvalue=ABSENT)):
            yield from iter_leaf_differences(f"{path}[{index}]", old_item, new_item)
    elif old != new or type(old) is not type(new):
        yield LeafDifference(path, old, new)


def iter_leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each scalar in the JSON `value`, with its path in the format of `iter_leaf_differences`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from iter_leaves(f"{path}.{key}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_leaves(f"{path}[{index}]", item)
    else:
        yield path, value


def _parse_block(request: ParsedRequest, field: str, block: Block | None) -> Any:
    """Return the normalized value of `block`, or `ABSENT` if `block` is None."""
    if block is None:
        return ABSENT
    if field == RAW_BODY_FIELD:
        return block.data.decode(errors="replace")
    return request.dialect.normalize_value(jsonio.loads(block.data), None if field == OPTIONS_FIELD else field)


def _format_excerpt(value: Any, start: int) -> str:
    """Return `value` as truncated JSON. The excerpt of a string begins at the index `start`."""
    if value is ABSENT:
        return "(absent)"
    if isinstance(value, str):
        end = start + _MAX_STRING_EXCERPT_LENGTH
        excerpt = ("…" if start else "") + value[start:end] + ("…" if len(value) > end else "")
        return jsonio.dumps(excerpt).decode()
    text = jsonio.dumps(value).decode()
    return text if len(text) <= _MAX_JSON_EXCERPT_LENGTH else text[:_MAX_JSON_EXCERPT_LENGTH] + "…"
