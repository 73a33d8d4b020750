"""The process and stream handling of `agenttrace mcp`: the server is a child process, and the client is on stdio."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from agenttrace.tool_sdk.signals import FORWARDED_SIGNALS, report_exec_failure

_stdout_lock = threading.Lock()


def iter_client_lines() -> Iterator[bytes]:
    with contextlib.suppress(OSError), open(0, "rb", closefd=False) as stdin:
        yield from stdin


def write_to_client(line: bytes) -> None:
    with _stdout_lock, open(1, "wb", closefd=False) as stdout:
        stdout.write(line)


def exec_server(command: list[str]) -> NoReturn:
    """Replace this process with `command`."""
    try:
        if os.name != "posix":
            sys.exit(subprocess.call(command))
        # Python ignores these signals, and the server would inherit that disposition.
        for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(signal_number, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(report_exec_failure(command[0], error))


class McpServerProcess:
    """A server that may never be started. Construct it on the main thread, because it installs signal handlers."""

    def __init__(self, command: list[str], on_line: Callable[[bytes], None]) -> None:
        self._command = command
        self._on_line = on_line
        self._process: subprocess.Popen[bytes] | None = None
        self._finished = threading.Event()
        for signal_number in FORWARDED_SIGNALS:
            if signal.getsignal(signal_number) is not signal.SIG_IGN:
                signal.signal(signal_number, self._forward_signal)

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, close_fds=False)
        threading.Thread(target=self._read_output, args=[self._process], daemon=True).start()

    def send_line(self, line: bytes) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):  # The server has exited, which `wait` reports.
                self._process.stdin.write(line)
                self._process.stdin.flush()

    def close_stdin(self) -> None:
        """Signal the end of input. If the server was never started, this makes `wait` return."""
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()
        else:
            self._finished.set()

    def wait(self) -> int:
        """Wait until all output has been handled, and return the exit status, which is negative for a signal."""
        # Poll, because a blocking wait would not wake for a signal delivered to another thread.
        while not self._finished.wait(0.2):
            pass
        return self._process.returncode if self._process else 0

    def _read_output(self, process: subprocess.Popen[bytes]) -> None:
        try:
            # If the client stops reading, closing the pipe propagates the broken pipe to the server.
            with contextlib.suppress(OSError), process.stdout or contextlib.nullcontext(()) as lines:
                for line in lines:
                    self._on_line(line)
        finally:
            process.wait()
            self._finished.set()

    def _forward_signal(self, signal_number: int, frame: object) -> None:
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal_number)
        else:
            exit_with_status(-signal_number)


def exit_with_status(status: int) -> NoReturn:
    """Exit with `status`, or by the signal `-status` if it is negative.

    Interpreter shutdown is skipped, because a thread may still be reading stdin.
    """
    if status < 0:
        with contextlib.suppress(OSError):  # The handler of SIGKILL cannot be set.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)
