"""The changes that a user makes in a fork. A change that matches nothing is rejected before any call is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agenttrace.dialects.json_values import JsonObject
from agenttrace.dialects.types import Message
from agenttrace.domain.call import ToolSpan
from agenttrace.errors import AgentTraceError
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.utils.formatting import format_count, make_excerpt


@dataclass(frozen=True)
class ForkOverrides:
    model: str | None = None
    system_prompt: str | None = None
    edits: Sequence[tuple[str, str]] = ()
    """Pairs of the text to find and its replacement."""
    drops: Sequence[str] = ()
    """For each message to remove, a substring that identifies it."""
    tool_results: dict[tuple[int, int | None], str] = field(default_factory=dict)
    """Replacement results, by step and 1-based tool call number. The number is None if the user gave only a step."""

    @property
    def first_result_step(self) -> int | None:
        return min((step for step, _ in self.tool_results), default=None)

    def validate(self, recorded_steps: Sequence[RecordedStep]) -> None:
        """Raise AgentTraceError unless each edit and drop matches `recorded_steps`, which are the steps to be run."""
        added = [block for later_step in recorded_steps[1:] for block in later_step.call.changes.added]
        blocks = [*recorded_steps[0].history, *(block for block in added if block.role != "assistant")]
        messages = [block.message for block in blocks if block.message]
        texts = [message.text for message in messages]
        texts += [recorded_step.system_prompt for recorded_step in recorded_steps]
        for search_text, _ in self.edits:
            if not (search_text and any(search_text in text for text in texts)):
                raise AgentTraceError(
                    f"No message contains {make_excerpt(search_text)!r}. See `agenttrace show --step`."
                )
        for search_text in self.drops:
            match_count = sum(_matches_drop(search_text, message) for message in messages)
            if match_count != 1:
                raise AgentTraceError(
                    f"--drop must match exactly one message, but {make_excerpt(search_text)!r} is in "
                    f"{format_count(match_count, 'message')}. "
                    "Tool calls and their results cannot be dropped; see --result."
                )

    def resolve_result_overrides(self, recorded_steps: Sequence[RecordedStep]) -> dict[str, str]:
        """Return `tool_results` keyed by tool span id. Raise AgentTraceError if one is missing or ambiguous."""
        tool_spans_by_step: dict[int, list[ToolSpan]] = {}
        for recorded_step in recorded_steps:
            for tool_span in recorded_step.call.answered_tools:
                tool_spans_by_step.setdefault(tool_span.step, []).append(tool_span)
        overrides = {}
        for (step, number), text in self.tool_results.items():
            tool_spans = tool_spans_by_step.get(step, [])
            if not tool_spans:
                raise AgentTraceError(f"This conversation has no tool result at step {step}. See `agenttrace show`.")
            if not (len(tool_spans) == 1 if number is None else 1 <= number <= len(tool_spans)):
                names = [make_excerpt(tool_span.tool_call.name) for tool_span in tool_spans]
                choices = ", ".join(f"{step}.{choice} ({name})" for choice, name in enumerate(names, 1))
                raise AgentTraceError(f"Specify which result of step {step} to replace: {choices}.")
            overrides[tool_spans[(number or 1) - 1].span_id] = text
        return overrides

    def should_drop_message(self, message: Message) -> bool:
        return any(_matches_drop(search_text, message) for search_text in self.drops)

    def apply_edits(self, text: str) -> str:
        for search_text, replacement in self.edits:
            text = text.replace(search_text, replacement)
        return text

    def build_request(
        self, recorded_step: RecordedStep, first_step: RecordedStep, history: list[JsonObject]
    ) -> tuple[str, JsonObject]:
        """Return the path and body of the request for `recorded_step`, with `history` and these overrides.

        After a handoff, a different agent keeps its own system prompt, and an agent at another provider keeps its
        model.
        """
        editor = recorded_step.editor
        path, request = editor.build_standalone_request(recorded_step.path, recorded_step.request_fields, history)
        request = recorded_step.request_fields | request
        edited_prompt = self.apply_edits(recorded_step.system_prompt)
        if self.system_prompt is not None and recorded_step.is_same_agent(first_step):
            request = editor.replace_system_text(request, self.apply_edits(self.system_prompt))
        elif edited_prompt != recorded_step.system_prompt and _has_system_field(recorded_step):
            request = editor.replace_system_text(request, edited_prompt)
        if self.model and recorded_step.call.request.upstream == first_step.call.request.upstream:
            path, request = editor.replace_model(path, request, self.model)
        return path, request


def _matches_drop(search_text: str, message: Message) -> bool:
    return bool(search_text) and search_text in message.text and not (message.tool_calls or message.tool_results)


def _has_system_field(recorded_step: RecordedStep) -> bool:
    """Return whether the system prompt is in a request field, as opposed to an entry of the history."""
    leading_blocks = recorded_step.history[:2]
    return not any(block.message and block.message.text == recorded_step.system_prompt for block in leading_blocks)
