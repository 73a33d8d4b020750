"""Finds the calls that version 0.1.0 indexed under other hashes.

That version also removed `.0` before a comma or a closing bracket inside the strings of tool call arguments.
"""

from dataclasses import replace
from typing import Any

from msgspec import structs

from agenttrace.analysis.linking.index import CallIndex, load_indexed_calls
from agenttrace.analysis.linking.keys import ReplySignature
from agenttrace.domain.blocks import Block, compute_content_hash, extract_content
from agenttrace.domain.call import AnalyzedCall
from agenttrace.utils import jsonio


def find_by_legacy_links(
    index: CallIndex, scope: str, resent: ReplySignature, preceding_blocks: list[Block]
) -> list[AnalyzedCall]:
    """Return the calls with exactly this reply and history, if version 0.1.0 hashed them differently."""
    call_texts = [tool_call.name + _canonicalize(tool_call.arguments).decode() for tool_call in resent.tool_calls]
    legacy_signature = replace(resent, canonical_text="".join(call_texts) or resent.text)
    legacy_link = legacy_signature.build_links(scope, list(map(_rehash_block, preceding_blocks)))[0]
    link = resent.build_links(scope, preceding_blocks)[0]
    if legacy_link == link:
        return []
    # Different arguments can have the same legacy hash, so each candidate is verified with the current one.
    return [
        call
        for call in load_indexed_calls(index, index.find_entries(*legacy_link))
        if link in ReplySignature.from_messages([call.result.reply.message]).build_links(scope, call.request.history)
    ]


def _canonicalize(arguments: Any) -> bytes:
    return jsonio.dumps_canonical(arguments or {}).replace(b".0,", b",").replace(b".0}", b"}").replace(b".0]", b"]")


def _rehash_block(block: Block) -> Block:
    message = block.message
    if not (message and message.tool_calls and block.outline_hash and b".0" in block.data):
        return block
    content_hash = compute_content_hash(message, extract_content(message, _canonicalize))
    return structs.replace(block, dialogue_hash=content_hash, outline_hash=content_hash)
