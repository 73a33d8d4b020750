"""Comparison of two requests, which results in the bindings that make them equivalent or in their first difference."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress, count, islice, starmap, zip_longest
from operator import is_not
from typing import Any

from agenttrace.dialects.types import Message
from agenttrace.replay.differences import ABSENT, Difference, LeafDifference, iter_leaf_differences, iter_leaves
from agenttrace.replay.matching.binder import Binder, LineChange, TextZone, find_changed_lines
from agenttrace.replay.matching.bindings import MIN_REPLACEABLE_LENGTH, Binding, BindingKind
from agenttrace.replay.matching.normalization import NormalizedBlock, NormalizedRequest, undo_rewrites
from agenttrace.replay.matching.placeholders import Alignment, PlaceholderAligner
from agenttrace.replay.matching.volatile import split_user_text

_ENDPOINT_LABELS = ("the method", "the path", "the upstream", "the query")
_SESSION_SCOPED_KINDS = frozenset(
    {
        BindingKind.DIRECTORY,
        BindingKind.TEMP_DIRECTORY,
        BindingKind.DATE,
        BindingKind.TIME,
        BindingKind.GENERATED_ID,
        BindingKind.AGENT_ID,
        BindingKind.VOLATILE_PATTERN,
    }
)
_ONE_TO_ONE_KINDS = frozenset({BindingKind.MASKED_VALUE, BindingKind.TOOL_CALL_ID})
_MAX_SESSION_BINDINGS = 500
_MAX_CACHED_PAIRS = 100_000

type _PairKey = tuple[NormalizedBlock, NormalizedBlock, bool]
"""A recorded block, a current block, and `SessionBindings.is_masked_under_other_key`."""


@dataclass(slots=True)
class SessionBindings:
    """The bindings that the replay of one recorded session has established so far."""

    is_masked_under_other_key: bool
    """Whether the session was masked with another store's key, so that equal values have different placeholders."""
    bindings: dict[str, Binding] = field(default_factory=dict)
    masked_values: dict[str, Binding] = field(default_factory=dict)
    """The unverified bindings of placeholders, by placeholder. Each placeholder keeps its value."""
    tags_by_value: dict[str, str] = field(default_factory=dict)
    """The inverse of `masked_values`."""

    def add_bindings(self, bindings: list[Binding]) -> None:
        """Keep the bindings that can apply to other conversations, and evict the oldest ones beyond the limit.

        The other bindings are inferred again from the history of their own conversation.
        """
        self.bindings |= {
            binding.old: binding
            for binding in bindings
            if binding.kind in _SESSION_SCOPED_KINDS and len(binding.old) >= MIN_REPLACEABLE_LENGTH
        }
        for binding in bindings:
            if binding.kind is BindingKind.MASKED_VALUE and not binding.is_verified:
                self.masked_values[binding.old] = binding
                self.tags_by_value[binding.new] = _get_tag(binding.old)
        for old in list(islice(self.bindings, max(len(self.bindings) - _MAX_SESSION_BINDINGS, 0))):
            del self.bindings[old]


