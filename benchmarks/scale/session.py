"""Times recording, replay, commands and API routes on one long session, `a`, and a variant of it, `b`."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.support.timing import (
    API_KEY_VARIABLE,
    Measurements,
    measure_cpu_ms_per_call,
    time_api_route,
    time_command,
)
from tests.support.harness import RecorderHarness
from tests.support.mock_provider import MockProvider, MockResponse, build_chat_responder

_FORKED_STEP_COUNT = 20
_MAX_TRUNCATED_MESSAGES = 100
_RECORDING_DATE = "2027-01-01"


def measure_session(parent_directory: Path, step_count: int, *, truncate_history: bool) -> Measurements:
    if step_count < _FORKED_STEP_COUNT:
        raise SystemExit(f"A session needs at least {_FORKED_STEP_COUNT} steps, not {step_count}.")
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        data_directory = Path(directory) / "data"
        yield from _measure_recording_and_replay(data_directory, step_count, truncate_history)
        yield from _measure_commands(data_directory, step_count)
        yield from _measure_network_commands(data_directory, step_count)
        yield from _measure_api_routes(data_directory, step_count)
        yield "`delete b`", time_command(data_directory, "delete b --yes", is_repeatable=False)


def _run_agent(
    harness: RecorderHarness,
    step_count: int,
    truncate_history: bool,
    name: str | None = None,
    variant: int = 0,
    date: str = _RECORDING_DATE,
) -> None:
    """Simulate an agent that sets a cache breakpoint on the last message of each request.

    Runs with the same `variant` send the same tool results. With `truncate_history`, the agent keeps its last 100
    messages, and each result is 1 KB. Otherwise the results are short, as they must be to fit a context window.
    """
    chat = harness.start_chat("Tidy the repository", f"You tidy code. Today's date is {date}.", session=name)
    source_text = "some source code\n" * (60 if truncate_history else 1)
    for step in range(step_count):
        last_message = chat.messages[-1]
        last_message["cache_control"] = {"type": "ephemeral"}
        chat.call_tool("read_file", f"{variant} {step} {source_text}", _id=f"call_{step}", path=f"{step}.py")
        del last_message["cache_control"]
        if truncate_history:
            del chat.messages[2:-_MAX_TRUNCATED_MESSAGES]
    chat.add_reply("Tidied.")
    harness.flush()


def _measure_recording_and_replay(data_directory: Path, step_count: int, truncate_history: bool) -> Measurements:
    run_agent = partial(_run_agent, step_count=step_count, truncate_history=truncate_history)
    with RecorderHarness(data_directory) as harness:
        run_agent(harness, name="b", variant=1)
        yield "recording, CPU per call", measure_cpu_ms_per_call(partial(run_agent, harness, name="a"), step_count)
    for match_kind, date in (("exact", _RECORDING_DATE), ("equivalent", "2027-02-03")):
        with RecorderHarness(data_directory, replay="a") as harness:
            cpu_ms = measure_cpu_ms_per_call(partial(run_agent, harness, date=date), step_count)
        assert harness.run_summary and not harness.run_summary.refusal_counts, "the replay had misses"
        yield f"replay with {match_kind} matches, CPU per call", cpu_ms


def _measure_commands(data_directory: Path, step_count: int) -> Measurements:
    for command_line in (
        *("show a", "show a --step N", "calls a --json", "why a source", "diff a b", "stats a --by tool"),
        *("export a -o a.jsonl", "export a -o a.html", "reprice", "resume a"),
    ):
        yield f"`{command_line}`", time_command(data_directory, command_line.replace("N", str(step_count)))
    time_once = partial(time_command, is_repeatable=False)
    yield "`export a --as-test`", time_once(data_directory, "export a --as-test -o test_a.py")
    yield "`import a.jsonl`", time_once(data_directory.with_name("other"), "import a.jsonl")
    yield "first `search`", time_once(data_directory, "search source")
    yield "repeated `search`", time_command(data_directory, "search source")


def _measure_network_commands(data_directory: Path, step_count: int) -> Measurements:
    time_once = partial(time_command, data_directory, is_repeatable=False)
    first_forked_index = step_count - _FORKED_STEP_COUNT
    with MockProvider() as provider:
        options = f"--upstream {provider.url} --key-env {API_KEY_VARIABLE}"
        for step in range(first_forked_index, step_count):
            provider.enqueue_responses(build_chat_responder(calls=[("read_file", {"path": f"{step}.py"})]))
        provider.default_response = build_chat_responder("Tidied.")
        fork_ms = time_once(f"fork a --from {first_forked_index + 1} {options}")
        assert len(provider.received_requests) == _FORKED_STEP_COUNT + 1
        yield f"`fork` of the last {_FORKED_STEP_COUNT} steps", fork_ms
        yield "`eval`, with an immediate answer", time_once(f"eval a --fail-on findings {options}")
        provider.default_response = MockResponse()
        yield "`backfill a`", time_command(data_directory, f"backfill a --endpoint {provider.url}/v1/traces")


def _measure_api_routes(data_directory: Path, step_count: int) -> Measurements:
    with RecorderHarness(data_directory) as harness:
        call_id = harness.get_tree("a")[-1]["call_id"]
    for route in ("sessions/a", "sessions/a/growth", "sessions/a/steps/N", "calls/ID", "calls/ID/context"):
        path = route.replace("N", str(step_count)).replace("ID", call_id)
        yield f"API `{route}`", time_api_route(data_directory, path)
    yield "API `compare`", time_api_route(data_directory, "compare", a="a", b="b")
    yield "API `search`", time_api_route(data_directory, "search", q="source")
