"""Describes a run whose calls all belong to one session: a wrapped command, or a recording that is being served."""

import shlex
from dataclasses import dataclass, field

from agenttrace.privacy import Masker
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.launchers import find_program

FORK_COMMAND = "agenttrace fork"
"""The prefix of `sessions.command` that identifies a session created by `agenttrace fork`."""
_MAX_COMMAND_CHARACTERS = 4000


@dataclass(slots=True)
class RunInfo:
    name: str | None = None
    command: list[str] = field(default_factory=list)
    routes: dict[str, str] = field(default_factory=dict)
    """What `replay` needs to set the same base URLs for the command. It is stored, so it must contain no secret."""

    @property
    def program(self) -> str | None:
        """The default agent name, such as `my_agent` for `python my_agent.py`. None for inline code."""
        program = find_program(self.command)
        return program.name if program else None

    def serialize_for_storage(self, masker: Masker) -> tuple[str | None, str | None]:
        """Return the values of `sessions.command` and `sessions.routes`, which are None if there is no command."""
        if not self.command:
            return None, None
        command = masker.mask_text(shlex.join(self.command).encode(errors="replace").decode())
        # A command within the limit is stored verbatim, because `export --as-test` runs it again.
        if len(command) > _MAX_COMMAND_CHARACTERS:
            command = make_excerpt(command, _MAX_COMMAND_CHARACTERS // 2) + "…"
        return command, jsonio.dumps(self.routes).decode()
