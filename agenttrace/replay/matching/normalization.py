"""Normalization of requests for matching. It applies the `replay.volatile_*` settings, and is cached per block."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import re2
from xxhash import xxh3_64_digest, xxh3_128_digest

from agenttrace.dialects import Dialect
from agenttrace.domain.blocks import OPTIONS_FIELD, RAW_BODY_FIELD, Block, is_server_reply, parse_block
from agenttrace.domain.request import ParsedRequest
from agenttrace.replay.differences import iter_leaves
from agenttrace.replay.matching import skills, tool_order
from agenttrace.replay.matching.features import WORD_PATTERN, TextFeatures, extract_features
from agenttrace.replay.matching.placeholders import strip_placeholder_tags, unmask_data
from agenttrace.replay.matching.volatile import split_user_text
from agenttrace.settings.replay import ReplaySettings
from agenttrace.utils import jsonio
from agenttrace.utils.sequences import count_common_prefix

_MAX_CACHE_BYTES = 64 * 1024 * 1024
_CACHE_ENTRY_OVERHEAD_BYTES = 400
_BLOCK_KEY_BYTES = 8

type RewrittenTexts = Sequence[tuple[str, str]]
"""`(rewritten, recorded)` for each text of a replayed reply in which values were replaced."""
type _JsonPath = tuple[str, ...]
"""Object keys and array indexes. `*` matches any of them, and the empty path denotes the value itself."""


@dataclass(eq=False)
class NormalizedBlock:
    block: Block
    dialect: Dialect
    field: str
    is_entry: bool
    ignored_paths: tuple[_JsonPath, ...]
    """The `replay.volatile_paths` that are inside this block, relative to it."""
    normalizer: RequestNormalizer
    call_indexes: dict[str | None, int] | None
    """If the block has several tool results whose order may differ, the indexes of their calls."""
    invariant_text: str = ""
    """What the user wrote, the options, or the names of called tools. It ranks the nearest requests after a miss."""
    key: bytes = b""
    """The hash of `invariant_text`."""

    @cached_property
    def original(self) -> NormalizedBlock:
        """The block as the client sent it. Its text must never be stored or printed. A stored block stays masked."""
        if not (mask_result := self.block.mask_result):
            return self
        return replace(
            self, block=parse_block(self.dialect, self.field, unmask_data(mask_result), is_entry=self.is_entry)
        )

    @cached_property
    def original_words(self) -> frozenset[str]:
        return frozenset(WORD_PATTERN.findall(self.original._extract_text()[0]))

    @cached_property
    def features(self) -> TextFeatures:
        text, ignored_values = self._extract_text()
        words, values = extract_features(text)
        return TextFeatures(words, (*values, *ignored_values))

    def _extract_text(self) -> tuple[str, list[str]]:
        """Return the text without tool credentials and matches of `replay.volatile_patterns`, and those values."""
        message = self.block.message
        texts = []
        values = []
        if message and message.role != "assistant" and not (message.tools or self.ignored_paths):
            texts = [*message.parts, *[result.text for result in message.tool_results]]
        elif not message or not self.is_entry:
            for path, leaf in iter_leaves(self.field, self.compute_value()):
                if self.dialect.is_tool_credential_path(path):
                    values.append(str(leaf))
                elif not message:
                    texts.append(str(leaf))
        for pattern in self.normalizer.volatile_patterns if message else ():
            for index, text in enumerate(texts):
                texts[index], matched_values = blank_pattern_matches(pattern, text)
                values += matched_values
        return "\n".join(texts), values

    def compute_value(self) -> Any:
        """Return the value to compare: the block's normalized JSON without the ignored paths."""
        if self.field == RAW_BODY_FIELD:
            return self.block.data.decode(errors="surrogateescape")
        value = jsonio.loads(self.block.data)
        if not is_server_reply(self.block):
            value = self.dialect.normalize_value(value, self.field or None)
        if self.normalizer.is_exact:
            return value
        if self.call_indexes is not None:
            value = tool_order.sort_results_in_entry(value, self.dialect, self.call_indexes)
        for path in self.ignored_paths:
            value = _remove_path(value, path)
        if self.block.message and any(tool.name == skills.SKILL_TOOL_NAME for tool in self.block.message.tools):
            value = skills.sort_skills_in_tools(value)
        return value


