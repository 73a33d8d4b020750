"""Atomic file creation."""

import os
import stat

import pytest

from agenttrace.utils.files import create_atomically, write_atomically


@pytest.fixture
def path(tmp_path):
    previous_umask = os.umask(0o022)
    yield tmp_path / "file"
    os.umask(previous_umask)


@pytest.mark.parametrize(("overwrite", "expected"), [(True, b"second"), (False, b"first")])
def test_write_atomically_replaces_existing_file_only_with_overwrite(path, overwrite, expected):
    write_atomically(path, b"first", overwrite=overwrite)
    write_atomically(path, b"second", overwrite=overwrite, fsync=True)
    assert path.read_bytes() == expected
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("options", "expected_mode"), [({}, 0o644), ({"mode": 0o600}, 0o600)])
def test_create_atomically_applies_mode_before_content_is_written(path, options, expected_mode):
    with create_atomically(path, **options) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == expected_mode
        assert not path.exists()
    assert stat.S_IMODE(path.stat().st_mode) == expected_mode


def test_create_atomically_keeps_previous_file_when_block_raises(path):
    path.write_bytes(b"previous")
    with pytest.raises(KeyError), create_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"partial")
        raise KeyError
    assert path.read_bytes() == b"previous"
    assert list(path.parent.iterdir()) == [path]
