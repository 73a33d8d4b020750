"""The index by which a request finds the call that it continues. `analysis.linking.keys` defines the keys.

Keys are hashes, so each insert into a large table would dirty a different page. Links are therefore inserted into
`new_links`, which stays small, and merged into `links` one key range at a time, so that many share a page write.
"""

from collections.abc import Sequence

from agenttrace.storage.backends.base import Database
from agenttrace.storage.inserts import insert_table_rows
from agenttrace.storage.rows import Row, format_column_list

LINK_TABLES = ("new_links", "links")
MERGE_INTERVAL = 1024
"""The average number of inserted links between two merges."""
_KEY_RANGE_SIZE = 2**63 // 32
"""Each merge moves 1/32 of the key space, which leaves about 32 * `MERGE_INTERVAL` rows in `new_links`."""
_CONDITIONS_BY_LINK_LENGTH = {
    1: "key = ?",
    2: "key = ? AND outline = ?",
    3: "key = ? AND outline = ? AND history = ? ORDER BY at DESC",
}


class LinkRow(Row):
    table = "new_links"
    key: int
    outline: int
    history: int
    at: float
    call_id: str


def merge_and_insert_links(db: Database, rows: Sequence[LinkRow]) -> None:
    """Insert `rows` into `new_links`, after merging the key ranges that are due. Call this inside a transaction.

    A key that is divisible by `MERGE_INTERVAL` triggers the merge of its range. Keys are uniformly distributed, so
    processes need no shared counter to schedule merges.
    """
    for start in {row.key - row.key % _KEY_RANGE_SIZE for row in rows if row.key % MERGE_INTERVAL == 0}:
        bounds = [start, start + _KEY_RANGE_SIZE - 1]
        db.execute("INSERT INTO links SELECT * FROM new_links WHERE key BETWEEN ? AND ? ON CONFLICT DO NOTHING", bounds)
        db.execute("DELETE FROM new_links WHERE key BETWEEN ? AND ?", bounds)
    insert_table_rows(db, rows)


def find_links(db: Database, link: Sequence[int], limit: int) -> list[tuple[int, int, float, str]]:
    """Return `(outline, history, at, call_id)` for up to `limit` matching links, newest first.

    `link` is `(key, outline, history)` or a prefix of it. With a prefix, the result is an arbitrary subset of the
    matches; with all three values, it is the newest ones.
    """
    condition = _CONDITIONS_BY_LINK_LENGTH[len(link)]
    select = f"SELECT * FROM (SELECT outline, history, at, call_id FROM %s WHERE {condition} LIMIT {limit}) l"
    return db.query(f"{_build_union(select, 'UNION')} ORDER BY at DESC LIMIT {limit}", [*link, *link])


def list_link_keys(db: Database, after: int, limit: int) -> list[int]:
    """Return the first `limit` keys that are greater than `after`, in ascending order."""
    union = _build_union("SELECT key FROM %s WHERE key > ?")
    return [key for (key,) in db.query(f"{union} ORDER BY key LIMIT {limit}", [after, after])]


def list_call_links(db: Database, call_ids_sql: str) -> list[LinkRow]:
    """Return the links of the calls whose ids the query `call_ids_sql` selects."""
    union = _build_union(f"SELECT {format_column_list(LinkRow)} FROM %s WHERE call_id IN ({call_ids_sql})")
    return [LinkRow(*values) for values in db.query(union)]


def delete_link(db: Database, row: LinkRow) -> None:
    """Delete `row` from both tables. Call this inside a transaction, so that no merge can move the link meanwhile."""
    for table in LINK_TABLES:
        db.execute(
            f"DELETE FROM {table} WHERE key = ? AND outline = ? AND history = ? AND at = ? AND call_id = ?",
            [row.key, row.outline, row.history, row.at, row.call_id],
        )


def _build_union(select: str, operator: str = "UNION ALL") -> str:
    """Return one statement that runs `select` with each table as `%s`, so that a concurrent merge hides nothing."""
    return f" {operator} ".join([select % table for table in LINK_TABLES])
