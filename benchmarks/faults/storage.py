"""Trials of a killed proxy, a locked database and a full disk."""

import asyncio
import contextlib
import random
import sqlite3
import subprocess
import time
from typing import Any

from agenttrace.enums import CallOutcome
from agenttrace.queries.call_loader import CallLoader
from agenttrace.storage.status import HEARTBEAT_SECONDS
from agenttrace.storage.store import DATABASE_FILE, Store
from benchmarks.faults.harness import MIB, FaultHarness
from benchmarks.faults.load_generator import LoadGenerator
from benchmarks.support.mock_provider import StreamHandler
from benchmarks.support.traffic import build_small_request

_KILL_COUNT = 50
_STARTUP_KILL_PROBABILITY = 0.2
_MAX_LOSS_WINDOW_SECONDS = 1
_MAX_LATENCY_SECONDS = 2
_LOCK_SECONDS = 12
_DISK_SIZE_MIB = 24
_MAX_SAMPLED_CALLS = 300


async def check_sigkill(harness: FaultHarness) -> None:
    """Send SIGKILL at 50 random times, under load, to successive proxies on one data directory."""
    rng = random.Random(9)
    completed_count = 0
    lost_call_ages = []
    for _ in range(_KILL_COUNT):
        if rng.random() < _STARTUP_KILL_PROBABILITY:
            await _kill_during_startup(harness, rng.uniform(0.1, 0.8))
        else:
            ages_by_call = await _kill_under_load(harness, rng.uniform(0, 1.5))
            stored_ids = _query_call_ids(harness, CallOutcome.OK)
            completed_count += len(ages_by_call)
            lost_call_ages += [age for call_id, age in ages_by_call.items() if call_id not in stored_ids]
    loss_window_seconds = max([0, *lost_call_ages])
    harness.report_check(
        completed_count and loss_window_seconds < _MAX_LOSS_WINDOW_SECONDS,
        f"{len(lost_call_ages)} of {completed_count} calls were lost, all within {loss_window_seconds:.2f} s of a kill",
    )

    harness.start_proxy()
    row = await harness.record_call()
    exit_status = await harness.stop_proxy()
    harness.report_check(row["outcome"] == CallOutcome.OK and exit_status == 0, "the next proxy records without repair")
    _check_store_integrity(harness)

    await asyncio.sleep(4 * HEARTBEAT_SECONDS + 1)  # A pending row is stale after four missed heartbeats.
    interrupted_ids = _query_call_ids(harness, CallOutcome.PENDING)
    listed_outcomes = {row["outcome"] for row in harness.workspace.list_rows("calls") if row["id"] in interrupted_ids}
    harness.report_check(
        listed_outcomes == {CallOutcome.ABORTED}, f"{len(interrupted_ids)} interrupted calls are listed as aborted"
    )


