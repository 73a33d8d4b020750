"""Cases of `hidden_tool_error` that the scenarios do not cover."""

import pytest

from tests.support.harness import RecorderHarness


@pytest.mark.parametrize(
    ("tool_name", "expected_kinds"),
    [("run_tests", []), ("runUnitTests", []), ("tests", []), ("run_lint", ["hidden_tool_error"])],
)
def test_failed_command_is_recovered_only_by_tool_that_runs_same_check(tmp_path, tool_name, expected_kinds):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Make the tests pass.")
        chat.call_tool("bash", "Exit code 1\n2 failed", command="pytest")
        chat.call_tool(tool_name, "42 passed")
        chat.add_reply("All is well now.")
        assert [finding["kind"] for finding in harness.list_traces()[0]["findings"]] == expected_kinds