class RequestComparer:
    def __init__(self, volatile_patterns: list[Any], compute_tag: Callable[[str], str], is_exact: bool) -> None:
        """If `is_exact` is true, only the masking and tool credentials may differ."""
        self._compute_tag = compute_tag
        self._is_exact = is_exact
        self.served_tool_call_ids: set[str] = set()
        """The tool call ids in replayed replies. They are not client-generated, so they may not differ."""
        self.rewritten_texts: list[tuple[str, str]] = []
        """`(rewritten, recorded)` for each text of a replayed reply in which values were replaced."""
        self._volatile_patterns = volatile_patterns
        self._equivalent_pairs: dict[_PairKey, list[Binding]] = {}
        """Caches the bindings of block pairs from successful comparisons, since each request resends its history."""

    def compare(
        self, old: NormalizedRequest, new: NormalizedRequest, session_bindings: SessionBindings
    ) -> list[Binding] | Difference:
        """Return the bindings under which `new` is equivalent to the recorded `old`, or their first difference."""
        has_other_key = session_bindings.is_masked_under_other_key
        binder = Binder(session_bindings.bindings, old.started_at, new.started_at)
        unmasked_pairs: set[_PairKey] = set()
        endpoint_bindings: list[Binding] = []
        bindings_by_pair: dict[_PairKey, list[Binding]] = defaultdict(list)
        # Each differing leaf, with the lines that bindings must explain, or with None if it may not differ.
        pending: list[tuple[LeafDifference, list[LineChange] | None]] = []
        for leaf in _iter_endpoint_differences(old, new):
            alignment = PlaceholderAligner(self._compute_tag, has_other_key, {}).align_leaf(
                leaf.old, leaf.new, leaf.new
            )
            if not alignment or alignment.old != alignment.new:
                return leaf.to_difference()
            endpoint_bindings += _build_masked_bindings(alignment)
        for path, old_block, new_block in _iter_differing_blocks(old, new):
            if not (old_block and new_block):
                pending += [(leaf, None) for leaf in _iter_block_differences(path, old_block, new_block)]
                continue
            pair = old_block, new_block, has_other_key
            if (cached_bindings := self._equivalent_pairs.get(pair)) is not None:
                bindings_by_pair[pair] = cached_bindings
                binder.add_bindings(cached_bindings)
            elif pair not in bindings_by_pair:
                pair_bindings = bindings_by_pair[pair]
                if old_block.block.match_hash == new_block.original.block.match_hash:
                    pair_bindings.append(Binding(BindingKind.MASKED_VALUE, "", "", False, is_verified=True))
                    continue
                original_leaves = _load_original_leaves(path, new_block)
                for leaf in _iter_block_differences(path, old_block, new_block):
                    changes = None
                    original = original_leaves.get(leaf.path, leaf.new)
                    if alignment := self._align_masking(leaf, original, pair, pair_bindings):
                        change = LineChange(TextZone.DEPENDENT, alignment.old, alignment.new, pair_bindings)
                        changes = self._find_line_changes(leaf, change, pair, binder)
                        if alignment.is_unmasked:
                            unmasked_pairs.add(pair)
                    pending.append((leaf, changes))
        binder.infer_bindings([change for _, changes in pending for change in changes or ()])
        for leaf, changes in pending:
            if changes is None or not all(map(binder.accept_change, changes)):
                return leaf.to_difference()
        for pair in unmasked_pairs:
            bindings_by_pair[pair] = [binding._replace(is_secret=True) for binding in bindings_by_pair[pair]]
        bindings = list(chain(endpoint_bindings, *bindings_by_pair.values()))
        if conflict := _find_pairing_conflict(bindings, session_bindings):
            return conflict
        if len(self._equivalent_pairs) > _MAX_CACHED_PAIRS:
            self._equivalent_pairs.clear()
        self._equivalent_pairs.update(bindings_by_pair)
        return bindings

    def _align_masking(
        self, leaf: LeafDifference, original: Any, pair: _PairKey, bindings: list[Binding]
    ) -> Alignment | None:
        """Return the texts of `leaf` with equal masking, or None if they cannot match.

        The bindings of placeholders and tool credentials are appended to `bindings`.
        """
        _, new_block, has_other_key = pair
        mask_result = new_block.block.mask_result
        is_credential = new_block.dialect.is_tool_credential_path(leaf.path)
        masked_values = mask_result.values if mask_result else {}
        aligner = PlaceholderAligner(self._compute_tag, has_other_key or is_credential, masked_values)
        alignment = aligner.align_leaf(leaf.old, leaf.new, original)
        if alignment and (not is_credential or alignment.old == alignment.new):
            kind = BindingKind.CREDENTIAL if is_credential else BindingKind.MASKED_VALUE
            bindings += _build_masked_bindings(alignment, kind)
            return alignment
        if is_credential and isinstance(leaf.old, str) and isinstance(original, str):
            bindings.append(Binding(BindingKind.CREDENTIAL, leaf.old, original, rewrites_replies=False))
            return Alignment("", "", [])
        return None

    def _find_line_changes(
        self, leaf: LeafDifference, change: LineChange, pair: _PairKey, binder: Binder
    ) -> list[LineChange] | None:
        """Return the lines of `change` that bindings must explain, or None if `leaf` may not differ.

        Bindings that are established on the way are appended to `change.bindings`.
        """
        if change.old == change.new:
            return []
        if self._is_exact:
            return None
        bindings = change.bindings
        old_block, new_block, _ = pair
        message, new_message = old_block.block.message, new_block.block.message
        if (
            message
            and new_message
            and old_block.dialect.is_tool_call_id_path(leaf.path)
            and leaf.old in _collect_tool_call_ids(message)
        ):
            bindings.append(Binding(BindingKind.TOOL_CALL_ID, leaf.old, leaf.new, rewrites_replies=False))
            is_client_id = leaf.new in _collect_tool_call_ids(new_message) and leaf.new not in self.served_tool_call_ids
            return [] if is_client_id else None
        for pattern in self._volatile_patterns if message else ():
            binder.bind_pattern_matches(BindingKind.VOLATILE_PATTERN, pattern, change)
        if change.old == change.new:
            return []
        if message is None:
            return None
        is_message_text = leaf.old in message.parts
        if message.role == "user" or (message.role == "tool" and is_message_text):
            return self._find_user_text_changes(change, binder)
        if message.role == "tool":
            zone = TextZone.TOOL_RESULT
        elif is_message_text and message.role != "assistant":
            zone = TextZone.CONTEXT
        else:
            zone = TextZone.DEPENDENT
            if message.tools and message.role == "system":
                binder.bind_dates(change)  # The description of a search tool may contain the current month.
        return find_changed_lines(zone, change.old, change.new, bindings)

    def _find_user_text_changes(self, change: LineChange, binder: Binder) -> list[LineChange] | None:
        """Return the changed lines of the injected context, or None if the text that the user wrote differs."""
        old_texts, old_context = split_user_text(change.old)
        new_texts, new_context = split_user_text(change.new)
        if old_texts != new_texts:
            # A sub-agent's task comes from its parent's reply, which replay may have rewritten.
            if old_texts != [undo_rewrites(text, self.rewritten_texts) for text in new_texts]:
                return None
            change.bindings += binder.find_applied_bindings("".join(old_texts), "".join(new_texts)) or []
        return find_changed_lines(TextZone.CONTEXT, "\n".join(old_context), "\n".join(new_context), change.bindings)


