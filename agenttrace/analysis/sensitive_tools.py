"""Selects the tool calls that belong in the audit log, and extracts the target of each."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from agenttrace.dialects.types import ToolCall
from agenttrace.settings.audit import AuditSettings
from agenttrace.utils.formatting import make_excerpt

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]")
_READ_VERBS = {
    "get",
    "list",
    "search",
    "find",
    "read",
    "fetch",
    "retrieve",
    "check",
    "lookup",
    "query",
    "view",
    "describe",
}
_CONJUNCTIONS = {"and", "or", "then"}
# Verbs that are also nouns: `refund_status` and `post_list` only read, whereas `update_status` and `delete_list` write.
_AMBIGUOUS_VERBS = {"payment", "payout", "refund", "charge", "transfer", "purchase", "post"}
_READ_SUFFIXES = _READ_VERBS | {"status", "policy", "history", "details", "info"}
_RECIPIENT_WORDS = ("to", "recipient", "recipients", "payee", "destination", "channel")
_RESOURCE_WORDS = (
    "email",
    "address",
    "phone",
    "account",
    "path",
    "file",
    "filename",
    "url",
    "uri",
    "key",
    "table",
    "name",
)
_ID_WORDS = ("id", "ids", "uuid", "number", "no")
_MAX_NAME_CHARACTERS = 200
_MAX_ARGUMENTS = 50


class SensitiveToolMatcher:
    """`tool_call in matcher` is true if the audit settings select `tool_call`."""

    def __init__(self, settings: AuditSettings) -> None:
        self._settings = settings
        self._is_sensitive_name = lru_cache(2048)(self._matches_settings)

    def __contains__(self, tool_call: ToolCall) -> bool:
        return self._is_sensitive_name(tool_call.name[:_MAX_NAME_CHARACTERS]) and not _is_handoff(tool_call)

    def _matches_settings(self, name: str) -> bool:
        base_name = name.rpartition("__")[2] or name  # Without the MCP server prefix.
        words = _split_words(base_name)
        variants = name.lower(), base_name.lower(), "_".join(words)

        def matches_glob(pattern: str) -> bool:
            return any(fnmatchcase(variant, pattern.lower()) for variant in variants)

        if any(map(matches_glob, self._settings.ignore)):
            return False
        return any(matches_glob(pattern) or _contains_action(words, pattern) for pattern in self._settings.tools)


def extract_audit_target(tool_call: ToolCall) -> str:
    """Return the recipient, id or resource name in the arguments of `tool_call`, or "" if there is none."""
    tool_words = set(_split_words(tool_call.name[:_MAX_NAME_CHARACTERS]))
    candidates = []
    for index, (name, value) in enumerate(_flatten_arguments(tool_call.arguments)):
        rank = _rank_argument(_split_words(name[:_MAX_NAME_CHARACTERS]), tool_words)
        if rank is not None and (target := _format_target(value)):
            candidates.append((rank, index, target))
    return make_excerpt(min(candidates)[2]) if candidates else ""


@lru_cache(maxsize=4096)
def _split_words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def _contains_action(words: tuple[str, ...], pattern: str) -> bool:
    """Return whether `words` contains the words of `pattern`, other than as the object of a read (`get_refund`)."""
    pattern_words = _split_words(pattern)
    if not pattern_words or "*" in pattern or "?" in pattern:
        return False
    follows_read_verb = False
    for index, word in enumerate(words):
        end = index + len(pattern_words)
        is_noun = word in _AMBIGUOUS_VERBS and end == len(words) - 1 and words[end] in _READ_SUFFIXES
        if words[index:end] == pattern_words and not follows_read_verb and not is_noun:
            return True
        follows_read_verb = word in _READ_VERBS or (follows_read_verb and word not in _CONJUNCTIONS)
    return False


def _is_handoff(tool_call: ToolCall) -> bool:
    """Distinguish a handoff, `transfer_to_billing()`, from a payment, `transfer_to_account(amount=5)`."""
    arguments = tool_call.arguments
    has_no_payload = not arguments or (isinstance(arguments, dict) and arguments.keys() == {"agent_name"})
    return has_no_payload and tool_call.name.startswith(("transfer_to_", "transfer_back_to_"))


def _flatten_arguments(arguments: Any) -> list[tuple[str, Any]]:
    """Return the top-level (name, value) pairs, followed by those nested one level deep."""
    items = list(arguments.items())[:_MAX_ARGUMENTS] if isinstance(arguments, dict) else []
    nested_objects = [value for _, value in items if isinstance(value, dict)]
    return items + [item for value in nested_objects for item in list(value.items())[:_MAX_ARGUMENTS]]


def _rank_argument(name_words: tuple[str, ...], tool_words: set[str]) -> int | None:
    """Return an argument's priority as the target (0 is the highest), or None if it cannot be the target."""
    if not name_words or name_words[0] in ("from", "sender", "idempotency", "api"):
        return None
    if name_words[0] in _RECIPIENT_WORDS:
        return 0
    if name_words[-1] in _ID_WORDS:
        return 1 if tool_words.issuperset(name_words[:-1]) else 2
    return 3 if name_words[-1] in _RESOURCE_WORDS else None


def _format_target(value: Any) -> str:
    """Format the identifiers in `value`. Prose is omitted, because audit entries outlive their session's content."""
    items = value[:10] if isinstance(value, list) else [value]
    texts = [str(item) for item in items if type(item) in (str, int)]
    return ", ".join(text for text in texts if 0 < len(text) <= 200 and all(map(_is_single_word, text.split(","))))


def _is_single_word(text: str) -> bool:
    return len(text.split()) == 1
