"""Cassettes: self-contained text files, each with one masked session that can be replayed in any store."""

from agenttrace.replay.cassette.importer import import_cassette
from agenttrace.replay.cassette.writer import write_cassette

__all__ = ["import_cassette", "write_cassette"]
