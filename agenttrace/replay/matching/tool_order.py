"""Normalization of the order of parallel tool results. Clients append them in the order in which the tools finished."""

from itertools import groupby
from typing import Any

from agenttrace.dialects import Dialect
from agenttrace.dialects.types import Message, ToolCall
from agenttrace.domain.blocks import Block

type ResultRank = tuple[int, str]


def sort_result_blocks(history: list[Block]) -> list[Block]:
    """Return `history` with consecutive tool result entries in the order of their calls."""
    blocks: list[Block] = []
    indexes: dict[str | None, int] = {}
    for role, group in groupby(history, key=lambda block: block.role):
        run = list(group)
        if role == "assistant":
            indexes = index_tool_calls([call for block in run if block.message for call in block.message.tool_calls])
        elif role == "tool" and len(run) > 1:
            ranks = {id(block): _rank_result(block.message, indexes) for block in run}
            run.sort(key=lambda block: ranks[id(block)])
        blocks += run
    return blocks


def index_tool_calls(tool_calls: list[ToolCall]) -> dict[str | None, int]:
    """Map the id and the name of each tool call to its index. Calls of one tool share the index of their name."""
    return {key: index for index, call in enumerate(tool_calls) for key in (call.name, call.id) if key}


def sort_results_in_entry(entry: Any, dialect: Dialect, indexes: dict[str | None, int]) -> Any:
    """Return the history entry with the tool results in its lists in the order of their calls."""
    if not isinstance(entry, dict):
        return entry
    sorted_entry = dict(entry)
    for key, items in entry.items():
        if isinstance(items, list):
            messages = [dialect.parse_entry(entry | {key: [item]}) for item in items]
            slots = [index for index, message in enumerate(messages) if message.tool_results]
            ranks = {slot: _rank_result(messages[slot], indexes) for slot in slots}
            sources = dict(zip(slots, sorted(slots, key=ranks.__getitem__), strict=True))
            sorted_entry[key] = [items[sources.get(index, index)] for index in range(len(items))]
    return sorted_entry


def _rank_result(message: Message | None, indexes: dict[str | None, int]) -> ResultRank:
    """Return the index of the result's call. If the provider stores the call, its id determines the order instead."""
    if not (message and message.tool_results):
        return len(indexes), ""
    result = message.tool_results[0]
    if result.call_id in indexes:
        return indexes[result.call_id], ""
    return indexes.get(result.name, len(indexes)), result.call_id or ""
