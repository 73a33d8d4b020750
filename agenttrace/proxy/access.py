"""Access control for incoming requests, and detection of upstreams that point back at this process."""

import asyncio
import hmac
import socket
from functools import lru_cache
from urllib.parse import urlsplit

from agenttrace.proxy.upstream import is_loopback, parse_ip_address
from agenttrace.settings.proxy import ProxySettings


class RequestRejectedError(Exception):
    """The request is rejected before it reaches the engine, and is not recorded. The message is sent to the client."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class AccessPolicy:
    """The `check_*` methods raise `RequestRejectedError` if the request is not allowed."""

    def __init__(self, settings: ProxySettings) -> None:
        self._token = settings.token or None
        self._allowed_hostnames = {_parse_hostname(host) for host in settings.allowed_hosts} - {""}
        self.listening_ports: set[int] = set()

    def check_host(self, host: str) -> None:
        """Check the `Host` header to prevent DNS rebinding.

        Rebinding requires a domain name, so any IP address is accepted if an access token is set.
        """
        hostname = _parse_hostname(host)
        if not (self._is_allowed_hostname(hostname) or (self._token and parse_ip_address(hostname))):
            message = "AgentTrace does not accept this Host header. Add the host to `allowed_hosts`."
            raise RequestRejectedError(403, "foreign_host", message)

    def check_origin(self, headers_by_name: dict[str, str]) -> None:
        """Reject requests that a web page on another site made."""
        if origin := headers_by_name.get("origin"):
            is_same_origin = origin.partition("://")[2] == headers_by_name.get("host")
            is_allowed = self._is_allowed_hostname(_parse_hostname(origin)) or bool(self._token and is_same_origin)
        else:
            # Browsers send no `Origin` for an image or a script, but they do send `Sec-Fetch-Site`.
            is_cross_site = headers_by_name.get("sec-fetch-site") == "cross-site"
            is_allowed = not is_cross_site or headers_by_name.get("sec-fetch-mode") == "navigate"
        if not is_allowed:
            message = "AgentTrace rejects cross-site requests. To allow this origin, add its host to `allowed_hosts`."
            raise RequestRejectedError(403, "foreign_origin", message)

    def check_token(self, token: str | None, peer_address: str) -> None:
        """Require the access token if one is set, and a loopback `peer_address` otherwise."""
        if self._token is None:
            # Remote peers reach this check only under mitmdump, which listens on all addresses by default.
            if not is_loopback(peer_address):
                message = "AgentTrace accepts remote clients only if `token` is set."
                raise RequestRejectedError(401, "token_required", message)
        elif not hmac.compare_digest((token or "").encode(errors="replace"), self._token.encode()):
            message = "AgentTrace requires its access token: start the path with /t/<token> or send x-agenttrace-token."
            raise RequestRejectedError(401, "token_required", message)

    async def is_own_address(self, host: str, port: int) -> bool:
        """Return whether a connection to `host` and `port` would reach this process, after resolving `host`."""
        if port not in self.listening_ports:
            return False
        try:
            addresses = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError:
            return False
        return any(_is_local_address(family, str(address[0])) for family, _, _, _, address in addresses)

    def _is_allowed_hostname(self, hostname: str) -> bool:
        return is_loopback(hostname) or hostname in self._allowed_hostnames


@lru_cache(maxsize=32)
def _parse_hostname(host_or_origin: str) -> str:
    """Return the hostname in a `Host` or `Origin` value, or "" if the value is malformed or contains user info."""
    try:
        parts = urlsplit(host_or_origin if "://" in host_or_origin else f"//{host_or_origin}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _is_local_address(family: int, address: str) -> bool:
    """Return whether `address` belongs to this machine, which is the case if a socket can bind to it."""
    try:
        with socket.socket(family) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True
