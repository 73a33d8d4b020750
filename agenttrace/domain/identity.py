"""Identifies the client, session and conversation of a request from its headers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from agenttrace.domain.exchange import HttpExchange
from agenttrace.utils.formatting import make_excerpt

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_IDENTITY_HEADERS = frozenset(
    [
        *("x-agenttrace-session", "x-agenttrace-agent", "x-agenttrace-user"),
        *("x-claude-code-session-id", "x-claude-code-agent-id", "x-claude-code-parent-agent-id"),
        *("session-id", "thread-id", "x-codex-parent-thread-id"),
        *("x-opencode-session-id", "x-session-id", "x-parent-session-id"),
    ]
)
_PROGRAM_BY_USER_AGENT_PREFIX = {
    "claude-cli": "claude-code",
    "codex": "codex",
    "geminicli": "gemini-cli",
    "opencode": "opencode",
}
_MAX_LABEL_CHARACTERS = 200


@dataclass(slots=True)
class ClientIdentity:
    session_name: str | None = None
    client_session_id: str | None = None
    thread_id: str | None = None
    """A coding agent's id for one conversation."""
    parent_thread_id: str | None = None
    agent: str | None = None
    """The value of the `x-agenttrace-agent` header."""
    program: str | None = None
    """The coding agent that sent the request."""
    user: str | None = None
    traceparent: str | None = None
    retry_count: int = 0
    """The number of earlier attempts, as reported by the SDK."""


def identify_client(exchange: HttpExchange, mask: Callable[[str], str]) -> ClientIdentity:
    """Return the identity in the headers of `exchange`. Free-form values are passed through `mask`."""
    headers = dict(exchange.headers)
    labels = {
        name: sanitize_label(headers[name], mask) for name in _IDENTITY_HEADERS.intersection(headers) if headers[name]
    }
    identity = ClientIdentity(program=_detect_program(headers.get("user-agent", "")[:20]))
    if labels:
        _apply_labels(identity, labels.get)
    if exchange.session:
        identity.session_name = sanitize_label(exchange.session, mask)
    if (traceparent := headers.get("traceparent")) and _TRACEPARENT.fullmatch(traceparent):
        identity.traceparent = traceparent
    retry_header = headers.get("x-stainless-retry-count", "")
    identity.retry_count = int(retry_header) if retry_header.isdecimal() and len(retry_header) < 5 else 0
    return identity


def _apply_labels(identity: ClientIdentity, get_label: Callable[[str], str | None]) -> None:
    identity.session_name = get_label("x-agenttrace-session")
    identity.agent = get_label("x-agenttrace-agent")
    identity.user = get_label("x-agenttrace-user")
    if session_id := get_label("x-claude-code-session-id"):
        identity.program = "claude-code"
        identity.client_session_id = identity.thread_id = session_id
        if agent_id := get_label("x-claude-code-agent-id"):
            parent_id = get_label("x-claude-code-parent-agent-id")
            identity.thread_id = f"{session_id}/{agent_id}"
            identity.parent_thread_id = f"{session_id}/{parent_id}" if parent_id else session_id
    elif thread_id := get_label("thread-id"):
        identity.program = "codex"
        identity.client_session_id = get_label("session-id") or thread_id
        identity.thread_id = thread_id
        identity.parent_thread_id = get_label("x-codex-parent-thread-id")
    elif session_id := get_label("x-opencode-session-id"):
        identity.program = "opencode"
        identity.thread_id = session_id
        identity.parent_thread_id = get_label("x-parent-session-id")
        identity.client_session_id = identity.parent_thread_id or session_id
    else:
        identity.client_session_id = get_label("x-session-id") or get_label("session-id")
        identity.parent_thread_id = get_label("x-parent-session-id")
        if identity.parent_thread_id:
            identity.thread_id = identity.client_session_id
            identity.client_session_id = identity.parent_thread_id


def sanitize_label(value: str, mask: Callable[[str], str]) -> str:
    """Return `value` without lone surrogates, masked, and truncated to one line."""
    return make_excerpt(mask(value.encode(errors="replace").decode()), _MAX_LABEL_CHARACTERS)


@lru_cache(maxsize=64)
def _detect_program(user_agent: str) -> str | None:
    user_agent = user_agent.lower()
    return next((name for prefix, name in _PROGRAM_BY_USER_AGENT_PREFIX.items() if user_agent.startswith(prefix)), None)
