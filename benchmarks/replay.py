"""Measures the CPU time per call of `serve`, recording and then replaying, on a large store. Linux only.

    python -m benchmarks.replay DIR

DIR is a data directory, such as one from `benchmarks.scale store --keep`. The benchmark adds calls to it.
"""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

import aiohttp

from benchmarks.support.mock_provider import AsyncMockProvider
from benchmarks.support.processes import (
    CLIENT_COUNT,
    SERVE_COMMAND,
    read_cpu_seconds_when_idle,
    run_pinned_process,
    wait_until_listening,
)
from benchmarks.support.traffic import encode_chat_request, encode_message, generate_text
from tests.support.workspace import find_free_port

_CALL_COUNT = 3200
_WARM_UP_CALL_COUNT = 160


async def measure_serve_cpu_ms(
    session: aiohttp.ClientSession, provider_url: str, serve_options: str, user_messages: list[bytes], date: str
) -> float:
    """Send each of `user_messages` with `date` in the system prompt, and return the proxy's CPU time per call."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    command = f"{SERVE_COMMAND.format(port=port, url=provider_url)} {serve_options}"
    system_message = encode_message(f"Today's date is {date}. " + "You answer questions. " * 25, "system")

    async def send_requests(messages: list[bytes]) -> None:
        for message in messages:
            body = encode_chat_request([system_message, message])
            async with session.post(url, data=body, raise_for_status=True) as response:
                await response.read()

    measured_messages = user_messages[_WARM_UP_CALL_COUNT:]
    with tempfile.TemporaryDirectory() as directory:
        async with run_pinned_process(command, directory, max(os.sched_getaffinity(0))) as process:
            await wait_until_listening(port, command)
            await send_requests(user_messages[:_WARM_UP_CALL_COUNT])
            initial_cpu_seconds = await read_cpu_seconds_when_idle(process.pid)
            partitions = [measured_messages[index::CLIENT_COUNT] for index in range(CLIENT_COUNT)]
            await asyncio.gather(*map(send_requests, partitions))
            cpu_seconds = await read_cpu_seconds_when_idle(process.pid) - initial_cpu_seconds
    return cpu_seconds / len(measured_messages) * 1000


async def compare_modes(data_directory: Path) -> None:
    run_id = os.urandom(4).hex()  # Keeps these requests from matching those of an earlier run on the same store.
    messages = [encode_message(f"{run_id} {generate_text(200)}") for _ in range(_WARM_UP_CALL_COUNT + _CALL_COUNT)]
    async with AsyncMockProvider() as provider, aiohttp.ClientSession() as session:
        for label, replay_option, date in (
            ("Recording", "", "2027-01-01"),
            ("Exact match", "--replay all", "2027-01-01"),
            ("Equivalent match", "--replay all", "2027-02-03"),
        ):
            serve_options = f"--data {data_directory} {replay_option}"
            cpu_ms = await measure_serve_cpu_ms(session, provider.url, serve_options, messages, date)
            print(f"{label}: {cpu_ms:.2f} ms per call")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DIR")
    asyncio.run(compare_modes(parser.parse_args().data_directory.absolute()))


if __name__ == "__main__":
    main()
