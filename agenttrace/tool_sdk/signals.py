"""Signal forwarding and exit statuses for `run` and `mcp`, which both wrap another program."""

import signal

from agenttrace.tool_sdk.diagnostics import log_warning

FORWARDED_SIGNALS: list[int] = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
    if hasattr(signal, name)
]


def report_exec_failure(program: str, error: OSError) -> int:
    """Log that `program` could not be executed, and return the exit status that a shell uses for `error`."""
    log_warning(f"cannot run {program}: {error.strerror}.")
    return 127 if isinstance(error, FileNotFoundError) else 126
