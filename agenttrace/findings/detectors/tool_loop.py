"""`tool_loop`: the agent repeats the same tool calls, and their results do not change."""

import re
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from agenttrace.domain.call import AnalyzedCall, LinkedCall, ToolSpan
from agenttrace.enums import Decision, ToolStatus, TraceVerdict
from agenttrace.findings.base import Finding, RequestDetector
from agenttrace.findings.query_similarity import MAX_QUERY_CHARACTERS, are_rewordings
from agenttrace.findings.result_comparison import are_equal_ignoring_noise
from agenttrace.findings.tool_spans import (
    format_arguments_text,
    get_result_text,
    group_tools_by_reply,
    split_name_words,
)
from agenttrace.settings.findings import FindingSettings
from agenttrace.utils import jsonio

_QUERY_ARGUMENT_WORDS = frozenset({"q", "query", "question", "keyword", "keywords", "term", "terms", "topic"})
_SEARCH_TOOL_WORDS = frozenset({"search", "retrieve", "lookup"})
# Models vary these arguments on every call, and they do not change what the tool does.
_IGNORED_ARGUMENTS = frozenset({"explanation", "justification", "reasoning", "thought"})
_IGNORED_COMMAND_ARGUMENTS = _IGNORED_ARGUMENTS.union(
    {"description", "timeout", "timeout_ms", "yield_time_ms", "max_output_tokens"}
)
_REPEATABLE_TOOL_WORDS = split_name_words(
    "sleep wait poll stdin scroll press key move next step advance undo roll flip random"
)
_IN_PROGRESS_STATUS = re.compile(
    r"\b(?:pending|queued|running|processing|in[ _-]progress|not ready|waiting|starting|building|provisioning)\b"
    r"(?! (?:\d+ )?tests?\b)|(?:done|finished|ready|completed?)\"?: ?false|处理中|进行中|运行中|排队|等待|尚未完成"
)
# Polling with at least this mean interval is not reported until it reaches the timeout or the maximum count.
_MIN_POLL_INTERVAL_SECONDS = 2
_POLL_TIMEOUT_SECONDS = 600
_MAX_POLLS = 100


class ToolLoop(NamedTuple):
    iterations: list[list[ToolSpan]]
    """The tool spans of each iteration, oldest first."""
    is_exact: bool
    """False if a query was reworded between iterations."""


def is_looping(call: LinkedCall, settings: FindingSettings) -> bool:
    """Return whether the tool results in the request of `call` complete or continue a loop."""
    return _find_loop(call, settings) is not None


class ToolLoopDetector(RequestDetector):
    kind = "tool_loop"
    verdict = TraceVerdict.LOOP_DETECTED

    def detect(self, call: LinkedCall) -> Finding | None:
        loop = _find_loop(call, self.settings)
        if loop is None or (call.previous and is_looping(call.previous, self.settings)):
            return None
        cycle = loop.iterations[-1]
        last_span = cycle[-1]
        tool_names = " + ".join(dict.fromkeys([tool_span.tool_call.name for tool_span in cycle]))
        signatures = {
            jsonio.dumps_canonical([tool_span.tool_call.name, loop.is_exact and _get_significant_arguments(tool_span)])
            for tool_span in cycle
        }
        # Sorted, so that the cause is the same whichever step of the cycle comes last.
        cycle_hash = xxh3_64_hexdigest(b"".join(sorted(signatures)))
        template = "{tool} was called {repeats} times"
        if len(cycle) > 1:
            template += " in a cycle"
        template += " with the same arguments" if loop.is_exact else " with rewordings of one query"
        template += (
            "{arguments} at {steps}, and the result{result} did not change. "
            "Make the tool's result suggest an alternative, or limit the agent's attempts."
        )
        return Finding(
            cause=f"{call.trace.id} {cycle_hash}",
            template=template,
            steps=[tool_span.step for iteration in loop.iterations for tool_span in iteration],
            values={"tool": tool_names, "repeats": len(loop.iterations), "cycle": len(cycle), "exact": loop.is_exact},
            quotes={"arguments": format_arguments_text(last_span), "result": get_result_text(last_span)},
            span_id=last_span.span_id,
        )

    def revise_verdict(self, call: AnalyzedCall) -> None:
        """Lower the verdict if the agent answered after leaving the loop, instead of aborting from within it."""
        has_answered = call.result.decision == Decision.ANSWER
        if call.trace.verdict == TraceVerdict.LOOP_DETECTED and has_answered and not is_looping(call, self.settings):
            call.trace.verdict = TraceVerdict.DEGRADED


