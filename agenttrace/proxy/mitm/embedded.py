# mypy: allow-untyped-calls
"""Runs mitmproxy in this process for `--intercept`. It decrypts traffic to providers and tunnels everything else."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from mitmproxy import http, options, tls
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.proxy import layer

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.mitm.certificates import build_upstream_tls_options, ensure_ca_directory
from agenttrace.proxy.mitm.internals import build_tunnel_layer, close_client_connections
from agenttrace.proxy.mitm.transport import MITMPROXY_OPTIONS, MitmTransport, configure_outbound_proxy

logger = logging.getLogger(__name__)


class _InterceptingTransport(MitmTransport):
    def __init__(self, handler: RequestHandler) -> None:
        super().__init__(handler)
        self.started = asyncio.Event()
        self._warned_server_names: set[str | None] = set()

    def running(self) -> None:
        super().running()
        self.started.set()

    def next_layer(self, selection: layer.NextLayer) -> None:
        context = selection.context
        if context.server.address is None:
            return
        host, port = context.server.address[:2]
        if not self.handler.router.is_provider_address(host.lower(), port):
            try:
                configure_outbound_proxy(context.client, context.server, "https", host, port)
            except AgentTraceError as error:
                context.server.error = str(error)
            selection.layer = build_tunnel_layer(context)

    def handle_non_provider_request(self, flow: http.HTTPFlow) -> None:
        super().handle_non_provider_request(flow)
        flow.request.stream = True

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response:
            flow.response.stream = True
        super().responseheaders(flow)

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if data.conn.sni not in self._warned_server_names:
            self._warned_server_names.add(data.conn.sni)
            logger.warning(
                "a client aborted the TLS handshake for %s. If it does not trust AgentTrace's CA, "
                "configure it to use the file in SSL_CERT_FILE.",
                data.conn.sni or "a provider",
            )


@contextlib.asynccontextmanager
async def serve_intercepting_proxy(handler: RequestHandler) -> AsyncIterator[int]:
    """Serve on loopback for the duration of the block, and yield the port.

    mitmproxy keeps its state in globals, so a process can run only one instance at a time.
    """
    server = proxyserver.Proxyserver()
    transport = _InterceptingTransport(handler)
    master = _create_master(server, transport)
    master_task = asyncio.create_task(master.run())
    started_task = asyncio.create_task(transport.started.wait())
    try:
        await asyncio.wait([master_task, started_task], return_when=asyncio.FIRST_COMPLETED)
        if not server.listen_addrs():
            raise AgentTraceError("mitmproxy could not listen on 127.0.0.1. Check that the loopback interface is up.")
        yield server.listen_addrs()[0][1]
    finally:
        started_task.cancel()
        await server.servers.update([])  # `master.shutdown` alone would leave the port open.
        transport.abort_open_exchanges()
        await close_client_connections()
        master.shutdown()
        await master_task


def _create_master(server: proxyserver.Proxyserver, transport: _InterceptingTransport) -> Master:
    """Return a mitmproxy instance with a fixed set of addons and options, which signs with AgentTrace's CA only.

    Never load mitmproxy's `config.yaml` here or pass user-supplied options through: some replace the CA with a
    compromised public one.
    """
    settings = transport.handler.settings
    master = Master(options.Options(listen_host="127.0.0.1", listen_port=0, confdir=str(ensure_ca_directory(settings))))
    master.addons.add(
        core.Core(), disable_h2c.DisableH2C(), server, transport, next_layer.NextLayer(), tlsconfig.TlsConfig()
    )
    upstream_tls_options = build_upstream_tls_options(settings)
    master.options.update(**MITMPROXY_OPTIONS, **upstream_tls_options, tcp_timeout=settings.idle_timeout)
    return master
