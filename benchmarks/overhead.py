"""Measures CPU time, added latency, memory and disk usage per call, for AgentTrace and other proxies. Linux only.

    .ci/offline python -m benchmarks.overhead [--peers DIR] [--runs 3] [--store DIR] [PROXY...]

The proxy runs on one CPU, and the provider and the clients on another. CPU time is read once the proxy is idle, so
it includes background work. Under `.ci/postgres`, a PostgreSQL store is measured too, excluding the server's CPU
time and disk usage.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiohttp import web

from benchmarks.support.mock_provider import HANDLER_HEADER, AsyncMockProvider, StreamHandler, build_json_response
from benchmarks.support.processes import (
    CLIENT_COUNT,
    SERVE_COMMAND,
    is_listening,
    read_cpu_seconds_when_idle,
    read_resident_mb,
    run_pinned_process,
    wait_until_listening,
)
from benchmarks.support.traffic import build_tool_messages, encode_chat_request, encode_message, generate_text
from tests.support import postgres
from tests.support.harness import build_completion
from tests.support.provider_payloads import encode_compact_json
from tests.support.workspace import API_KEY, MITM_SCRIPT_PATH, find_free_port

CALL_COUNTS = {"small": 2400, "agent": 1280, "stream": 320}
"""The number of measured calls in each workload."""

_AGENT_STEP_COUNT = 40
_STARTUP_RUN_COUNT = 5
_STARTUP_TIMEOUT_SECONDS = 20
_SHORT_SYSTEM_MESSAGE = encode_message(generate_text(600), "system")
_LONG_SYSTEM_MESSAGE = encode_message(generate_text(30_000), "system")
_BASELINES_DIRECTORY = Path(__file__).parent / "baselines"
_MITMDUMP_COMMAND = "mitmdump -q --listen-host 127.0.0.1 -p {port} --mode reverse:{url} --set confdir=mitm"

PROXY_COMMANDS = {
    "agenttrace": SERVE_COMMAND,
    "agenttrace, limits on": f"{SERVE_COMMAND} --max-cost 1000 --stop-loops",
    "claude-tap": "{peers}/claude-tap/bin/claude-tap --tap-client kimi --tap-proxy-mode reverse --tap-no-launch "
    "--tap-no-live --tap-no-open --tap-host 127.0.0.1 --tap-port {port} --tap-target {url}",
    "aiohttp, relaying only": f"{sys.executable} {_BASELINES_DIRECTORY}/aiohttp_relay.py {{port}} {{url}}",
    "agenttrace in mitmdump": f"{_MITMDUMP_COMMAND} -s {MITM_SCRIPT_PATH} --set agenttrace_data=data",
    "mitmdump, relaying only": f"{_MITMDUMP_COMMAND} -s {_BASELINES_DIRECTORY}/mitmdump_addon.py",
}
if postgres.SERVER_URL:
    PROXY_COMMANDS["agenttrace on PostgreSQL"] = (
        f"env AGENTTRACE_SECRET_KEY={postgres.SECRET_KEY} {SERVE_COMMAND} --data {postgres.SERVER_URL}"
    )


class Overhead(NamedTuple):
    cpu_ms_per_call: float
    added_latency_ms: float
    memory_mb: float
    disk_kb_per_call: float


class WorkloadClient:
    """Sends the requests of one workload to `base_url`."""

    def __init__(self, session: aiohttp.ClientSession, base_url: str, workload: str) -> None:
        self._session = session
        self._url = f"{base_url}/v1/chat/completions"
        self._workload = workload
        self._headers = {
            "authorization": f"Bearer {API_KEY}",
            "content-type": "application/json",
            HANDLER_HEADER: workload,
        }

    async def send_concurrently(self, call_count: int, client_count: int) -> None:
        await asyncio.gather(*(self._send_sequentially(call_count // client_count) for _ in range(client_count)))

    async def measure_median_latency_ms(self) -> float:
        return statistics.median(await self._send_sequentially(10 if self._workload == "stream" else 400)) * 1000

    async def _send_sequentially(self, call_count: int) -> list[float]:
        """Return the latency of each call, in seconds."""
        is_agent = self._workload == "agent"
        system_message = _LONG_SYSTEM_MESSAGE if is_agent else _SHORT_SYSTEM_MESSAGE
        history: list[bytes] = []
        latencies = []
        for index in range(call_count):
            if not is_agent or index % _AGENT_STEP_COUNT == 0:
                history = [system_message, encode_message(generate_text(200))]
            body = encode_chat_request(history, stream=self._workload == "stream")
            start_time = time.monotonic()
            request = self._session.post(self._url, data=body, headers=self._headers, raise_for_status=True)
            async with request as response:
                response_body = await response.read()
            latencies.append(time.monotonic() - start_time)
            if is_agent:
                history += build_tool_messages(response_body, 4000)
        return latencies


def register_workload_handlers(provider: AsyncMockProvider) -> None:
    """Add the handlers for `small` and `stream`. The `agent` workload uses the default handler."""

    async def send_answer(request: web.BaseRequest) -> web.StreamResponse:
        return build_json_response(encode_compact_json(build_completion(f"Answer {provider.request_count}.")))

    provider.handlers["small"] = send_answer
    provider.handlers["stream"] = StreamHandler(100, interval_seconds=0.001)


async def measure_overhead(
    session: aiohttp.ClientSession,
    provider: AsyncMockProvider,
    command_template: str,
    workload: str,
    peers_directory: Path,
    cpu_index: int,
) -> Overhead:
    port = find_free_port()
    command = command_template.format(port=port, url=provider.url, peers=peers_directory)
    client = WorkloadClient(session, f"http://127.0.0.1:{port}", workload)
    call_count = CALL_COUNTS[workload]
    with tempfile.TemporaryDirectory() as directory:
        if command.startswith("mitmdump"):
            config = {"upstreams": {"default": {"url": provider.url, "priced_as": "https://api.openai.com"}}}
            Path(directory, "agenttrace.yaml").write_text(json.dumps(config))
        async with run_pinned_process(command, directory, cpu_index) as process:
            await wait_until_listening(port, command)
            await read_cpu_seconds_when_idle(process.pid)
            initial_request_count = provider.request_count
            await client.send_concurrently(call_count // 8, 4)  # Warm-up.
            await read_cpu_seconds_when_idle(process.pid)
            proxied_latency_ms = await client.measure_median_latency_ms()
            initial_cpu_seconds = await read_cpu_seconds_when_idle(process.pid)
            await client.send_concurrently(call_count, CLIENT_COUNT)
            cpu_seconds = await read_cpu_seconds_when_idle(process.pid) - initial_cpu_seconds
            memory_mb = read_resident_mb(process.pid)
        disk_bytes = sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())
    proxied_call_count = provider.request_count - initial_request_count
    direct_latency_ms = await WorkloadClient(session, provider.url, workload).measure_median_latency_ms()
    return Overhead(
        cpu_ms_per_call=cpu_seconds / call_count * 1000,
        added_latency_ms=proxied_latency_ms - direct_latency_ms,
        memory_mb=memory_mb,
        disk_kb_per_call=disk_bytes / proxied_call_count / 1000,
    )


type ReadinessCheck = Callable[[subprocess.Popen[bytes], Path], bool]


async def measure_startup_ms(command: str, is_ready: ReadinessCheck, cpu_index: int) -> float:
    """Run `command` in an empty directory, and return the time until `is_ready(process, directory)`."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.monotonic()
        async with run_pinned_process(command, directory, cpu_index) as process:
            while not is_ready(process, Path(directory)):
                if time.monotonic() > start_time + _STARTUP_TIMEOUT_SECONDS:
                    raise TimeoutError(f"`{command}` did not start within {_STARTUP_TIMEOUT_SECONDS} s.")
                await asyncio.sleep(0.002)
            return (time.monotonic() - start_time) * 1000


