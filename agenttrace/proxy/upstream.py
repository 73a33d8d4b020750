"""Upstream URLs, parsed once so that routing a call only concatenates strings."""

import ipaddress
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from agenttrace.errors import AgentTraceError
from agenttrace.utils.urls import build_basic_auth_header

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A URL's path is stored because prices can depend on it, but some gateways put a token there. This matches the segment
# after `/t/`, and any segment that is neither a short lower-case word nor an API version.
_POSSIBLE_SECRET_PATTERN = re.compile(r"(?<=/t/)[^/]+|(?<=/)(?!([a-z-]{1,20}|v\d[a-z\d]{0,8})(/|$))[^/]+")


@dataclass(frozen=True)
class Upstream:
    """A server that requests are forwarded to. If it is known only from a recording, only `name` is set."""

    name: str
    scheme: str = ""
    host: str = ""
    port: int = 0
    prefix: str = field(default="", repr=False)
    query: str = field(default="", repr=False)
    authorization: str | None = field(default=None, repr=False)
    """The `Authorization` header that an SDK would build from the URL's user and password."""
    priced_as: str = ""

    @classmethod
    def parse(cls, name: str, url: str, source: str, priced_as: str | None = None) -> Upstream:
        """Parse `url`. An error names `source`, the setting it came from, because the URL may contain a secret."""
        try:
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").encode("idna").decode()
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)
        except ValueError:
            host = ""
        if not host or parts.scheme not in _DEFAULT_PORTS:
            raise AgentTraceError(f"{source} is not an HTTP URL. Expected a URL such as https://llm.example.com/v1.")
        prefix, query = (quote(part, "%/:@!$&'()*+,;=?[]") for part in (parts.path.rstrip("/"), parts.query))
        priced_as = priced_as or f"{parts.scheme}://{format_authority(parts.scheme, host, port)}{_redact_path(prefix)}"
        return cls(name, parts.scheme, host, port, prefix, query, build_basic_auth_header(parts), priced_as)

    @property
    def authority(self) -> str:
        return format_authority(self.scheme, self.host, self.port)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @cached_property
    def public_url(self) -> str:
        """The URL, with `-` in place of each part that may be a credential."""
        if not self.scheme:
            return ""
        user_info = "-@" if self.authorization else ""
        query = "?-" if self.query else ""
        return f"{self.scheme}://{user_info}{self.authority}{_redact_path(self.prefix)}{query}"

    def matches_address(self, host: str, port: int) -> bool:
        return port == self.port and (host == self.host or {host, self.host} == {"localhost", "127.0.0.1"})

    def strip_prefix(self, path: str) -> str | None:
        """Return the part of `path` after `prefix`, or None if `path` does not start with those segments."""
        remainder = path[len(self.prefix) :]
        return remainder if path.startswith(self.prefix) and remainder[:1] in ("", "/") else None


class Route(NamedTuple):
    upstream: Upstream
    path: str
    """Relative to `upstream.prefix`."""

    def build_request_target(self, query: str) -> str:
        """Return the path and query to send to the provider, including the query of the upstream's URL."""
        upstream_query = self.upstream.query
        if upstream_query and f"&{upstream_query}&" not in f"&{query}&":
            query = f"{upstream_query}&{query}" if query else upstream_query
        return (self.upstream.prefix + self.path or "/") + (f"?{query}" if query else "")


def is_unredacted_url(public_url: str) -> bool:
    """Return whether no part of an `Upstream.public_url` was replaced with `-`."""
    return not re.search(r"[/?]-(?:[/@?]|$)", public_url)


def format_authority(scheme: str, host: str, port: int) -> str:
    """Return `host:port`, without the port if it is the default for `scheme`."""
    url_host = f"[{host}]" if ":" in host else host
    return url_host if port == _DEFAULT_PORTS[scheme] else f"{url_host}:{port}"


def parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return `host` as an IP address, or None if it is not one. An IPv4-mapped address is returned as IPv4."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    address = parse_ip_address(host)
    return address is not None and address.is_loopback


def _redact_path(path: str) -> str:
    return _POSSIBLE_SECRET_PATTERN.sub("-", path)
