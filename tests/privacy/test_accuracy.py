"""The scores of the rules on the benchmark's model-labelled cases."""

import pytest

from benchmarks.masking import set_a, set_b, set_c, set_d
from benchmarks.masking.scoring import count_false_masks, count_masked_secrets, run_cases


@pytest.mark.parametrize(
    ("cases", "expected_recall", "expected_false_masks"),
    [
        (set_a.CASES, (150, 150), (0, 110)),
        (set_b.CASES, (148, 148), (0, 110)),
        (set_c.CASES, (144, 145), (3, 110)),
        (set_d.CASES, (145, 145), (0, 108)),
    ],
    ids=["a", "b", "c", "d"],
)
def test_rules_reach_expected_scores(cases, expected_recall, expected_false_masks):
    results = run_cases(cases)
    failures = [result.masked_text for result in results if result.leaked_secrets or result.is_false_mask]
    assert count_masked_secrets(results) == expected_recall, failures
    assert count_false_masks(results) == expected_false_masks, failures


def test_scorer_counts_leaks_and_false_masks():
    results = run_cases([("prose", "ann@example.org and bob", ["ann@example.org", "bob"]), ("prose", "a@b.org", [])])
    assert count_masked_secrets(results) == (1, 2)
    assert count_false_masks(results) == (1, 1)
