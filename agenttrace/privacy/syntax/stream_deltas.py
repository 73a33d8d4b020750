"""Grouping of a stream's delta strings into channels. The strings of one channel concatenate to a single text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.patterns import PatternSetSearch, compile_pattern_set
from agenttrace.privacy.syntax.json_documents import JSON_STRING_CONTENT

_DELTA_FIELDS = (
    *(b"content", b"text", b"delta", b"refusal", b"transcript", b"completion", b"response", b"generation"),
    *(b"reasoning", b"reasoning_content", b"reasoning_text", b"thinking", b"summary", b"outputText", b"tool_plan"),
    *(b"arguments", b"partial_json", b"input", b"stringValue", b"code"),
)
_TOKEN_FIELDS = (b"token", b"tokens")
"""Under a logprobs field, these contain pieces of a text even if the response is not streamed."""
_INDEX_FIELD = r"index|\w*_index|contentBlockIndex"
"""Selector fields, which identify the channel of their sibling and descendant strings. So does `"thought": true`."""
_SEQUENTIAL_LISTS = (b"parts", b"chosenCandidates")
"""Lists whose items continue one text. In other lists, such as `choices`, each item is a separate text."""
_ALTERNATIVE_LISTS = (b"top_logprobs", b"topCandidates")
"""Lists of alternative tokens, which are never concatenated."""
_NON_DELTA_EVENT = re.compile(
    rb'\{\s*"(?:type"\s*:\s*"[\w.]+\.(?:done|completed|incomplete|failed|created|in_progress)"'
    rb'|(?:id"\s*:\s*"[\w-]*",\s*")?custom_id")'
)
"""An event that repeats complete texts, or one result of a batch job."""
_MAX_DELTA_DEPTH = 12

_JSON_TOKEN = re.compile(
    rb'[\[\]{}]|"(%b|thought)"\s*:\s*([0-9]+|true)|"(%b)(?:"(\s*:)?|\\?\Z)'
    % (_INDEX_FIELD.encode(), JSON_STRING_CONTENT)
)


@dataclass(slots=True)
class _JsonContainer:
    """An object or an array in an event."""

    parent: _JsonContainer | None
    name: bytes
    """The container's key, or b"" if its parent is an array."""
    index: int
    """The container's position among the child containers of its parent."""
    is_list: bool
    selectors: list[tuple[bytes, bytes]] = field(default_factory=list)
    """The name and value of each of its selector fields."""
    child_count: int = 0
    is_closed: bool = False


@dataclass(slots=True)
class DeltaChannel:
    """The pieces of one text."""

    ranges: list[ByteRange] = field(default_factory=list)
    """The range of each piece, which is the content of a JSON string."""
    is_token_list: bool = False


def group_deltas(data: bytes, event_ranges: Iterable[ByteRange], is_streamed: bool) -> list[DeltaChannel]:
    """Return the channels in `event_ranges` that are token lists or have more than one piece."""
    channels: dict[object, DeltaChannel] = defaultdict(DeltaChannel)
    last_key_by_path: dict[object, object] = {}
    for start, end in event_ranges:
        has_deltas = is_streamed and not _NON_DELTA_EVENT.match(data, start)
        field_names = _DELTA_FIELDS + _TOKEN_FIELDS if has_deltas else _TOKEN_FIELDS
        for container, name, span in _find_pieces(data, start, end, field_names):
            path, indexes = _compute_channel_key(container, name)
            if name in _TOKEN_FIELDS and not any(b"ogprobs" in segment for segment in path):
                continue
            is_alternative = any(segment in _ALTERNATIVE_LISTS for segment in path)
            key: object = span if is_alternative else (path, indexes)
            if not (indexes or is_alternative) and _is_truncated_before_selector(container):
                key = last_key_by_path.get(path, key)
            last_key_by_path[path] = key
            channels[key].ranges.append(span)
            channels[key].is_token_list = name in _TOKEN_FIELDS
    return [channel for channel in channels.values() if len(channel.ranges) > 1 or channel.is_token_list]


def _find_pieces(
    data: bytes, start: int, end: int, field_names: tuple[bytes, ...]
) -> list[tuple[_JsonContainer, bytes, ByteRange]]:
    """Return the container, field name and range of each non-empty string under one of `field_names` in an event."""
    pieces = []
    container = _JsonContainer(None, b"", 0, True)
    key = b""
    depth = 0
    for token in _JSON_TOKEN.finditer(data, start, end):
        selector_name, selector_value, string, colon = token.groups()
        if colon:
            key = string
        elif string is not None:
            name = container.name if container.is_list else key
            key = b""
            if string and name in field_names and depth < _MAX_DELTA_DEPTH:
                pieces.append((container, name, token.span(3)))
        elif selector_name:
            container.selectors.append((selector_name, selector_value))
        elif token[0] in b"[{":
            name = b"" if container.is_list else key
            container.child_count += 1
            container = _JsonContainer(container, name, container.child_count - 1, token[0] == b"[")
            depth += 1
        elif container.parent:
            container.is_closed = True
            container = container.parent
            depth -= 1
    return pieces


