"""The result types stay consistent with the row types and aggregates that they are built from."""

import pytest

from agenttrace.queries.lists import TOTALS_SQL
from agenttrace.queries.results import EventSummary, SessionSummary, TraceSummary
from agenttrace.queries.stats.results import GroupStats
from agenttrace.storage.rows import EventRow


@pytest.mark.parametrize("result_type", [SessionSummary, TraceSummary, GroupStats])
def test_result_type_has_every_total_in_order(result_type):
    assert [name for name in result_type.__struct_fields__ if name in TOTALS_SQL] == list(TOTALS_SQL)


def test_event_summary_declares_every_column_except_data():
    assert EventSummary.__required_keys__ == set(EventRow.__struct_fields__) - {"data"}
