"""Helpers for detectors that inspect the messages in a context."""

import re

from agenttrace.domain.blocks import Block
from agenttrace.domain.call import AnalyzedCall, LinkedCall
from agenttrace.enums import Decision

_SUMMARY_INDICATOR = re.compile(
    r"summary of (?:\w+ ){0,3}(?:conversation|chat|history|messages|discussion|work|steps|turns|session)"
    r"|(?:conversation|chat|history|context|previous|earlier|running)[ _-]summary|^\W{0,3}summary\b|<summary>"
    r"|<state_snapshot>|continued from a previous conversation|produced a summary|conversation so far"
    r"|what did we do so far|\bcompact(?:ed|ion)\b|\bsummari[sz]ed\b|摘要|(?:对话|历史|上文|前文)的?(?:总结|概要)|前情",
    re.MULTILINE,
)
_HEAD_CHARACTERS = 400
_TAIL_CHARACTERS = 2000
_QUOTED_REPLY_CHARACTERS = 80


def get_block_text(block: Block) -> str:
    message = block.message
    return "\n".join([*message.parts, *[result.text for result in message.tool_results]]) if message else ""


def describe_block(block: Block) -> str:
    """Return a noun phrase for `block`. It is part of the stored `cause` of a `cache_break`, so do not reword it."""
    message = block.message
    if message and message.tools:
        return "the tool definitions"
    if block.role == "system":
        return "the system prompt"
    if block.role == "tool":
        return "a tool result"
    return "an assistant message" if block.role == "assistant" else f"a {block.role} message"


def is_deliberate_rewrite(call: LinkedCall, previous: AnalyzedCall) -> bool:
    """Return whether the history was rewritten for a handoff to another agent or compacted into a summary."""
    if previous.result.decision == Decision.HAND_OFF or call.agent != previous.agent:
        return True
    reply_text = previous.result.reply.message.text.strip()
    reply_tail = reply_text[-_QUOTED_REPLY_CHARACTERS:]
    has_replies = any(block.role == "assistant" for block in call.history)
    for block in call.changes.added:
        is_resent_reply = reply_text and block.role == "assistant" and get_block_text(block).strip() == reply_text
        if block.role == "tool" or is_resent_reply:
            continue
        if call.request.dialect.is_compaction_entry(block.data):
            return True
        # If another message quotes the previous reply, that reply was the summary.
        if len(reply_text) > _QUOTED_REPLY_CHARACTERS and reply_tail in get_block_text(block):
            return True
        # The latest user message may request a summary without being one.
        is_question = block.role == "user" and block is call.history[-1] and has_replies
        parts = block.message.parts if block.message and not is_question else ()
        if any(_SUMMARY_INDICATOR.search(part[:_HEAD_CHARACTERS].lower()) for part in parts):
            return True
    return any(_is_summary_update(get_block_text(old), get_block_text(new)) for old, new in call.changes.changed)


def _is_summary_update(old_text: str, new_text: str) -> bool:
    """Return whether an edit added or updated a running summary, in a message or at the end of the system prompt."""
    if old_text.startswith(new_text):
        return False
    return bool(_SUMMARY_INDICATOR.search(f"{new_text[:_HEAD_CHARACTERS]}\n{new_text[-_TAIL_CHARACTERS:]}".lower()))
