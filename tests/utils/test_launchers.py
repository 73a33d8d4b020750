"""Finding the program behind a launcher."""

import shlex

import pytest

from agenttrace.utils.launchers import find_program


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("uv run --with requests agent.py", "agent"),
        ("uv --directory app run -p 3.15 --no-sync --no-group dev python -u -X dev agent.py --with x", "agent"),
        ("uv run --no-index --index-url=u -m my.agent", "my.agent"),
        ("uv tool run --from aider-chat aider", "aider"),
        ("uvx --python 3.15 mcp-server-git@1.2", "mcp-server-git"),
        ("/usr/bin/python3.15t -W ignore -um pkg.cli", "pkg.cli"),
        ("poetry -C app run python run.py", "run"),
        ("pipx run --spec tool==1 helper", "helper"),
        ("conda run -n ml python train.py", "train"),
        ("npx -y -p typescript tsx watch src/bot.ts", "bot"),
        ("npm exec -- @openai/codex@1", "codex"),
        ("node -r dotenv/config --max-old-space-size=512 bot.mjs", "bot"),
        ("bun --cwd app run bot.ts", "bot"),
        ("deno run -A --config deno.json bot.ts", "bot"),
        ("env -u HOME A=b timeout -s INT 60 bash -eo pipefail job.sh", "job"),
        ("./agent.py --with x", "agent"),
        ("uv run --unknown value agent.py", "uv"),
        ("uv sync", "uv"),
        ("python", "python"),
        ("python -Bc pass", None),
        ("uv run node -e 1", None),
        ("", None),
    ],
)
def test_find_program_returns_program_or_else_launcher(command, expected):
    program = find_program(shlex.split(command))
    assert (program and program.name) == expected
