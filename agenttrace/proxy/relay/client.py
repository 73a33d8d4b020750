"""The HTTP client for providers, with every aiohttp feature that would alter a call disabled."""

import base64
import os
from typing import Any

import aiohttp
from yarl import URL

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.interruptions import CONNECTION_CLOSED_MESSAGE
from agenttrace.proxy.outbound import KEEPALIVE_TIMEOUT_SECONDS, find_outbound_proxy, get_tls_context
from agenttrace.proxy.upstream import Route, Upstream

HEADER_LIMITS: dict[str, Any] = {"max_line_size": 256 * 1024, "max_field_size": 256 * 1024, "max_headers": 1024}
UPSTREAM_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, AgentTraceError)

_CONNECT_TIMEOUT_SECONDS = 30


class UpstreamClient:
    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_TIMEOUT_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            **HEADER_LIMITS,
        )
        self._connection_settings: dict[tuple[str, str, int], tuple[str, dict[str, Any]]] = {}
        """The origin and the request options of each upstream, by scheme, host and port."""

    def prepare_request(self, route: Route, query: str) -> tuple[URL, dict[str, Any]]:
        """Return the request's URL, and the keyword arguments for `session` that select TLS and the outbound proxy."""
        upstream = route.upstream
        address = upstream.scheme, upstream.host, upstream.port
        if address not in self._connection_settings:
            self._connection_settings[address] = upstream.origin, _build_request_options(upstream)
        origin, options = self._connection_settings[address]
        return URL(origin + route.build_request_target(query), encoded=True), options


def _build_request_options(upstream: Upstream) -> dict[str, Any]:
    options: dict[str, Any] = {}
    proxy = find_outbound_proxy(upstream.scheme, upstream.host, upstream.port)
    if upstream.scheme == "https" or (proxy and proxy.scheme == "https"):
        options["ssl"] = get_tls_context()
    if proxy:
        options["proxy"] = URL(proxy.origin)
        if proxy.authorization:
            # aiohttp sends credentials in the proxy's URL both with CONNECT and with a plain HTTP request.
            user, _, password = base64.b64decode(proxy.authorization.split()[1]).decode().partition(":")
            options["proxy"] = options["proxy"].with_user(user).with_password(password)
    return options


def describe_upstream_error(error: BaseException) -> str:
    """Return the reason to store for `error`. aiohttp's own message may quote an API key in the URL or a header."""
    match error:
        case AgentTraceError():
            return str(error)
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "not trusted")
            return f"its certificate was refused ({reason}). Name your company's CA in SSL_CERT_FILE."
        case aiohttp.ClientHttpProxyError():
            return f"the proxy in HTTPS_PROXY refused the connection with status {error.status}."
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed."
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} was not found."
        case aiohttp.ClientConnectorError():
            destination = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            reason = os.strerror(error.errno) if error.errno else "no address answered"
            return f"could not connect{destination} ({reason})."
        case TimeoutError():
            return "connecting timed out."
        case aiohttp.ClientResponseError() | aiohttp.http.HttpProcessingError():
            return "its response is not valid HTTP."
    return CONNECTION_CLOSED_MESSAGE
