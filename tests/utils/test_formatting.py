import pytest

from agenttrace.utils.formatting import format_duration


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0.25, "250 ms"), (0.9997, "1.0 s"), (59.9, "59.9 s"), (59.97, "1 min 0 s"), (3599.7, "1 h 0 min")],
)
def test_format_duration_rounds_before_choosing_unit(seconds, expected):
    assert format_duration(seconds) == expected