@dataclass(slots=True, eq=False)
class NormalizedRequest:
    endpoint: tuple[str, str, str, str]
    """The method, path, upstream and query."""
    fields: dict[str, NormalizedBlock]
    history: list[NormalizedBlock]
    history_keys: bytes
    """The concatenated structure keys of the blocks in `history`."""
    request: ParsedRequest
    started_at: float

    def compute_key(self) -> bytes:
        """Return a hash of the structure, which is equal for equivalent requests under any masking rules."""
        prefix = strip_placeholder_tags(" ".join([*self.endpoint[:3], *self.fields])).encode()
        return xxh3_128_digest(prefix + self.history_keys)

    def list_values(self) -> tuple[str, ...]:
        """Return the volatile and masked values, in order."""
        blocks = (*self.fields.values(), *self.history)
        return (*self.endpoint[1::2], *[value for block in blocks for value in block.features.values])


class RequestNormalizer:
    def __init__(self, settings: ReplaySettings) -> None:
        self.is_exact = settings.match == "exact"
        if self.is_exact:
            settings = ReplaySettings()
        self.volatile_patterns: list[Any] = [re2.compile(pattern) for pattern in settings.volatile_patterns]
        self._volatile_paths = [tuple(re.findall(r"[^.\[\]]+", path)) for path in settings.volatile_paths]
        self._block_cache: dict[object, NormalizedBlock] = {}
        self._cache_bytes = 0

    def normalize(
        self, request: ParsedRequest, started_at: float, previous: NormalizedRequest | None = None
    ) -> NormalizedRequest:
        """Normalize `request`, reusing the prefix of the history that it shares with `previous`."""
        dialect = request.dialect
        fields = {}
        for name, block in request.fields.items():
            paths = (
                tuple(self._volatile_paths) if name == OPTIONS_FIELD else _select_subpaths(self._volatile_paths, name)
            )
            if () not in paths:
                fields[name] = self._normalize_block(block, dialect, name, False, paths)

        shared_count = _count_shared_blocks(previous.request, request) if previous else 0
        # The order of tool results depends on the preceding calls, so they are normalized together.
        while shared_count and request.history[shared_count - 1].role in ("assistant", "tool"):
            shared_count -= 1
            if (
                request.history[shared_count].role == "assistant"
                and request.history[shared_count - 1].role != "assistant"
            ):
                break
        history = previous.history[:shared_count] if previous else []
        history_keys = previous.history_keys[: shared_count * _BLOCK_KEY_BYTES] if previous else b""
        history_field = dialect.history_field or ""
        history_paths = _select_subpaths(self._volatile_paths, history_field)
        has_indexed_paths = history_paths and not request.is_bare_history
        is_entry = not request.is_bare_history
        new_blocks = request.history[shared_count:]
        if not self.is_exact:
            new_blocks = tool_order.sort_result_blocks(new_blocks)
        for index, block in enumerate(new_blocks, shared_count):
            paths = _select_subpaths(history_paths, str(index)) if has_indexed_paths else history_paths
            call_indexes = None
            if block.message and len(block.message.tool_results) > 1:
                calling_message = history[-1].block.message if history else None
                call_indexes = tool_order.index_tool_calls(list(calling_message.tool_calls) if calling_message else [])
            history.append(self._normalize_block(block, dialect, history_field, is_entry, paths, call_indexes))
        history_keys += b"".join(map(_compute_structure_key, new_blocks))

        endpoint = request.method, request.path, request.upstream, "&".join(sorted(request.query.split("&")))
        return NormalizedRequest(endpoint, fields, history, history_keys, request, started_at)

    def _normalize_block(
        self,
        block: Block,
        dialect: Dialect,
        field: str,
        is_entry: bool,
        ignored_paths: tuple[_JsonPath, ...],
        call_indexes: dict[str | None, int] | None = None,
    ) -> NormalizedBlock:
        # A stored block has the same digest as a current one, but not its original values.
        call_order = call_indexes and tuple(call_indexes)
        cache_key = block.digest, dialect.name, field, ignored_paths, block.mask_result is None, call_order
        if (normalized := self._block_cache.get(cache_key)) is None:
            if self._cache_bytes > _MAX_CACHE_BYTES:
                self._block_cache = {}
                self._cache_bytes = 0
            normalized = NormalizedBlock(block, dialect, field, is_entry, ignored_paths, self, call_indexes)
            self._block_cache[cache_key] = normalized
            normalized.invariant_text = strip_placeholder_tags(self._extract_invariant_text(normalized))
            normalized.key = xxh3_64_digest(normalized.invariant_text.encode())
            self._cache_bytes += len(block.data) + _CACHE_ENTRY_OVERHEAD_BYTES
        return normalized

    def _extract_invariant_text(self, normalized: NormalizedBlock) -> str:
        message = normalized.block.message
        if normalized.field == RAW_BODY_FIELD:
            return normalized.block.data.decode(errors="replace")
        if message is None:
            return jsonio.dumps_canonical(normalized.compute_value()).decode()
        if normalized.ignored_paths:
            return ""  # Any text of the message may be at an ignored path.
        if message.role not in ("user", "tool"):
            return " ".join([message.role, *[tool_call.name for tool_call in message.tool_calls]])
        texts = message.parts
        for pattern in self.volatile_patterns:
            texts = tuple([blank_pattern_matches(pattern, text)[0] for text in texts])
        return "\n".join([user_text for text in texts for user_text in split_user_text(text)[0] if user_text])


