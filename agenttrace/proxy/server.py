"""The long-running proxy of `agenttrace serve`."""

import asyncio
import signal
import socket
import sys
from contextlib import closing

from agenttrace.errors import AgentTraceError
from agenttrace.listeners.console import ConsoleListener
from agenttrace.listeners.exporters import apply_otel_variables
from agenttrace.listeners.prometheus import PrometheusMetrics
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.proxy.relay.transport import serve_relay
from agenttrace.proxy.sockets import create_event_loop, create_listening_socket, raise_file_limit
from agenttrace.proxy.upstream import format_authority, is_loopback
from agenttrace.settings import Settings
from agenttrace.utils.logs import STDERR_HANDLER
from agenttrace.web.viewer import Viewer

_STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


def run_server(settings: Settings, replay: str | None) -> None:
    """Serve until a stop signal arrives. `replay` is the recording to replay, or None to record."""
    if not (is_loopback(settings.host) or settings.token):
        raise AgentTraceError(
            f"Listening on {settings.host or 'all addresses'} allows remote clients to connect. "
            "Set an access token first: AGENTTRACE_TOKEN, or `token` in the configuration file."
        )
    if replay == "":
        raise AgentTraceError("`--replay` is empty. Expected a session, `last` or `all`.")
    raise_file_limit()
    settings = apply_otel_variables(settings)
    metrics = PrometheusMetrics()
    listeners = [ConsoleListener(print_each_call=True), metrics]
    with (
        closing(ProxyEngine(settings, replay=replay, listeners=listeners, log_handler=STDERR_HANDLER)) as engine,
        closing(Viewer(settings, engine.store)) as viewer,
        asyncio.Runner(loop_factory=create_event_loop) as runner,
    ):
        runner.run(_serve_until_stopped(RequestHandler(settings, engine, metrics), viewer, replay))


async def _serve_until_stopped(handler: RequestHandler, viewer: Viewer, replay: str | None) -> None:
    stop_requested = _install_stop_handlers()
    with create_listening_socket(handler.settings.host, handler.settings.port) as listening_socket:
        banner = _format_banner(handler, viewer, listening_socket, replay)
        async with serve_relay(handler, listening_socket, viewer):
            print(banner, file=sys.stderr, flush=True)
            await stop_requested.wait()


def _install_stop_handlers() -> asyncio.Event:
    """Return an event that the first stop signal sets.

    The handlers outlive the event loop, so that a second signal cannot interrupt the final write.
    """
    loop = asyncio.get_running_loop()
    stop_requested = asyncio.Event()

    def on_signal(*_: object) -> None:
        if not stop_requested.is_set():
            loop.call_soon_threadsafe(stop_requested.set)

    for name in _STOP_SIGNAL_NAMES:
        signal_number = getattr(signal, name, None)
        # Under nohup, SIGHUP stays ignored.
        if signal_number and not (name == "SIGHUP" and signal.getsignal(signal_number) is signal.SIG_IGN):
            signal.signal(signal_number, on_signal)
    return stop_requested


def _format_banner(handler: RequestHandler, viewer: Viewer, listening_socket: socket.socket, replay: str | None) -> str:
    settings = handler.settings
    origin = "http://" + format_authority("http", *listening_socket.getsockname()[:2])
    base_urls = _build_base_urls(handler, f"{origin}/t/<token>" if settings.token else origin)
    width = max(map(len, base_urls))
    url_lines = [f"  {name.ljust(width)}  {url}" for name, url in base_urls.items()]
    viewer_url = viewer.create_sign_in_url(origin)
    if settings.token:
        # The access token is a long-lived secret, and this output is often written to a log file.
        viewer_url = viewer_url.rpartition("=")[0] + "=<token>"
    if replay:
        activity = f"replaying {replay}, and {settings.replay.provider_access_description}"
    else:
        activity = f"recording to {settings.data}"
    return "\n".join([f"AgentTrace is on {origin}, {activity}. Base URLs:", *url_lines, f"The viewer: {viewer_url}"])


def _build_base_urls(handler: RequestHandler, proxy_url: str) -> dict[str, str]:
    """Return the base URL that an SDK needs for each built-in or configured upstream, by name."""
    base_urls = {"--upstream": proxy_url} if handler.router.default_route else {}
    for name, upstream in handler.router.upstreams.items():
        provider = BUILT_IN_PROVIDERS.get(name)
        if provider or name in handler.settings.upstreams:
            base_path = provider.base_path if provider and not upstream.prefix else ""
            base_urls[name] = f"{proxy_url}/{name}{base_path}"
    return base_urls
