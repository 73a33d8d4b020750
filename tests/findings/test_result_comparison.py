"""Comparison of tool results that differ in timings and ids."""

from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.findings.result_comparison import are_equal_ignoring_noise

PADDING = st.integers(0, 700).map(lambda length: ("the quick brown fox " * 40)[:length])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(PADDING, PADDING, st.integers(0, 10**6), st.integers(0, 10**6))
def test_comparison_distinguishes_noise_from_data_at_any_offset(prefix, suffix, first, second):
    def are_equal(template):
        results = [f"{prefix} {template.format(number)} {suffix}" for number in (first, second)]
        return are_equal_ignoring_noise(*results, has_failed=False)

    assert are_equal("request_id={}")
    assert are_equal("the whole of the test suite passed in {}.5s")
    assert are_equal("balance={}") == (first == second)
