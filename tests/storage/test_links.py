"""The link index, whose rows are merged from `new_links` into `links`."""

import random

import pytest

from agenttrace.storage.tables import links
from agenttrace.storage.tables.links import LinkRow
from agenttrace.storage.writing.batch_writer import BatchWriter
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.ids import generate_id
from tests.support.harness import RecorderHarness


@pytest.fixture
def db(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness.db


def write_links(db, rows):
    writer_id = generate_id()
    BatchWriter(db, writer_id).write(writer_id, [WriteUnit(rows, sequence_number=1)])


def count_rows_per_table(db):
    return [db.query_value(f"SELECT COUNT(*) FROM {table}") for table in links.LINK_TABLES]


def test_find_links_returns_each_link_once_across_merges(db, monkeypatch):
    monkeypatch.setattr(links, "MERGE_INTERVAL", 8)
    generator = random.Random(0)
    rows = [LinkRow(generator.getrandbits(63), 1, 2, float(index), f"call-{index}") for index in range(1500)]
    for start in range(0, len(rows), 50):
        # The batches overlap, because a reply that is indexed while its stream is open is indexed again at the end.
        write_links(db, rows[max(start - 10, 0) : start + 50])
    new_count, merged_count = count_rows_per_table(db)
    assert 100 < new_count < 500 < merged_count
    for row in rows[::7]:
        assert links.find_links(db, [row.key], 9) == [(1, 2, row.at, row.call_id)]
    keys = [-1]
    while page := links.list_link_keys(db, keys[-1], 100):
        keys += page
    assert set(keys[1:]) == {row.key for row in rows}


def test_find_links_returns_newest_from_both_tables(db):
    key = 2**63 - 1
    write_links(db, [LinkRow(key, 1, 2, float(timestamp), "merged") for timestamp in range(0, 20, 2)])
    write_links(db, [LinkRow(2**63 - links.MERGE_INTERVAL, 0, 0, 0.0, "triggers the merge")])
    write_links(db, [LinkRow(key, 1, 2, float(timestamp), "new") for timestamp in range(1, 20, 2)])
    assert count_rows_per_table(db) == [11, 10]
    assert [timestamp for _, _, timestamp, _ in links.find_links(db, [key, 1, 2], 3)] == [19, 18, 17]
    with db.transaction():
        for row in links.list_call_links(db, "SELECT 'merged' UNION SELECT 'new'"):
            links.delete_link(db, row)
    assert count_rows_per_table(db) == [1, 0]
