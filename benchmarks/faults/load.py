"""Trials of high concurrency and sustained load."""

import asyncio
import base64
import random
import statistics
import time
from collections.abc import Callable

from aiohttp import web

from agenttrace.enums import CallOutcome
from agenttrace.storage.store import DATABASE_FILE
from benchmarks.faults.harness import MIB, FaultHarness
from benchmarks.faults.load_generator import LoadGenerator
from benchmarks.support.mock_provider import StreamHandler
from benchmarks.support.processes import poll_until
from benchmarks.support.traffic import build_small_request, encode_chat_request, encode_message, generate_text

_STREAM_COUNT = 1000
_SOAK_CALL_COUNT = 500_000
_MAX_WAL_MIB = 64
_MAX_DELAY_SECONDS = 0.2


async def check_concurrent_streams(harness: FaultHarness) -> None:
    """Relay 1,000 concurrent streams of 100 events each."""
    harness.start_proxy()
    stream_handler = StreamHandler(100, interval_seconds=0.1)
    all_connected = asyncio.Event()

    async def stream_when_all_connected(request: web.BaseRequest) -> web.StreamResponse:
        if harness.provider.active_request_count == _STREAM_COUNT:
            all_connected.set()
        await all_connected.wait()
        return await stream_handler(request)

    asyncio.get_running_loop().call_later(60, all_connected.set)
    requests = (harness.send_request(build_small_request(), stream_when_all_connected) for _ in range(_STREAM_COUNT))
    results = await asyncio.gather(*requests)
    intact_count = [result.body for result in results].count(stream_handler.build_body())
    await poll_until(lambda: harness.count_successful_calls() == _STREAM_COUNT)

    concurrent_count = harness.provider.peak_request_count
    stored_count = harness.count_successful_calls()
    peak_mb = harness.read_memory_mb()
    harness.report_check(concurrent_count == _STREAM_COUNT, f"{concurrent_count} streams were open concurrently")
    harness.report_check(intact_count == _STREAM_COUNT, f"{intact_count} streams arrived intact")
    harness.report_check(stored_count == _STREAM_COUNT, f"{stored_count} calls are stored")
    harness.report_check(peak_mb < harness.max_memory_mb, f"memory peaked at {peak_mb} MB")


async def check_soak(harness: FaultHarness) -> None:
    """Send 500,000 calls from 16 clients at the maximum rate. One in ten is a step of an agent's conversation."""
    harness.start_proxy()
    load = LoadGenerator(harness, _SOAK_CALL_COUNT, small_calls_per_step=9)
    wal_path = harness.workspace.data_directory / f"{DATABASE_FILE}-wal"
    memory_samples = []
    peak_wal_mib = 0.0
    start_time = time.monotonic()
    load_task = asyncio.create_task(load.run())
    while not load_task.done():
        await asyncio.wait([load_task], timeout=1)
        memory_samples.append(harness.read_memory_mb("VmRSS"))
        peak_wal_mib = max(peak_wal_mib, wal_path.stat().st_size / MIB)
        if len(memory_samples) % 60 == 0:
            print(f"         {load.sent_count} calls, {memory_samples[-1]} MB", flush=True)
    load_task.result()

    peak_mb = harness.read_memory_mb()
    fifth = len(memory_samples) // 5
    early_mb = statistics.median(memory_samples[fifth : 2 * fifth])
    late_mb = statistics.median(memory_samples[-fifth:])
    exit_status = await harness.stop_proxy()
    stored_count = harness.count_successful_calls()
    elapsed_seconds = time.monotonic() - start_time
    harness.report_check(exit_status == 0, f"the proxy exited with status {exit_status} after {elapsed_seconds:.0f} s")
    harness.report_check(not load.failed_count, f"{load.failed_count} of {load.sent_count} calls failed")
    harness.report_check(stored_count == _SOAK_CALL_COUNT, f"{stored_count} calls are stored")
    harness.report_check(peak_mb < harness.max_memory_mb, f"memory peaked at {peak_mb} MB")
    harness.report_check(
        late_mb < early_mb * 1.1,
        f"median memory was {early_mb:.0f} MB in the second fifth of the run and {late_mb:.0f} MB in the last",
    )
    harness.report_check(peak_wal_mib < _MAX_WAL_MIB, f"the WAL peaked at {peak_wal_mib:.0f} MB")


async def check_latency_isolation(harness: FaultHarness) -> None:
    """Record a 20 MB request beside a stream with an event every 5 ms and a small call every 50 ms."""
    message_builders: dict[str, Callable[[], list[bytes]]] = {
        "5,000 messages": lambda: [encode_message(generate_text(4000)) for _ in range(5000)],
        "one message": lambda: [encode_message("".join(generate_text(4000) for _ in range(5000)))],
        "one image": lambda: [encode_message([{"type": "image_url", "image_url": {"url": _build_image_url()}}])],
    }
    harness.start_proxy()
    await harness.record_call()
    for label, build_messages in message_builders.items():
        await _check_delay_caused_by(harness, label, encode_chat_request(build_messages()))


async def _check_delay_caused_by(harness: FaultHarness, label: str, body: bytes) -> None:
    gaps: list[float] = []
    gap_cpu_times: list[float] = []
    latencies: list[float] = []
    samplers = [
        asyncio.create_task(_sample_stream_gaps(harness, gaps, gap_cpu_times)),
        asyncio.create_task(_sample_call_latencies(harness, latencies)),
    ]
    await poll_until(lambda: gaps)
    row = await harness.record_call(body)
    for task in samplers:
        task.cancel()
    harness.report_check(
        row["outcome"] == CallOutcome.OK and max(gaps + latencies) < _MAX_DELAY_SECONDS,
        f"{len(body) / 1e6:.0f} MB as {label}: the longest gap between events was {max(gaps) * 1000:.0f} ms "
        f"({max(gap_cpu_times) * 1000:.0f} ms of proxy CPU), and the slowest small call {max(latencies) * 1000:.0f} ms",
    )


def _build_image_url() -> str:
    return "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(15_000_000)).decode()


async def _sample_stream_gaps(harness: FaultHarness, gaps: list[float], cpu_times: list[float]) -> None:
    """Append the seconds between chunks, and the proxy's CPU time in each gap, which is stable on a busy machine."""
    async with harness.open_request(build_small_request(), StreamHandler(100_000, interval_seconds=0.005)) as response:
        previous_time = time.monotonic()
        previous_cpu_seconds = harness.read_cpu_seconds()
        async for _ in response.content.iter_any():
            gaps.append(time.monotonic() - previous_time)
            cpu_seconds = harness.read_cpu_seconds()
            cpu_times.append(cpu_seconds - previous_cpu_seconds)
            previous_time = time.monotonic()
            previous_cpu_seconds = cpu_seconds


async def _sample_call_latencies(harness: FaultHarness, latencies: list[float]) -> None:
    while True:
        start_time = time.monotonic()
        await harness.send_request(build_small_request())
        latencies.append(time.monotonic() - start_time)
        await asyncio.sleep(0.05)
