"""Distinguishes a client's auxiliary calls, such as title generation, from the agent's own calls."""

import re
from collections.abc import Iterable
from functools import lru_cache

from agenttrace.domain.blocks import Block
from agenttrace.domain.call import ParsedCall
from agenttrace.enums import AuxiliaryPurpose, Operation

_MAX_SCANNED_CHARACTERS = 400
_PURPOSE_BY_OPERATION = {Operation.COUNT_TOKENS: AuxiliaryPurpose.COUNT_TOKENS, Operation.OTHER: AuxiliaryPurpose.OTHER}
_PATTERN_BY_PURPOSE = {
    AuxiliaryPurpose.TITLE: re.compile(
        r"title generator|(?:generate|create|write|extract) (?:\S+ ){0,6}title"
        r"(?: \S+){0,8} (?:conversation|session|thread|chat)\b|new conversation topic"
    ),
    AuxiliaryPurpose.ROUTING: re.compile(r"task routing ai|(?:model|request) router\b|who should speak next"),
}


def detect_auxiliary_purpose(call: ParsedCall) -> AuxiliaryPurpose | None:
    """Return the purpose of an auxiliary call, or None if `call` is part of the agent's own work."""
    request = call.request
    operation = request.dialect.operation
    if operation != Operation.CHAT:
        return _PURPOSE_BY_OPERATION.get(operation)
    first_messages = [block.message for block in (*request.fields.values(), *request.history[:2]) if block.message]
    if any(message.tools for message in first_messages):
        return None
    for message in first_messages:
        # A user message that requests a title is normally the task itself. Coding agents are the exception, because
        # their own calls always define tools.
        if message.role == "system" or call.identity.program:
            for part in message.parts[:4]:
                if purpose := _match_purpose(part[:_MAX_SCANNED_CHARACTERS]):
                    return purpose
    return None


@lru_cache(maxsize=256)
def _match_purpose(text: str) -> AuxiliaryPurpose | None:
    return next((purpose for purpose, pattern in _PATTERN_BY_PURPOSE.items() if pattern.search(text.lower())), None)


def has_tool_definitions(blocks: Iterable[Block]) -> bool:
    return any(block.message and block.message.tools for block in blocks)
