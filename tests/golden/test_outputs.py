"""Every `--json` command and JSON API route returns the released bytes for the golden store."""

import shlex

import pytest

from tests.golden.project import GOLDEN_DIRECTORY, VIEWER_TOKEN
from tests.golden.snapshots import fetch_api_output, format_command_output, read_transcript

pytestmark = pytest.mark.sqlite_only

COMMAND_OUTPUTS = read_transcript(GOLDEN_DIRECTORY / "commands.txt")
API_OUTPUTS = read_transcript(GOLDEN_DIRECTORY / "api.txt")


def split_fields(output):
    """Split before each JSON key, losing nothing, so that pytest reports the first field that differs."""
    return output.split(',"')


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("command", COMMAND_OUTPUTS)
def test_command_prints_released_json(cli, command):
    arguments = shlex.split(command)[1:]
    result = cli(*arguments)
    output = format_command_output(arguments, result.exit_code, result.stdout)
    assert split_fields(output) == split_fields(COMMAND_OUTPUTS[command]), result.stderr


def test_api_returns_released_json(project):
    with project.start_server("ui", "--no-open", AGENTTRACE_TOKEN=VIEWER_TOKEN) as server:
        outputs = {request: fetch_api_output(project, server.port, request) for request in API_OUTPUTS}
    assert outputs
    for request, expected in API_OUTPUTS.items():
        assert split_fields(outputs[request]) == split_fields(expected), request
