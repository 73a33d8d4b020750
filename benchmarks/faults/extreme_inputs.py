"""Trials of requests and replies far beyond normal sizes. Each input goes to a new proxy with a memory limit."""

import asyncio
import gzip
import random
import string
from collections.abc import Callable, Sequence
from compression import zstd
from functools import partial
from itertools import zip_longest

import brotli

from agenttrace.domain.exchange import MAX_BODY_BYTES
from agenttrace.enums import CallOutcome
from benchmarks.faults.harness import MIB, FaultHarness
from benchmarks.support.mock_provider import Handler, build_json_handler
from benchmarks.support.traffic import build_small_request, encode_chat_request, encode_message, generate_text
from tests.support.harness import build_completion, build_tool_call
from tests.support.provider_payloads import build_chat_chunk, encode_compact_json, encode_sse
from tests.support.stored_data import read_stored_bytes

_MAX_MEMORY_BYTES = 2048 * MIB
_MAX_CPU_SECONDS = 60
_SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6"
_SECRET_MESSAGE = encode_message(f"Use {_SECRET} for it.")
_NESTING_DEPTHS = (200, 500, 900, 990, 1400, *range(1486, 1500, 2), 3000, 9990, 100_000)
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(gzip.compress, compresslevel=1),
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
}


async def check_large_bodies(harness: FaultHarness) -> None:
    """Send bodies that are very large or have very many elements."""
    check_request = partial(_check_request, harness)
    await check_request("a request of nearly 128 MB", _build_request(encode_message(_generate_code(MAX_BODY_BYTES))))
    oversized_request = encode_chat_request([encode_message("a" * MAX_BODY_BYTES)])
    await _check_requests(harness, "a request over 128 MB", [oversized_request], expected_status=413)
    await check_request("a million messages", _build_request(*(encode_message(str(index)) for index in range(10**6))))
    parts = [{"type": "text", "text": str(index)} for index in range(10**6)]
    await check_request("a message with a million parts", _build_request(encode_message(parts)))
    await check_request("40 million empty messages", _build_request(b"{}," * 40_000_000 + b"{}"))
    lists = b"[" + b"[]," * 40_000_000 + b"[]]"
    await check_request("40 million lists in the options", b'{"a":{"b":%b},"messages":[%b]}' % (lists, _SECRET_MESSAGE))

    check_replies = partial(_check_replies, harness)
    await check_replies("a reply over 128 MB", [_build_reply(f"{_SECRET} {_generate_code(140 * MIB)}")])
    await check_replies("40 million lists in a reply", [b'{"a":"%b","b":%b}' % (_SECRET.encode(), lists)])
    tool_calls = [build_tool_call("look", key=index) for index in range(100_000)]
    await check_replies("a reply with 100,000 tool calls", [_build_reply(_SECRET, *tool_calls)])
    events = [build_chat_chunk({"content": delta}) for delta in (_SECRET[:9], _SECRET[9:], *[" word"] * 100_000)]
    await check_replies("a reply with 100,000 events", [encode_sse(*events, build_chat_chunk({}, "stop"), b"[DONE]")])
    events = [build_chat_chunk({"tool_calls": [{"index": index, **call}]}) for index, call in enumerate(tool_calls)]
    await check_replies("a stream with 100,000 tool calls", [encode_sse(*events, b"[DONE]")])


async def check_concurrent_large_requests(harness: FaultHarness) -> None:
    """Send 30 large requests concurrently."""
    bodies = [_build_request(encode_message(_generate_code(20 * MIB))) for _ in range(30)]
    await _check_requests(harness, "30 requests of 20 MB", bodies)
    bodies = [zstd.compress(_build_request(encode_message(" " * 100 * MIB)))] * 30
    await _check_requests(harness, "30 requests that decompress to 100 MB", bodies, {"content-encoding": "zstd"})


async def check_many_secrets(harness: FaultHarness) -> None:
    """Send text that consists entirely of values to mask."""
    rng = random.Random(0)

    def generate_word(length: int) -> str:
        return "".join(rng.choices(string.ascii_letters + string.digits, k=length))

    line_generators: dict[str, Callable[[], str]] = {
        "tokens": lambda: f"ghp_{generate_word(36)}",
        "passwords": lambda: f"DB_PASSWORD={generate_word(12)}",
        "addresses": lambda: f"{generate_word(4)}@corp.io",
    }
    for label, generate_line in line_generators.items():
        for size_mib in (1, 30):
            line_count = size_mib * MIB // (len(generate_line()) + 1)
            lines = [_SECRET, *(generate_line() for _ in range(line_count))]
            body = encode_chat_request([encode_message("\n".join(lines))])
            await _check_request(harness, f"{size_mib} MB of {label}", body)
        body = encode_chat_request(map(encode_message, lines[:10_000]))
        await _check_request(harness, f"{label} in 10,000 messages", body)


