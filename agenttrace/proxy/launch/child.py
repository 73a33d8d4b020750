"""Runs the wrapped command transparently: it keeps the standard streams and the terminal, and receives signals."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from types import FrameType
lazy import termios

from agenttrace.proxy.sockets import raise_file_limit
from agenttrace.tool_sdk.signals import FORWARDED_SIGNALS, report_exec_failure
from agenttrace.utils.stderr import STDERR

_KEYBOARD_SIGNAL_NAMES = ("SIGINT", "SIGQUIT")


def run_child_process(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run `command`, and return its exit status as a shell would report it.

    The signal handlers stay installed afterwards, so that none of `FORWARDED_SIGNALS` interrupts saving the session.
    Once the command has put the terminal in raw mode, as a full-screen program does, messages wait until it exits.
    """
    shares_terminal = os.name == "posix" and os.isatty(2) and not _is_background_job()
    with STDERR.defer_when(_is_terminal_in_raw_mode) if shares_terminal else contextlib.nullcontext():
        return _run_with_signal_forwarding(command, environment)


def _run_with_signal_forwarding(command: Sequence[str], environment: Mapping[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    pending_signals = []

    def forward_signal(signal_number: int, frame: FrameType | None) -> None:
        if child is None:
            pending_signals.append(signal_number)
        # The terminal already signals the entire foreground group, and many agents quit on a second Ctrl-C.
        elif not (signal.Signals(signal_number).name in _KEYBOARD_SIGNAL_NAMES and _is_in_foreground()):
            child.send_signal(signal_number)

    for signal_number in FORWARDED_SIGNALS:
        # An ignored signal, as under nohup, must stay ignored until the child has inherited that disposition.
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, forward_signal)
    try:
        # The descriptors that this process opens are close-on-exec, so the child receives only the inherited ones.
        child = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        return report_exec_failure(command[0], error)
    for signal_number in FORWARDED_SIGNALS:
        signal.signal(signal_number, forward_signal)
    for signal_number in pending_signals:
        child.send_signal(signal_number)
    raise_file_limit()  # After the child has started, so that it keeps the original limit.
    while child.returncode is None:
        # With a timeout, `wait` polls. A blocking wait would not wake for a signal delivered to another thread.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(60)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def _is_terminal_in_raw_mode() -> bool:
    try:
        _, _, _, local_flags, *_ = termios.tcgetattr(2)
    except termios.error:
        return False
    return not local_flags & termios.ICANON


def _is_background_job() -> bool:
    """Return whether another process group controls the terminal on stderr. A shell's prompt uses raw mode too."""
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(2) != os.getpgrp()
    return False


def _is_in_foreground() -> bool:
    """Return whether this process is in the foreground process group of its controlling terminal."""
    if os.name == "nt":
        return True
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