def _find_loop(call: LinkedCall, settings: FindingSettings) -> ToolLoop | None:
    if not call.answered_tools or len(call.recent_tools) < settings.loop_repeats or not _may_repeat(call, settings):
        return None
    groups = [group for group in group_tools_by_reply(call) if not _is_think_only(group)]
    for period in range(1, settings.loop_cycle + 1):
        loop = _match_cycle(groups, period, settings.loop_repeats, settings)
        if loop and _may_be_progress(loop.iterations[-1], call):
            loop = None if _is_paced_polling(groups) else _match_cycle(groups, period, settings.loop_polls, settings)
        if loop:
            return loop
    return None


def _may_repeat(call: LinkedCall, settings: FindingSettings) -> bool:
    """Return False if the latest tool call cannot be part of a loop. This fast path rejects most normal calls."""
    last_span = call.recent_tools[-1]
    if _find_query_argument(last_span) or _is_think_only([last_span]):
        return True
    arguments = _get_significant_arguments(last_span)
    if not isinstance(arguments, dict):
        return True
    items = arguments.items()
    for tool_span in call.recent_tools[-1 - settings.loop_cycle * (len(call.answered_tools) + 2) : -1]:
        if isinstance(other_arguments := tool_span.tool_call.arguments, dict) and items <= other_arguments.items():
            return True
    return False


def _match_cycle(
    groups: list[list[ToolSpan]], period: int, repeat_count: int, settings: FindingSettings
) -> ToolLoop | None:
    """Return the loop in which the latest `period` replies occur `repeat_count` times, or None if they do not.

    `groups` has the tool spans of each reply, latest first.
    """
    if len(groups) < period * repeat_count:
        return None
    iterations = [
        [tool_span for group in reversed(groups[start : start + period]) for tool_span in _sort_parallel_spans(group)]
        for start in range(period * (repeat_count - 1), -1, -period)
    ]
    if len({tuple([tool_span.tool_call.name for tool_span in iteration]) for iteration in iterations}) > 1:
        return None
    # Each column has the corresponding tool span of every iteration.
    columns = list(zip(*iterations, strict=True))
    varying_columns = [column for column in columns if not _have_equal_arguments(column)]
    are_equivalent_calls = all(_is_reworded_query(column, settings) for column in varying_columns)
    if are_equivalent_calls and all(map(_have_equal_results, columns)):
        return ToolLoop(iterations, is_exact=not varying_columns)
    return None


def _sort_parallel_spans(tool_spans: list[ToolSpan]) -> list[ToolSpan]:
    """Return `tool_spans` in a canonical order, because a model lists parallel calls in arbitrary order."""
    if len(tool_spans) == 1:
        return tool_spans
    return sorted(
        tool_spans,
        key=lambda tool_span: (tool_span.tool_call.name, jsonio.dumps_canonical(_get_significant_arguments(tool_span))),
    )


def _get_significant_arguments(tool_span: ToolSpan) -> Any:
    """Return the arguments without the ignored ones, or all arguments if none would remain."""
    arguments = tool_span.tool_call.arguments
    if not isinstance(arguments, dict) or len(arguments) < 2:
        return arguments
    ignored = _IGNORED_COMMAND_ARGUMENTS if "command" in arguments or "cmd" in arguments else _IGNORED_ARGUMENTS
    return {name: value for name, value in arguments.items() if name not in ignored} or arguments


