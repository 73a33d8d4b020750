"""The listening socket, event loop and file descriptor limit that a transport needs."""

import asyncio
import contextlib
import socket
import sys
lazy import resource

lazy import uvloop

from agenttrace.errors import AgentTraceError

LISTEN_BACKLOG = 4096
_MAX_OPEN_FILES = 65536


def create_listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        message = f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host."
        raise AgentTraceError(message) from None


def create_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def raise_file_limit() -> None:
    """Raise the soft limit on open files, which is usually 1,024, because each stream uses two sockets.

    Child processes that start later inherit the new limit.
    """
    if sys.platform == "win32":
        return
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    new_limit = _MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, _MAX_OPEN_FILES)
    if 0 <= soft_limit < new_limit:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
