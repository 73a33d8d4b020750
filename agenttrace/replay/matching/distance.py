"""Similarity measures between requests, for ordering candidates and for finding the nearest request after a miss."""

from bisect import bisect_left

from agenttrace.replay.matching.normalization import NormalizedRequest

_MAX_WORD_COMPARED_BLOCKS = 4


def compute_sort_key(request: NormalizedRequest) -> tuple[list[bytes], list[bytes]]:
    """Return a key that sorts requests with a common prefix next to each other.

    The dialogue comes first, because the system text differs between runs of the same conversation.
    """
    blocks = [*request.fields.values(), *request.history]
    dialogue = [
        normalized.invariant_text.encode() if normalized.block.role == "user" else normalized.block.data
        for normalized in blocks
        if normalized.block.dialogue_hash
    ]
    return dialogue, [normalized.block.data for normalized in blocks if not normalized.block.dialogue_hash]


def compute_length_difference(recorded: NormalizedRequest, request: NormalizedRequest) -> int:
    return abs(len(recorded.history) - len(request.history))


def compute_distance(recorded: NormalizedRequest, request: NormalizedRequest) -> tuple[int, ...]:
    """Return a key that is smaller for a more similar `recorded`. Its elements are in order of significance."""
    pairs = list(zip(recorded.history, request.history, strict=False))
    shared_dialogue_count = sum([old.key == new.key for old, new in pairs if new.block.dialogue_hash])
    pairs += [(block, request.fields[name]) for name, block in recorded.fields.items() if name in request.fields]
    unequal = [(old.block, new.block) for old, new in pairs if old.block.match_hash != new.block.match_hash]
    unequal.sort(key=lambda pair: not pair[1].dialogue_hash)  # Dialogue blocks first.
    differing_word_count = sum(
        [len(set(old.data.split()) ^ set(new.data.split())) for old, new in unequal[:_MAX_WORD_COMPARED_BLOCKS]]
    )
    differing_byte_count = _count_differing_bytes(unequal[0][0].data, unequal[0][1].data) if unequal else 0
    has_different_path = recorded.endpoint[1] != request.endpoint[1]
    return (
        has_different_path,
        -shared_dialogue_count,
        compute_length_difference(recorded, request),
        len(unequal),
        differing_word_count,
        differing_byte_count,
    )


def _count_differing_bytes(old: bytes, new: bytes) -> int:
    """Return the length of the longer value without the common prefix and suffix."""
    lengths = range(1, min(len(old), len(new)) + 1)
    prefix_length = bisect_left(lengths, True, key=lambda length: old[:length] != new[:length])
    suffix_length = bisect_left(lengths, True, key=lambda length: old[-length:] != new[-length:])
    return max(len(old), len(new)) - min(prefix_length + suffix_length, len(lengths))
