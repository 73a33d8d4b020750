"""Generates a mix of agent conversations and small calls for the duration of a trial."""

import asyncio
import math
import time

from benchmarks.faults.harness import FaultHarness
from benchmarks.support.traffic import (
    build_small_request,
    build_tool_messages,
    encode_chat_request,
    encode_message,
    generate_text,
)

_CONVERSATION_STEP_COUNT = 40


class LoadGenerator:
    """Runs clients until they have sent `max_calls` calls or are cancelled.

    Each client repeats a 40-step conversation that grows from 30 KB to 200 KB, and sends `small_calls_per_step`
    calls of 1 KB before each step.
    """

    def __init__(self, harness: FaultHarness, max_calls: float = math.inf, small_calls_per_step: int = 1) -> None:
        self.sent_count = 0
        self.failed_count = 0
        self.completed_calls: list[tuple[float, str | None]] = []
        """The end time and id of each call whose response was complete."""
        self.max_latency_seconds = 0.0
        self._harness = harness
        self._max_calls = max_calls
        self._small_calls_per_step = small_calls_per_step
        self._system_message = encode_message(generate_text(30_000), "system")

    async def run(self, client_count: int = 16, pause_seconds: float = 0) -> None:
        await asyncio.gather(*(self._run_client(pause_seconds) for _ in range(client_count)))

    async def stop(self, run_task: asyncio.Task[None]) -> None:
        """Start no more calls, and wait for those in flight."""
        self._max_calls = self.sent_count
        await run_task

    async def _run_client(self, pause_seconds: float) -> None:
        while self.sent_count < self._max_calls:
            history = [self._system_message, encode_message(generate_text(200))]
            for _ in range(_CONVERSATION_STEP_COUNT):
                for _ in range(self._small_calls_per_step):
                    await self._send_request(build_small_request())
                if not (response_body := await self._send_request(encode_chat_request(history))):
                    break
                history += build_tool_messages(response_body, 4000)
                await asyncio.sleep(pause_seconds)

    async def _send_request(self, body: bytes) -> bytes | None:
        """Return the response body, or None if the call failed or `max_calls` has been reached."""
        if self.sent_count >= self._max_calls:
            return None
        self.sent_count += 1
        start_time = time.monotonic()
        result = await self._harness.send_request(body)
        self.max_latency_seconds = max(self.max_latency_seconds, time.monotonic() - start_time)
        if result.status != 200 or not result.body:
            self.failed_count += 1
            return None
        self.completed_calls.append((time.monotonic(), result.call_id))
        return result.body
