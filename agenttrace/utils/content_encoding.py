"""Incremental decoding of HTTP content codings, in bounded memory."""

import itertools
import zlib
from collections.abc import Callable, Iterator
lazy from compression import zstd

lazy import brotli

_MAX_OUTPUT_CHUNK_BYTES = 1024 * 1024
_MAX_CODING_COUNT = 4
_MAX_ZSTD_WINDOW_LOG = 27  # 128 MiB, the default limit of the zstd command-line tool.
_MAX_FRAME_COUNT = 100_000  # Of zstd frames or gzip members. Each one needs a new decompressor, even if it is empty.
_INPUT_CHUNK_BYTES = 16 * 1024

type _Decompressor = Callable[[bytes], Iterator[bytes]]
"""Takes the next chunk of one stream, and yields its output in chunks of bounded size."""


class DecodedSizeError(Exception):
    """The decoded body, or the memory required to decode it, exceeds the limit, or the body has too many frames."""


class ContentDecodingError(Exception):
    """The body is corrupt, or its content coding is not supported."""


def _check_frame_count(frame_count: int) -> None:
    if frame_count > _MAX_FRAME_COUNT:
        raise DecodedSizeError(f"the body has more than {_MAX_FRAME_COUNT} compressed frames")


def _create_zlib_decompressor(coding: str) -> _Decompressor:
    stream = None
    frame_counts = itertools.count(1)

    def decompress(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        output = b""
        while data or len(output) == _MAX_OUTPUT_CHUNK_BYTES:
            if stream is None or stream.eof:
                if not data:
                    return
                _check_frame_count(next(frame_counts))
                # Some servers send `deflate` without the zlib header, whose first byte has 8 in its low four bits.
                window_bits = 31 if coding == "gzip" else 15 if data[0] & 0x0F == 8 else -15
                stream = zlib.decompressobj(window_bits)
            try:
                output = stream.decompress(data, _MAX_OUTPUT_CHUNK_BYTES)
            except zlib.error as error:
                raise ContentDecodingError(f"corrupt {coding} data") from error
            yield output
            data = stream.unused_data if stream.eof else stream.unconsumed_tail

    return decompress


def _create_brotli_decompressor() -> _Decompressor:
    stream = brotli.Decompressor()

    def decompress(data: bytes) -> Iterator[bytes]:
        try:
            while True:
                output = stream.process(data, output_buffer_limit=_MAX_OUTPUT_CHUNK_BYTES)
                if not output and stream.can_accept_more_data():
                    return
                yield output
                data = b""
        except brotli.error as error:
            raise ContentDecodingError("corrupt br data") from error

    return decompress


def _create_zstd_decompressor() -> _Decompressor:
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _MAX_ZSTD_WINDOW_LOG}
    frame = zstd.ZstdDecompressor(options=options)
    frame_counts = itertools.count(2)

    def decompress(data: bytes) -> Iterator[bytes]:
        nonlocal frame
        while data or not (frame.eof or frame.needs_input):
            if frame.eof:  # A `ZstdDecompressor` decodes only one frame.
                _check_frame_count(next(frame_counts))
                frame = zstd.ZstdDecompressor(options=options)
            try:
                output = frame.decompress(data, _MAX_OUTPUT_CHUNK_BYTES)
            except zstd.ZstdError as error:
                if "too much memory" in str(error):
                    raise DecodedSizeError("the zstd window is too large") from error
                raise ContentDecodingError("corrupt zstd data") from error
            yield output
            data = frame.unused_data if frame.eof else b""

    return decompress


_DECOMPRESSOR_FACTORIES: dict[str, Callable[[], _Decompressor]] = {
    "gzip": lambda: _create_zlib_decompressor("gzip"),
    "x-gzip": lambda: _create_zlib_decompressor("gzip"),
    "deflate": lambda: _create_zlib_decompressor("deflate"),
    "br": _create_brotli_decompressor,
    "zstd": _create_zstd_decompressor,
}
SUPPORTED_ENCODINGS = frozenset({"identity", *_DECOMPRESSOR_FACTORIES})


class ContentDecoder:
    """Decodes one body, given its `Content-Encoding` header, which may be empty. The constructor never raises."""

    def __init__(self, content_encoding: str, max_bytes: int) -> None:
        names = [name.strip() for name in content_encoding.lower().split(",")]
        codings = [name for name in reversed(names) if name not in ("", "identity")]
        self._is_supported = SUPPORTED_ENCODINGS.issuperset(codings) and len(codings) <= _MAX_CODING_COUNT
        self._decompressors = [_DECOMPRESSOR_FACTORIES[name]() for name in codings] if self._is_supported else []
        self._output_sizes = [0] * len(self._decompressors)
        self._max_bytes = max_bytes

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that `chunk` makes decodable. `max_bytes` limits the total output of each coding."""
        if not self._is_supported:
            raise ContentDecodingError("unknown content coding")
        for index, decompress in enumerate(self._decompressors):
            if not chunk:
                break
            outputs = []
            # `unused_data` copies the remaining input after each frame. Slicing keeps that linear in the frame count.
            slices = (chunk[start : start + _INPUT_CHUNK_BYTES] for start in range(0, len(chunk), _INPUT_CHUNK_BYTES))
            for output in itertools.chain.from_iterable(map(decompress, slices)):
                self._output_sizes[index] += len(output)
                if self._output_sizes[index] > self._max_bytes:
                    raise DecodedSizeError(f"the decoded body exceeds {self._max_bytes} bytes")
                outputs.append(output)
            chunk = b"".join(outputs)
        return chunk
