"""Resolves a request to an upstream and a path.

An upstream's name depends only on the request's final URL, whether that came from a path prefix, `--upstream`, a
base-URL variable or interception. A recording made with one of these can therefore be replayed with another.
"""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.enums import Operation
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.providers import (
    BUILT_IN_PROVIDERS,
    CLOUD_HOST_PATTERN,
    OPENAI_PATH_HOST_PATTERN,
    UNVERSIONED_PATH_PREFIXES,
)
from agenttrace.proxy.upstream import Route, Upstream
from agenttrace.settings.proxy import ProxySettings

DEFAULT_UPSTREAM_NAME = "default"
"""The name of an upstream that was specified by URL only."""

_UPSTREAM_NAME_PATTERN = re.compile(r"(?!(s|t|_agenttrace)$)[\w.-]+", re.ASCII)
_API_VERSION_PATTERN = re.compile(r"v\d")


class Router:
    def __init__(self, settings: ProxySettings, recorded_endpoints: Collection[tuple[str, str]] | None = None) -> None:
        """During a replay, `recorded_endpoints` has each recorded upstream name and path, which need no known URL."""
        self._recorded_endpoints = recorded_endpoints
        self._built_in_upstreams = {
            name: Upstream.parse(name, provider.url, name) for name, provider in BUILT_IN_PROVIDERS.items()
        }
        self.upstreams: dict[str, Upstream] = {}
        self.recorded_upstreams: list[Upstream] = []
        """The addresses that were intercepted during the recording. A replay intercepts and blocks them too."""
        for name, configured in settings.upstreams.items():
            if not _UPSTREAM_NAME_PATTERN.fullmatch(name):
                raise AgentTraceError(
                    f"Invalid upstream name `{name}`. Use letters, digits, `.`, `_` and `-`; `s` and `t` are reserved."
                )
            self.upstreams[name] = Upstream.parse(name, configured.url, f"`upstreams.{name}.url`", configured.priced_as)
        for name, upstream in self._built_in_upstreams.items():
            self.upstreams.setdefault(name, upstream)
        self.default_route: Route | None = None
        if settings.upstream:
            self.default_route = self.register_url(settings.upstream, "`--upstream`", settings.priced_as)
        elif settings.priced_as:
            raise AgentTraceError("`--priced-as` selects the prices for `--upstream`, so it requires that option.")

    def register_url(self, url: str, source: str, priced_as: str | None = None) -> Route:
        """Return the route to `url`, adding an upstream unless one already matches. `source` names it in errors."""
        parsed = Upstream.parse("", url, source, priced_as)
        candidates = [
            upstream
            for upstream in self.upstreams.values()
            if upstream.query == parsed.query and upstream.authorization == parsed.authorization
        ]
        route = _match_longest_prefix(candidates, parsed.scheme, parsed.host, parsed.port, parsed.prefix)
        if route is None:
            is_provider = self._is_provider_host(parsed.host)
            # A URL with and without a trailing `/v1` is the same upstream.
            prefix = "" if is_provider else parsed.prefix.removesuffix("/v1")
            name = self._generate_unique_name(parsed.host if is_provider else DEFAULT_UPSTREAM_NAME)
            route = Route(replace(parsed, name=name, prefix=prefix), parsed.prefix.removeprefix(prefix))
        elif priced_as:
            route = Route(replace(route.upstream, priced_as=priced_as), route.path)
        self.upstreams[route.upstream.name] = route.upstream
        return route

    def resolve_path(self, path: str) -> Route | None:
        """Route a request to the proxy's own address: `/<upstream>/<path>`, or else a path of the default upstream.

        Return None if neither applies. During a replay there is always a route, so that a miss can be recorded.
        """
        name = path[1:].partition("/")[0]
        remainder = path[1 + len(name) :]
        route = None
        if name in self.upstreams and not (name == "openai" and self._has_default_with_openai_paths()):
            route = Route(self.upstreams[name], remainder)
            unversioned_prefix = UNVERSIONED_PATH_PREFIXES.get(route.upstream.host)
            if unversioned_prefix and remainder.startswith(unversioned_prefix) and not route.upstream.prefix:
                route = Route(route.upstream, "/v1" + remainder)
        elif self.default_route:
            route = Route(self.default_route.upstream, self.default_route.path + path)
        endpoints = self._recorded_endpoints
        if endpoints is None or (route and (route.upstream.name, route.path) in endpoints):
            return route
        if name in self.upstreams or self.is_recorded_upstream(name):
            recorded_route = self._find_recorded_route(remainder, name) or self._find_recorded_route(path, exact=True)
            return recorded_route or route or Route(Upstream(name), remainder)
        return self._find_recorded_route(path) or route or Route(Upstream(DEFAULT_UPSTREAM_NAME), path)

    def resolve_url(self, scheme: str, host: str, port: int, path: str) -> Route | None:
        """Route an intercepted request by its URL. Return None if it is not for a provider."""
        if route := _match_longest_prefix(self.upstreams.values(), scheme, host, port, path):
            return route
        if route := _match_longest_prefix(self._built_in_upstreams.values(), scheme, host, port, path):
            return Route(self.upstreams[route.upstream.name], route.path)  # The settings override the built-in URL.
        if self._is_provider_host(host):
            route = Route(Upstream(host, scheme, host, port, priced_as=f"{scheme}://{host}"), path)
        if self._recorded_endpoints is None or (host, path) in self._recorded_endpoints:
            return route
        miss_route = Route(Upstream(host), path) if self.is_provider_address(host, port) else None
        return self._find_recorded_route(path) or miss_route

    def resolve_reverse_target(self, target: Upstream, path: str) -> Route | None:
        """Route a request in mitmproxy's reverse mode, whose `target` acts as `--upstream`."""
        if route := _match_longest_prefix(self.upstreams.values(), target.scheme, target.host, target.port, path):
            return route
        if self._recorded_endpoints is not None:
            return self.resolve_path(path)
        return self.resolve_url(target.scheme, target.host, target.port, path) or Route(target, path)

    def is_provider_address(self, host: str, port: int) -> bool:
        """Return whether a connection to this address may carry model calls."""
        upstreams = itertools.chain(self.upstreams.values(), self.recorded_upstreams)
        return self._is_provider_host(host) or any(upstream.matches_address(host, port) for upstream in upstreams)

    def is_recorded_upstream(self, name: str) -> bool:
        return any(name == recorded_name for recorded_name, _ in self._recorded_endpoints or ())

    def _generate_unique_name(self, base_name: str) -> str:
        names = itertools.chain([base_name], (f"{base_name}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in self.upstreams)

    def _is_provider_host(self, host: str) -> bool:
        """Return whether every path on `host` belongs to a built-in provider or a cloud platform."""
        return CLOUD_HOST_PATTERN.fullmatch(host) is not None or any(
            upstream.host == host and upstream.scheme == "https" and not upstream.prefix
            for upstream in self._built_in_upstreams.values()
        )

    def _has_default_with_openai_paths(self) -> bool:
        """Return whether the default upstream's own paths start with `/openai`.

        Treating that segment as an upstream name would send a Groq or Azure key to OpenAI.
        """
        route = self.default_route
        return bool(route and not route.path and OPENAI_PATH_HOST_PATTERN.fullmatch(route.upstream.host))

    def _find_recorded_route(self, path: str, upstream_name: str | None = None, exact: bool = False) -> Route | None:
        """Return the recorded endpoint that best matches `path`, or None if there is no match or a tie.

        The closest path length wins, and then the default upstream. Unless `exact` is true, the paths may differ by
        part of a base URL.
        """
        matches = sorted(
            (abs(len(recorded_path) - len(path)), recorded_name != DEFAULT_UPSTREAM_NAME, recorded_name, recorded_path)
            for recorded_name, recorded_path in self._recorded_endpoints or ()
            if upstream_name in (None, recorded_name)
            and (recorded_path == path or (not exact and _differ_by_base_path(recorded_path, path)))
        )
        if not matches or (len(matches) > 1 and matches[0][:2] == matches[1][:2]):
            return None
        _, _, best_name, best_path = matches[0]
        return Route(Upstream(best_name), best_path)


def _differ_by_base_path(first_path: str, second_path: str) -> bool:
    """Return whether one path is the other with part of a base URL prepended.

    That requires an API version next to the boundary, or a known endpoint after it: `/v1/files` matches `/files`,
    but `/stores/7/files` does not.
    """
    shorter, longer = sorted((first_path, second_path), key=len)
    if len(shorter) < 2 or not longer.endswith(shorter):
        return False
    boundary_segments = (longer.removesuffix(shorter).rpartition("/")[2], shorter[1:].partition("/")[0])
    if any(map(_API_VERSION_PATTERN.match, boundary_segments)):
        return True
    return get_dialect_for_endpoint("POST", shorter).operation != Operation.OTHER


def _match_longest_prefix(
    upstreams: Collection[Upstream], scheme: str, host: str, port: int, path: str
) -> Route | None:
    """Return the route through the upstream whose URL is the longest prefix of the given one, or None."""
    routes = [
        Route(upstream, remainder)
        for upstream in upstreams
        if upstream.matches_address(host, port)
        and upstream.scheme == scheme
        and (remainder := upstream.strip_prefix(path)) is not None
    ]
    return min(routes, key=lambda route: len(route.path), default=None)
