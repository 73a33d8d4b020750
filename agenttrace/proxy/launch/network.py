"""The HTTP proxy and CA environment variables of a wrapped command."""

from collections.abc import Mapping

from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.outbound import CA_VARIABLES, matches_no_proxy_entry, parse_no_proxy
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.proxy.routing import Router
from agenttrace.proxy.upstream import Upstream
lazy from agenttrace.proxy.mitm.certificates import write_client_ca_bundle

_INTERCEPTED_ORIGINS_KEY = "intercepted"
"""A key in a session's stored routes."""
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_CLOUD_DOMAINS = ("azure.com", "azure.us", "azure.cn", "googleapis.com", "amazonaws.com", "amazonaws.com.cn", "api.aws")


def build_proxy_bypass_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make a command connect to AgentTrace directly, not through an outbound proxy."""
    entries = parse_no_proxy(environ)
    if "*" in entries or not any(environ.get(name) for name in (*_PROXY_VARIABLES, "ALL_PROXY", "all_proxy")):
        return {}
    return _build_no_proxy_variables([*entries, "127.0.0.1"])


def build_intercept_variables(
    environ: Mapping[str, str], handler: RequestHandler, intercept_port: int, relay_port: int
) -> dict[str, str]:
    """Return the variables that make a command use the intercepting proxy and trust its CA."""
    # A provider in NO_PROXY must still be intercepted. AgentTrace applies the exemption to its own connection instead.
    upstreams = [*handler.router.upstreams.values(), *handler.router.recorded_upstreams]
    entries = [entry for entry in parse_no_proxy(environ) if not _may_match_provider(entry, upstreams)]
    ca_bundle_path = write_client_ca_bundle(handler.settings)
    handler.engine.store.enable_restoration()  # The command needs the bundle even after it removes the data directory.
    return (
        dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{intercept_port}")
        | _build_no_proxy_variables([*entries, f"127.0.0.1:{relay_port}"])
        | dict.fromkeys(CA_VARIABLES, str(ca_bundle_path))
        | {"NODE_USE_ENV_PROXY": "1"}
    )


def record_intercepted_origins(stored_routes: dict[str, str], router: Router) -> None:
    """Add to `stored_routes` the origins that a replay must intercept, even if the configuration changes."""
    built_in_urls = {provider.url for provider in BUILT_IN_PROVIDERS.values()}
    origins = {upstream.origin for upstream in (*router.upstreams.values(), *router.recorded_upstreams)}
    stored_routes[_INTERCEPTED_ORIGINS_KEY] = " ".join(sorted(origins - built_in_urls))


def restore_intercepted_origins(recorded_routes: Mapping[str, str], router: Router) -> bool:
    """Add the recording's intercepted origins to `router`, and return whether it was recorded with interception."""
    origins = recorded_routes.get(_INTERCEPTED_ORIGINS_KEY, "").split()
    router.recorded_upstreams += [Upstream.parse("", origin, "A recorded address") for origin in origins]
    return _INTERCEPTED_ORIGINS_KEY in recorded_routes


def _may_match_provider(entry: str, upstreams: list[Upstream]) -> bool:
    """Return whether the NO_PROXY `entry` could exempt a provider from interception."""
    return (
        entry.lower().partition(":")[0].endswith(_CLOUD_DOMAINS)
        or matches_no_proxy_entry(entry, "127.0.0.1", 0)
        or any(matches_no_proxy_entry(entry, upstream.host, upstream.port) for upstream in upstreams)
    )


def _build_no_proxy_variables(entries: list[str]) -> dict[str, str]:
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(dict.fromkeys(entries)))
