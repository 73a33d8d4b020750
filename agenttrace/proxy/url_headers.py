"""Rewrites the response headers whose URL would lead a client past the proxy, such as Gemini's upload URL.

A URL under an upstream is recorded as `upstream://<name>/<path>`, and sent to the client as a URL on the proxy.
"""

import re
from collections.abc import Callable, Iterable
from urllib.parse import quote, unquote

from agenttrace.domain.exchange import UPSTREAM_URL_PREFIX, URL_HEADERS, Headers
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.routing import Router
from agenttrace.proxy.upstream import Route, Upstream

type ProxyUrlBuilder = Callable[[str, str], str]
"""Takes an upstream's name and a path with its query, and returns the URL at which the client reaches them."""

_ABSOLUTE_URL_PATTERN = re.compile(r"(?:([A-Za-z]+):)?//([^/?#]*)(/[^?#]*|)(.*)", re.DOTALL)
_ENCODED_PLACEHOLDER_PATTERN = re.compile(r"%5Bredacted(?::|%3A)\w+(?::|%3A)\w+%5D")


def has_url_header(headers: Headers) -> bool:
    """The names in `headers` must be lowercase."""
    return not URL_HEADERS.isdisjoint(dict(headers))


def convert_to_upstream_urls(headers: Iterable[tuple[str, str]], upstream: Upstream, router: Router) -> Headers:
    """Return the headers of a response from `upstream`, with each URL that the proxy can forward in recorded form."""
    converted = []
    for name, value in headers:
        if name.lower() in URL_HEADERS and (match := _ABSOLUTE_URL_PATTERN.fullmatch(value)):
            scheme, authority, path, query = match.groups()
            # Clients drop their credentials on a redirect to another origin, which the proxy's URL would conceal.
            other_upstreams = None if name.lower() == "location" else router
            if route := _find_route(f"{scheme or upstream.scheme}://{authority}", path, upstream, other_upstreams):
                value = f"{UPSTREAM_URL_PREFIX}{route.upstream.name}{route.path}{query}"
        converted.append((name, value))
    return converted


def convert_to_proxy_urls(
    headers: Headers, build_url: ProxyUrlBuilder, replayed_upstream: Upstream | None = None
) -> Headers:
    """Return `headers` with each recorded URL pointed at the proxy.

    In a response replayed for `replayed_upstream`, any other absolute URL is pointed there too, so that a request for
    it is answered from the recording or refused.
    """
    converted = []
    for name, value in headers:
        if name.lower() in URL_HEADERS and (match := _ABSOLUTE_URL_PATTERN.fullmatch(value)):
            _, authority, path, query = match.groups()
            if value.startswith(UPSTREAM_URL_PREFIX):
                value = build_url(authority, path + query)
            elif replayed_upstream:
                value = build_url(replayed_upstream.name, (replayed_upstream.strip_prefix(path) or path) + query)
        converted.append((name, value))
    return converted


def decode_placeholders(query: str) -> str:
    """Undo the percent-encoding that some clients apply to the placeholders in the query of a replayed URL."""
    return _ENCODED_PLACEHOLDER_PATTERN.sub(lambda match: unquote(match[0]), query)


def build_proxy_root_url(scheme: str, headers_by_name: dict[str, str], target: str) -> str:
    """Return the proxy's URL as the client of the request for `target` knows it, with its token and session.

    These become path prefixes even if they were headers, because an SDK may omit custom headers from an upload.
    """
    prefixes: dict[str, str] = {}
    while (match := re.match(r"/([st])/([^/?]*)", target)) and match[1] not in prefixes:
        prefixes[match[1]] = match[2]
        target = target[match.end() :]
    for letter, header in (("t", "x-agenttrace-token"), ("s", "x-agenttrace-session")):
        if value := headers_by_name.get(header):
            prefixes.setdefault(letter, quote(value, safe=""))
    if headers_by_name.get("x-forwarded-proto") == "https":
        scheme = "https"
    path = "".join(f"/{letter}/{value}" for letter, value in prefixes.items())
    return f"{scheme}://{headers_by_name.get('host', 'localhost')}{path}"


def _find_route(origin: str, path: str, upstream: Upstream, router: Router | None) -> Route | None:
    """Return the route to a URL under `upstream` or under another upstream of `router`, or None if there is none."""
    try:
        address = Upstream.parse("", origin, "")
    except AgentTraceError:
        return None
    is_same_origin = address.scheme == upstream.scheme and upstream.matches_address(address.host, address.port)
    if is_same_origin and (remainder := upstream.strip_prefix(path)) is not None:
        return Route(upstream, remainder)
    route = router.resolve_url(address.scheme, address.host, address.port, path) if router else None
    return route if route and router and route.upstream.name in router.upstreams else None