def blank_pattern_matches(pattern: Any, text: str) -> tuple[str, list[str]]:
    """Return `text` with each match of `pattern` replaced by a NUL character, and the replaced strings.

    If `pattern` has a group named `value`, only that group is replaced.
    """
    group = pattern.groupindex.get("value", 0)
    segments = []
    values = []
    offset = 0
    for match in pattern.finditer(text):
        start, end = match.span(group)
        if start >= 0:
            segments.append(text[offset:start])
            values.append(text[start:end])
            offset = end
    return "\0".join([*segments, text[offset:]]), values


def undo_rewrites(text: str, rewritten_texts: RewrittenTexts) -> str:
    for rewritten, recorded in rewritten_texts:
        text = text.replace(rewritten, recorded)
    return text


def _count_shared_blocks(old: ParsedRequest, new: ParsedRequest) -> int:
    if (old.dialect, old.is_bare_history) != (new.dialect, new.is_bare_history):
        return 0
    return count_common_prefix(old.history, new.history)


def _compute_structure_key(block: Block) -> bytes:
    tool_names = [tool_call.name for tool_call in block.message.tool_calls] if block.message else []
    return xxh3_64_digest(" ".join([block.role or "", *tool_names]).encode())


def _select_subpaths(paths: Sequence[_JsonPath], segment: str) -> tuple[_JsonPath, ...]:
    """Return the `paths` that apply to the child `segment`, relative to that child."""
    return tuple([path[1:] for path in paths if not path or path[0] in (segment, "*")])


def _remove_path(value: Any, path: _JsonPath) -> Any:
    """Return a copy of `value` without `path`. An array item becomes None, so that later indexes are preserved."""
    if not path:
        return None
    segment, subpath = path[0], path[1:]
    if isinstance(value, list):
        return [
            _remove_path(item, subpath) if segment in (str(index), "*") else item for index, item in enumerate(value)
        ]
    if isinstance(value, dict):
        unmatched = {key: item for key, item in value.items() if segment not in (key, "*")}
        matched = {key: _remove_path(item, subpath) for key, item in value.items() if subpath and key not in unmatched}
        return unmatched | matched
    return value
