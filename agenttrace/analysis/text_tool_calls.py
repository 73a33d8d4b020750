"""Parses the tool calls and results that clients without tool messages, such as smolagents, embed in plain text."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from agenttrace.dialects.types import Message, ToolCall, ToolResult
from agenttrace.domain.blocks import Block, build_server_reply_block
from agenttrace.utils import jsonio

_TOOL_CALL_ID = re.compile(r"""["']id["']: ?["']([\w:.-]{4,80})["'], ?["'](?:type|function)["']""")
_RESULT_PREFIX = re.compile(r"(?:Call id: \S+\s+)?(?:Observation:\s*|(?=Error:))")
_FAILURE_PREFIX = "Error:\nError executing tool '"
_FAILED_TOOL_CALL = re.compile(r"([\w.-]+)' with arguments (\{.{0,10000}?\}): \w+:")


class DroppedToolCall(NamedTuple):
    """A failed tool call whose reply the client omitted from the history. Only the error message quotes it."""

    preceding_history: list[Block]
    tool_call: ToolCall
    error: str


def find_tool_call_ids(text: str) -> list[str]:
    return _TOOL_CALL_ID.findall(text)


def find_dropped_tool_call(history: Sequence[Block]) -> DroppedToolCall | None:
    """Return the tool call that an error message at the end of `history` quotes, or None if there is none."""
    if not history or history[-1].role != "user" or not (message := history[-1].message):
        return None
    # If a user message precedes the error, the client appends the error to that message.
    preceding_text, prefix, details = message.text.rpartition(_FAILURE_PREFIX)
    if not prefix or not (match := _FAILED_TOOL_CALL.match(details)):
        return None
    try:
        arguments = jsonio.loads(jsonio.dumps(ast.literal_eval(match[2])))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None
    preceding_history = [*history[:-1], build_server_reply_block(Message("user", (preceding_text,)))]
    return DroppedToolCall(preceding_history, ToolCall(match[1], arguments=arguments), prefix + details)


def parse_tool_results(blocks_since_reply: Sequence[Block], call_count: int) -> list[ToolResult]:
    """Return the tool results in `blocks_since_reply`. Parallel calls share one text, so each receives a copy."""
    if dropped_call := find_dropped_tool_call(blocks_since_reply):
        return [ToolResult(dropped_call.error)]
    for block in blocks_since_reply:
        if block.message and (match := _RESULT_PREFIX.match(block.message.text)):
            return [ToolResult(block.message.text[match.end() :]) for _ in range(call_count)]
    return []
