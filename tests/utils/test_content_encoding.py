"""Incremental decoding of HTTP content codings."""

import gzip
import random
import tracemalloc
import zlib
from compression import zstd
from itertools import batched

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.utils.content_encoding import ContentDecoder, ContentDecodingError, DecodedSizeError

MIB = 1024 * 1024
ENCODERS = {
    "": lambda data: data,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data), quality=1),
}
COMPRESSED_CODINGS = [coding for coding in ENCODERS if coding]


def decode_in_chunks(decoder, encoded, chunk_size):
    return b"".join(decoder.feed(bytes(chunk)) for chunk in batched(encoded, chunk_size, strict=False))


def build_zstd_frame(window_log):
    """Return a frame that contains `x` and declares a window of `2**window_log` bytes."""
    return b"\x28\xb5\x2f\xfd\x00" + bytes([(window_log - 10) << 3]) + b"\x09\x00\x00x"


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(ENCODERS)), st.binary(max_size=300), st.integers(1, 40))
def test_feed_output_is_independent_of_chunk_size(coding, body, chunk_size):
    encoded = ENCODERS[coding](body * 9)
    assert decode_in_chunks(ContentDecoder(coding, 10_000), encoded, chunk_size) == body * 9


@pytest.mark.parametrize("coding", COMPRESSED_CODINGS)
def test_feed_enforces_exact_size_limit(coding):
    body = b"x" * (3 * MIB)
    assert ContentDecoder(coding, len(body)).feed(ENCODERS[coding](body)) == body
    with pytest.raises(DecodedSizeError):
        ContentDecoder(coding, len(body) - 1).feed(ENCODERS[coding](body))


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_feed_decodes_concatenated_frames(coding):
    assert ContentDecoder(coding, 100).feed(ENCODERS[coding](b"one ") + ENCODERS[coding](b"two")) == b"one two"


@pytest.mark.parametrize("chunk_size", [1, 7, 20_000, MIB])
def test_feed_decodes_zstd_frames_that_cross_chunk_boundaries(chunk_size):
    contents = [b"first", b"", b"x" * MIB, random.Random(0).randbytes(40_000), b"y" * (2 * MIB + 1), b"last"]
    skippable_frame = b"\x50\x2a\x4d\x18\x02\x00\x00\x00ab"
    encoded = skippable_frame.join(map(zstd.compress, contents))
    assert decode_in_chunks(ContentDecoder("zstd", 4 * MIB), encoded, chunk_size) == b"".join(contents)


def test_feed_uses_bounded_memory_when_zstd_output_exceeds_limit():
    encoded = zstd.compress(bytes(64 * MIB))
    tracemalloc.start()
    try:
        with pytest.raises(DecodedSizeError):
            ContentDecoder("zstd", 100).feed(encoded)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * MIB


@pytest.mark.parametrize("window_log", [28, 30])
@pytest.mark.parametrize("preceding_frame", [b"", build_zstd_frame(10)], ids=["first frame", "second frame"])
def test_feed_rejects_zstd_window_above_128_mib(preceding_frame, window_log):
    assert ContentDecoder("zstd", 100).feed(build_zstd_frame(27)) == b"x"
    with pytest.raises(DecodedSizeError):
        ContentDecoder("zstd", 100).feed(preceding_frame + build_zstd_frame(window_log))


@pytest.mark.parametrize("coding", [*COMPRESSED_CODINGS, "compress"])
def test_feed_rejects_corrupt_data_and_unknown_coding(coding):
    with pytest.raises(ContentDecodingError):
        ContentDecoder(coding, 10_000).feed(b"\xff" * 40)


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_decoder_limits_frame_count(coding, monkeypatch):
    monkeypatch.setattr("agenttrace.utils.content_encoding._MAX_FRAME_COUNT", 50)
    frame = ENCODERS[coding](b"x")
    assert ContentDecoder(coding, MIB).feed(frame * 50) == b"x" * 50
    with pytest.raises(DecodedSizeError, match="more than 50 compressed frames"):
        ContentDecoder(coding, MIB).feed(frame * 51)
