"""The coding agents that AgentTrace recognizes, and the environment variables that each of them reads.

An agent's tools inherit its environment, so any other variable would redirect the project's own SDK clients.
"""

from collections.abc import Sequence
from typing import NamedTuple

from agenttrace.utils.launchers import find_program


class KnownClient(NamedTuple):
    name: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...] | None
    """None if the agent can be configured to read any provider's key."""


CLAUDE_CODE = KnownClient(
    "claude",
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
)
CODEX = KnownClient("codex", (), ("OPENAI_API_KEY",))
GEMINI_CLI = KnownClient(
    "gemini", ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"), ("GEMINI_API_KEY", "GOOGLE_API_KEY")
)
OPENCODE = KnownClient("opencode", (), None)

_CLIENTS_BY_PROGRAM_NAME = {
    **{client.name: client for client in (CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE)},
    "claude-code": CLAUDE_CODE,
    "gemini-cli": GEMINI_CLI,
    "opencode-ai": OPENCODE,
}


def find_known_client(command: Sequence[str]) -> KnownClient | None:
    """Return the coding agent that `command` starts, directly or through a launcher, or None for any other program."""
    program = find_program(command)
    return _CLIENTS_BY_PROGRAM_NAME.get(program.name) if program and program.is_executable else None
