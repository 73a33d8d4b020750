"""Times commands, API routes and recording on a store with many calls."""

import os
import random
from pathlib import Path

from benchmarks.support.timing import Measurements, measure_cpu_ms_per_call, time_api_route, time_command
from benchmarks.support.traffic import generate_text
from tests.support.harness import RecorderHarness

_MODELS = ("gpt-4o-mini", "gpt-4o", "gpt-4.1", "o4-mini")
_WARM_UP_CALL_COUNT = 5000
_MEASURED_CALL_COUNT = 10_000
_COMMANDS = (
    *("sessions", "traces", "calls", "show last", "show last --step 1", "sessions --user user-7"),
    # Filters that match nothing.
    *("sessions --status failed", "traces --status failed", "calls --status 429", "calls --status 201"),
    *(f"sessions --{name} nothing" for name in ("model", "user", "agent", "key")),
    *("traces --model nothing", "calls --model nothing"),
    *(f"stats --by {group}" for group in ("model", "agent", "user", "key", "session", "tool", "day", "hour")),
    *("search event_loop", "search 天气", "search event_loop --user nothing"),
    *("audit", "audit --verify", "prune --dry-run", "reprice --dry-run"),
)


def measure_store(parent_directory: Path, call_count: int) -> Measurements:
    data_directory = parent_directory / f"store-{call_count}"
    if not data_directory.exists():
        with RecorderHarness(data_directory) as harness:
            _record_conversations(harness, call_count)
    yield "first `search`, CPU", _measure_indexing_cpu_ms(data_directory)
    for command_line in _COMMANDS:
        yield f"`{command_line}`", time_command(data_directory, command_line)
    yield "API `sessions`", time_api_route(data_directory, "sessions")
    yield "API `sessions?model=nothing`", time_api_route(data_directory, "sessions", model="nothing")
    yield "API `stats?by=day`", time_api_route(data_directory, "stats", by="day")
    yield "API `search`", time_api_route(data_directory, "search", q="event_loop")
    for path in ("audit", "audit/verify", "store"):
        yield f"API `{path}`", time_api_route(data_directory, path)
    with RecorderHarness(data_directory) as harness:
        _record_conversations(harness, _WARM_UP_CALL_COUNT)
        cpu_ms = measure_cpu_ms_per_call(
            lambda: _record_conversations(harness, _MEASURED_CALL_COUNT), _MEASURED_CALL_COUNT
        )
        yield "recording, CPU per call", cpu_ms


def _record_conversations(harness: RecorderHarness, call_count: int) -> None:
    """Record and flush conversations of one to nine calls, spread over 500 users and 20 agents."""
    rng = random.Random(call_count)
    remaining_count = call_count
    while remaining_count > 0:
        user = f"user-{rng.randrange(500)}"
        agent = f"agent-{rng.randrange(20)}"
        headers = {"x-agenttrace-user": user, "x-agenttrace-agent": agent}
        chat = harness.start_chat(generate_text(200), options={"model": rng.choice(_MODELS)}, headers=headers)
        step_count = min(rng.randint(1, 9), remaining_count)
        for _ in range(step_count - 1):
            chat.call_tool(f"tool_{rng.randrange(12)}", generate_text(400), path=f"src/{rng.randrange(10**6)}.py")
        chat.add_reply(f"The answer is in the file {rng.randrange(1000)}.")
        remaining_count -= step_count
    harness.flush()


def _measure_indexing_cpu_ms(data_directory: Path) -> float:
    """Delete the search index, and return the CPU time of the `search` command that rebuilds it."""
    for index_path in data_directory.glob("search*"):
        index_path.unlink()
    before = os.times()
    time_command(data_directory, "search event_loop", is_repeatable=False)
    after = os.times()
    return (after.children_user + after.children_system - before.children_user - before.children_system) * 1000
