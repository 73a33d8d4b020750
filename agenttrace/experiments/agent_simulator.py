"""Simulates the agent during a fork: builds each request, and answers the model's tool calls from the recording.

A turn is the sequence of steps from one user message up to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agenttrace.dialects.json_values import JsonObject
from agenttrace.dialects.types import ToolCall, ToolResult
from agenttrace.experiments.history import AppendedEntries, ForkHistory
from agenttrace.experiments.overrides import ForkOverrides
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.queries.conversations import ToolCallSignature, compute_tool_call_signature


class UnrecordedToolCallError(Exception):
    """The model made a tool call for which the recording has no unused result."""

    def __init__(self, tool_call: ToolCall) -> None:
        self.tool_call = tool_call


@dataclass(eq=False, slots=True)
class _RecordedResult:
    step_index: int
    """The index of the recorded step whose reply made the tool call."""
    result: ToolResult
    is_used: bool = False


class AgentSimulator:
    """Follows the recorded steps as the model replies. Each recorded result is used at most once, so a fork ends."""

    def __init__(self, recorded_steps: Sequence[RecordedStep], start_index: int, overrides: ForkOverrides) -> None:
        self._recorded_steps = recorded_steps
        self._first_step = recorded_steps[start_index]
        self._overrides = overrides
        self._step_index = self._turn_start_index = start_index
        self._pending_entries: list[JsonObject] = []
        """The replies and tool results since the last recorded step, which are not yet part of `_history`."""
        result_overrides = overrides.resolve_result_overrides(recorded_steps)
        # The history starts before the first overridden result, so that `advance_to_step` applies that override.
        overridden_indexes = (
            index - 1
            for index in range(1, start_index + 1)
            if any(tool_span.span_id in result_overrides for tool_span in recorded_steps[index].call.answered_tools)
        )
        earliest_index = next(overridden_indexes, start_index)
        self._history = ForkHistory(recorded_steps[earliest_index], overrides, result_overrides)
        for recorded_step in recorded_steps[earliest_index + 1 : start_index + 1]:
            self._history.advance_to_step(recorded_step)
        self._results_by_step: dict[int, list[_RecordedResult]] = {}
        self._unused_results: dict[ToolCallSignature, list[_RecordedResult]] = {}
        for step_index in range(start_index, len(recorded_steps) - 1):
            for tool_span in recorded_steps[step_index + 1].call.answered_tools:
                result = tool_span.result or ToolResult()
                if tool_span.span_id in result_overrides:
                    result = replace(result, text=result_overrides[tool_span.span_id], is_error=None)
                recorded = _RecordedResult(step_index, result)
                self._results_by_step.setdefault(step_index, []).append(recorded)
                self._unused_results.setdefault(compute_tool_call_signature(tool_span.tool_call), []).append(recorded)

    @property
    def current_step(self) -> RecordedStep:
        """The recorded step with which the next reply is compared."""
        return self._recorded_steps[self._step_index]

    def build_request(self) -> tuple[str, JsonObject]:
        """Return the path and body of the next request."""
        history = self._history.build_entries() + self._pending_entries
        return self._overrides.build_request(self.current_step, self._first_step, history)

    def handle_reply(self, tool_calls: Sequence[ToolCall], entries: list[JsonObject]) -> bool:
        """Process a reply, given as its tool calls and its wire-format entries. Return False if the fork is over.

        Raises UnrecordedToolCallError if one of `tool_calls` cannot be answered.
        """
        step_index = self._step_index
        signatures = tuple(sorted(map(compute_tool_call_signature, tool_calls)))
        matches_recording = signatures == self.current_step.output.tool_calls
        if matches_recording and step_index + 1 == len(self._recorded_steps):
            return False
        if not tool_calls or (matches_recording and step_index not in self._results_by_step):
            return self._end_turn(entries)
        recorded_results = [self._consume_result(tool_call) for tool_call in tool_calls]
        step_results = self._results_by_step.get(step_index, ())
        is_aligned = not self._pending_entries and set(recorded_results) == set(step_results)
        results = [
            replace(recorded.result, call_id=tool_call.id, name=tool_call.name)
            for recorded, tool_call in zip(recorded_results, tool_calls, strict=True)
        ]
        self._pending_entries += [*entries, *self.current_step.editor.build_result_entries(entries, results)]
        if is_aligned:
            self._step_index += 1
            appended = self._history.advance_to_step(self.current_step)
            self._update_aligned_history(appended, tool_calls, recorded_results, entries)
            return True
        # The model diverged. Advance to the latest step of this turn whose results it has used.
        end_index = self._find_turn_end()
        used_indexes = [recorded.step_index for recorded in recorded_results if recorded.step_index < end_index]
        reached_index = max(used_indexes, default=-1)
        if reached_index >= step_index:
            is_step_complete = all(recorded.is_used for recorded in self._results_by_step[reached_index])
            self._advance_to_step(reached_index + 1 if is_step_complete else reached_index)
        return True

    def _consume_result(self, tool_call: ToolCall) -> _RecordedResult:
        candidates = self._unused_results.get(compute_tool_call_signature(tool_call))
        if not candidates:
            raise UnrecordedToolCallError(tool_call)
        # A result that the model skipped in an earlier turn may be stale, so it is the last choice.
        current = (candidate for candidate in candidates if candidate.step_index >= self._turn_start_index)
        recorded = next(current, candidates[-1])
        candidates.remove(recorded)
        recorded.is_used = True
        return recorded

    def _update_aligned_history(
        self,
        appended: AppendedEntries,
        tool_calls: Sequence[ToolCall],
        recorded_results: list[_RecordedResult],
        entries: list[JsonObject],
    ) -> None:
        """Put the fork's reply into the history after it made the same tool calls as the recorded reply.

        If only the ids differ, the result entries stay as the agent sent them, including images and injected reminders.
        """
        id_pairs = [
            (recorded.result.call_id, tool_call.id)
            for recorded, tool_call in zip(recorded_results, tool_calls, strict=True)
        ]
        new_ids = {old: new for old, new in id_pairs if old and new}
        is_in_order = recorded_results == self._results_by_step[self._step_index - 1]
        has_extra_content = any(entry.message.media or entry.message.parts for entry in appended.tool_results)
        can_map_ids = len(new_ids) == len(id_pairs)
        has_no_ids = not any(map(any, id_pairs))
        if not any(entry.message.tool_calls for entry in appended.resent_reply):
            pass  # The agent converted the tool calls to text or dropped them, so its version is kept.
        elif (can_map_ids and (is_in_order or has_extra_content)) or (is_in_order and has_no_ids):
            appended.replace_reply(entries)
            for entry in appended.tool_results:
                entry.tool_call_ids = new_ids
        else:
            appended.replace_reply_and_results(self._pending_entries)
        self._pending_entries = []

    def _end_turn(self, entries: list[JsonObject]) -> bool:
        """Advance to the first step of the next turn, or return False if there is none."""
        end_index = self._find_turn_end()
        if end_index + 1 == len(self._recorded_steps):
            return False
        self._pending_entries += entries
        self._advance_to_step(end_index + 1)
        self._turn_start_index = self._step_index
        return True

    def _find_turn_end(self) -> int:
        """Return the index of the next step without tool results. A user message follows it, or nothing does."""
        indexes = range(self._step_index, len(self._recorded_steps))
        return next(index for index in indexes if index not in self._results_by_step)

    def _advance_to_step(self, step_index: int) -> None:
        while self._step_index < step_index:
            self._step_index += 1
            self._history.advance_to_step(self.current_step).replace_reply_and_results(self._pending_entries)
            self._pending_entries = []
