"""Matching of a tool call's arguments to recorded ones, which may be masked under other rules or with another key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agenttrace.privacy import MaskResult
from agenttrace.replay.differences import iter_leaf_differences, iter_leaves
from agenttrace.replay.matching.placeholders import (
    PLACEHOLDER_TEXT_PATTERN,
    PlaceholderAligner,
    PlaceholderValue,
    unmask_data,
)
from agenttrace.utils import jsonio


@dataclass(slots=True)
class ToolArguments:
    masked: Any
    original: Any
    """The unmasked arguments, which must never be stored or printed."""
    masked_values: dict[str, str]

    @classmethod
    def from_mask_result(cls, mask_result: MaskResult) -> ToolArguments:
        return cls(jsonio.loads(mask_result.data), jsonio.loads(unmask_data(mask_result)), mask_result.values)

    def bind_placeholders(
        self, recorded: Any, compute_tag: Callable[[str], str], has_other_key: bool, bound_values: dict[str, str]
    ) -> list[PlaceholderValue] | None:
        """Return the values of the placeholders in the `recorded` arguments, or None if the arguments differ.

        A placeholder that is in `bound_values` must keep its value.
        """
        aligner = PlaceholderAligner(compute_tag, has_other_key, self.masked_values)
        original_leaves = dict(iter_leaves("", self.original))
        values: dict[str, PlaceholderValue] = {}
        for path, old, masked in iter_leaf_differences("", recorded, self.masked):
            alignment = aligner.align_leaf(old, masked, original_leaves.get(path, masked))
            if not alignment or alignment.old != alignment.new:
                return None
            for each in alignment.values:
                if PLACEHOLDER_TEXT_PATTERN.fullmatch(each.value):  # A credential, which has no value to restore.
                    continue
                first_value = values.setdefault(each.placeholder, each).value
                if each.value != bound_values.get(each.placeholder, first_value):
                    return None
        return list(values.values())
