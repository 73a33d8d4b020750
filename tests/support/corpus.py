"""Loads a corpus of recorded provider traffic, which is not in this repository. Without it, its tests are skipped."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

CORPUS_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "corpus"

requires_corpus = pytest.mark.skipif(not CORPUS_DIRECTORY.is_dir(), reason=f"requires the corpus in {CORPUS_DIRECTORY}")


@dataclass(frozen=True)
class CorpusExchange:
    cassette_id: str
    """The id of the recording that contains this exchange."""
    index: int
    method: str
    url: str
    request: bytes
    status: int
    response: bytes
    expected: dict[str, Any]
    """The values that parsing the response should produce."""

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    def __repr__(self) -> str:
        return f"{self.cassette_id}#{self.index}"


@cache
def load_corpus_cassettes() -> list[list[CorpusExchange]]:
    """Return each recording as a list of its exchanges."""
    lines = [line for path in sorted(CORPUS_DIRECTORY.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    return [
        [_parse_exchange(cassette["id"], index, entry) for index, entry in enumerate(cassette["exchanges"])]
        for cassette in map(json.loads, lines)
    ]


def load_corpus_exchanges() -> list[CorpusExchange]:
    return [exchange for cassette in load_corpus_cassettes() for exchange in cassette]


def _parse_exchange(cassette_id: str, index: int, entry: dict[str, Any]) -> CorpusExchange:
    request = entry["request"]
    response = entry["response"]
    return CorpusExchange(
        cassette_id=cassette_id,
        index=index,
        method=request["method"],
        url=request["url"],
        request=_decode_body(request),
        status=response["status"],
        response=_decode_body(response),
        expected=entry["expect"],
    )


def _decode_body(message: dict[str, Any]) -> bytes:
    return base64.b64decode(message["body_b64"]) if "body_b64" in message else (message.get("body") or "").encode()
