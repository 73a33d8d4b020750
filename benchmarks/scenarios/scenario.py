"""The scenario registry, and the runner that records scenarios with a real engine and store."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agenttrace.domain.exchange import HttpExchange
from tests.support.harness import ChatSimulator, RecorderHarness, build_tool_call

type Script = Callable[[ScenarioClient], object]
type ToolStep = tuple[str, dict[str, Any], str]
"""A tool's name, arguments and result."""
type Step = ToolStep | list[ToolStep] | str | dict[str, str]
"""A tool call, parallel tool calls, the model's answer, or `{"user": text}`."""


@dataclass(eq=False)
class Scenario:
    kind: str
    should_fire: bool
    name: str
    script: Script
    part: str
    """`tuning`, or one of the two parts that were first scored after tuning: `held-out` and `late`."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.name}"


SCENARIOS: list[Scenario] = []


class ScenarioClient:
    """Sends one scenario's requests to a shared harness, with a separate API key and session."""

    def __init__(self, harness: RecorderHarness, index: int) -> None:
        self.harness = harness
        self.session_name = f"scenario-{index}"
        self._request_options: dict[str, Any] = {"key": f"sk-test-{index:032}", "session": self.session_name}

    def start_chat(
        self,
        question: str,
        system: str = "You are a helpful assistant.",
        options: dict[str, Any] | None = None,
        **request_options: Any,
    ) -> ChatSimulator:
        return self.harness.start_chat(question, system, options, **self._request_options | request_options)

    def send_request(self, body: object, reply: object, status: int = 200, **request_options: Any) -> HttpExchange:
        return self.harness.send_request(body, reply, status, **self._request_options | request_options)

    def start_request(self, body: object) -> HttpExchange:
        return self.harness.start_request(body, **self._request_options)


def add_scenario(kind: str, should_fire: bool, name: str, script: Script) -> None:
    """Register a scenario. The hash of `name` selects its part, so renaming it can move it to the other part."""
    part = "tuning" if zlib.crc32(name.encode()) % 3 else "held-out"
    SCENARIOS.append(Scenario(kind, should_fire, name, script, part))


def add_conversation_scenario(
    kind: str, should_fire: bool, name: str, *steps: Step, question: str = "Please take care of this."
) -> None:
    """Register a conversation of `steps`. If the last step is not an answer, one is appended."""

    def run_script(client: ScenarioClient) -> None:
        chat = client.start_chat(question)
        for step in steps:
            if isinstance(step, str):
                chat.add_reply(step)
            elif isinstance(step, dict):
                chat.add_user_message(step["user"])
            else:
                tool_steps = step if isinstance(step, list) else [step]
                chat.add_reply(*[build_tool_call(tool_name, **arguments) for tool_name, arguments, _ in tool_steps])
                chat.add_tool_results(*[result for _, _, result in tool_steps])
        if not isinstance(steps[-1], str):
            chat.add_reply("I could not get further.")

    add_scenario(kind, should_fire, name, run_script)


def run_scenarios(scenarios: Sequence[Scenario], data_directory: Path, **settings: Any) -> list[list[dict[str, Any]]]:
    """Record `scenarios`, and return the findings of each."""
    findings_by_session: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    with RecorderHarness(data_directory, **settings) as harness:
        clients = [ScenarioClient(harness, index) for index in range(len(scenarios))]
        for scenario, client in zip(scenarios, clients, strict=True):
            scenario.script(client)
        for session in harness.list_sessions():
            findings_by_session[session["name"]] += session["findings"]
    return [findings_by_session[client.session_name] for client in clients]
