"""Computes the difference between the contexts of two consecutive calls."""

from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice, product

from agenttrace.domain.blocks import Block
from agenttrace.privacy import PLACEHOLDER_PATTERN
from agenttrace.utils.sequences import count_common_prefix

# Sequence alignment is quadratic in the worst case. Above this many pairs, blocks are compared as sets.
_MAX_ALIGNED_PAIRS = 250_000
_MAX_REMASKING_PAIRS = 10_000
_MAX_ESCAPED_VALUE_BYTES = 1024


@dataclass(slots=True)
class ContextChanges:
    added: list[Block] = field(default_factory=list)
    """Includes the model's previous reply, if the client resent it."""
    removed: list[Block] = field(default_factory=list)
    changed: list[tuple[Block, Block]] = field(default_factory=list)
    """Pairs of (old, new) blocks."""

    def compute_totals(self) -> dict[str, int]:
        """Return block and token counts by type of change. `removed` and `changed` are omitted when empty."""
        totals = {"added": len(self.added), "added_tokens": sum([block.token_count for block in self.added])}
        if self.removed:
            totals |= {"removed": len(self.removed), "removed_tokens": sum(block.token_count for block in self.removed)}
        if self.changed:
            token_delta = sum(new.token_count - old.token_count for old, new in self.changed)
            totals |= {"changed": len(self.changed), "changed_tokens": token_delta}
        return totals


def compare_contexts(before: list[Block], after: list[Block]) -> ContextChanges:
    """Return the changes from `before` to `after`. Blocks with the same `content_hash` count as unchanged."""
    start = count_common_prefix(before, after)
    before, after = before[start:], after[start:]
    if not before:
        return ContextChanges(after)
    old_hashes = [block.content_hash for block in before]
    new_hashes = [block.content_hash for block in after]
    if old_hashes != new_hashes[: len(old_hashes)]:
        earlier_hashes = _map_remasked_blocks(before, after)
        new_hashes = [earlier_hashes.get(content_hash, content_hash) for content_hash in new_hashes]
    start = count_common_prefix(old_hashes, new_hashes)
    if start == len(old_hashes):
        return ContextChanges(after[start:])
    before, after = before[start:], after[start:]
    old_hashes, new_hashes = old_hashes[start:], new_hashes[start:]
    changes = ContextChanges()
    if len(old_hashes) * len(new_hashes) > _MAX_ALIGNED_PAIRS:
        old_set, new_set = set(old_hashes), set(new_hashes)
        old_blocks = [block for block in before if block.content_hash not in new_set]
        new_blocks = [block for block, new_hash in zip(after, new_hashes, strict=True) if new_hash not in old_set]
        _classify_replacement(old_blocks, new_blocks, changes)
        return changes
    matcher = SequenceMatcher(None, old_hashes, new_hashes, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            _classify_replacement(before[old_start:old_end], after[new_start:new_end], changes)
    return changes


def has_same_content(old: Block, new: Block) -> bool:
    """Return whether the blocks are equal, except that `new` may mask values that were not yet known as secrets."""
    if old.content_hash == new.content_hash:
        return True
    literals = []
    offset = 0
    for placeholder in PLACEHOLDER_PATTERN.finditer(new.data) if old.role == new.role else ():
        if placeholder[0] not in old.data:
            literals.append(new.data[offset : placeholder.start()])
            offset = placeholder.end()
    if not (literals and old.data.startswith(literals[0]) and old.data.endswith(new.data[offset:])):
        return False
    old_offset = len(literals[0])
    for literal in [*literals[1:], new.data[offset:]]:
        start = old.data.find(literal, old_offset + 1, old_offset + _MAX_ESCAPED_VALUE_BYTES + len(literal))
        if start < 0 or b"[redacted:" in old.data[old_offset:start]:
            return False
        old_offset = start + len(literal)
    return old_offset == len(old.data)


def _map_remasked_blocks(before: list[Block], after: list[Block]) -> dict[bytes, bytes]:
    """Return the `content_hash` in `before` of each block of `after` that differs from it only in masking."""
    old_hashes, new_hashes = {block.content_hash for block in before}, {block.content_hash for block in after}
    old_blocks = [block for block in before if block.content_hash not in new_hashes]
    new_blocks = [block for block in after if block.content_hash not in old_hashes and b"[redacted:" in block.data]
    pairs = islice(product(new_blocks, old_blocks), _MAX_REMASKING_PAIRS)
    return {new.content_hash: old.content_hash for new, old in pairs if has_same_content(old, new)}


def _classify_replacement(old_blocks: list[Block], new_blocks: list[Block], changes: ContextChanges) -> None:
    """Add the blocks to `changes`: as changed if an old and a new one share an edit key, else as removed or added."""
    unmatched: dict[object, list[Block]] = {}
    for block in reversed(old_blocks):
        unmatched.setdefault(_get_edit_key(block), []).append(block)
    for block in new_blocks:
        if candidates := unmatched.get(_get_edit_key(block)):
            changes.changed.append((candidates.pop(), block))
        else:
            changes.added.append(block)
    unmatched_ids = {id(block) for blocks in unmatched.values() for block in blocks}
    # Blocks that contain only reasoning have no `dialogue_hash`. Clients routinely drop them, so they are not reported.
    changes.removed += [
        block for block in old_blocks if id(block) in unmatched_ids and (block.dialogue_hash or block.role == "system")
    ]


def _get_edit_key(block: Block) -> object:
    """Return a key that does not change when the message in `block` is edited."""
    message = block.message
    if message is None:
        return None
    if message.role == "system":
        return bool(message.tools)
    if message.tool_results:
        return "tool", message.tool_results[0].call_id, message.tool_results[0].name
    if message.tool_calls:
        return "call", message.tool_calls[0].id, message.tool_calls[0].name
    return message.role, message.text.lstrip()[:16]
