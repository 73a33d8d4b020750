"""Configures the `agenttrace` logger, under which each module logs with `logging.getLogger(__name__)`.

AgentTrace often runs inside its user's process, so records never propagate to the root logger. They go to stderr,
unless `redirect_logs` is active. INFO and above are messages for the user; DEBUG is for `--verbose`.

Log only ids, counts, names and masked text. Report an unexpected exception with `log_internal_error`, never with
`exc_info` or `logger.exception`: an exception's message may quote a request.
"""

import logging
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from agenttrace.utils.stderr import STDERR

_MAX_STACK_FRAMES = 30


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno == logging.DEBUG:
            timestamp = logging.Formatter().formatTime(record)
            message = f"DEBUG {timestamp} {record.name.removeprefix('agenttrace.')}: {message}"
        if stack_frames := getattr(record, "stack_frames", None):
            message += f"\n{stack_frames}"
        STDERR.write_line(f"agenttrace: {message}")


class _DispatchingHandler(logging.Handler):
    """Passes each record to the handler of the current context. In verbose mode, stderr gets every record."""

    def handle(self, record: logging.LogRecord) -> bool:
        handler = _current_handler.get()
        if handler is STDERR_HANDLER or is_verbose():
            STDERR_HANDLER.handle(record)
        if handler is not STDERR_HANDLER and record.levelno > logging.DEBUG:
            handler.handle(record)
        return True


class MessageCollector(logging.Handler):
    """Appends the text of each record to `messages`."""

    def __init__(self, messages: list[str]) -> None:
        super().__init__()
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append(record.getMessage())


STDERR_HANDLER: logging.Handler = _StderrHandler()

_current_handler = ContextVar("log_handler", default=STDERR_HANDLER)
_dispatching_handler = _DispatchingHandler()
_package_logger = logging.getLogger("agenttrace")


def configure_logging() -> None:
    """Set up the `agenttrace` logger. Every entry point calls this; repeated calls have no further effect."""
    _package_logger.addHandler(_dispatching_handler)
    _package_logger.propagate = False
    if _package_logger.level == logging.NOTSET:
        _package_logger.setLevel(logging.INFO)


def is_verbose() -> bool:
    return _package_logger.isEnabledFor(logging.DEBUG)


@contextmanager
def enable_verbose_logging() -> Iterator[None]:
    previous_level = _package_logger.level
    _package_logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _package_logger.setLevel(previous_level)


def redirect_logs(handler: logging.Handler) -> AbstractContextManager[object]:
    """Return a context manager that sends the current context's records of level INFO and above to `handler`.

    Several proxies can run in one process, each with its own handler. A thread inherits the redirection only if it is
    created with `context=contextvars.copy_context()`.
    """
    return _current_handler.set(handler)


def log_internal_error(logger: logging.Logger, error: BaseException, message: str, *args: object) -> None:
    """Log `message % args` at level ERROR, with the type and stack frames of `error` but not its message."""
    logger.error(message, *args, extra={"stack_frames": format_stack_frames(error)}, stacklevel=2)


def format_stack_frames(error: BaseException) -> str:
    """Return the type and innermost stack frames of `error` and its causes, without messages, source or locals."""
    lines: list[str] = []
    chain: list[BaseException] = []
    current: BaseException | None = error
    while current is not None and current not in chain:
        lines.append(f"  {'Caused by ' if chain else ''}{type(current).__qualname__} (most recent call last):")
        for frame, line_number in list(traceback.walk_tb(current.__traceback__))[-_MAX_STACK_FRAMES:]:
            lines.append(f'    File "{frame.f_code.co_filename}", line {line_number}, in {frame.f_code.co_qualname}')
        chain.append(current)
        current = current.__cause__ or (None if current.__suppress_context__ else current.__context__)
    return "\n".join(lines)
