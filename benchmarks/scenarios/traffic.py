"""Scenarios for `repeated_prompt`, `retry_storm` and `cost_outlier`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.scenarios.scenario import ScenarioClient, Script, add_scenario
from tests.support.harness import build_completion

OVERLOADED_ERROR_BODY = {"error": {"message": "The server is overloaded."}}


def build_chat_body(text: str = "Is this spam? Win a prize.", **options: object) -> dict[str, Any]:
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **options}


def add_repeated_prompt_scenario(
    should_fire: bool,
    name: str,
    count: int,
    build_body: Callable[[int], object] = lambda _: build_chat_body(),
    build_answer: Callable[[int], str] = lambda _: "Yes.",
    build_options: Callable[[int], dict[str, Any]] = lambda _: {},
) -> None:
    """Register `count` sequential calls. Each callable receives the index of the call."""

    def run_script(client: ScenarioClient) -> None:
        for index in range(count):
            client.send_request(build_body(index), build_completion(build_answer(index)), **build_options(index))

    add_scenario("repeated_prompt", should_fire, name, run_script)


def build_parallel_script(batch_count: int, batch_size: int) -> Script:
    def run_script(client: ScenarioClient) -> None:
        for batch_index in range(batch_count):
            exchanges = [client.start_request(build_chat_body()) for _ in range(batch_size)]
            for index, exchange in enumerate(exchanges):
                client.harness.finish_request(exchange, build_completion(f"Sample {batch_index}.{index}"))

    return run_script


def build_retry_script(*statuses: int, call_count: int = 1) -> Script:
    """Return a script that sends `call_count` distinct requests, each with one attempt per status."""

    def run_script(client: ScenarioClient) -> None:
        for index in range(call_count):
            for status in statuses:
                reply = build_completion("Yes.") if status == 200 else OVERLOADED_ERROR_BODY
                client.send_request(build_chat_body(f"Question {index}"), reply, status)

    return run_script


add_repeated_prompt_scenario(True, "five in a row", 5)
add_repeated_prompt_scenario(True, "fifty in a row", 50)
add_repeated_prompt_scenario(True, "answers vary by chance", 6, build_answer=lambda n: f"Yes, {n}.")
add_repeated_prompt_scenario(True, "warm, but always the same answer", 6, lambda n: build_chat_body(temperature=0.7))
add_repeated_prompt_scenario(
    True, "only the metadata differs", 6, lambda n: build_chat_body(metadata={"request": str(n)})
)
add_repeated_prompt_scenario(True, "同一个问题反复问", 8, lambda n: build_chat_body("今天天气怎么样？"))
add_repeated_prompt_scenario(True, "every ten seconds", 6, build_options=lambda n: {"started_at": time.time() + 10 * n})
add_repeated_prompt_scenario(False, "three in a row", 3)
add_repeated_prompt_scenario(
    False, "one template, many inputs", 12, lambda n: build_chat_body(f"Is this spam? Message {n}.")
)
add_repeated_prompt_scenario(False, "one prompt, many models", 6, lambda n: build_chat_body(model=f"model-{n}"))
add_repeated_prompt_scenario(False, "one prompt, many seeds", 6, lambda n: build_chat_body(seed=n))
add_repeated_prompt_scenario(False, "many users say hello", 8, lambda n: build_chat_body("Hello", user=f"user-{n}"))
add_repeated_prompt_scenario(False, "many keys say hello", 8, build_options=lambda n: {"key": f"sk-other-{n:032}"})
add_repeated_prompt_scenario(
    False, "a check every five minutes", 8, build_options=lambda n: {"started_at": time.time() + 300 * n}
)
add_repeated_prompt_scenario(
    False, "sampling one by one", 8, lambda n: build_chat_body(temperature=1), lambda n: f"Sample {n}"
)
add_scenario("repeated_prompt", False, "sampling in parallel", build_parallel_script(1, 12))
add_scenario("repeated_prompt", False, "sampling through a pool", build_parallel_script(6, 3))
add_scenario("repeated_prompt", False, "retries of one call", build_retry_script(500, 500, 500, 500, 500, 200))

add_scenario("retry_storm", True, "rate limited six times", build_retry_script(*[429] * 6))
add_scenario("retry_storm", True, "five failures, then an answer", build_retry_script(500, 502, 503, 529, 500, 200))
add_scenario("retry_storm", True, "a bad request, thirty times", build_retry_script(*[400] * 30))
add_scenario("retry_storm", True, "an outage under many calls", build_retry_script(503, 503, 503, call_count=14))
add_scenario("retry_storm", False, "an SDK's three attempts", build_retry_script(500, 500, 500))
add_scenario("retry_storm", False, "two failures, then an answer", build_retry_script(429, 429, 200))
add_scenario("retry_storm", False, "many calls that each need one retry", build_retry_script(429, 200, call_count=14))
add_scenario("retry_storm", False, "many failures that are not retried", build_retry_script(400, call_count=14))
add_scenario("retry_storm", False, "a failure now and then", build_retry_script(500, 200, 500, 200, 500, 200, 500, 200))


class TraceSpec(NamedTuple):
    call_count: int
    input_tokens_per_call: int
    model: str = "gpt-4o-mini"


def add_cost_outlier_scenario(
    should_fire: bool,
    name: str,
    baseline_traces: list[TraceSpec],
    last_trace: TraceSpec,
    has_agent_name: bool = True,
    last_agent: str = "",
) -> None:
    """Register `baseline_traces` and then `last_trace`, which belongs to `last_agent` if that is set."""

    def record_trace(client: ScenarioClient, index: int, agent: str, trace: TraceSpec) -> None:
        headers = {"x-agenttrace-agent": agent.encode().hex()} if has_agent_name else {}
        chat = client.start_chat(f"Task {index}", f"You are {agent}.", {"model": trace.model}, headers=headers)
        usage = {"prompt_tokens": trace.input_tokens_per_call, "completion_tokens": 10}
        for step in range(trace.call_count - 1):
            tool_call = {"id": f"call_{index}_{step}", "type": "function", "function": {"name": f"t{step}"}}
            chat.add_reply(tool_call, usage=usage)
            chat.add_tool_results("ok")
        chat.add_reply("Done.", usage=usage)

    def run_script(client: ScenarioClient) -> None:
        for index, trace in enumerate(baseline_traces):
            record_trace(client, index, name, trace)
        record_trace(client, len(baseline_traces), last_agent or name, last_trace)

    add_scenario("cost_outlier", should_fire, name, run_script)


UNIFORM_BASELINE = [TraceSpec(2, 900 + 20 * n) for n in range(10)]
add_cost_outlier_scenario(True, "ten times the calls", UNIFORM_BASELINE, TraceSpec(20, 100))
add_cost_outlier_scenario(True, "one huge result", UNIFORM_BASELINE, TraceSpec(2, 60_000))
add_cost_outlier_scenario(True, "a far dearer model", UNIFORM_BASELINE, TraceSpec(2, 1000, "gpt-4"))
add_cost_outlier_scenario(True, "an agent with no name", UNIFORM_BASELINE, TraceSpec(2, 60_000), has_agent_name=False)
add_cost_outlier_scenario(
    True,
    "an outlier after an outlier",
    [TraceSpec(2, 50_000), *UNIFORM_BASELINE, TraceSpec(2, 1000)],
    TraceSpec(2, 60_000),
)
add_cost_outlier_scenario(False, "no baseline yet", UNIFORM_BASELINE[:3], TraceSpec(2, 60_000))
add_cost_outlier_scenario(False, "twice the usual", UNIFORM_BASELINE, TraceSpec(4, 1000))
add_cost_outlier_scenario(False, "many times next to nothing", [TraceSpec(1, 20)] * 10, TraceSpec(1, 900))
add_cost_outlier_scenario(
    False, "tasks that vary widely", [TraceSpec(1, 1000 * 2 ** (n % 7)) for n in range(14)], TraceSpec(1, 80_000)
)
add_cost_outlier_scenario(
    False, "another agent's first trace", UNIFORM_BASELINE, TraceSpec(2, 60_000), last_agent="the researcher"
)
add_cost_outlier_scenario(
    False,
    "other instructions, no name",
    UNIFORM_BASELINE,
    TraceSpec(2, 60_000),
    has_agent_name=False,
    last_agent="the analyst",
)
