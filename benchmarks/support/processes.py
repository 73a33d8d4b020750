"""Runs a proxy pinned to one CPU, and reads its resource usage from /proc. Linux only."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

CLIENT_COUNT = 16
SERVE_COMMAND = "agenttrace serve --port {port} --upstream {url} --priced-as https://api.openai.com --data data"

_IDLE_INTERVAL_SECONDS = 0.4
_MAX_IDLE_CPU_SECONDS = 0.01


async def poll_until[T](condition: Callable[[], T], timeout_seconds: float = 60) -> T:
    """Poll `condition` and return its first truthy result, or its last result after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    return result


@asynccontextmanager
async def run_pinned_process(command: str, directory: str, cpu_index: int) -> AsyncIterator[subprocess.Popen[bytes]]:
    """Run `command` on one CPU, with `directory` as its working and home directory, and send it SIGTERM on exit."""
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": directory, "XDG_DATA_HOME": directory}
    process = subprocess.Popen(
        ["taskset", "-c", str(cpu_index), *command.split()],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield process
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait, 60)


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


async def wait_until_listening(port: int, command: str) -> None:
    if not await poll_until(lambda: is_listening(port)):
        raise TimeoutError(f"`{command}` is not listening on port {port}. Run it to see its output.")


async def read_cpu_seconds_when_idle(pid: int) -> float:
    """Wait until the process has finished its background work, and return its total CPU time."""
    current = _read_cpu_seconds(pid)
    while True:
        await asyncio.sleep(_IDLE_INTERVAL_SECONDS)
        previous, current = current, _read_cpu_seconds(pid)
        if current - previous <= _MAX_IDLE_CPU_SECONDS:
            return current


def read_resident_mb(pid: int) -> float:
    page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6


def _read_cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
