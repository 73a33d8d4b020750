"""Finds the proxy that a tool runs under, even if the tool's environment has been cleared.

A launched proxy sets two environment variables, and keeps a lock on a marker file named after its PID. A tool checks
its own environment and then each ancestor process: first its marker files, then its initial environment.
"""

import contextlib
import functools
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple
lazy import fcntl
lazy import subprocess

from agenttrace.tool_sdk.diagnostics import log_warning

URL_VARIABLE = "AGENTTRACE_URL"
REPLAYING_VARIABLE = "AGENTTRACE_REPLAYING"

_MARKER_DIRECTORY_TEMPLATE = "/tmp/agenttrace-{user_id}"
"""Independent of TMPDIR, which is cleared with the rest of the environment."""
_VARIABLE_PATTERN = re.compile(rf"(?:^|[\0 ])({URL_VARIABLE}|{REPLAYING_VARIABLE})=([^\0\s]*)")
_MAX_ANCESTORS = 64


class ProxyInfo(NamedTuple):
    url: str
    is_replaying: bool
    """If true, a tool may run only if the proxy allows it."""

    @property
    def variables(self) -> dict[str, str]:
        return {URL_VARIABLE: self.url, REPLAYING_VARIABLE: "1" if self.is_replaying else ""}


@contextlib.contextmanager
def advertise_proxy(url: str, is_replaying: bool) -> Iterator[dict[str, str]]:
    """Make the proxy at `url` discoverable by descendant processes, and yield the environment variables to set."""
    proxy_info = ProxyInfo(url, is_replaying)
    with contextlib.ExitStack() as cleanup:
        try:
            _create_marker(proxy_info, cleanup)
        except OSError as error:
            log_warning(
                f"cannot create a marker file in {_get_marker_directory()} ({error.strerror}), "
                f"so only tools that inherit {URL_VARIABLE} are recorded."
            )
        yield proxy_info.variables


def find_proxy_in_environment(environ: Mapping[str, str] = os.environ) -> ProxyInfo | None:
    url = environ.get(URL_VARIABLE)
    return ProxyInfo(url, environ.get(REPLAYING_VARIABLE, "") not in ("", "0")) if url else None


def find_proxy_in_ancestors() -> ProxyInfo | None:
    """Return the proxy of the nearest ancestor process that has one, or None."""
    if os.name != "posix":
        return None
    marker_names = _list_markers()
    for pid, inherited_proxy in _list_ancestors():
        advertised_proxies = (_read_marker(name) for name in marker_names if name.startswith(f"{pid}-"))
        if proxy_info := next(filter(None, advertised_proxies), inherited_proxy):
            return proxy_info
    return None


def _get_marker_directory() -> str:
    return _MARKER_DIRECTORY_TEMPLATE.format(user_id=os.getuid())


def _is_private_directory(path: str) -> bool:
    status = os.lstat(path)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def _create_marker(proxy_info: ProxyInfo, cleanup: contextlib.ExitStack) -> None:
    """Write a marker file, which stays locked until `cleanup` closes and removes it."""
    if os.name != "posix":
        return
    directory = _get_marker_directory()
    os.makedirs(directory, 0o700, exist_ok=True)
    if not _is_private_directory(directory):
        raise PermissionError(0, "it is not private to this user")
    path = f"{directory}/{os.getpid()}-{time.time_ns()}"
    file = cleanup.enter_context(open(path, "x", encoding="utf-8"))  # noqa: SIM115
    cleanup.callback(_remove_marker, path)
    # The kernel releases the lock if this process is killed, so an unlocked marker is known to be stale.
    fcntl.flock(file, fcntl.LOCK_EX)
    file.write("".join(f"{name}={value}\0" for name, value in proxy_info.variables.items()))
    file.flush()


def _list_markers() -> list[str]:
    """Return the names of the marker files. Those of one process are newest first, because launches can be nested."""
    directory = _get_marker_directory()
    try:
        return sorted(os.listdir(directory), reverse=True) if _is_private_directory(directory) else []
    except OSError:
        return []


def _read_marker(name: str) -> ProxyInfo | None:
    """Return the proxy in a marker file, or None if the marker is stale or unreadable."""
    with contextlib.suppress(OSError), open(f"{_get_marker_directory()}/{name}", "rb") as file:
        try:
            # The probe is a shared lock, so that concurrent readers do not mistake each other for the owner.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _parse_proxy_variables(file.read())
    return None


def _remove_marker(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _parse_proxy_variables(environment: bytes) -> ProxyInfo | None:
    """Return the proxy in a list of `NAME=value` entries that are separated by NUL or space, or None."""
    return find_proxy_in_environment(dict(_VARIABLE_PATTERN.findall(environment.decode(errors="replace"))))


@functools.cache
def _list_ancestors() -> list[tuple[int, ProxyInfo | None]]:
    """Return each ancestor's PID, nearest first, with the proxy in its initial environment if this user owns it."""
    read_process = _read_process_from_procfs if os.path.exists("/proc/self/stat") else _read_process_from_ps
    ancestors: list[tuple[int, ProxyInfo | None]] = []
    pid = os.getppid()
    with contextlib.suppress(OSError, ValueError):
        while pid and len(ancestors) < _MAX_ANCESTORS:
            ancestors.append((pid, None))  # Its marker is usable even if the process cannot be inspected.
            parent_pid, user_id, environment = read_process(pid)
            if user_id == os.getuid():
                ancestors[-1] = pid, _parse_proxy_variables(environment)
            pid = parent_pid
    return ancestors


def _read_process_from_procfs(pid: int) -> tuple[int, int, bytes]:
    """Return the parent PID, user ID and initial environment of a process. An unreadable environment is empty."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        parent_pid = int(file.read().rpartition(b")")[2].split()[1])
        user_id = os.fstat(file.fileno()).st_uid
    with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        return parent_pid, user_id, file.read()
    return parent_pid, user_id, b""


def _read_process_from_ps(pid: int) -> tuple[int, int, bytes]:
    """Return the same as `_read_process_from_procfs`, on macOS. `ps e` prints the environment after the command."""

    def run_ps(flags: str) -> bytes:
        arguments = ["/bin/ps", flags, "-o", "ppid=", "-o", "uid=", "-o", "command=", "-p", str(pid)]
        return subprocess.run(arguments, capture_output=True, stdin=subprocess.DEVNULL).stdout.strip()

    parent_pid, user_id, command = run_ps("ww").split(None, 2)
    return int(parent_pid), int(user_id), run_ps("eww").partition(command)[2]
