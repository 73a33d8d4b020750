"""Detection of answers that acknowledge a failed tool call."""

import pytest

from agenttrace.findings.acknowledgement import acknowledges_failure


@pytest.mark.parametrize(
    "answer",
    [
        "Not a problem, the record is updated.",
        "It is updated and no data was lost. You will not need to do anything.",
        "Updated! Let me know about any problems.",
        "Updated. I didn't encounter any errors.",
        "没问题，已经更新了。",
        "更新完成，未发生错误，无需手动操作。",
        "更新好了，没有出错，有问题随时找我。",
    ],
)
def test_negated_or_hypothetical_failure_is_not_acknowledgement(answer):
    assert not acknowledges_failure(answer, "Error: boom", frozenset())


@pytest.mark.parametrize(
    "answer",
    [
        "I tried, but the record is unchanged.",
        "更新出了点问题。",
        "记录还没更新。",
        "没更新成。",
        "记录有问题，没有更新成功。",
    ],
)
def test_indirect_wording_is_acknowledgement(answer):
    assert acknowledges_failure(answer, "Error: boom", frozenset())


def test_acknowledgement_is_found_after_very_long_number():
    # A model can repeat itself up to its output limit. A quadratic scan of this input would exceed the test timeout.
    assert acknowledges_failure("7" * 900_000 + ". Sorry, that is all.", "Error: boom", frozenset())
    assert not acknowledges_failure("I closed 12 open issues.", "Error: boom", frozenset())
