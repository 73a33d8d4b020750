"""Chooses the URL and the API key for a fork's requests.

The URL comes from the user, or from a call that this store's own proxy sent. A cassette's description of its provider
can cause a refusal but is never used to connect. Unless the user specifies both, a key is sent only to a provider with
which it was recorded.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from agenttrace.errors import AgentTraceError
from agenttrace.experiments.recorded_steps import RecordedStep
from agenttrace.privacy import PLACEHOLDER_PATTERN, Masker
from agenttrace.proxy.launch.variables import PROVIDER_ENVIRONMENTS
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.proxy.routing import DEFAULT_UPSTREAM_NAME, Router
from agenttrace.proxy.upstream import Route, is_unredacted_url
from agenttrace.settings import Settings
from agenttrace.settings.proxy import UpstreamSettings
from agenttrace.utils.formatting import escape_control_characters, make_excerpt

# Gateways and subscription endpoints identify clients by these headers.
_CLIENT_HEADERS = ("user-agent", "originator", "version", "x-app", "x-title")
# Keys that clients of local servers hard-code, because SDKs do not start without one.
_PLACEHOLDER_KEYS = ("ollama", "EMPTY", "lm-studio", "not-needed", "dummy", "none", "sk-no-key-required")
_KEY_REMEDY = "Specify the key's environment variable with --key-env, or with the upstream's `key_env` in the config."
_URL_REMEDY = "Specify the provider's URL with --upstream, as for `run`, or a config that has it with --config."
_API_VERSION_PATTERN = re.compile(r"/v\d[a-z\d]*(?=/|$)")


@dataclass(frozen=True)
class DestinationOverride:
    """The `--upstream` and `--key-env` options, which apply to the provider of a fork's first step."""

    url: str | None = None
    key_env: str | None = None


@dataclass(frozen=True)
class ForkDestination:
    upstream_name: str
    upstream: UpstreamSettings = field(repr=False)
    base_path: str | None
    """The part of the provider's URL that follows the upstream's URL. None if the recorded path is used as is."""
    api_key: str | None = field(repr=False)

    def build_request_target(self, path: str) -> str:
        """Return the private proxy's path and query for the recorded `path`, without masked query parameters."""
        if not (path.startswith("/") and _is_printable_ascii(path)) or " " in path or "/.." in unquote(path):
            excerpt = escape_control_characters(make_excerpt(path))
            raise AgentTraceError(f"The recording has a path that cannot be sent: {excerpt}")
        path, _, query = path.partition("?")
        if self.base_path is not None:
            if version := _API_VERSION_PATTERN.search(path):
                base_has_version = _API_VERSION_PATTERN.search(urlsplit(self.upstream.url).path + self.base_path)
                path = path[version.end() if base_has_version else version.start() :]
            path = self.base_path + path
        query = "&".join(pair for pair in query.split("&") if not PLACEHOLDER_PATTERN.search(pair.encode()))
        return f"/{self.upstream_name}{path}?{query}".removesuffix("?")

    def build_headers(self, recorded_step: RecordedStep, path: str, settings: Settings) -> dict[str, str]:
        editor = recorded_step.editor
        names = (*editor.protocol_headers, *_CLIENT_HEADERS, *(name.lower() for name in settings.privacy.keep_headers))
        headers = {name: value for name in names if (value := recorded_step.headers.get(name))}
        headers = {name: value for name, value in headers.items() if _is_printable_ascii(value)}
        if self.api_key:
            auth_header = None
            if self.base_path is None:
                auth_header = editor.rebuild_auth_header(recorded_step.headers, self.api_key)
            headers.update([auth_header or editor.build_auth_header(path, self.api_key)])
        if (agent := recorded_step.call.agent) and _is_printable_ascii(agent):
            headers["x-agenttrace-agent"] = agent
        return headers | {"content-type": "application/json"}


def resolve_destination(
    settings: Settings, masker: Masker, recorded_step: RecordedStep, override: DestinationOverride
) -> ForkDestination:
    """Return the destination for `recorded_step`, or raise AgentTraceError if no URL or key can be used safely."""
    call = recorded_step.call
    name = call.request.upstream
    candidates = list(_iter_candidates(settings, name, override))
    matches = [candidate for candidate in candidates if _is_recorded_provider(candidate[0], recorded_step, settings)]
    # A different provider is used only if the user specified it, with --upstream or in the config under this name.
    chosen = matches or (candidates[:1] if override.url or name in settings.upstreams else [])
    if not chosen:
        return _resolve_recorded_destination(masker, recorded_step, override)
    route, url = chosen[0]
    configured = settings.upstreams.get(route.upstream.name)
    key_env = override.key_env or (configured.key_env if configured else None)
    if key_env:
        api_key: str | None = _read_key_variable(key_env)
    elif not call.key_fingerprint or route.upstream.authorization:
        api_key = None
    elif matches:
        api_key = _find_recorded_key(masker, recorded_step, _KEY_REMEDY)
    else:
        raise AgentTraceError(
            f"Step {call.step} went to {_describe_recorded_upstream(recorded_step)}, "
            f"and its key is not sent to {route.upstream.authority}. {_KEY_REMEDY}"
        )
    has_price_override = route.upstream.name in settings.upstreams or settings.priced_as
    priced_as = call.priced_as if matches and not has_price_override else route.upstream.priced_as
    upstream = UpstreamSettings(urlsplit(url.strip())._replace(path=route.upstream.prefix).geturl(), priced_as)
    uses_recorded_path = bool(matches) or not override.url
    return ForkDestination(route.upstream.name, upstream, None if uses_recorded_path else route.path, api_key)


