"""Finds the tool call that spawned a new conversation as a sub-agent."""

import re
from dataclasses import dataclass

from agenttrace.analysis.linking.index import CallIndex, load_indexed_calls
from agenttrace.analysis.linking.keys import compute_link_key, extract_task_texts
from agenttrace.analysis.linking.predecessor import list_instruction_hashes
from agenttrace.domain.call import AnalyzedCall, ParsedCall, ToolSpan, Trace

MAX_SPAWN_DELAY_SECONDS = 3600
"""A tool call that is older than this is not considered as the parent of a sub-agent."""

_MAX_TASK_CANDIDATES = 4
_MAX_TASK_CHARACTERS = 2_000_000  # A model writes the task, and no model generates this much.
_SPAWN_TOOL_NAME = re.compile(
    "(?!.*(?:wait|close|list|stop|output|status)).*(?:agent|task|spawn|delegate)", re.IGNORECASE
)
_AGENT_NAME_ARGUMENTS = ("subagent_type", "agent_type", "agent_name", "agent", "coworker", "task_name")


@dataclass(slots=True)
class ParentSpan:
    trace: Trace
    span_id: str
    agent: str | None = None
    """The sub-agent's name, from the parent's tool call."""


def find_parent_by_task(
    index: CallIndex, scope: str, child: ParsedCall, *, has_session_label: bool
) -> ParentSpan | None:
    """Return the unanswered tool call that has the first message of `child` as an argument, if it is unambiguous.

    Unless `has_session_label` is true, the two calls may come from unrelated clients that use the same text, so more
    evidence is required.
    """
    for text in _extract_task_candidates(child):
        entries = index.find_entries(compute_link_key(scope, "task", text), 0, 0)
        if not entries:
            continue
        entries = [entry for entry in entries if child.started_at - entry.started_at < MAX_SPAWN_DELAY_SECONDS]
        matches = [
            (parent, tool_span)
            for parent in load_indexed_calls(index, entries)
            if not parent.is_continued and _may_have_spawned(parent, child, text, has_session_label)
            for tool_span in parent.result.requested_tools
            if text in extract_task_texts(tool_span.tool_call)
        ]
        matches = [(parent, tool_span) for parent, tool_span in matches if not tool_span.has_child] or matches
        if len({parent.trace.id for parent, _ in matches}) == 1:
            return _claim_tool_span(*matches[0])
    return None


def find_parent_in_thread(parent: AnalyzedCall, child: ParsedCall) -> ParentSpan:
    """Return the tool span that spawned `child`, or else the span of `parent`.

    `parent` is the latest call in the thread that the headers of `child` name as its parent.
    """
    tool_spans = [*parent.result.requested_tools, *reversed(parent.recent_tools)]
    texts = _extract_task_candidates(child)
    text_matches = [
        tool_span
        for tool_span in tool_spans
        if any(task in text for task in extract_task_texts(tool_span.tool_call)[:1] for text in texts)
    ]
    for tool_span in text_matches + tool_spans:
        if not tool_span.has_child and _SPAWN_TOOL_NAME.match(tool_span.tool_call.name):
            return _claim_tool_span(parent, tool_span)
    return _claim_tool_span(parent, text_matches[0]) if text_matches else ParentSpan(parent.trace, parent.span_id)


def _may_have_spawned(parent: AnalyzedCall, child: ParsedCall, task: str, has_session_label: bool) -> bool:
    if (parent.result.ended_at or 0) > child.started_at + 1:
        return False
    if list_instruction_hashes(parent) == list_instruction_hashes(child):
        # Both calls come from the same agent. If the model searched for its user's exact question, the next user with
        # that question must not become its sub-agent.
        is_in_history = any(block.message and block.message.text.strip() == task for block in parent.history)
        return has_session_label and not is_in_history
    # API keys can be compared only for the same upstream.
    keys_match = parent.key_fingerprint == child.key_fingerprint or parent.request.upstream != child.request.upstream
    return has_session_label or (keys_match and (parent.user == child.user or not child.user))


def _extract_task_candidates(call: ParsedCall) -> list[str]:
    """Return the last user texts of `call`, latest first. Coding agents insert their own context before the task."""
    blocks = (*call.request.fields.values(), *call.request.history[-_MAX_TASK_CANDIDATES:])
    parts = [part for block in blocks if block.message and block.role == "user" for part in block.message.parts]
    return [part.strip() for part in reversed(parts[-_MAX_TASK_CANDIDATES:]) if len(part) < _MAX_TASK_CHARACTERS]


def _claim_tool_span(parent: AnalyzedCall, tool_span: ToolSpan) -> ParentSpan:
    """Mark `tool_span` as having a sub-agent, and return it as the parent."""
    tool_span.has_child = True
    tool_call = tool_span.tool_call
    arguments = tool_call.arguments if isinstance(tool_call.arguments, dict) else {}
    names = (arguments[key] for key in _AGENT_NAME_ARGUMENTS if isinstance(arguments.get(key), str))
    return ParentSpan(parent.trace, tool_span.span_id, next(names, tool_call.name)[:80])
