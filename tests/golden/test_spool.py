"""Records that the released version left in the spool reach the store."""

import json

import pytest

from tests.golden.project import GOLDEN_DIRECTORY, copy_decompressed
from tests.golden.snapshots import compute_row_changes

pytestmark = pytest.mark.sqlite_only


def test_spool_drains_without_losing_rows(project, cli):
    expected = json.loads((GOLDEN_DIRECTORY / "spooled_rows.json").read_text())
    copy_decompressed(GOLDEN_DIRECTORY / "spool", project.data_directory)
    before = project.read_tables()

    with project.start_server("serve"):
        pass

    # Only the released columns are compared, because a later migration may add more.
    after = {table: project.execute_sql(f"SELECT {', '.join(rows[0])} FROM {table}") for table, rows in before.items()}
    changes = compute_row_changes(before, after)
    assert list(changes) == list(expected)
    for table in expected:
        assert changes[table] == expected[table], table
    assert cli("audit", "--verify").exit_code == 0
