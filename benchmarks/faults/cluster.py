"""A trial of two proxies that share a store on a CPU-starved machine."""

import asyncio
import contextlib
import random
import signal
import sqlite3
import time
from itertools import cycle
from pathlib import Path

from agenttrace.storage.store import DATABASE_FILE
from agenttrace.storage.tables import counters
from benchmarks.faults.harness import FaultHarness
from benchmarks.support.traffic import build_tool_messages, encode_chat_request, encode_message, generate_text

_DURATION_SECONDS = 60
_PROXY_COUNT = 2
_CLIENT_COUNT = 4
_CONVERSATION_STEP_COUNT = 11
_LONG_PAUSE_SECONDS = 3
"""Longer than the writer's busy timeout, and shorter than the peer timeout."""


async def check_paused_peers(harness: FaultHarness) -> None:
    """Alternate calls between two proxies, and pause each at random: for 3 s if the write lock is held."""
    for _ in range(_PROXY_COUNT):
        harness.start_proxy()
    deadline = time.monotonic() + _DURATION_SECONDS
    clients = [_run_conversations(harness, deadline) for _ in range(_CLIENT_COUNT)]
    long_pause_count, *conversation_counts = await asyncio.gather(_pause_proxies(harness, deadline), *clients)
    for proxy in harness.proxies:
        await harness.stop_proxy(proxy)

    # A proxy that its peer has evicted registers again, which increments this counter.
    registration_count = harness.query_scalar("SELECT value FROM counters WHERE name = ?", counters.RECORDERS)
    harness.report_check(
        registration_count == _PROXY_COUNT,
        f"{registration_count - _PROXY_COUNT} peers were evicted in {long_pause_count} pauses with the lock held",
    )
    conversation_count = sum(conversation_counts)
    trace_count = harness.query_scalar("SELECT COUNT(*) FROM traces")
    call_count = harness.count_successful_calls()
    harness.report_check(
        trace_count == conversation_count,
        f"{conversation_count} conversations with {call_count} calls produced {trace_count} traces",
    )


async def _run_conversations(harness: FaultHarness, deadline: float) -> int:
    """Return the number of conversations."""
    conversation_count = 0
    proxies = cycle(harness.proxies)
    while time.monotonic() < deadline:
        conversation_count += 1
        history = [encode_message(generate_text(200))]
        for _ in range(_CONVERSATION_STEP_COUNT):
            result = await harness.send_request(encode_chat_request(history), proxy=next(proxies))
            assert result.body, f"the response was interrupted: {result}"
            history += build_tool_messages(result.body, 200)
            await asyncio.sleep(0.01)
    return conversation_count


async def _pause_proxies(harness: FaultHarness, deadline: float) -> int:
    """Return the number of long pauses."""
    rng = random.Random(0)
    long_pause_count = 0
    while time.monotonic() < deadline:
        await asyncio.sleep(rng.uniform(0, 0.05))
        process = rng.choice(harness.proxies).process
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(rng.uniform(0, 0.02))
        if await asyncio.to_thread(_is_write_locked, harness.workspace.data_directory / DATABASE_FILE):
            await asyncio.sleep(_LONG_PAUSE_SECONDS)
            process.send_signal(signal.SIGCONT)
            long_pause_count += 1
            await asyncio.sleep(2)
        process.send_signal(signal.SIGCONT)
    return long_pause_count


def _is_write_locked(database_path: Path) -> bool:
    with contextlib.closing(sqlite3.connect(database_path, timeout=0.1, isolation_level=None)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False
