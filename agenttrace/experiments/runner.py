"""Runs forks through a private proxy, so that each is recorded, priced and limited like any other session."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from msgspec.structs import replace

from agenttrace.analysis.summaries import summarize_arguments
from agenttrace.enums import CallOutcome, Decision
from agenttrace.errors import AgentTraceError
from agenttrace.experiments.agent_simulator import AgentSimulator, UnrecordedToolCallError
from agenttrace.experiments.client import ForkClient
from agenttrace.experiments.destination import DestinationOverride, ForkDestination, resolve_destination
from agenttrace.experiments.overrides import ForkOverrides
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.experiments.report import ForkSample
from agenttrace.experiments.results import ForkStopReason
from agenttrace.privacy import PLACEHOLDER_PATTERN, Masker
from agenttrace.proxy.launch import LaunchedProxy, launched
from agenttrace.queries.conversations import get_client_tool_calls
from agenttrace.recording.run_info import FORK_COMMAND
from agenttrace.settings import Settings
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import format_count
from agenttrace.utils.logs import MessageCollector


@dataclass
class Fork:
    """A fork that is ready to run.

    The constructor validates everything, so an invalid fork costs nothing. The store is not read after construction.
    """

    settings: Settings
    masker: Masker
    recorded_steps: Sequence[RecordedStep]
    start_index: int
    overrides: ForkOverrides
    destination_override: DestinationOverride
    _destinations: dict[RecordedStep, ForkDestination] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.overrides.validate(self.steps_to_run)
        self.overrides.resolve_result_overrides(self.recorded_steps)
        destinations: dict[object, ForkDestination] = {}
        first_call = self.steps_to_run[0].call
        for recorded_step in self.steps_to_run:
            call = recorded_step.call
            provider_key = call.request.upstream, call.priced_as, recorded_step.upstream_url, call.key_fingerprint
            if provider_key not in destinations:
                is_first_provider = provider_key[:2] == (first_call.request.upstream, first_call.priced_as)
                override = self.destination_override if is_first_provider else DestinationOverride()
                destinations[provider_key] = resolve_destination(self.settings, self.masker, recorded_step, override)
            self._destinations[recorded_step] = destinations[provider_key]
        upstreams = {destination.upstream_name: destination.upstream for destination in destinations.values()}
        for destination in destinations.values():
            if upstreams[destination.upstream_name].url != destination.upstream.url:
                raise AgentTraceError("This fork uses two unnamed providers. Add them to `upstreams` in the config.")
        self.settings = replace(self.settings, upstream=None, priced_as=None, upstreams=upstreams)

    @property
    def steps_to_run(self) -> Sequence[RecordedStep]:
        return self.recorded_steps[self.start_index :]

    def run(self, cancel_event: threading.Event) -> ForkSample:
        """Run the fork once, as a new session. No further call is made after `cancel_event` is set."""
        first_call = self.steps_to_run[0].call
        sample = ForkSample()
        client = ForkClient(cancel_event)
        origin_id = first_call.trace.session.id
        command = [*FORK_COMMAND.split(), origin_id, "--from", str(first_call.step)]
        command += ["--model", self.overrides.model] if self.overrides.model else []
        log_handler = MessageCollector(client.notices)
        with launched(
            self.settings, command, origin=(origin_id, first_call.step), listeners=[client], log_handler=log_handler
        ) as proxy:
            self._run_conversation(client, proxy, sample, cancel_event)
            proxy.exit_code = int(sample.has_failed)
        sample.session = proxy.outcome.session_summary
        sample.notes += client.notices
        return sample

    def _run_conversation(
        self, client: ForkClient, proxy: LaunchedProxy, sample: ForkSample, cancel_event: threading.Event
    ) -> None:
        simulator = AgentSimulator(self.recorded_steps, self.start_index, self.overrides)
        placeholders: set[bytes] = set()
        should_continue = True
        while should_continue and not cancel_event.is_set():
            recorded_step = simulator.current_step
            path, request = simulator.build_request()
            body = jsonio.dumps(request)
            destination = self._destinations[recorded_step]
            target = destination.build_request_target(path)
            headers = destination.build_headers(recorded_step, path, self.settings)
            placeholders.update(match[0] for match in PLACEHOLDER_PATTERN.finditer(target.encode() + body))
            response = client.send_request(proxy, target, headers, body)
            sample.add_step(recorded_step, response.call)
            if response.call.result.outcome != CallOutcome.OK:
                stop_reason = ForkStopReason.LIMIT if response.refusal_code else ForkStopReason.ERROR
                sample.record_stop(stop_reason, response.call.result.error or "The reply was interrupted.")
                break
            response_text = recorded_step.call.request.dialect.to_text(response.body)
            entries = recorded_step.editor.build_reply_entries(response_text)
            try:
                should_continue = simulator.handle_reply(get_client_tool_calls(response.call), entries)
            except UnrecordedToolCallError as error:
                # At the last step, a tool call that carries the final answer needs no result.
                is_last_step = recorded_step is self.recorded_steps[-1]
                if not (is_last_step and response.call.result.decision == Decision.ANSWER):
                    summary = f"{error.tool_call.name}({summarize_arguments(error.tool_call)})"
                    message = f"The model called {summary}, but the recording has no result left for that call."
                    sample.record_stop(ForkStopReason.UNRECORDED, message)
                break
        if placeholders:
            sample.notes.append(
                f"The model was sent {format_count(len(placeholders), 'placeholder')} in place of masked values, "
                "which may have changed what it did."
            )


def run_forks(
    forks: Sequence[Fork], worker_count: int, on_fork_done: Callable[[], None] = lambda: None
) -> list[ForkSample]:
    """Run `forks` concurrently and return their samples in order. An interrupt or an error cancels them all."""
    cancel_event = threading.Event()
    with ThreadPoolExecutor(worker_count) as pool:
        futures = [pool.submit(fork.run, cancel_event) for fork in forks]
        try:
            for future in as_completed(futures):
                future.result()
                on_fork_done()
        finally:
            cancel_event.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