def _have_equal_arguments(tool_spans: tuple[ToolSpan, ...]) -> bool:
    expected = _get_significant_arguments(tool_spans[0])
    return all(_get_significant_arguments(tool_span) == expected for tool_span in tool_spans)


def _is_think_only(tool_spans: list[ToolSpan]) -> bool:
    return len(tool_spans) == 1 and tool_spans[0].tool_call.name == "think"


def _find_query_argument(tool_span: ToolSpan) -> str | None:
    """Return the name of the argument that is a search query, or None if there is none."""
    if not isinstance(arguments := tool_span.tool_call.arguments, dict):
        return None
    names = [name for name, value in arguments.items() if isinstance(value, str) and len(value) <= MAX_QUERY_CHARACTERS]
    for name in names:
        if _QUERY_ARGUMENT_WORDS & split_name_words(name):
            return str(name)
    return names[0] if len(names) == 1 and _SEARCH_TOOL_WORDS & split_name_words(tool_span.tool_call.name) else None


def _is_reworded_query(tool_spans: tuple[ToolSpan, ...], settings: FindingSettings) -> bool:
    """Return whether the arguments of `tool_spans` differ only in the wording of one query."""
    name = _find_query_argument(tool_spans[0])
    if not name or any(_find_query_argument(tool_span) != name for tool_span in tool_spans):
        return False
    other_arguments = [_get_significant_arguments(tool_span) | {name: None} for tool_span in tool_spans]
    if other_arguments.count(other_arguments[0]) != len(other_arguments):
        return False
    return are_rewordings([tool_span.tool_call.arguments[name] for tool_span in tool_spans], settings.loop_similarity)


def _have_equal_results(tool_spans: tuple[ToolSpan, ...]) -> bool:
    """Return whether the results are equal, ignoring noise and any copy of the query that they include."""
    has_failed = tool_spans[-1].status == ToolStatus.ERROR

    def are_all_equal(first: str, *others: str) -> bool:
        return all(are_equal_ignoring_noise(first, other, has_failed=has_failed) for other in others)

    if are_all_equal(*map(get_result_text, tool_spans)):
        return True
    return bool(_find_query_argument(tool_spans[0])) and are_all_equal(*map(_get_result_without_query, tool_spans))


def _get_result_without_query(tool_span: ToolSpan) -> str:
    name = _find_query_argument(tool_span)
    return get_result_text(tool_span).replace(tool_span.tool_call.arguments[name], "", 1) if name else ""


def _may_be_progress(cycle: list[ToolSpan], call: LinkedCall) -> bool:
    """Return whether `cycle` polls, performs a repeatable action, or returns media, which is not compared."""
    if all(tool_span.status == ToolStatus.ERROR for tool_span in cycle):
        return False
    return any(block.message and block.message.media for block in call.changes.added) or any(
        _REPEATABLE_TOOL_WORDS & split_name_words(tool_span.tool_call.name)
        or "sleep " in format_arguments_text(tool_span)
        or (
            tool_span.status != ToolStatus.ERROR
            and _IN_PROGRESS_STATUS.search(get_result_text(tool_span)[:200].lower())
        )
        for tool_span in cycle
    )


def _is_paced_polling(groups: list[list[ToolSpan]]) -> bool:
    """Return whether the latest run of equal calls pauses between calls, and is within the polling limits."""
    latest_calls = [(group[0].tool_call.name, group[0].tool_call.arguments) for group in groups[:2]]
    intervals = []
    for tool_span, *_ in groups:
        if (tool_span.tool_call.name, tool_span.tool_call.arguments) not in latest_calls:
            break
        intervals.append((tool_span.ended_at or tool_span.started_at) - tool_span.started_at)
    poll_count = len(intervals)
    return _MIN_POLL_INTERVAL_SECONDS * poll_count <= sum(intervals) < _POLL_TIMEOUT_SECONDS and poll_count < _MAX_POLLS
