"""A step's input in a comparable form, which ignores ids, streaming and whether the provider stored the history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import itemgetter
from typing import Any

from agenttrace.dialects.types import Message
from agenttrace.domain.blocks import OPTIONS_FIELD, Block, compute_digest
from agenttrace.domain.call import AnalyzedCall
from agenttrace.queries.conversations import compute_tool_call_signature
from agenttrace.replay.differences import ABSENT, Difference, iter_value_differences
from agenttrace.utils import jsonio
from agenttrace.utils.sequences import align_sequences

type InputPart = tuple[str, Any]
"""A label, which starts the `path` of a `Difference`, and a value."""

_LABELS_BY_ROLE = {
    "system": "the system text",
    "user": "the user's message",
    "tool": "the user's message",
    "assistant": "the model's message",
}


@dataclass(slots=True)
class StepInput:
    fields: dict[str, Block]
    static_parts: list[InputPart]
    """The parts that every request repeats: the endpoint, the options, the system prompt and the tool definitions."""
    new_parts: list[InputPart]
    """The messages that the agent added, changed or removed since the previous step."""


def build_step_input(call: AnalyzedCall, previous_input: StepInput | None) -> StepInput:
    """Return the input of `call`. If `previous_input` is None, its entire history counts as new."""
    request, editor = call.request, call.request.dialect.editor
    fields = request.fields
    path = f"{request.path}?{request.query}".removesuffix("?")
    options = request.parse_raw_options()
    if editor:
        path, options = editor.build_standalone_request(path, options, [])
        options.pop(request.dialect.history_field or "", None)
        if previous_input and request.options.previous_reply_id:
            # Only the keys are used: they are the fields that the provider carries over from the previous request.
            _, inherited = editor.build_standalone_request(path, {}, [], [previous_input.fields])
            fields = {name: block for name, block in previous_input.fields.items() if name in inherited} | fields

    static_blocks = [*fields.values(), *takewhile(lambda block: block.role == "system", call.history)]
    system_blocks = [block for block in static_blocks if block.role == "system"]
    static_parts: list[InputPart] = [("the upstream", request.upstream), ("the path", path)]
    static_parts += sorted(request.dialect.normalize_value(options, None).items())
    static_parts += sorted(_iter_parts(call, system_blocks), key=itemgetter(0))

    content_fields = [block for name, block in fields.items() if name != OPTIONS_FIELD and block.role != "system"]
    new_parts = list(_iter_parts(call, content_fields))
    static_block_ids = {id(block) for block in static_blocks}
    if previous_input:
        new_parts += _iter_changed_parts(call, static_block_ids)
    else:
        new_parts += _iter_parts(call, [block for block in call.history if id(block) not in static_block_ids])
    return StepInput(fields, static_parts, new_parts)


def diff_input_parts(before: Sequence[InputPart], after: Sequence[InputPart]) -> Iterator[Difference]:
    """Align the parts by value and then by label, and yield their differences."""
    if before == after:
        return
    for old, new in align_sequences(before, after, jsonio.dumps_canonical, itemgetter(0)):
        if old and new and old[0] == new[0]:
            yield from iter_value_differences(old[0], old[1], new[1])
            continue
        if old:
            yield from iter_value_differences(old[0], old[1], ABSENT)
        if new:
            yield from iter_value_differences(new[0], ABSENT, new[1])


def _iter_changed_parts(call: AnalyzedCall, static_block_ids: set[int]) -> Iterator[InputPart]:
    changes = call.changes
    # Clients resend the model's reply in many forms, and it was already compared as the previous step's output.
    added = [block for block in changes.added if block.role != "assistant" and id(block) not in static_block_ids]
    # Parallel tool calls have no order, so their results are sorted by tool name and arguments.
    tool_spans = sorted(call.answered_tools, key=lambda tool_span: compute_tool_call_signature(tool_span.tool_call))
    are_results_paired = sum(len(block.message.tool_results) for block in added if block.message) == len(tool_spans)
    if are_results_paired:
        for tool_span in tool_spans:
            if tool_span.result:
                yield f"the result of {tool_span.tool_call.name}", tool_span.result.text
    yield from _iter_parts(call, added, include_results=not are_results_paired)
    changed = [after for _, after in changes.changed if id(after) not in static_block_ids]
    yield from ((f"{label} (rewritten)", value) for label, value in _iter_parts(call, changed))
    removed = [block for block in changes.removed if block.role != "system"]
    yield from ((f"{label} (dropped)", value) for label, value in _iter_parts(call, removed))


def _iter_parts(call: AnalyzedCall, blocks: Sequence[Block], include_results: bool = True) -> Iterator[InputPart]:
    for block in blocks:
        message = block.message
        if message is None:
            yield "the body", block.data.decode(errors="replace")
            continue
        if text := message.text.strip():
            yield _LABELS_BY_ROLE[message.role], text
        for tool in message.tools:
            yield f"the tool {tool.name}", {"description": tool.description, "parameters": tool.parameters}
        for tool_call in message.tool_calls:
            yield f"the call of {tool_call.name}", compute_tool_call_signature(tool_call)[1].decode()
        for result in message.tool_results if include_results else ():
            yield "a tool result", result.text
        if message.media:
            yield "an attachment", f"{', '.join(message.media)} {_compute_attachment_hash(call, block, message)}"


def _compute_attachment_hash(call: AnalyzedCall, block: Block, message: Message) -> str:
    """Hash the entry that contains the attachment, without its tool call ids, which differ on every run."""
    dialect = call.request.dialect
    data = jsonio.dumps_canonical(dialect.normalize_value(jsonio.loads(block.data), dialect.history_field))
    for result in message.tool_results:
        data = data.replace(jsonio.dumps(result.call_id), b"")
    return compute_digest(data)[:12]
