"""Detects the final event of a response that may still be open, without parsing the response."""

from bisect import bisect_left
from itertools import accumulate

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.domain.exchange import MAX_BODY_BYTES, HttpExchange
from agenttrace.recording.batching import get_last_delivery_time
from agenttrace.utils.content_encoding import ContentDecoder, ContentDecodingError, DecodedSizeError

_OVERLAP_BYTES = 64
"""The end of the previous chunks is searched again, because a match may span chunks."""


class StreamScanner:
    """Scans each chunk of `exchange` at most once."""

    def __init__(self, exchange: HttpExchange) -> None:
        self._exchange = exchange
        self._patterns = get_dialect_for_endpoint(exchange.method, exchange.path).final_event_patterns
        self._decoder: ContentDecoder | None = None
        self._overlap = b""
        self._has_match = False
        self._next_index = 0
        """The first chunk that has not been scanned or, after a match, that has not been parsed."""
        self._is_end_parsed = False

    @property
    def has_new_data(self) -> bool:
        return self._next_index < len(self._exchange.chunk_times) or self._exchange.ended_at is not None

    def find_completion_time(self) -> float | None:
        """Return the earliest time at which the data that has not been parsed may have completed the reply, or None.

        Every chunk after a match counts, because the final event may span several chunks.
        """
        exchange = self._exchange
        # The event loop may still be appending, and it appends a chunk before that chunk's time.
        chunk_count = len(exchange.chunk_times)
        if self._patterns and not self._has_match and self._next_index < chunk_count:
            try:
                self._scan_chunks(exchange.chunks[self._next_index : chunk_count])
            except ContentDecodingError, DecodedSizeError:
                self._patterns = ()
        if not self._has_match:
            self._next_index = chunk_count
        if self._next_index < chunk_count:
            return exchange.chunk_times[self._next_index]
        return get_last_delivery_time(exchange) if exchange.ended_at and not self._is_end_parsed else None

    def mark_parsed(self) -> None:
        """Exclude the data received so far from later results. Call this before parsing it."""
        self._is_end_parsed = self._exchange.ended_at is not None
        self._next_index = len(self._exchange.chunk_times)

    def _scan_chunks(self, chunks: list[bytes]) -> None:
        """If a pattern matches, advance to the chunk in which the first match ends."""
        if not self._next_index and (encoding := self._exchange.response_encoding):
            self._decoder = ContentDecoder(encoding, MAX_BODY_BYTES)
        if self._decoder:
            chunks = list(map(self._decoder.feed, chunks))
        data = self._overlap + b"".join(chunks)
        if ends := [match.end() for pattern in self._patterns if (match := pattern.search(data))]:
            self._has_match = True
            self._next_index += bisect_left(list(accumulate(map(len, chunks))), min(ends) - len(self._overlap))
        self._overlap = data[-_OVERLAP_BYTES:]