def _resolve_recorded_destination(
    masker: Masker, recorded_step: RecordedStep, override: DestinationOverride
) -> ForkDestination:
    """Return the recorded URL and key. The user did not choose this URL, so no other key may be sent to it."""
    call = recorded_step.call
    url = recorded_step.upstream_url
    summary = f"Step {call.step} went to {_describe_recorded_upstream(recorded_step)}"
    if not url:
        raise AgentTraceError(f"{summary}, and a fork takes no URL from a cassette or a replay. {_URL_REMEDY}")
    if not is_unredacted_url(url):
        raise AgentTraceError(f"{summary}, where `-` replaces a part that may be a credential. {_URL_REMEDY}")
    if override.key_env and masker.compute_fingerprint(_read_key_variable(override.key_env)) != call.key_fingerprint:
        raise AgentTraceError(f"{summary}, but not with the key that --key-env names. {_URL_REMEDY}")
    remedy = "Export it, or specify another with --key-env and its provider with --upstream."
    api_key = _find_recorded_key(masker, recorded_step, remedy) if call.key_fingerprint else None
    return ForkDestination(call.request.upstream, UpstreamSettings(url, call.priced_as), None, api_key)


def _iter_candidates(settings: Settings, name: str, override: DestinationOverride) -> Iterator[tuple[Route, str]]:
    """Yield the routes that the user has configured, each with its URL as the user wrote it."""
    base_settings = replace(settings, upstream=None, priced_as=None)
    if override.url:
        yield Router(base_settings).register_url(override.url, "`--upstream`", settings.priced_as), override.url
        return
    if upstream := settings.upstreams.get(name) or BUILT_IN_PROVIDERS.get(name):
        yield Route(Router(base_settings).upstreams[name], ""), upstream.url
    if settings.upstream:
        yield Router(base_settings).register_url(settings.upstream, "`upstream`", settings.priced_as), settings.upstream
    for environment in PROVIDER_ENVIRONMENTS:
        for variable in environment.url_suffixes:
            if url := os.environ.get(variable):
                yield Router(base_settings).register_url(url, variable), url


def _read_key_variable(variable: str) -> str:
    api_key = os.environ.get(variable, "").strip()
    if not (api_key and _is_printable_ascii(api_key)):
        # The message omits `variable`, in case the user passed the key itself.
        raise AgentTraceError("The variable named by --key-env or `key_env` contains no valid key. Export it.")
    return api_key


def _find_recorded_key(masker: Masker, recorded_step: RecordedStep, remedy: str) -> str:
    """Return the environment value or placeholder key whose fingerprint is that of the recorded key."""
    call = recorded_step.call
    values = (*(value.strip() for value in os.environ.values()), *_PLACEHOLDER_KEYS)
    matches = (value for value in values if value and masker.compute_fingerprint(value) == call.key_fingerprint)
    api_key = next(matches, None)
    is_aws_key_id = api_key and api_key == os.environ.get("AWS_ACCESS_KEY_ID")
    if recorded_step.editor.is_signed_request(recorded_step.headers) or is_aws_key_id:
        raise AgentTraceError(f"A fork cannot sign requests with SigV4, so it needs a Bedrock API key. {remedy}")
    if api_key is None:
        raise AgentTraceError(
            f"No environment variable contains the key that step {call.step} was recorded with. {remedy}"
        )
    return api_key


def _is_recorded_provider(route: Route, recorded_step: RecordedStep, settings: Settings) -> bool:
    """Return whether `route` leads to the provider of `recorded_step`, by comparing URLs.

    The name and `priced_as` are compared too if the upstream is in the config, where its URL may have changed, or if
    the recording has no URL.
    """
    upstream = route.upstream
    call = recorded_step.call
    if _normalize_localhost(upstream.public_url) == _normalize_localhost(recorded_step.upstream_url):
        return True
    if recorded_step.upstream_url and upstream.name not in settings.upstreams:
        return False
    recorded_identity = _normalize_identity(call.request.upstream, call.priced_as)
    return _normalize_identity(upstream.name, upstream.priced_as) == recorded_identity


def _normalize_localhost(url: str) -> str:
    return url.replace("//localhost", "//127.0.0.1")


def _normalize_identity(upstream_name: str, priced_as: str) -> tuple[str, str]:
    """Return the name without the number of a `default-N` upstream, and `priced_as` without a trailing `/v1`."""
    upstream_name = re.sub(rf"^{DEFAULT_UPSTREAM_NAME}-\d+$", DEFAULT_UPSTREAM_NAME, upstream_name)
    return upstream_name, _normalize_localhost(priced_as.rstrip("/").removesuffix("/v1"))


def _describe_recorded_upstream(recorded_step: RecordedStep) -> str:
    call = recorded_step.call
    price_note = f" (priced as {make_excerpt(call.priced_as)})" if call.priced_as else ""
    description = f"the upstream `{make_excerpt(call.request.upstream)}`{price_note}"
    return escape_control_characters(make_excerpt(recorded_step.upstream_url, 200) or description)


def _is_printable_ascii(text: str) -> bool:
    return text.isascii() and text.isprintable()
