"""Helpers for detectors that inspect tool calls."""

import re
from functools import lru_cache

from agenttrace.domain.call import AnalyzedCall, LinkedCall, ToolSpan
from agenttrace.utils import jsonio

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\x00-\x7f]+")
_MAX_NAME_CHARACTERS = 128


def group_tools_by_reply(call: LinkedCall) -> list[list[ToolSpan]]:
    """Return the tool spans since the agent's last answer, grouped by the reply that requested them, latest first."""
    groups: list[list[ToolSpan]] = []
    current_call_id = call.id
    for tool_span in reversed(call.recent_tools):
        if groups and tool_span.call_id == current_call_id:
            groups[-1].insert(0, tool_span)
        elif tool_span.result_call_id == current_call_id:
            groups.append([tool_span])
            current_call_id = tool_span.call_id
        else:
            break
    return groups


def split_name_words(name: str) -> frozenset[str]:
    """Return the lowercase words in the name of a tool or an argument."""
    return _split_name_words_cached(name[-_MAX_NAME_CHARACTERS:])


@lru_cache(maxsize=2048)
def _split_name_words_cached(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _NAME_WORD.findall(name))


def get_result_text(tool_span: ToolSpan) -> str:
    return tool_span.result.text if tool_span.result else ""


def format_arguments_text(tool_span: ToolSpan) -> str:
    arguments = tool_span.tool_call.arguments
    return arguments if isinstance(arguments, str) else jsonio.dumps(arguments or {}).decode()


def build_answer_text(call: AnalyzedCall) -> str:
    """Return the reply's text, followed by any structured answer that it passes to a tool such as `final_result`."""
    text = call.result.reply.message.text
    for tool_span in call.result.requested_tools:
        if not tool_span.tool_call.by_provider:
            text += "\n" + format_arguments_text(tool_span)
    return text.strip()
