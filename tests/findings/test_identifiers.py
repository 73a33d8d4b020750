"""Extraction of record identifiers from text."""

import pytest

from agenttrace.findings.identifiers import find_ids_in_text


@pytest.mark.parametrize("fragment", ["ab_", "AB-"])
def test_id_is_found_after_very_long_word(fragment):
    # A model can repeat itself up to its output limit. A quadratic scan of this input would exceed the test timeout.
    assert find_ids_in_text(fragment * 300_000 + " ORD-48213", include_unlabeled=True) == ["ORD-48213"]