def _iter_endpoint_differences(old: NormalizedRequest, new: NormalizedRequest) -> Iterator[LeafDifference]:
    for label, old_value, new_value in zip(_ENDPOINT_LABELS, old.endpoint, new.endpoint, strict=True):
        if old_value != new_value:
            yield LeafDifference(label, old_value, new_value)


def _iter_differing_blocks(
    old: NormalizedRequest, new: NormalizedRequest
) -> Iterator[tuple[str, NormalizedBlock | None, NormalizedBlock | None]]:
    """Yield the path and both blocks wherever the match hashes differ. A missing block is None."""
    for name in old.fields | new.fields:
        old_block, new_block = old.fields.get(name), new.fields.get(name)
        if not (old_block and new_block and old_block.block.match_hash == new_block.block.match_hash):
            yield name.removeprefix("$"), old_block, new_block
    # Fast path: equal blocks are usually the same cached object, so an identity test skips most of a long history.
    for index in compress(count(), starmap(is_not, zip_longest(old.history, new.history))):
        old_block = old.history[index] if index < len(old.history) else None
        new_block = new.history[index] if index < len(new.history) else None
        if not (old_block and new_block and old_block.block.match_hash == new_block.block.match_hash):
            name = (new_block or old.history[index]).field
            yield name if new.request.is_bare_history else f"{name}[{index}]", old_block, new_block


def _iter_block_differences(
    path: str, old_block: NormalizedBlock | None, new_block: NormalizedBlock | None
) -> Iterator[LeafDifference]:
    old_value = old_block.compute_value() if old_block else ABSENT
    new_value = new_block.compute_value() if new_block else ABSENT
    return iter_leaf_differences(path, old_value, new_value)


def _collect_tool_call_ids(message: Message) -> set[str | None]:
    return {tool_call.id for tool_call in message.tool_calls} | {result.call_id for result in message.tool_results}


def _load_original_leaves(path: str, block: NormalizedBlock) -> dict[str, Any]:
    """Return the unmasked scalars of `block` by path, or an empty dict if nothing is masked in it."""
    return dict(iter_leaves(path, block.original.compute_value())) if block.block.mask_result else {}


def _get_tag(placeholder: str) -> str:
    return placeholder.rpartition(":")[2]


def _build_masked_bindings(alignment: Alignment, kind: BindingKind = BindingKind.MASKED_VALUE) -> list[Binding]:
    return [
        Binding(kind, placeholder, value, rewrites_replies=False, is_verified=is_verified)
        for placeholder, value, is_verified in alignment.values
    ]


def _find_pairing_conflict(bindings: list[Binding], session_bindings: SessionBindings) -> Difference | None:
    """Return a difference unless masked values and tool call ids are bound one-to-one.

    These values link parts of a request to each other, so their pattern of repetition must be preserved. For masked
    values, this applies across the session.
    """
    new_by_old: dict[str, str] = {}
    old_by_new: dict[str, str] = {}
    for binding in bindings:
        if binding.kind not in _ONE_TO_ONE_KINDS or binding.is_verified:
            continue
        old, new = binding.old, binding.new
        is_masked = binding.kind is BindingKind.MASKED_VALUE
        key = _get_tag(old) if is_masked else old
        expected_new = session_bindings.masked_values.get(old, binding).new
        expected_key = session_bindings.tags_by_value.get(new, key) if is_masked else key
        if new_by_old.setdefault(key, expected_new) != new or old_by_new.setdefault(new, expected_key) != key:
            current = "(a masked value)" if is_masked else new
            return Difference(f"a {binding.kind} that repeats differently than in the recording", old, current)
    return None