async def print_startup_times(peers_directory: Path, cpu_index: int) -> None:
    port = find_free_port()
    cases: list[tuple[str, str, ReadinessCheck]] = [
        ("`agenttrace --help` exits", "agenttrace --help", lambda process, _: process.poll() is not None),
        ("`agenttrace run` starts its command", "agenttrace run -- touch up", lambda _, cwd: (cwd / "up").exists()),
        ("`agenttrace serve` listens", SERVE_COMMAND, lambda *_: is_listening(port)),
        ("claude-tap listens", PROXY_COMMANDS["claude-tap"], lambda *_: is_listening(port)),
    ]
    for label, command_template, is_ready in cases:
        command = command_template.format(port=port, url="http://127.0.0.1:9", peers=peers_directory)
        durations = [await measure_startup_ms(command, is_ready, cpu_index) for _ in range(_STARTUP_RUN_COUNT)]
        print(f"{label} after {statistics.median(durations):.0f} ms")


async def compare_proxies(options: argparse.Namespace) -> None:
    cpu_indexes = os.sched_getaffinity(0)
    proxy_cpu = max(cpu_indexes)
    os.sched_setaffinity(0, [min(cpu_indexes)])
    if not options.proxies:
        await print_startup_times(options.peers, proxy_cpu)
    commands = {name: PROXY_COMMANDS[name] for name in options.proxies or PROXY_COMMANDS}
    if options.store:
        commands[f"agenttrace on {options.store.name}"] = f"{SERVE_COMMAND} --data {options.store}"
    results: dict[tuple[str, str], list[Overhead]] = {
        (name, workload): [] for name in commands for workload in CALL_COUNTS
    }
    async with AsyncMockProvider() as provider, aiohttp.ClientSession() as session:
        register_workload_handlers(provider)
        for _ in range(options.runs):
            for (name, workload), runs in results.items():
                overhead = await measure_overhead(session, provider, commands[name], workload, options.peers, proxy_cpu)
                runs.append(overhead)
    print("| Proxy | Workload | CPU, ms per call | Added latency, ms | Memory, MB | Disk, KB per call |")
    print("|---" * 6 + "|")
    for (name, workload), runs in results.items():
        cpu_ms, latency_ms, memory_mb, disk_kb = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {workload} | {cpu_ms:.2f} | {latency_ms:.2f} | {memory_mb:.0f} | {disk_kb:.1f} |")


def parse_absolute_path(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("proxies", nargs="*", metavar="PROXY", help=f"any of: {'; '.join(PROXY_COMMANDS)}")
    parser.add_argument(
        "--peers", type=parse_absolute_path, default=".venv-peers", help="contains <name>/bin/<name> for other proxies"
    )
    parser.add_argument(
        "--store", type=parse_absolute_path, help="also measure recording into this existing data directory"
    )
    parser.add_argument("--runs", type=int, default=3, help="the number of runs, of which the median is reported")
    asyncio.run(compare_proxies(parser.parse_args()))


if __name__ == "__main__":
    main()
