"""The fixture of every trial: a mock provider, proxy processes, an HTTP client, and a count of failed checks."""

import asyncio
import json
import os
import re
import resource
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import aiohttp

from benchmarks.support.mock_provider import HANDLER_HEADER, AsyncMockProvider, Handler
from benchmarks.support.processes import poll_until
from benchmarks.support.traffic import build_small_request
from tests.support.workspace import API_KEY, ProxyProcess, Workspace

MIB = 2**20

_MAX_MEMORY_MB = {"relay": 200, "mitm": 250}
"""The memory budget under load. mitmproxy uses about 40 MB more before the first call."""
_ROW_TIMEOUT_SECONDS = 300


class RequestResult(NamedTuple):
    status: int | None
    call_id: str | None
    body: bytes | None
    """None if the response was interrupted."""


class FaultHarness:
    def __init__(
        self, directory: str, transport: str, provider: AsyncMockProvider, client: aiohttp.ClientSession
    ) -> None:
        self.provider = provider
        self.workspace = Workspace(directory, provider)
        self.max_memory_mb = _MAX_MEMORY_MB[transport]
        self.failed_check_count = 0
        self.proxies: list[ProxyProcess] = []
        self._transport = transport
        self._client = client

    @property
    def proxy(self) -> ProxyProcess:
        """The most recently started proxy, which the other methods use by default."""
        return self.proxies[-1]

    def report_check(self, passed: object, description: str) -> None:
        print(f"  {'ok    ' if passed else 'FAILED'} {description}", flush=True)
        if not passed:
            self.failed_check_count += 1

    def spawn_proxy(self, output: IO[str] | int) -> subprocess.Popen[Any]:
        return self.workspace.spawn_proxy(self._transport, output, env={"PYTHONPATH": str(Path(__file__).parents[2])})

    def start_proxy(self, max_memory_bytes: int | None = None) -> None:
        """Spawn a proxy, and block until it listens."""
        log_path = self.workspace.directory / f"proxy-{len(self.proxies)}.log"
        with log_path.open("w") as output:
            process = self.spawn_proxy(output)
        try:
            if max_memory_bytes:
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))
            self.proxies.append(ProxyProcess(self._transport, process, log_path))
        except BaseException:
            process.kill()
            raise

    async def stop_proxy(self, proxy: ProxyProcess | None = None) -> int:
        """Send SIGTERM, and return the exit status."""
        process = (proxy or self.proxy).process
        process.terminate()
        return await asyncio.to_thread(process.wait, 60)

    def kill_proxy(self, proxy: ProxyProcess | None = None) -> None:
        process = (proxy or self.proxy).process
        process.kill()
        process.wait()

    def read_memory_mb(self, status_field: str = "VmHWM") -> int:
        """Return the proxy's peak resident memory, or with `VmRSS` its current one, in units of 10^6 bytes."""
        status = Path(f"/proc/{self.proxy.process.pid}/status").read_text()
        return round(int(re.findall(rf"{status_field}:\s*(\d+)", status)[0]) * 1024 / 1e6)

    def read_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.proxy.process.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = map(int, fields[11:13])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

    def open_request(
        self,
        body: bytes,
        handler: Handler | None = None,
        headers: dict[str, str] | None = None,
        proxy: ProxyProcess | None = None,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """POST a chat request, which the provider answers with `handler`, and yield the unread response."""
        headers = {**(headers or {}), "authorization": f"Bearer {API_KEY}", "content-type": "application/json"}
        if handler:
            headers[HANDLER_HEADER] = str(id(handler))
            self.provider.handlers[headers[HANDLER_HEADER]] = handler
        return self._client.post(f"{(proxy or self.proxy).base_url}/chat/completions", data=body, headers=headers)

    async def send_request(
        self,
        body: bytes,
        handler: Handler | None = None,
        headers: dict[str, str] | None = None,
        proxy: ProxyProcess | None = None,
    ) -> RequestResult:
        status = call_id = None
        try:
            async with self.open_request(body, handler, headers, proxy) as response:
                status = response.status
                call_id = response.headers.get("x-agenttrace-call")
                return RequestResult(status, call_id, await response.read())
        except aiohttp.ClientError:
            return RequestResult(status, call_id, None)

    async def record_call(self, body: bytes | None = None) -> dict[str, Any]:
        """Send `body`, or a small request, and wait for its row."""
        result = await self.send_request(body or build_small_request())
        return await self.wait_for_call_row(result.call_id)

    async def fetch_health(self) -> dict[str, Any]:
        async with self._client.get(f"{self.proxy.url}/_agenttrace/health") as response:
            return dict(json.loads(await response.read()))

    async def wait_for_health(
        self, condition: Callable[[dict[str, Any]], object], timeout_seconds: float = 60
    ) -> dict[str, Any]:
        """Return the first health response that satisfies `condition`, or the last one after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while not condition(health := await self.fetch_health()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        return health

    async def wait_for_call_row(self, call_id: str | None) -> dict[str, Any]:
        """Return the row of a call once it has ended. On timeout, return a row whose `outcome` is None."""
        sql = "SELECT * FROM calls WHERE id = ? AND outcome <> 'pending'"
        rows = await poll_until(lambda: self.workspace.run_query(sql, call_id), _ROW_TIMEOUT_SECONDS)
        return rows[0] if rows else {"outcome": None, "error": ""}

    def query_scalar(self, sql: str, *parameters: object) -> Any:
        return next(iter(self.workspace.run_query(sql, *parameters)[0].values()))

    def count_successful_calls(self) -> int:
        return int(self.query_scalar("SELECT COUNT(*) FROM calls WHERE outcome = 'ok'"))


@asynccontextmanager
async def open_harness(directory: str, transport: str) -> AsyncIterator[FaultHarness]:
    """Yield a harness with a running provider, and kill its remaining proxies on exit."""
    connector = aiohttp.TCPConnector(limit=0)
    timeout = aiohttp.ClientTimeout(total=None)
    async with (
        AsyncMockProvider() as provider,
        aiohttp.ClientSession(connector=connector, timeout=timeout, auto_decompress=False) as client,
    ):
        harness = FaultHarness(directory, transport, provider, client)
        try:
            yield harness
        finally:
            for proxy in harness.proxies:
                harness.kill_proxy(proxy)
