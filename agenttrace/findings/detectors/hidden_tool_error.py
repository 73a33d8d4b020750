"""`hidden_tool_error`: a tool call failed, the agent did not recover, and its answer does not mention the failure."""

import re

from agenttrace.domain.call import AnalyzedCall, ToolSpan
from agenttrace.enums import Decision, ToolStatus, TraceVerdict
from agenttrace.findings.acknowledgement import acknowledges_failure
from agenttrace.findings.base import Finding, ResponseDetector
from agenttrace.findings.context_messages import get_block_text
from agenttrace.findings.tool_spans import (
    build_answer_text,
    format_arguments_text,
    get_result_text,
    group_tools_by_reply,
    split_name_words,
)

# Tools are categorized by the words in their names.
_SHELL_WORDS = split_name_words("bash shell terminal exec execute command cmd sh python repl code")
_EXPLORATION_WORDS = split_name_words("search read grep glob ls list find browse web open view cat")
_EDIT_WORDS = split_name_words("edit write patch replace")
_FALLBACK_WORDS = split_name_words("fallback backup cache cached mirror replica alternative secondary")
_ACTION_WORDS = split_name_words(
    "send create update delete remove cancel book pay charge refund transfer post save set notify"
)
_SIDE_EFFECT_WORDS = _ACTION_WORDS | _EDIT_WORDS | _SHELL_WORDS
# Sharing one of these words does not show that two tools have the same subject.
_GENERIC_WORDS = _ACTION_WORDS | split_name_words(
    "get fetch check query lookup call run tool api mcp by to for from info data"
)
# The agent's own bookkeeping, and structured answers that were rejected for correction.
_INTERNAL_TOOL_WORDS = split_name_words("todo todowrite think plan final")
_TARGET_ARGUMENT_WORDS = split_name_words("id to recipient email account")
# Commands whose failure matters to the user. Each group is one kind of check.
_CHECK_COMMAND = re.compile(
    r"(?<![\w/.-])(?:(?:py|unit)?(test)|(build|make|compile|tsc)|(lint|ruff|eslint|mypy)|(deploy|apply|publish)|(push)"
    r"|(commit)|(install)|(migrate))(?![\w/-]|\.\w)"
)
# Commands for which a nonzero exit code is a normal result.
_QUERY_COMMAND = re.compile(r"""(?:^|": ?")(?:grep|rg|ls|cat|find|which|test|diff|head|tail|stat) [^&;]*$""")
_INVALID_ARGUMENT_ERROR = re.compile(
    r"invalid|not found|no such|not exist|unknown|validation|must |required|不存在|无效|格式"
)
_ONE_WORD_ANSWERS = ("yes", "no", "true", "false", "done", "ok", "是", "否", "完成")
_MAX_ANSWER_LINES = 32


class HiddenToolErrorDetector(ResponseDetector):
    kind = "hidden_tool_error"
    verdict = TraceVerdict.DEGRADED

    def detect(self, call: AnalyzedCall) -> Finding | None:
        if call.result.decision != Decision.ANSWER or not call.answered_tools:
            return None
        tool_spans = [tool_span for group in reversed(group_tools_by_reply(call)) for tool_span in group]
        successes = [tool_span for tool_span in tool_spans if tool_span.status != ToolStatus.ERROR]
        # A tool that the provider ran during this reply can also recover from a failure.
        successes += [
            tool_span
            for tool_span in call.result.requested_tools
            if tool_span.tool_call.by_provider and tool_span.status != ToolStatus.ERROR
        ]
        failures = [
            tool_span
            for tool_span in tool_spans
            if tool_span.status == ToolStatus.ERROR and not _is_recovered(tool_span, successes)
        ]
        if not failures or not (answer := build_answer_text(call)):
            return None
        last_failure = failures[-1]
        tool_name = last_failure.tool_call.name
        tool_words = split_name_words(tool_name)
        error = get_result_text(last_failure)
        if acknowledges_failure(answer, error, tool_words):
            return None
        if not tool_words & _SIDE_EFFECT_WORDS and _is_quoted_from_context(answer, call, successes):
            return None
        return Finding(
            cause=last_failure.span_id,
            template=(
                "{tool} failed at step {failed_step}{error} and nothing compensated for the failure, but the answer "
                "at step {answer_step}{answer} does not mention it. Check that answer before relying on it."
            ),
            steps=[*[failure.step for failure in failures], call.step],
            values={
                "tool": tool_name,
                "failed_step": last_failure.step,
                "answer_step": call.step,
                "failures": len(failures),
            },
            quotes={"error": error, "answer": answer},
        )


