"""Removes the cache markers and metadata that clients add to a request and that the model does not read."""

import re
from typing import Any

from agenttrace.dialects.json_values import omit_keys

CACHE_MARKER_KEYS = frozenset({"cache_control", "prompt_cache_breakpoint"})
METADATA_KEYS = CACHE_MARKER_KEYS | {
    "user",
    "user_profile_id",
    "metadata",
    "safety_identifier",
    "client_metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
}

_TEXT_TYPES = ("text", "input_text", "output_text")
_BILLING_LINE_PREFIX = "x-anthropic-billing-header:"
_NONCE_PATTERN = re.compile(r" ?\bcch=\w+;?")


def strip_cache_markers(blocks: Any) -> Any:
    """Return a list of blocks or tools without their cache markers."""
    return [omit_keys(block, CACHE_MARKER_KEYS) for block in blocks] if type(blocks) is list else blocks


def normalize_content(content: Any) -> Any:
    """Return `content` without cache markers, and a list of one text block as a plain string.

    Clients wrap a string in a block only to attach a marker to it.
    """
    blocks = strip_cache_markers(content)
    match blocks:
        case [{"type": block_type, "text": str(text), **rest}] if block_type in _TEXT_TYPES and not any(rest.values()):
            return text
    return blocks


def normalize_system_content(content: Any) -> Any:
    """Apply `normalize_content`, and remove the nonce from the billing line that Claude Code prepends."""
    match blocks := normalize_content(content):
        case str():
            return _strip_nonce(blocks)
        case [{"text": str(text)} as first, *rest]:
            return [{**first, "text": _strip_nonce(text)}, *rest]
    return blocks


def _strip_nonce(text: str) -> str:
    if not text.startswith(_BILLING_LINE_PREFIX):
        return text
    line, newline, rest = text.partition("\n")
    return _NONCE_PATTERN.sub("", line) + newline + rest
