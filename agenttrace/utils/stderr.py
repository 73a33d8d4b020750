"""Writes terminal-safe lines to stderr, either directly or from a background thread."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO
lazy import tempfile

from agenttrace.utils.formatting import escape_control_characters

_MAX_QUEUED_LINES = 10_000
_BATCH_SECONDS = 0.05
_CLOSE_TIMEOUT_SECONDS = 2
_MAX_DEFERRED_MEMORY_BYTES = 1024 * 1024


class StderrWriter:
    """Thread-safe. Writes block like `print`, except while a `non_blocking` context is active."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._context_count = 0
        self._background: _BackgroundWriter | None = None
        self._deferral: _Deferral | None = None

    def write_line(self, line: str) -> None:
        if (deferral := self._deferral) and deferral.defer_line(line):
            return
        if background := self._background:
            background.put(line)
        else:
            _write_lines([line])

    @contextmanager
    def defer_when(self, condition: Callable[[], bool]) -> Iterator[None]:
        """Defer a line for which `condition` is true, and all later lines, until the end of the block."""
        with tempfile.SpooledTemporaryFile(
            _MAX_DEFERRED_MEMORY_BYTES, "w+", encoding="utf-8", errors="replace"
        ) as file:
            deferral = self._deferral = _Deferral(condition, file)
            try:
                yield
            finally:
                self._deferral = None
                deferral.flush()

    @contextmanager
    def non_blocking(self) -> Iterator[None]:
        """Queue all lines for a background thread, so that a full pipe cannot block the callers.

        If the pipe stays full, the oldest lines are dropped. Contexts may overlap; the last to exit flushes.
        """
        with self._lock:
            self._context_count += 1
            background = self._background = self._background or _BackgroundWriter()
        try:
            yield
        finally:
            with self._lock:
                self._context_count -= 1
                if not self._context_count:
                    self._background = None
                    background.close()


class _Deferral:
    def __init__(self, condition: Callable[[], bool], file: IO[str]) -> None:
        self._condition = condition
        self._file = file
        self._lock = threading.Lock()
        self._is_flushed = False

    def defer_line(self, line: str) -> bool:
        """Return False if the caller must write `line` now."""
        with self._lock, suppress(OSError):
            if not self._is_flushed and (self._file.tell() or self._condition()):
                self._file.write(line + "\n")
                return True
        return False

    def flush(self) -> None:
        with self._lock:
            self._is_flushed = True
        self._file.seek(0)
        while lines := self._file.readlines(_MAX_DEFERRED_MEMORY_BYTES):
            _write_lines(line.removesuffix("\n") for line in lines)


class _BackgroundWriter:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_MAX_QUEUED_LINES)
        self._wakeup_event = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="agenttrace-stderr", daemon=True)
        self._thread.start()

    def put(self, line: str) -> None:
        self._lines.append(line)
        if not self._wakeup_event.is_set():
            self._wakeup_event.set()

    def close(self) -> None:
        self._is_closed = True
        self._wakeup_event.set()
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _run(self) -> None:
        while self._lines or not self._is_closed:
            self._wakeup_event.wait()
            if not self._is_closed:
                time.sleep(_BATCH_SECONDS)
                self._wakeup_event.clear()
            _write_lines([self._lines.popleft() for _ in range(len(self._lines))])
            if self._is_closed:
                self._wakeup_event.set()


def _write_lines(lines: Iterable[str]) -> None:
    # A closed or missing stream must not interrupt the caller.
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(escape_control_characters("".join([line + "\n" for line in lines])))
        sys.stderr.flush()


STDERR = StderrWriter()