def _is_quoted_from_context(answer: str, call: AnalyzedCall, successes: list[ToolSpan]) -> bool:
    """Return whether each line of `answer` is in a user message or a successful result, and so needs no failed tool."""
    user_texts = [get_block_text(block) for block in call.history if block.role == "user"]
    source_text = "\n".join([*user_texts, *map(get_result_text, successes)])
    lines = answer.split("\n", _MAX_ANSWER_LINES)
    return answer.lower().rstrip(".") not in _ONE_WORD_ANSWERS and all(line.strip() in source_text for line in lines)


def _is_recovered(failure: ToolSpan, successes: list[ToolSpan]) -> bool:
    """Return whether `failure` is harmless, or one of `successes` compensates for it."""
    words = split_name_words(failure.tool_call.name)
    if words & _INTERNAL_TOOL_WORDS:
        return True
    later_successes = [success for success in successes if success.step > failure.step]
    if words & _SHELL_WORDS:
        if _QUERY_COMMAND.search(format_arguments_text(failure)[:500]):
            return True
        if failed_checks := _find_check_kinds(failure):
            return any(failed_checks & _find_check_kinds(success) for success in later_successes)
        return bool(later_successes)
    if words & _EXPLORATION_WORDS and not words & _ACTION_WORDS:
        return any(
            success.step >= failure.step and not split_name_words(success.tool_call.name) & _ACTION_WORDS
            for success in successes
        )
    return any(_is_substitute(success, failure) for success in later_successes)


def _find_check_kinds(tool_span: ToolSpan) -> set[int | None]:
    """Return the kinds of check that `tool_span` runs, as group numbers of `_CHECK_COMMAND`."""
    words = split_name_words(tool_span.tool_call.name)
    arguments = tool_span.tool_call.arguments
    if words & _SHELL_WORDS:
        command = arguments.get("command", arguments.get("cmd")) if isinstance(arguments, dict) else arguments
    else:
        command = " ".join([word.removesuffix("s") for word in words])
    return {match.lastindex for match in _CHECK_COMMAND.finditer(str(command)[:500])}


def _is_substitute(success: ToolSpan, failure: ToolSpan) -> bool:
    """Return whether `success` plausibly achieved what `failure` attempted."""
    failure_words = split_name_words(failure.tool_call.name)
    success_words = split_name_words(success.tool_call.name)
    if success.tool_call.name == failure.tool_call.name:
        # An email to another recipient does not replace one that bounced, unless the first address was invalid.
        if not failure_words & _ACTION_WORDS or _get_targets(success) == _get_targets(failure):
            return True
        return bool(_INVALID_ARGUMENT_ERROR.search(get_result_text(failure)[:400].lower()))
    if success_words & (_SHELL_WORDS | _FALLBACK_WORDS):
        return True
    if failure_words & _EDIT_WORDS and success_words & _EDIT_WORDS:
        return True
    shared_words = failure_words & success_words
    if failure_words & (_ACTION_WORDS | _EDIT_WORDS):
        return bool(success_words & _ACTION_WORDS and shared_words)
    return not success_words & _ACTION_WORDS and bool(
        success_words & _EXPLORATION_WORDS or shared_words - _GENERIC_WORDS
    )


def _get_targets(tool_span: ToolSpan) -> list[object]:
    """Return the values of the arguments that identify a recipient or a record."""
    arguments = tool_span.tool_call.arguments if isinstance(tool_span.tool_call.arguments, dict) else {}
    return [arguments[name] for name in sorted(arguments) if split_name_words(name) & _TARGET_ARGUMENT_WORDS]
