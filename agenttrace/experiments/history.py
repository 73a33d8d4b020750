"""Maintains a fork's history: the recorded history, with the fork's replies in place of the recorded ones.

Every change that the agent made to its history (new user messages, compaction, moved cache markers) is therefore
reproduced in the fork.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from agenttrace.dialects.json_values import JsonObject
from agenttrace.dialects.types import Message
from agenttrace.domain.blocks import Block
from agenttrace.errors import AgentTraceError
from agenttrace.experiments.overrides import ForkOverrides
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.utils import jsonio
from agenttrace.utils.sequences import align_sequences, count_common_prefix


@dataclass(eq=False, slots=True)
class HistoryEntry:
    """One entry of the recorded history, tracked across steps."""

    block: Block
    replacement: list[JsonObject] | None = None
    """The wire-format entries to send instead of `block`. An empty list removes the entry."""
    tool_call_ids: Mapping[str, str] = field(default_factory=dict)
    """Maps the id of each recorded tool call that this entry answers to the fork's id."""
    result_overrides: dict[int, str] = field(default_factory=dict)
    """The replacement text for tool results, by their index in the entry."""
    cached_entries: list[JsonObject] | None = None
    """The wire-format entries that were sent for this entry in the previous request."""

    @property
    def message(self) -> Message:
        return self.block.message or Message("user")


@dataclass(slots=True)
class AppendedEntries:
    """The entries that a step added for the previous reply: the resent reply and its tool results."""

    resent_reply: list[HistoryEntry]
    tool_results: list[HistoryEntry]
    anchor: HistoryEntry | None = None
    """The entry that the fork's reply replaces.

    It precedes every result, and is not a reasoning entry, because agents drop those later.
    """

    def replace_reply(self, wire_entries: list[JsonObject]) -> None:
        for entry in self.resent_reply:
            entry.replacement = wire_entries if entry is self.anchor else []

    def replace_reply_and_results(self, wire_entries: list[JsonObject]) -> None:
        self.replace_reply(wire_entries)
        for entry in self.tool_results if self.anchor else ():
            entry.replacement = []


class ForkHistory:
    def __init__(
        self, recorded_step: RecordedStep, overrides: ForkOverrides, result_overrides: Mapping[str, str]
    ) -> None:
        self._recorded_step = recorded_step
        self._overrides = overrides
        self._result_overrides = result_overrides
        self._entries = [HistoryEntry(block) for block in recorded_step.history]

    def advance_to_step(self, recorded_step: RecordedStep) -> AppendedEntries:
        """Update the history to that of the next recorded step, keeping replacements, and return what was added."""
        is_same_dialect = recorded_step.call.request.dialect is self._recorded_step.call.request.dialect
        shared_count = count_common_prefix(self._recorded_step.history, recorded_step.history) if is_same_dialect else 0
        old_entries = self._entries[shared_count:] if is_same_dialect else []
        new_entries = [HistoryEntry(block) for block in recorded_step.history[shared_count:]]
        self._recorded_step = recorded_step
        del self._entries[shared_count:]
        added = []
        for previous, entry in align_sequences(old_entries, new_entries, _get_exact_key, _get_stable_key):
            if entry and previous and _get_stable_key(previous) == _get_stable_key(entry):
                previous.block = entry.block
                previous.cached_entries = None
                self._entries.append(previous)
            elif entry:
                self._entries.append(entry)
                added.append(entry)
        latest = added if is_same_dialect else _slice_from_last_reply(added)
        appended = _classify_appended(latest, bool(recorded_step.call.answered_tools))
        self._assign_result_overrides(appended)
        # A reply in one dialect cannot be sent in another, so after a switch the recorded replies are kept.
        return appended if is_same_dialect else AppendedEntries([], [])

    def build_entries(self) -> list[JsonObject]:
        """Return the history in wire format, with all replacements and overrides applied."""
        try:
            wire_entries = [wire_entry for entry in self._entries for wire_entry in self._get_wire_entries(entry)]
        except LookupError as error:
            raise AgentTraceError(f"A history entry cannot be changed: {error}. Remove that change.") from None
        history_field = self._recorded_step.call.request.dialect.history_field or ""
        return self._recorded_step.editor.get_history({history_field: wire_entries})

    def _get_wire_entries(self, entry: HistoryEntry) -> list[JsonObject]:
        if entry.replacement is not None:
            return entry.replacement
        if entry.cached_entries is None:
            entry.cached_entries = self._apply_overrides(entry)
        return entry.cached_entries

    def _apply_overrides(self, entry: HistoryEntry) -> list[JsonObject]:
        if self._overrides.should_drop_message(entry.message):
            return []
        editor = self._recorded_step.editor
        wire_entry = jsonio.loads(entry.block.data)
        if (text := self._overrides.apply_edits(entry.message.text)) != entry.message.text:
            wire_entry = editor.replace_entry_text(wire_entry, text)
        for index, text in entry.result_overrides.items():
            if entry.message.tool_results:
                wire_entry = editor.replace_tool_result(wire_entry, index, text)
            else:
                wire_entry = editor.replace_entry_text(wire_entry, text)
        return [editor.replace_tool_call_ids(wire_entry, entry.tool_call_ids) if entry.tool_call_ids else wire_entry]

    def _assign_result_overrides(self, appended: AppendedEntries) -> None:
        """Attach each `--result` override of the current step to the entry that contains that result."""
        if not appended.tool_results:
            return
        locations: dict[tuple[str | None, str], list[tuple[HistoryEntry, int]]] = {}
        for entry in appended.tool_results:
            for index, result in enumerate(entry.message.tool_results):
                locations.setdefault((result.call_id, result.text), []).append((entry, index))
        for tool_span in self._recorded_step.call.answered_tools:
            matches = locations.get((tool_span.result.call_id, tool_span.result.text)) if tool_span.result else None
            entry, index = matches.pop(0) if matches else (appended.tool_results[0], 0)
            if tool_span.span_id in self._result_overrides:
                entry.result_overrides[index] = self._result_overrides[tool_span.span_id]


def _classify_appended(added: list[HistoryEntry], has_tool_results: bool) -> AppendedEntries:
    start = next((index for index, entry in enumerate(added) if entry.block.role == "assistant"), len(added))
    end = next((index for index in range(start, len(added)) if added[index].block.role != "assistant"), len(added))
    # Some clients resend parallel tool calls one at a time, each followed by its result.
    resent_reply = added[start:end] + [entry for entry in added[end:] if entry.message.tool_calls]
    results = [entry for entry in added if entry.block.role == "tool"]
    if has_tool_results and not results:
        results = added[end : end + 1]  # The client put the results in a user message as text.
    return AppendedEntries(resent_reply, results, added[end - 1] if resent_reply else None)


def _slice_from_last_reply(entries: list[HistoryEntry]) -> list[HistoryEntry]:
    reply_indexes = [index for index, entry in enumerate(entries) if entry.block.role == "assistant"]
    return entries[max(reply_indexes, default=0) :]


def _get_exact_key(entry: HistoryEntry) -> Hashable:
    return entry.block.content_hash, _get_stable_key(entry)


def _get_stable_key(entry: HistoryEntry) -> Hashable:
    """Return a key that does not change when an agent shortens the entry."""
    message = entry.message
    ids = [tool_call.id or tool_call.name for tool_call in message.tool_calls]
    ids += [result.call_id or result.name or "" for result in message.tool_results]
    return message.role, tuple(ids) or entry.block.content_hash
