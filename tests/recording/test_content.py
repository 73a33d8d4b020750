"""Which artifacts are shared between sessions."""

import time

from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness


def count_artifacts_by_role(harness):
    query = "SELECT role, COUNT(DISTINCT artifact) FROM contents WHERE field <> '' GROUP BY role"
    return dict(harness.db.query(query))


def test_system_prompts_and_long_messages_are_shared_between_sessions(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        for index in range(8):
            harness.start_chat("A long document. " * 600, session=f"session {index}").add_reply("Read.")
    assert count_artifacts_by_role(harness) == {"system": 1, "user": 1}


def test_short_messages_are_shared_between_launched_sessions(tmp_path):
    for _ in range(3):
        with RecorderHarness(tmp_path, RunInfo()) as harness:
            harness.start_chat("Hello").add_reply(f"It is {time.time()}.")
    assert count_artifacts_by_role(harness) == {"system": 1, "user": 1}
