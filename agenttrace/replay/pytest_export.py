"""Export of a session as a pytest file and its cassette.

Recorded text is untrusted, so it is written to the file only as Python literals.
"""

import math
import os
import pprint
import re
import shlex
from pathlib import Path

from agenttrace.errors import AgentTraceError
from agenttrace.privacy import PLACEHOLDER_PATTERN, Masker
from agenttrace.queries.conversations import load_conversations
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.recording.run_info import FORK_COMMAND
from agenttrace.replay.cassette import write_cassette
from agenttrace.replay.cassette.masked_view import ExportViewFactory
from agenttrace.settings import Settings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow
from agenttrace.storage.store import Store

_PYTHON_EXECUTABLE = re.compile(r"python[\d.]*(\.exe)?")
_HEADER_TEMPLATE = '''"""Replays a recorded session offline and asserts its recorded behavior.

To test a fix, change the assertions to the expected behavior, then run `pytest --agenttrace-record` on this file.
"""

{imports}import pytest


@pytest.mark.agenttrace({cassette!r})
def test_{name}(agenttrace):
'''
_SKIP_REASON = "The session has no command that can be rerun. Call the agent here instead of skipping."


def write_pytest_file(store: Store, session_id: str, path: Path, settings: Settings) -> list[str]:
    """Write a test to `path` and its cassette to `cassettes/` beside it. Return the warnings to show to the user."""
    if path.suffix != ".py":
        example = f"tests/test_{path.stem or 'agent'}.py"
        raise AgentTraceError(f"Invalid test file name {path}: expected a .py suffix, as in {example}.")
    if path.exists():
        raise AgentTraceError(f"{path} already exists and may contain other tests. Delete it, or choose another name.")
    db = ExportViewFactory(Masker(store.key, settings.privacy)).open_view(store.db, session_id)
    session, _ = lookups.resolve_ref(db, session_id)
    test_name = re.sub(r"\W", "_", path.stem.removeprefix("test_"), flags=re.ASCII)
    cassette = f"cassettes/{path.stem}/test_{test_name}.jsonl"
    warnings = write_cassette(store, session.id, path.parent / cassette, bool(settings.replay.cassette_key), settings)
    if command := _parse_command(session):
        imports = _build_imports(command)
        statements = _build_run_statements(command, session, path)
    else:
        imports = ""
        statements = [f"pytest.skip({_SKIP_REASON!r})"]
        warnings = [*warnings, f"{path} is skipped until you add the line that calls your agent."]
    header = _HEADER_TEMPLATE.format(imports=imports, cassette=cassette, name=test_name)
    lines = [*statements, "", *_build_assertions(db, session)]
    try:
        path.write_text(header + "".join(f"    {line}".rstrip() + "\n" for line in lines), "utf-8")
    except OSError as error:
        raise AgentTraceError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None
    return warnings


def _parse_command(session: SessionRow) -> list[str] | None:
    """Return the session's command, or None if it is truncated, masked, invalid or that of a fork."""
    text = session.command or ""
    if text.endswith("…") or text.startswith(FORK_COMMAND) or PLACEHOLDER_PATTERN.search(text.encode()):
        return None
    try:
        return shlex.split(text)
    except ValueError:
        return None


def _is_python_command(command: list[str]) -> bool:
    return bool(_PYTHON_EXECUTABLE.fullmatch(Path(command[0]).name))


def _build_imports(command: list[str]) -> str:
    sys_import = "import sys\n" if _is_python_command(command) else ""
    return f"import subprocess\n{sys_import}from pathlib import Path\n\n"


def _build_run_statements(command: list[str], session: SessionRow, path: Path) -> list[str]:
    program = "sys.executable" if _is_python_command(command) else repr(command[0])
    # Make paths relative to the working directory, so that the test also passes in another checkout.
    arguments = [repr(argument.removeprefix(f"{Path.cwd()}{os.sep}")) for argument in command[1:]]
    directory = Path(os.path.relpath(Path.cwd(), path.resolve().parent)).as_posix()
    return [
        f"command = [{', '.join([program, *arguments])}]",
        f"result = subprocess.run(command, cwd=Path(__file__).parent / {directory!r}, stdin=subprocess.DEVNULL)",
        f"assert result.returncode == {int(session.exit_code or 0)}",
    ]


def _build_assertions(db: Database, session: SessionRow) -> list[str]:
    (summary,) = list_sessions(db, QueryFilters(session_id=session.id))
    steps = load_conversations(db, (session, None)).steps
    tool_names = [tool_span.name for step in steps for tool_span in step.tool_spans]
    finding_kinds = sorted({finding["kind"] for finding in summary.findings})
    lines = f"assert agenttrace.tools_called == {pprint.pformat(tool_names, width=80, compact=True)}".split("\n")
    lines.append(f"assert agenttrace.findings == {finding_kinds!r}")
    if summary.cost_usd and not summary.unpriced_calls:
        # Allow 20% more, rounded up to four decimals, because a new recording may use a few more tokens.
        lines.append(f"assert agenttrace.cost_usd <= {math.ceil(summary.cost_usd * 1.2e4) / 1e4!r}")
    return lines
