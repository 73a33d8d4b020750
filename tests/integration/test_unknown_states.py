"""A state that this version does not define, in a cassette or in the store, is reported by value."""

import re

import pytest

from tests.support.harness import RecorderHarness
from tests.support.stored_data import invoke_cli


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path / "data") as harness:
        harness.start_chat("Hello").add_reply("Hi")
    return harness


@pytest.mark.parametrize(("field", "value"), [("outcome", "ok"), ("state", "completed"), ("kind", "model")])
def test_import_reports_value_and_line_when_state_is_unknown(tmp_path, harness, field, value):
    path = tmp_path / "cassette.jsonl"
    assert invoke_cli(harness.settings.data, "export", "last", "-o", str(path)).exit_code == 0
    # A null `end` disables the checksums, which would otherwise reject the edit first.
    cassette = "".join(path.read_text().splitlines(keepends=True)[:-1]) + '{"end":null}\n'
    match = re.search(rf'"{field}": ?"{value}"', cassette)
    path.write_text(cassette.replace(match[0], f'"{field}":"postponed"', 1))
    line_number = cassette.count("\n", 0, match.start()) + 1

    result = invoke_cli(tmp_path / "other", "import", str(path))
    assert result.exit_code == 1
    assert f"line {line_number}" in result.stderr
    assert "'postponed'" in result.stderr


def test_calls_command_reports_value_when_stored_state_is_unknown(harness):
    harness.db.execute("UPDATE calls SET outcome = 'postponed'")
    result = invoke_cli(harness.settings.data, "calls")
    assert result.exit_code == 1
    assert "'postponed'" in result.stderr
