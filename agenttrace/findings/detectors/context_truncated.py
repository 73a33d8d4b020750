"""`context_truncated`: a message in one call's context is missing or shorter in the next call's context."""

import re

from agenttrace.domain.blocks import Block
from agenttrace.domain.call import AnalyzedCall, LinkedCall
from agenttrace.enums import Decision, TraceVerdict
from agenttrace.findings.base import Finding, RequestDetector
from agenttrace.findings.context_messages import describe_block, get_block_text, is_deliberate_rewrite

_MIN_LOST_CHARACTERS = 40
_MAX_MARKER_CHARACTERS = 40
# The placeholder with which a client deliberately replaces an old tool result.
_CLEARED_PLACEHOLDER = re.compile(
    r"(?i)\W*(?:[\w ]{0,40} )?(?:cleared|omitted|elided|pruned|masked|removed)\b|\W*已?(?:清除|省略)"
)
_INJECTED_CONTEXT_TAG = re.compile(r"\s*<[\w-]{0,40}(?:reminder|environment|context|system|state|ide_)")


class ContextTruncatedDetector(RequestDetector):
    kind = "context_truncated"
    verdict = TraceVerdict.DEGRADED

    def detect(self, call: LinkedCall) -> Finding | None:
        previous, changes = call.previous, call.changes
        if not previous or not (changes.removed or changes.changed):
            return None
        dropped = _find_dropped_blocks(call, previous)
        shortened = [(old, new) for old, new in changes.changed if _is_shortened(old, new, previous)]
        if call.request.dialect.name != previous.request.dialect.name:
            # Switching to another provider converts tool calls and results to a different format.
            dropped = [block for block in dropped if not _is_tool_message(block)]
            shortened = [(old, new) for old, new in shortened if not _is_tool_message(old)]
        if not (dropped or shortened) or is_deliberate_rewrite(call, previous):
            return None
        template = "Between {steps}, message {position}, {what}{text}, was {how}"
        if dropped:
            change = "dropped"
            block = dropped[0]
            remaining_tokens = 0
            template += ", removing about {message_tokens_before:,} tokens."
        else:
            change = "shortened"
            block, new_block = shortened[0]
            remaining_tokens = new_block.token_count
            template += " from about {message_tokens_before:,} tokens to {message_tokens_after:,}."
        if other_count := len(dropped) + len(shortened) - 1:
            template += " Text was also removed from {others} more."
        template += (
            " The context went from about {tokens_before:,} tokens to {tokens_after:,}. "
            "Check how the agent trims its history."
        )
        return Finding(
            # The cause omits the message, because a client that trims its history does so at every step.
            cause=f"{call.trace.id} {change}",
            template=template,
            steps=[previous.step, call.step],
            values={
                "how": change,
                "position": previous.context.index(block) + 1,
                "what": describe_block(block),
                "others": other_count,
                "message_tokens_before": block.token_count,
                "message_tokens_after": remaining_tokens,
                "tokens_before": sum([block.token_count for block in previous.context]),
                "tokens_after": sum([block.token_count for block in call.context]),
            },
            quotes={"text": get_block_text(block)},
        )


def _find_dropped_blocks(call: LinkedCall, previous: AnalyzedCall) -> list[Block]:
    """Return the removed blocks, except those that were moved or that clients routinely remove."""
    changes = call.changes
    if not changes.removed:
        return []
    current_hashes = {block.content_hash for block in call.context}
    dropped = [
        block
        for block in changes.removed
        if block.content_hash not in current_hashes and not _is_transient(block, call)
    ]
    if not any(block.role == "assistant" for block in changes.added):
        # The previous reply is absent. If the message before it is too, the user rewound the conversation.
        return [] if previous.history and previous.history[-1] in dropped else dropped
    if previous.result.decision == Decision.ANSWER and not any(map(_is_tool_message, call.history)):
        # After an answer, most chat applications retain only the questions and the answers.
        dropped = [block for block in dropped if not _is_tool_message(block)]
    return [block for block in dropped if not _is_single_use_message(block, call, previous)]


def _is_transient(block: Block, call: LinkedCall) -> bool:
    """Return whether `block` is tool definitions, replaced system text, or context injected for a single call."""
    if block.role == "system":
        if not get_block_text(block):
            return True
        return any(other.role == "system" and get_block_text(other) for other in call.context)
    return block.role == "user" and bool(_INJECTED_CONTEXT_TAG.match(get_block_text(block)))


def _is_single_use_message(block: Block, call: LinkedCall, previous: AnalyzedCall) -> bool:
    """Return whether `block` was a final user message for one call: a page's state, or a question with its sources."""
    if block.role != "user" or [block] != previous.history[-1:]:
        return False
    questions = [get_block_text(new).strip() for new in call.changes.added if new.role == "user"]
    follows_task = len(call.changes.removed) == 1 and any(old.role == "user" for old in previous.history[:-1])
    return follows_task or any(question and question in get_block_text(block) for question in questions)


def _is_tool_message(block: Block) -> bool:
    return bool(block.message and (block.message.tool_calls or block.message.tool_results))


def _is_shortened(old: Block, new: Block, previous: AnalyzedCall) -> bool:
    """Return whether `new` is a truncation of `old`, as opposed to a rewrite or a deliberate removal."""
    old_text, new_text = get_block_text(old), get_block_text(new)
    if len(old_text) - len(new_text) < max(_MIN_LOST_CHARACTERS, len(old_text) // 10):
        return False
    if old.role == "tool":
        return not (len(new_text) < 200 and _CLEARED_PLACEHOLDER.match(new_text))
    if old.role == "user" and [old] == previous.history[-1:] and old_text.startswith(new_text + "\n"):
        return False  # The question was resent without the text that was retrieved for it.
    # Rewritten text can be shorter too. Truncated text retains its prefix, and may end with a truncation marker.
    prefix = new_text.rstrip(" .…")
    if old.role != "system" or "truncated" in new_text[-_MAX_MARKER_CHARACTERS:]:
        prefix = prefix[: max(len(prefix) - _MAX_MARKER_CHARACTERS, len(prefix) // 2 + 1)]
    return bool(prefix) and old_text.startswith(prefix)
