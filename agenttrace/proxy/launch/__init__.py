"""A private proxy for one command, or for code in this process.

Example:
    with launched(settings, ["python", "agent.py"]) as launch:
        launch.exit_code = subprocess.call(launch.command, env=launch.environment)
    print(launch.outcome.calls, launch.failed)
"""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from agenttrace.enums import ProxyMode
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.launch.agents import configure_coding_agent, list_key_variables
from agenttrace.proxy.launch.anthropic_profiles import AnthropicProfileRouter
from agenttrace.proxy.launch.bypass import ModelCallCounter, format_bypass_warning, is_model_endpoint
from agenttrace.proxy.launch.claude_settings import ClaudeSettings
from agenttrace.proxy.launch.dummy_keys import build_dummy_keys, record_key_names
from agenttrace.proxy.launch.known_clients import CLAUDE_CODE, find_known_client
from agenttrace.proxy.launch.network import (
    build_intercept_variables,
    build_proxy_bypass_variables,
    record_intercepted_origins,
    restore_intercepted_origins,
)
from agenttrace.proxy.launch.server_thread import ServerThread
from agenttrace.proxy.launch.variables import BaseUrlBuilder
from agenttrace.proxy.sockets import create_listening_socket
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
from agenttrace.storage.tables.replay_calls import get_recorded_endpoints
from agenttrace.tool_sdk.discovery import advertise_proxy
from agenttrace.utils.formatting import escape_control_characters, make_excerpt
from agenttrace.utils.logs import redirect_logs

logger = logging.getLogger(__name__)

_EXEC_FAILURE_STATUSES = (126, 127)


@dataclass
class LaunchedProxy:
    engine: ProxyEngine
    url: str
    """The base URL of the proxy, which is also the value of AGENTTRACE_URL."""
    command: list[str]
    """The command, with any arguments added that point a coding agent at the proxy."""
    variables: dict[str, str]
    """The environment variables that a client needs in order to use the proxy."""
    environment: dict[str, str]
    """The complete environment, including `variables`."""
    exit_code: int | None = None
    """Set this inside the `with` block to store it with the session."""
    outcome: RunSummary = field(init=False)
    """Available after the `with` block."""
    failed: bool = False
    """After the block: whether the run failed, whatever `exit_code`.

    The causes are a replay miss, a replay without any model or tool call, an exceeded limit and an internal error.
    """


@contextlib.contextmanager
def launched(
    settings: Settings,
    command: Sequence[str] = (),
    *,
    name: str | None = None,
    replay: str | None = None,
    origin: tuple[str, int] | None = None,
    intercept: bool = False,
    listeners: Sequence[Listener] = (),
    log_handler: logging.Handler | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Iterator[LaunchedProxy]:
    """Run a proxy on a background thread for the duration of the block, to record one session or replay `replay`.

    Without `command`, the session is attributed to this process. With `origin`, it is a fork of that session ID and
    step. `log_handler` receives the messages about recording, limits and replay, which are otherwise discarded.
    """
    stored_routes: dict[str, str] = {}
    run_info = RunInfo(name, list(command or sys.argv), stored_routes)
    model_calls = ModelCallCounter()
    engine = ProxyEngine(settings, run_info, replay, [*listeners, model_calls], origin, log_handler)
    launch = None
    try:
        # The token protects a shared proxy. This one listens on loopback, and its command does not know the token.
        handler = RequestHandler(replace(settings, token=None), engine)
        source = engine.replay_source
        recorded_routes = source.routes if source else {}
        recorded_endpoints = get_recorded_endpoints(source.db, source.session_id) if source else set()
        intercept = restore_intercepted_origins(recorded_routes, handler.router) or intercept
        with create_listening_socket("127.0.0.1", 0) as listening_socket, contextlib.ExitStack() as stack:
            relay_port = listening_socket.getsockname()[1]
            proxy_url = f"http://127.0.0.1:{relay_port}"
            url_builder = BaseUrlBuilder(handler, proxy_url, stored_routes, intercept)
            variables = stack.enter_context(advertise_proxy(proxy_url, not engine.mode.is_live))
            client = find_known_client(command)
            claude_settings = None
            if client is CLAUDE_CODE:
                claude_settings = ClaudeSettings(list(command), environ, engine.mode == ProxyMode.REPLAY)
                environ = {**environ, **claude_settings.base_urls}
            variables |= url_builder.build_variables(environ, command, client)
            agent_command, agent_variables = configure_coding_agent(list(command), client, environ, url_builder)
            if claude_settings:
                agent_command = stack.enter_context(claude_settings.override_base_urls(variables))
            variables |= agent_variables
            if engine.mode == ProxyMode.REPLAY:
                key_variables = list_key_variables(list(command), client, environ)
                variables |= build_dummy_keys(recorded_routes, handler.router, environ, key_variables)
            else:
                if source and source.session_id:
                    _require_recorded_upstreams(handler, recorded_endpoints)
                if not (settings.upstream or environ.get("ANTHROPIC_BASE_URL")) and "ANTHROPIC_BASE_URL" in variables:
                    profile_router = AnthropicProfileRouter(environ)
                    handler.select_route = profile_router.select_route if profile_router.has_gateways else None
            record_key_names(stored_routes, environ)
            with ServerThread(handler, listening_socket, intercept) as server_thread:
                if intercept:
                    record_intercepted_origins(stored_routes, handler.router)
                    intercept_port = server_thread.wait_for_intercept_port()
                    variables |= build_intercept_variables(environ, handler, intercept_port, relay_port)
                else:
                    variables |= build_proxy_bypass_variables(environ)
                launch = LaunchedProxy(engine, proxy_url, agent_command, variables, {**environ, **variables})
                yield launch
    finally:
        summary = engine.close(exit_code=launch.exit_code if launch else None)
        if launch:
            launch.outcome = summary
            launch.failed = summary.failed or handler.has_failed
    # Other calls, such as a list of models, suffice only if the recording has no model call either.
    expects_model_call = any(is_model_endpoint(path) for _, path in recorded_endpoints)
    if not (engine.tools.call_count or (model_calls.call_count if expects_model_call else summary.calls)):
        launch.failed = launch.failed or replay is not None
        # Lost calls did reach the proxy, and the recorder has already reported them.
        if launch.exit_code not in _EXEC_FAILURE_STATUSES and not engine.recorder.has_lost_records:
            with redirect_logs(engine.log_handler):
                logger.warning(format_bypass_warning(replay is not None, intercept))


def _require_recorded_upstreams(handler: RequestHandler, recorded_endpoints: set[tuple[str, str]]) -> None:
    """Raise `AgentTraceError` if a replay that may go live has no URL for one of the recording's upstreams.

    Otherwise its first call would miss, and a gateway's API key would be sent to a built-in provider.
    """
    for name, _ in sorted(recorded_endpoints):
        if name not in handler.router.upstreams and not handler.router.is_provider_address(name, 443):
            printable_name = escape_control_characters(make_excerpt(name))
            raise AgentTraceError(
                f"This replay may go live, but has no URL for the recording's upstream `{printable_name}`. "
                "Use the same --upstream, base-URL variable or --config as for the recording."
            )