async def check_locked_database(harness: FaultHarness) -> None:
    """Hold the database's write lock from another process for 12 s, under load."""
    harness.start_proxy()
    load = LoadGenerator(harness)
    load_task = asyncio.create_task(load.run(4, pause_seconds=0.02))
    await asyncio.sleep(1)
    database_path = harness.workspace.data_directory / DATABASE_FILE
    with contextlib.closing(sqlite3.connect(database_path, timeout=30, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        await asyncio.sleep(_LOCK_SECONDS)
        outage_health = await harness.fetch_health()
    final_health = await harness.wait_for_health(lambda health: health["ok"])
    await load.stop(load_task)
    await harness.stop_proxy()

    _check_traffic_unaffected(harness, load)
    _check_outage_reported(harness, outage_health, "locked")
    harness.report_check(final_health["ok"], "the health check recovered when the lock was released")
    stored_count = harness.count_successful_calls()
    harness.report_check(stored_count == load.sent_count, f"{stored_count} calls are stored")
    _check_store_integrity(harness)


async def check_full_disk(harness: FaultHarness) -> None:
    """Fill the data directory's file system until calls are dropped, and then enlarge it."""
    directory = harness.workspace.data_directory
    directory.mkdir(0o700)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE_MIB}m,mode=700", "tmpfs", directory], check=True)
    try:
        harness.start_proxy()
        load = LoadGenerator(harness)
        load_task = asyncio.create_task(load.run(4))
        outage_health = await harness.wait_for_health(lambda health: health["lost"], 300)
        peak_mb = harness.read_memory_mb()
        subprocess.run(["mount", "-o", f"remount,size={1024 * MIB}", directory], check=True)
        has_recovered = (await harness.wait_for_health(lambda health: health["ok"]))["ok"]
        await asyncio.sleep(2)
        await load.stop(load_task)
        _, last_call_id = load.completed_calls[-1]
        last_row = await harness.wait_for_call_row(last_call_id)
        lost_count = (await harness.fetch_health())["lost"]
        await harness.stop_proxy()

        _check_traffic_unaffected(harness, load)
        _check_outage_reported(harness, outage_health, "space")
        harness.report_check("not recorded" in harness.proxy.log, "the lost calls were logged")
        harness.report_check(peak_mb < harness.max_memory_mb, f"memory peaked at {peak_mb} MB")
        harness.report_check(
            has_recovered and last_row["outcome"] == CallOutcome.OK, "recording resumed when space was available"
        )
        stored_count = harness.count_successful_calls()
        harness.report_check(
            lost_count and stored_count + lost_count == load.sent_count,
            f"{stored_count} calls are stored, and {lost_count} are counted as lost",
        )
        _check_store_integrity(harness)
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


async def _kill_during_startup(harness: FaultHarness, delay_seconds: float) -> None:
    process = harness.spawn_proxy(subprocess.DEVNULL)
    try:
        await asyncio.sleep(delay_seconds)
    finally:
        process.kill()
        process.wait()


async def _kill_under_load(harness: FaultHarness, delay_seconds: float) -> dict[str | None, float]:
    """Return the seconds from the end of each completed call to the kill, by call id."""
    harness.start_proxy()
    await harness.record_call()  # The first call loads the prices and compiles the patterns.
    load = LoadGenerator(harness)
    stream_request = harness.send_request(build_small_request(), StreamHandler(1000, interval_seconds=0.01))
    clients = asyncio.gather(load.run(2, pause_seconds=0.02), stream_request)
    await asyncio.sleep(delay_seconds)
    killed_at = time.monotonic()
    harness.kill_proxy()
    clients.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await clients
    return {call_id: killed_at - ended_at for ended_at, call_id in load.completed_calls}


def _query_call_ids(harness: FaultHarness, outcome: CallOutcome) -> set[str]:
    return {row["id"] for row in harness.workspace.run_query("SELECT id FROM calls WHERE outcome = ?", outcome)}


def _check_traffic_unaffected(harness: FaultHarness, load: LoadGenerator) -> None:
    harness.report_check(
        not load.failed_count and load.max_latency_seconds < _MAX_LATENCY_SECONDS,
        f"{load.failed_count} of {load.sent_count} calls failed, and the slowest took {load.max_latency_seconds:.2f} s",
    )


def _check_outage_reported(harness: FaultHarness, health: dict[str, Any], keyword: str) -> None:
    problem = health["problem"] or ""
    harness.report_check(
        not health["ok"] and keyword in problem and keyword in harness.proxy.log,
        f"the health check and the log reported the outage: {problem}",
    )


def _check_store_integrity(harness: FaultHarness) -> None:
    result = harness.query_scalar("PRAGMA integrity_check")
    harness.report_check(result == "ok", f"SQLite's integrity check returned: {result}")
    call_ids = [row["id"] for row in harness.workspace.run_query("SELECT id FROM calls")]
    sample = random.Random(0).sample(call_ids, min(len(call_ids), _MAX_SAMPLED_CALLS))
    with contextlib.closing(Store(harness.workspace.load_settings())) as store:
        intact_count = sum(_is_call_intact(store, call_id) for call_id in sample)
    harness.report_check(
        intact_count == len(sample), f"{intact_count} of {len(sample)} sampled calls load with their complete history"
    )


def _is_call_intact(store: Store, call_id: str) -> bool:
    call = CallLoader(store.db).load_call(call_id)
    return call is not None and call.request.compute_match_key() == call.match_key
