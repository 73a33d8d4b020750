"""Atomic file creation: other processes see the previous file or the complete new one, never a partial write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import fcntl


@contextmanager
def create_atomically(path: Path, *, mode: int = 0o666, overwrite: bool = True) -> Iterator[Path]:
    """Yield an empty temporary file in the directory of `path`, and move it to `path` unless the block raises.

    The file's permissions are `mode`, restricted by the umask. If `overwrite` is false and `path` exists when the
    block ends, the temporary file is discarded, so concurrent creators all end up with the first one's file.
    """
    temporary_path = path.with_name(f".agenttrace-{os.urandom(8).hex()}.tmp")
    temporary_path.touch(mode, exist_ok=False)
    try:
        yield temporary_path
        if overwrite:
            temporary_path.replace(path)
        else:
            with suppress(FileExistsError):
                _move_exclusively(temporary_path, path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _move_exclusively(source: Path, target: Path) -> None:
    """Make `source` appear at `target`, unless that exists. May raise FileExistsError, and may leave `source`."""
    try:
        target.hardlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # FAT, and many network and virtual machine shares, have no hard links.
        if os.name != "posix":
            source.rename(target)  # Windows never overwrites.
            return
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # Without locks either, only creators in the same instant can conflict.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not target.exists():
                source.rename(target)
        finally:
            os.close(descriptor)


def write_atomically(
    path: Path, data: bytes, *, mode: int = 0o666, overwrite: bool = True, fsync: bool = False
) -> None:
    """Write `data` to `path` through `create_atomically`. With `fsync`, the data is on disk before `path` appears."""
    with create_atomically(path, mode=mode, overwrite=overwrite) as temporary_path, temporary_path.open("wb") as file:
        file.write(data)
        if fsync:
            file.flush()
            os.fsync(file.fileno())
