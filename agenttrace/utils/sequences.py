"""Comparison of sequences: common prefixes, alignment in linear time, and delta encoding."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import Any


def count_common_prefix(old: Sequence[Any], new: Sequence[Any]) -> int:
    """Return the length of the common prefix. Blocks are cached, so the slice comparisons mostly compare pointers."""
    if new[: len(old)] == old:
        return len(old)
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if old[low:middle] == new[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def align_sequences[T](
    a: Sequence[T], b: Sequence[T], *keys: Callable[[T], Hashable]
) -> Iterator[tuple[T | None, T | None]]:
    """Yield the items of `a` and `b` in pairs, with None for a missing counterpart.

    Items that are equal by `keys[0]` are paired first. The items between those pairs are aligned by the remaining
    keys, and finally by position.
    """
    if not (keys and a and b):
        yield from zip_longest(a, b)
        return
    a_keys = [keys[0](item) for item in a]
    b_indexes_by_key: dict[Hashable, list[int]] = {}
    for index, item in enumerate(b):
        b_indexes_by_key.setdefault(keys[0](item), []).append(index)
    a_start = b_start = 0
    while match := _find_nearest_match(a_keys, a_start, b_indexes_by_key, b_start):
        a_index, b_index = match
        yield from align_sequences(a[a_start:a_index], b[b_start:b_index], *keys[1:])
        yield a[a_index], b[b_index]
        a_start, b_start = a_index + 1, b_index + 1
    yield from align_sequences(a[a_start:], b[b_start:], *keys[1:])


def _find_nearest_match(
    a_keys: list[Hashable], a_start: int, b_indexes_by_key: dict[Hashable, list[int]], b_start: int
) -> tuple[int, int] | None:
    """Return the indexes of the equal pair that skips the fewest items, or None if there is no equal pair.

    The search examines no more items than the result skips, which keeps the alignment linear.
    """
    best = None
    for a_index in range(a_start, len(a_keys)):
        if best and a_index + b_start >= sum(best):
            break
        b_indexes = b_indexes_by_key.get(a_keys[a_index], [])
        offset = bisect_left(b_indexes, b_start)
        if offset < len(b_indexes) and (best is None or a_index + b_indexes[offset] < sum(best)):
            best = a_index, b_indexes[offset]
    return best


def encode_slices[T](new: list[T], old: list[T], key: Callable[[T], Hashable]) -> list[T | tuple[int, int]]:
    """Return `new` as a delta against `old`: each entry is an item of `new` or a `(start, end)` slice of `old`."""
    prefix_length = count_common_prefix(old, new)
    entries: list[T | tuple[int, int]] = [(0, prefix_length)] if prefix_length else []
    if prefix_length == len(old):
        return [*entries, *new[prefix_length:]]
    # Index only the suffix: a client that moves a cache marker changes the end of a long history on every call.
    old_indexes = {key(old[index]): index for index in reversed(range(prefix_length, len(old)))}
    start, end = 0, prefix_length or -1
    for item in new[prefix_length:]:
        if 0 <= end < len(old) and old[end] == item:
            end += 1
            entries[-1] = (start, end)
        elif (index := old_indexes.get(key(item))) is None or old[index] != item:
            entries.append(item)
            end = -1
        else:
            start, end = index, index + 1
            entries.append((start, end))
    return entries