def _is_truncated_before_selector(container: _JsonContainer) -> bool:
    """Return whether the stream ended inside the event of `container`, before any selector field."""
    has_unclosed_object = False
    while container.parent and not container.selectors:
        has_unclosed_object = has_unclosed_object or not (container.is_closed or container.is_list)
        container = container.parent
    return has_unclosed_object and not container.selectors


def _compute_channel_key(container: _JsonContainer, name: bytes) -> tuple[tuple[bytes, ...], tuple[object, ...]]:
    """Return the field names from a piece up to the root, and the selectors and list indexes along that path.

    An index of 0 is treated as absent, because some providers omit it.
    """
    path = [name]
    indexes: list[object] = []
    is_sequential = name == b"token"
    while parent := container.parent:
        if container.name:
            path.append(container.name)
        indexes += [(len(path), *selector) for selector in container.selectors if selector[1] != b"0"]
        is_sequential = is_sequential or not parent.name or parent.name in _SEQUENTIAL_LISTS
        if parent.is_list and container.index and not container.selectors and not is_sequential:
            indexes.append((len(path), container.index))
        container = parent
        is_sequential = False
    return tuple(path), tuple(indexes)


# These patterns start with a literal, which `re` searches for several times faster than any other prefix.
_DELTA_VALUE_PATTERNS = [
    re.compile(rb'%b"(?<="%b")\s*:\s*"(%b)' % (name, name, JSON_STRING_CONTENT)) for name in _DELTA_FIELDS
]
_INDEX_VALUE = re.compile(rb'x"(?<=ndex")\s*:\s*([0-9]+)')
_QUOTE_BYTE = ord('"')
# The indexes of the last three patterns in the feature set. The first ones correspond to `_DELTA_FIELDS`.
_NONZERO_INDEX, _THOUGHT_FLAG, _REPEATED_FIELD = range(len(_DELTA_FIELDS), len(_DELTA_FIELDS) + 3)


@cache
def _compile_feature_set() -> PatternSetSearch:
    members = [rf'"{name.decode()}"\s*:\s*"[^"]' for name in _DELTA_FIELDS]
    repeated_in_line = "|".join(f"{member}.*{member}" for member in members)
    nonzero_index = rf'"(?:{_INDEX_FIELD})"\s*:\s*[1-9]'
    return compile_pattern_set([*members, nonzero_index, r'"thought"\s*:\s*true', repeated_in_line])


def join_deltas_fast(data: bytes) -> list[bytes] | None:
    """Return the concatenated, still escaped text of each channel, at a fraction of the cost of `group_deltas`.

    Return None if the stream is too complex for this fast path.
    """
    features = _compile_feature_set()(data) or []
    value_patterns = [_DELTA_VALUE_PATTERNS[index] for index in features if index < len(_DELTA_FIELDS)]
    if _THOUGHT_FLAG in features:
        return None
    if _NONZERO_INDEX not in features and _REPEATED_FIELD not in features:
        return [b"".join(pattern.findall(data)) for pattern in value_patterns]
    lines = [line for line in data.split(b"\n") if _QUOTE_BYTE in line]
    if _REPEATED_FIELD in features:
        lines = [line for line in lines if not _NON_DELTA_EVENT.search(line)]
        if _REPEATED_FIELD in (_compile_feature_set()(b"\n".join(lines)) or ()):
            return None
    lines_by_indexes: dict[tuple[bytes, ...], list[bytes]] = defaultdict(list)
    for indexes, line in zip(map(tuple, map(_INDEX_VALUE.findall, lines)), lines, strict=True):
        lines_by_indexes[indexes].append(line)
    groups = {indexes: b"\n".join(group_lines) for indexes, group_lines in lines_by_indexes.items()}
    texts: list[bytes] = []
    for pattern in value_patterns:
        field_texts = {indexes: text for indexes, group in groups.items() if (text := b"".join(pattern.findall(group)))}
        # If a line lacks an index, the index may be on another line of the event, or the event may be truncated.
        if len(set(map(len, field_texts))) > 1 or (_NONZERO_INDEX in features and () in field_texts):
            return None
        texts += field_texts.values()
    return texts
