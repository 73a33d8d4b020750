"""Translates SQLite's SQL dialect and value types to PostgreSQL's."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.postgres import types
from psycopg.pq import Format

# Quoted text and comments are matched too, so that their contents are never translated.
_TOKEN_PATTERN = re.compile(r"""\?|\bLIKE\b|'[^']*'|"[^"]*"|--.*""")


@lru_cache(maxsize=512)
def translate_query(sql: str) -> str:
    """Return `sql` with `?` replaced by `$1`, `$2`, ..., and LIKE by ILIKE, since SQLite's LIKE ignores case.

    These are the server's native placeholders, so `%` needs no escaping.
    """
    parameter_numbers = count(1)

    def translate_token(match: re.Match[str]) -> str:
        return f"${next(parameter_numbers)}" if match[0] == "?" else "ILIKE" if match[0] == "LIKE" else match[0]

    return _TOKEN_PATTERN.sub(translate_token, sql)


def translate_ddl(statement: str) -> str:
    """Translate a migration statement. Text columns are collated bytewise, as in SQLite, regardless of the locale."""
    if not re.search(r"\b(CREATE|ALTER) TABLE\b", statement):
        return statement
    statement = re.sub(r"\bBLOB\b", "BYTEA", statement.replace(" WITHOUT ROWID", ""))
    return re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', statement)


def replace_nul_characters(values: Sequence[Any]) -> list[Any]:
    """Replace NUL, which PostgreSQL's text type rejects, with U+FFFD. Content is stored in blobs, and is unaffected."""
    return [value.replace("\0", "\ufffd") if type(value) is str and "\0" in value else value for value in values]


def register_adapters(adapters: AdaptersMap) -> None:
    # By default psycopg sends an integer as the smallest type that fits, which can overflow in arithmetic.
    bigint_dumper = adapters.get_dumper_by_oid(types["int8"].oid, Format.BINARY)
    adapters.register_dumper(int, bigint_dumper)
    adapters.register_dumper(bool, bigint_dumper)
    adapters.register_loader("numeric", _NumericLoader)


class _NumericLoader(Loader):
    """Loads `numeric`, the type of sums and averages of integers, as `int` or `float` instead of `Decimal`."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)
