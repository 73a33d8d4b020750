"""Trials of slow clients, failing providers and long-lived connections."""

import asyncio
import time

from aiohttp import web

from agenttrace.enums import CallOutcome
from agenttrace.proxy.interruptions import CONNECTION_CLOSED_MESSAGE, IDLE_TIMEOUT_MESSAGE
from agenttrace.proxy.outbound import KEEPALIVE_TIMEOUT_SECONDS
from benchmarks.faults.harness import FaultHarness
from benchmarks.support.mock_provider import (
    Handler,
    StreamHandler,
    build_json_response,
    reset_connection,
    stall_forever,
)
from benchmarks.support.processes import poll_until
from benchmarks.support.traffic import build_small_request

_MAX_MEMORY_GROWTH_MB = 50
_IDLE_TRIAL_CALL_COUNT = 30


async def check_slow_client(harness: FaultHarness) -> None:
    """Stop reading a 300 MB stream, and later disconnect."""
    provider = harness.provider
    harness.start_proxy()
    await harness.record_call()
    initial_mb = harness.read_memory_mb("VmRSS")
    async with harness.open_request(build_small_request(), StreamHandler(30_000, padding_bytes=10_000)) as response:
        await asyncio.sleep(5)
        growth_mb = harness.read_memory_mb("VmRSS") - initial_mb
        harness.report_check(
            provider.active_request_count and growth_mb < _MAX_MEMORY_GROWTH_MB,
            f"backpressure reached the provider, and memory grew by {growth_mb} MB",
        )
        await _check_call_succeeds(harness, "a concurrent call succeeded")
        response.close()
    row = await harness.wait_for_call_row(response.headers["x-agenttrace-call"])
    is_upstream_closed = await poll_until(lambda: not provider.active_request_count, 5)
    harness.report_check(is_upstream_closed, "the disconnect closed the upstream connection")
    harness.report_check(row["outcome"] == CallOutcome.ABORTED, f"the outcome is {row['outcome']}: {row['error']}")

    harness.workspace.write_config(idle_timeout=1)
    await harness.stop_proxy()
    harness.start_proxy()
    handler = StreamHandler(2000, padding_bytes=10_000)
    async with harness.open_request(build_small_request(), handler) as response:
        await asyncio.sleep(3)
        is_intact = await response.read() == handler.build_body()
    harness.report_check(is_intact, "a client that paused for longer than `idle_timeout` received the complete stream")


async def check_provider_failures(harness: FaultHarness) -> None:
    """Stall or reset the upstream connection, before or during the response, with an `idle_timeout` of 1 s."""
    harness.workspace.write_config(idle_timeout=1)
    harness.start_proxy()
    cases: list[tuple[str, Handler, int, str]] = [
        ("stall before the response", stall_forever, 502, IDLE_TIMEOUT_MESSAGE),
        ("stall in a stream", StreamHandler(5, failure=stall_forever), 200, IDLE_TIMEOUT_MESSAGE),
        ("reset before the response", reset_connection, 502, CONNECTION_CLOSED_MESSAGE),
        ("reset in a stream", StreamHandler(5, 0.01, failure=reset_connection), 200, CONNECTION_CLOSED_MESSAGE),
    ]
    for label, handler, expected_status, expected_message in cases:
        initial_request_count = harness.provider.request_count
        result = await harness.send_request(build_small_request(), handler)
        row = await harness.wait_for_call_row(result.call_id)
        sent_count = harness.provider.request_count - initial_request_count
        # The client sees the failure in the body of a 502, or else as an interrupted stream.
        is_reported = expected_message.encode() in (result.body or b"") if result.status == 502 else result.body is None
        is_stored = expected_message in (row["error"] or "")
        harness.report_check(
            result.status == expected_status and is_reported and is_stored and sent_count == 1,
            f"{label}: status {result.status}, {sent_count} upstream request, stored error: {row['error']}",
        )
    await _check_call_succeeds(harness, "the next call succeeded")


async def check_idle_connections(harness: FaultHarness) -> None:
    """Close each upstream connection after 50 ms of inactivity, then check when connections are reused."""
    client_addresses = []

    async def respond_then_close(request: web.BaseRequest) -> web.StreamResponse:
        assert request.transport
        asyncio.get_running_loop().call_later(0.05, request.transport.close)
        return build_json_response(b"{}")

    async def record_client_address(request: web.BaseRequest) -> web.StreamResponse:
        client_addresses.append(request.get_extra_info("peername"))
        return build_json_response(b"{}")

    harness.start_proxy()
    success_count = 0
    for _ in range(_IDLE_TRIAL_CALL_COUNT):
        result = await harness.send_request(build_small_request(), respond_then_close)
        success_count += result.status == 200
        await asyncio.sleep(0.2)
    sent_count = harness.provider.request_count
    harness.report_check(
        success_count == sent_count == _IDLE_TRIAL_CALL_COUNT,
        f"{success_count} of {_IDLE_TRIAL_CALL_COUNT} calls succeeded, with {sent_count} upstream requests",
    )

    for pause_seconds in (0, 0, KEEPALIVE_TIMEOUT_SECONDS + 0.5):
        await asyncio.sleep(pause_seconds)
        await harness.send_request(build_small_request(), record_client_address)
    harness.report_check(
        len(client_addresses) == 3 and client_addresses[0] == client_addresses[1] != client_addresses[2],
        f"a connection was reused immediately, but not after {KEEPALIVE_TIMEOUT_SECONDS} s",
    )


async def check_long_stream(harness: FaultHarness) -> None:
    """Relay a stream for 320 s, which exceeds aiohttp's default total timeout of 300 s."""
    harness.start_proxy()
    handler = StreamHandler(320, interval_seconds=1)
    start_time = time.monotonic()
    result = await harness.send_request(build_small_request(), handler)
    elapsed_seconds = time.monotonic() - start_time
    harness.report_check(result.body == handler.build_body(), f"the stream arrived intact in {elapsed_seconds:.0f} s")
    row = await harness.wait_for_call_row(result.call_id)
    harness.report_check(row["outcome"] == CallOutcome.OK, f"the outcome is {row['outcome']}")


async def _check_call_succeeds(harness: FaultHarness, description: str) -> None:
    result = await harness.send_request(build_small_request())
    harness.report_check(result.status == 200, description)
