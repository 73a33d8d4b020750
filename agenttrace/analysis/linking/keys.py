"""The keys under which a finished call is indexed, and with which a later request looks it up.

A link consists of three hashes. `key` identifies something that the later request contains, such as a tool call id or
the start of the reply. Keys such as `call_0` are common, so two more hashes narrow the lookup: `outline_hash` covers
the dialogue before the reply without its tool results, and `history_hash` covers all of that dialogue and the reply.

These hashes are stored, so their inputs must not change.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from xxhash import xxh3_64_intdigest

from agenttrace.analysis import text_tool_calls
from agenttrace.dialects.types import Message, ToolCall
from agenttrace.domain.blocks import Block, canonicalize_arguments

MAX_IDS = 4
"""The maximum number of tool call ids, and of provider reply ids, that are indexed or looked up for one reply."""

_REPLY_PREFIX_CHARACTERS = 24
_MAX_TASK_TEXTS = 3
_MAX_ARGUMENT_DEPTH = 3
_THINK_BLOCK = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_PATH_OR_NAME = re.compile(r"[\w~-]*[/\\._][\w/\\.:?=&%#@~-]*\w/?", re.ASCII)


class LinkKey(NamedTuple):
    key: int
    outline_hash: int = 0
    history_hash: int = 0


def hash_to_int(data: bytes) -> int:
    """Return a 63-bit hash, which fits a signed 64-bit column."""
    return xxh3_64_intdigest(data) >> 1


def compute_link_key(scope: str, kind: str, value: str) -> int:
    return hash_to_int(f"{scope}\n{kind}\n{value}".encode())


@dataclass(slots=True)
class ReplySignature:
    """The parts of a reply that clients preserve when they resend it in a history."""

    text: str
    """The reply's text, without whitespace or a leading `<think>` block."""
    tool_calls: list[ToolCall]
    tool_call_ids: list[str]
    canonical_text: str
    """The names and arguments of the tool calls, or `text` if there are none."""

    @classmethod
    def from_messages(cls, messages: Sequence[Message]) -> Self:
        raw_text = "".join([part for message in messages for part in message.parts])
        text = "".join((_THINK_BLOCK.sub("", raw_text) if "<think>" in raw_text else raw_text).split())
        tool_calls = [
            tool_call for message in messages for tool_call in message.tool_calls if not tool_call.by_provider
        ]
        if tool_calls:
            ids = [tool_call.id for tool_call in tool_calls if tool_call.id]
        else:
            ids = text_tool_calls.find_tool_call_ids(raw_text)
        # Clients drop the text that accompanies tool calls, so only the calls identify such a reply.
        call_texts = [tool_call.name + canonicalize_arguments(tool_call.arguments).decode() for tool_call in tool_calls]
        return cls(text, tool_calls, ids[:MAX_IDS], "".join(call_texts) or text)

    def build_links(self, scope: str, preceding_blocks: Sequence[Block]) -> list[LinkKey]:
        """Return one link for each tool call id, followed by one for the reply's content."""
        outline_hash = hash_to_int(b"".join([block.outline_hash for block in preceding_blocks]))
        dialogue_hashes = b"".join([block.dialogue_hash for block in preceding_blocks])
        history_hash = hash_to_int(dialogue_hashes + self.canonical_text.encode())
        content = self.canonical_text if self.tool_calls else self.text[:_REPLY_PREFIX_CHARACTERS]
        keys = [compute_link_key(scope, "tool", tool_call_id) for tool_call_id in self.tool_call_ids]
        keys.append(compute_link_key(scope, "reply", content))
        return [LinkKey(key, outline_hash, history_hash) for key in keys]


def is_unique_id(provider_id: str) -> bool:
    """Return whether `provider_id` is random enough to be globally unique, unlike `call_0` or `functions.search:1`."""
    segment = max(re.split(r"[_:.]", provider_id), key=len)
    is_word = segment.isalpha() and (segment.islower() or segment[1:].islower())
    return len(set(segment)) >= 8 and not is_word and not segment.isdigit()


def extract_task_texts(tool_call: ToolCall) -> list[str]:
    """Return the string arguments that could be a sub-agent's first message, longest first."""
    texts = {text.strip() for text in _iter_strings(tool_call.arguments, _MAX_ARGUMENT_DEPTH)}
    tasks = [text for text in texts if text and not (len(text) < 300 and _PATH_OR_NAME.fullmatch(text))]
    return sorted(tasks, key=lambda text: (-len(text), text))[:_MAX_TASK_TEXTS]


def _iter_strings(value: Any, max_depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif max_depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item, max_depth - 1)
