"""Blob compression. `tests/golden/test_store.py` covers the blobs that the released version wrote."""

import random

import pytest

from agenttrace.storage.packing import DamagedContentError, pack, unpack

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.mark.parametrize("size", [0, 255, 256, 2047, 2048, 300_000])
def test_pack_round_trips_and_compresses_from_256_bytes(size):
    data = random.Random(size).randbytes(size).hex().encode()[:size]
    packed = pack(data)
    assert unpack(packed) == data
    assert (packed == data) == (size < 256)
    assert pack(data) == packed, "the reused compressor retained state"


def test_pack_round_trips_short_data_that_starts_with_zstd_magic():
    assert unpack(pack(ZSTD_MAGIC + b"text")) == ZSTD_MAGIC + b"text"


def test_unpack_rejects_truncated_frame():
    with pytest.raises(DamagedContentError):
        unpack(pack(b"text " * 1000)[:-1])