async def check_deep_nesting(harness: FaultHarness) -> None:
    """Send JSON that is nested 200 to 100,000 levels deep, with a secret as the innermost value."""
    nested_values = [
        opening * depth + encode_compact_json(_SECRET) + closing * depth
        for depth in _NESTING_DEPTHS
        for opening, closing in ((b"[", b"]"), (b'{"a":', b"}"))
    ]
    nested_strings = [encode_compact_json(value.decode()) for value in nested_values]

    def fill_template(template: object, values: list[bytes] = nested_values) -> list[bytes]:
        return [encode_compact_json(template).replace(b'"@"', value) for value in values]

    tool_call = {"role": "assistant", "tool_calls": [{"id": "t1", "function": {"name": "look", "arguments": "@"}}]}
    tool_result = {"role": "tool", "tool_call_id": "t1", "content": "@"}
    requests_by_location = {
        "history": fill_template({"messages": [{"role": "user", "content": "@"}]}),
        "options": fill_template({"metadata": "@", "messages": [{"role": "user", "content": "Hi"}]}),
        "tool definitions": fill_template({"tools": [{"function": {"name": "look", "parameters": "@"}}]}),
        "tool arguments and results": fill_template({"messages": [tool_call, tool_result]}, nested_strings),
    }
    for location, bodies in requests_by_location.items():
        await _check_requests(harness, f"in {location}", bodies)

    events = fill_template(build_chat_chunk({"content": "Hi"}, usage={"details": "@"}))
    replies_by_location = {
        "a reply": fill_template({"choices": [{"message": {"content": "@"}}]}),
        "a reply's tool arguments": fill_template({"choices": [{"message": tool_call}]}, nested_strings),
        "usage": fill_template(build_completion("Hi", usage={"prompt_tokens": 1, "details": "@"})),
        "a stream": [encode_sse(event, b"[DONE]") for event in events],
    }
    for location, bodies in replies_by_location.items():
        await _check_replies(harness, f"in {location}", bodies)


async def check_decompression_bombs(harness: FaultHarness) -> None:
    """Send small requests and replies that decompress to 512 MB."""
    uncompressed = _build_reply(f"{_SECRET} " + " " * 512 * MIB)
    for encoding, compress in _COMPRESSORS.items():
        body = compress(uncompressed)
        headers = {"content-encoding": encoding}
        label = f"a {encoding} request of {len(body) // 1000} KB"
        await _check_requests(harness, label, [body], headers, expected_status=413)
        await _check_replies(harness, f"a {encoding} reply", [body], headers)


def _generate_code(max_bytes: int) -> str:
    """Return source code that is slightly smaller than `max_bytes` after JSON escaping."""
    return "".join(generate_text(100_000) for _ in range(max_bytes // 106_000))


def _build_request(*messages: bytes) -> bytes:
    return encode_chat_request([_SECRET_MESSAGE, *messages])


def _build_reply(text: str, *tool_calls: dict[str, object]) -> bytes:
    return encode_compact_json(build_completion(text, *tool_calls))


async def _check_request(harness: FaultHarness, label: str, body: bytes) -> None:
    await _check_requests(harness, label, [body])


async def _check_replies(
    harness: FaultHarness, label: str, bodies: list[bytes], headers: dict[str, str] | None = None
) -> None:
    handlers = [build_json_handler(body, headers) for body in bodies]
    await _check_requests(harness, label, [build_small_request() for _ in bodies], handlers=handlers)


async def _check_requests(
    harness: FaultHarness,
    label: str,
    bodies: list[bytes],
    headers: dict[str, str] | None = None,
    handlers: Sequence[Handler] = (),
    expected_status: int = 200,
) -> None:
    """Send `bodies` concurrently to a new proxy. Each must be answered, and recorded and masked unless refused."""
    harness.start_proxy(_MAX_MEMORY_BYTES)
    initial_cpu_seconds = harness.read_cpu_seconds()
    requests = (harness.send_request(body, handler, headers) for body, handler in zip_longest(bodies, handlers))
    results = await asyncio.gather(*requests)
    rows = [await harness.wait_for_call_row(result.call_id) for result in results if result.status == 200]
    cpu_seconds = harness.read_cpu_seconds() - initial_cpu_seconds
    peak_mb = harness.read_memory_mb()
    harness.kill_proxy()

    data_directory = harness.workspace.data_directory
    problems = []
    if not all(result.status == expected_status and result.body for result in results):
        problems.append("not answered")
    # If a stage of the recorder raises, the call is stored as aborted, without its content.
    if failed_rows := [row for row in rows if row["outcome"] != CallOutcome.OK]:
        problems.append(f"outcome {failed_rows[0]['outcome']} ({failed_rows[0]['error']})")
    if _SECRET.lower().encode() in read_stored_bytes(data_directory) or _SECRET in harness.proxy.log:
        problems.append("secret leaked")
    if cpu_seconds > _MAX_CPU_SECONDS:
        problems.append("too slow")
    summary = f"{label}: status {expected_status}, {cpu_seconds:.1f} s of CPU, {peak_mb} MB"
    harness.report_check(not problems, ", ".join([summary, *problems]))
    for path in data_directory.glob("*.db*"):
        path.unlink()
