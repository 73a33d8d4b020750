"""The running time of the patterns for volatile values."""

import pytest

from agenttrace.replay.matching import volatile
from agenttrace.replay.matching.bindings import BindingKind

UUID = "3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a9c21"
TEMP_DIRECTORY_PATTERN = dict(volatile.LABELLED_ID_PATTERNS)[BindingKind.TEMP_DIRECTORY]


@pytest.mark.parametrize(
    ("pattern", "partial_match", "label", "value", "suffix"),
    [
        (TEMP_DIRECTORY_PATTERN, "/a=", "in ", f"/tmp/claude/{UUID}", "/tasks/1.output"),
        (volatile.RUN_ID_PATTERN, "run-id-", "run id: ", "abcdef7", ""),
    ],
    ids=["temp directory", "run id"],
)
def test_pattern_runs_in_linear_time_when_line_has_many_partial_matches(pattern, partial_match, label, value, suffix):
    # A quadratic search would take minutes and exceed the test's timeout.
    assert pattern.search(f"{partial_match * 60_000} {label}{value}{suffix}")["value"] == value
