# mypy: allow-untyped-calls
"""Runs the mitm transport as an addon of the user's own mitmdump or mitmweb: its options, start-up and shutdown."""

import difflib
import logging
from collections.abc import Collection

from mitmproxy import addonmanager, ctx, exceptions
from mitmproxy.proxy import server_hooks

from agenttrace.errors import AgentTraceError
from agenttrace.listeners.console import ConsoleListener
from agenttrace.listeners.exporters import apply_otel_variables
from agenttrace.listeners.prometheus import PrometheusMetrics
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.mitm.certificates import build_upstream_tls_options
from agenttrace.proxy.mitm.transport import MITMPROXY_OPTIONS, MitmTransport
from agenttrace.proxy.sockets import raise_file_limit
from agenttrace.settings.load import load_settings
from agenttrace.utils.logs import STDERR_HANDLER
from agenttrace.utils.runtime import raise_gc_threshold

logger = logging.getLogger(__name__)

COMPROMISED_CA_OPTIONS = ("emudhra", "emudhra_old")
"""mitmproxy options that sign with a compromised public CA, which clients may trust without having opted in."""

_OPTION_DESCRIPTIONS = {
    "agenttrace_data": "AgentTrace's data directory.",
    "agenttrace_config": "AgentTrace's configuration file.",
    "agenttrace_replay": "Replay this recording (a session, `last` or `all`) instead of contacting providers.",
}


class MitmdumpAddon:
    name = "agenttrace"

    def __init__(self) -> None:
        self.addons: list[MitmTransport] = []
        """mitmproxy also calls the hooks of the addons in this attribute."""
        self._initial_values: list[str | None] | None = None
        self._overridden_options: dict[str, object] = {}
        """The previous values of the mitmproxy options that this addon has set."""

    def load(self, loader: addonmanager.Loader) -> None:
        for name, description in _OPTION_DESCRIPTIONS.items():
            loader.add_option(name, str | None, None, description)  # type: ignore[arg-type]

    def configure(self, updated: set[str]) -> None:
        values = [getattr(ctx.options, name) for name in _OPTION_DESCRIPTIONS]
        if self._initial_values is None:
            self._initial_values = values
            try:
                self._start_transport(*values)
            except Exception as error:
                _block_connections()
                if not isinstance(error, AgentTraceError):
                    raise
                logging.error(f"AgentTrace: {error}")  # During start-up, a logged error makes mitmproxy exit.
        elif values != self._initial_values:
            raise exceptions.OptionsError("AgentTrace reads its options once. Restart mitmproxy to change them.")
        elif message := _describe_compromised_ca_option(updated):
            raise exceptions.OptionsError(message)  # mitmproxy rolls the change back.

    def done(self) -> None:
        for transport in self.addons:
            if not transport.handler.engine.mode.is_live:
                _block_connections()
                ctx.master.shutdown()
            transport.abort_open_exchanges()
            transport.handler.engine.close()
            ctx.options.update(**self._overridden_options)
        self.addons = []

    def _start_transport(self, data: str | None, config: str | None, replay: str | None) -> None:
        if message := _describe_compromised_ca_option(ctx.options.keys()):
            raise AgentTraceError(message)
        _reject_misspelled_options()
        if replay == "":
            raise AgentTraceError("`agenttrace_replay` is empty. Expected a session, `last` or `all`.")
        raise_file_limit()
        raise_gc_threshold(4000)  # Lower than for the relay transport, because mitmproxy's flows form reference cycles.
        settings = apply_otel_variables(load_settings(config, {"data": data}))
        metrics = PrometheusMetrics()
        # mitmdump already prints a line for each call, unless the user has disabled that.
        listeners = [ConsoleListener(print_each_call=False), metrics]
        engine = ProxyEngine(settings, replay=replay, listeners=listeners, log_handler=STDERR_HANDLER)
        try:
            transport = MitmTransport(RequestHandler(settings, engine, metrics))
            options: dict[str, object] = {**MITMPROXY_OPTIONS, "tcp_timeout": settings.idle_timeout}
            if not (ctx.options.ssl_verify_upstream_trusted_ca or ctx.options.ssl_verify_upstream_trusted_confdir):
                options |= build_upstream_tls_options(settings)
            self._overridden_options = {name: getattr(ctx.options, name) for name in options}
            ctx.options.update(**options)
            self.addons.append(ctx.master.addons.register(transport))
        except BaseException:
            engine.close()
            raise
        if replay:
            logger.info("replaying %s, and %s.", replay, settings.replay.provider_access_description)
        else:
            logger.info("recording to %s.", settings.data)


class _ConnectionBlocker:
    """Remains installed after `MitmdumpAddon` fails or is unloaded, because mitmproxy would keep forwarding."""

    name = "agenttrace-blocker"

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        data.server.error = "AgentTrace has stopped. Restart mitmproxy."


def _block_connections() -> None:
    if not ctx.master.addons.get(_ConnectionBlocker.name):
        ctx.master.addons.add(_ConnectionBlocker())


def _describe_compromised_ca_option(option_names: Collection[str]) -> str | None:
    """Return an error message if one of `option_names` is in `COMPROMISED_CA_OPTIONS` and enabled, or else None."""
    for name in COMPROMISED_CA_OPTIONS:
        if name in option_names and getattr(ctx.options, name):
            return (
                f"The mitmproxy option `{name}` signs certificates with a compromised public CA. "
                "Disable it to use AgentTrace, and configure the client to trust mitmproxy's own CA instead."
            )
    return None


def _reject_misspelled_options() -> None:
    """Raise `AgentTraceError` for an unknown option that resembles one of this addon's, which mitmproxy ignores."""
    for name in ctx.options.deferred:
        if name.lower().startswith("agenttrace") or difflib.get_close_matches(name, _OPTION_DESCRIPTIONS, cutoff=0.8):
            suggestion = difflib.get_close_matches(name, _OPTION_DESCRIPTIONS, n=1, cutoff=0)[0]
            raise AgentTraceError(f"`{name}` is not an option. Did you mean `{suggestion}`?")
