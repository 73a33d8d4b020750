"""Points the base-URL variables of a wrapped command at the proxy, without changing which server receives each key."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agenttrace.enums import ProxyMode
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.launch.env_files import load_env_files
from agenttrace.proxy.launch.known_clients import KnownClient
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS, CLOUD_URL_VARIABLES
from agenttrace.proxy.upstream import Route

logger = logging.getLogger(__name__)

# This order determines which custom URL is named `default` and which `default-2`, and those names are stored.
# Providers that are not listed here follow in registry order.
_PROVIDER_ORDER = (
    "openai",
    "anthropic",
    "gemini",
    "deepseek",
    "groq",
    "openrouter",
    "mistral",
    "xai",
    "together",
    "moonshot",
)


class ProviderEnvironment(NamedTuple):
    """A group of base-URL variables, through which different SDKs reach one provider."""

    upstream_name: str | None
    """The upstream to use if the user has set none of the variables, or None to leave them unset."""
    url_suffixes: dict[str, str]
    """Maps each variable to the path that its SDKs expect after the upstream's URL."""
    explicit_key_variable: str | None = None
    """The API key variable of a group that has no `upstream_name`."""

    @property
    def key_variable(self) -> str | None:
        return BUILT_IN_PROVIDERS[self.upstream_name].key_variable if self.upstream_name else self.explicit_key_variable


def _build_provider_environments() -> tuple[ProviderEnvironment, ...]:
    """Return the variable groups of all built-in providers and cloud platforms, in the order in which they are read."""
    providers = {name: BUILT_IN_PROVIDERS[name] for name in (*_PROVIDER_ORDER, *BUILT_IN_PROVIDERS)}
    optional_variables = [variable for provider in providers.values() for variable in provider.optional_url_variables]
    return (
        *(ProviderEnvironment(name, group) for name, provider in providers.items() for group in provider.url_variables),
        *(ProviderEnvironment(None, {variable: ""}, key) for variable, key in CLOUD_URL_VARIABLES.items()),
        *(ProviderEnvironment(None, {variable: ""}) for variable in optional_variables),
    )


PROVIDER_ENVIRONMENTS = _build_provider_environments()


class BaseUrlBuilder:
    """Builds base URLs on the private proxy, and saves their paths, which contain no secrets, in `stored_routes`."""

    def __init__(self, handler: RequestHandler, proxy_url: str, stored_routes: dict[str, str], intercept: bool) -> None:
        self.proxy_url = proxy_url
        self._router = handler.router
        self._is_replaying = handler.engine.mode == ProxyMode.REPLAY
        source = handler.engine.replay_source
        self._recorded_routes = source.routes if source and self._is_replaying else {}
        self._stored_routes = stored_routes
        self._intercept = intercept

    def build_url(self, label: str, configured_url: str | None, upstream_name: str | None, suffix: str) -> str | None:
        """Return the new value of the base URL that `label` identifies, or None to leave it unchanged.

        `configured_url` is the user's value. Without one, the URL leads to `upstream_name`, followed by `suffix`.
        """
        path = self._recorded_routes.get(label)
        if path is None:
            if (route := self._select_route(label, configured_url, upstream_name, suffix)) is None:
                return None
            name = route.upstream.name
            if self._is_replaying and not self._recorded_routes and not self._router.is_recorded_upstream(name):
                # `serve` may have recorded the upstream under another name, so let the router match by endpoint.
                path = suffix
            else:
                path = f"/{name}{route.path}"
        self._stored_routes[label] = path
        return self.proxy_url + path

    def build_variables(
        self, environ: Mapping[str, str], command: Sequence[str], client: KnownClient | None
    ) -> dict[str, str]:
        """Return the base-URL variables to set for `command`: all of them, or those that `client` reads."""
        variables = {}
        env_files = [] if self._is_replaying or self._router.default_route else load_env_files(command, environ)
        for group in PROVIDER_ENVIRONMENTS:
            if client:
                # A replay also sets those that the recording set, or a child process could call the real provider.
                names = {*client.url_variables, *self._recorded_routes}
                group = group._replace(
                    url_suffixes={name: suffix for name, suffix in group.url_suffixes.items() if name in names}
                )
            configured_urls = _find_configured_urls(group, environ, env_files)
            if configured_urls is None:
                continue
            # A replay forwards nothing, so an unset variable inherits from its group, as it does for most SDKs.
            fallback_url = next(iter(configured_urls.values()), None)
            for name, suffix in group.url_suffixes.items():
                if url := self.build_url(name, configured_urls.get(name, fallback_url), group.upstream_name, suffix):
                    variables[name] = url
            for name in self._list_ambiguous_variables(group, configured_urls):
                del variables[name]
        if not environ.get("OPENAI_API_BASE") and "AZURE_OPENAI_ENDPOINT" in set(variables).union(*env_files):
            variables.pop("OPENAI_API_BASE", None)  # LangChain's Azure client fails to start if both are set.
        return variables

    def _list_ambiguous_variables(self, group: ProviderEnvironment, configured_urls: dict[str, str]) -> list[str]:
        """Return the variables of `group` that must stay unset, because any value could send a key to another server.

        With only OPENAI_API_BASE set, LiteLLM uses that URL, but the `openai` SDK uses OpenAI's. Both would prefer
        OPENAI_BASE_URL, and their requests cannot be distinguished.
        """
        if self._is_replaying or self._router.default_route:
            return []
        routes = [self._router.register_url(url, name) for name, url in configured_urls.items()]
        if all(route.upstream.name == group.upstream_name for route in routes):
            return []
        primary_name = next(iter(group.url_suffixes))
        if primary_name not in configured_urls and not self._intercept:
            logger.warning(
                "%s is set but %s is not, so a client that reads only the latter is not recorded. Set both or neither.",
                next(iter(configured_urls)),
                primary_name,
            )
        return [name for name in group.url_suffixes if name not in configured_urls]

    def _select_route(
        self, label: str, configured_url: str | None, upstream_name: str | None, suffix: str
    ) -> Route | None:
        if self._router.default_route and (configured_url or upstream_name):
            return _append_sdk_suffix(self._router.default_route, suffix)
        if configured_url:
            return self._router.register_url(configured_url, label)
        if upstream_name is None or self._intercept:
            return None
        return Route(self._router.upstreams[upstream_name], suffix)


def _append_sdk_suffix(default_route: Route, suffix: str) -> Route:
    """Return the route to `--upstream` for an SDK that expects `suffix`, whether or not the URL has an API version."""
    path = default_route.path.removesuffix("/v1")
    if re.search(r"/v\d", default_route.upstream.prefix + path) and suffix:
        suffix = "" if path == default_route.path else "/v1"
    elif suffix and suffix != "/v1beta":
        suffix = "/v1"
    return Route(default_route.upstream, path + suffix)


def _find_configured_urls(
    group: ProviderEnvironment, environ: Mapping[str, str], env_files: list[dict[str, str]]
) -> dict[str, str] | None:
    """Return the URLs that the user has set for `group`, or None if it is unknown which the command will use.

    Setting a variable overrides the URL in a `.env` file, while the command may still load the key from that file.
    The file's URL is therefore used only if the key must come from the same file, and no other file differs.
    """
    exported_urls = {name: environ[name] for name in group.url_suffixes if environ.get(name)}
    names = (group.key_variable, *group.url_suffixes)
    definitions = [{name: value for name, value in file.items() if name in names} for file in env_files]
    file_variables = {name: value for definition in definitions for name, value in definition.items()}
    file_urls = {
        name: file_variables[name]
        for name in group.url_suffixes
        if name in file_variables and name not in exported_urls
    }
    if not file_urls:
        return exported_urls
    is_key_from_file = group.key_variable in file_variables and group.key_variable not in environ
    is_consistent = all(definition == file_variables for definition in definitions if definition)
    if is_key_from_file and is_consistent and not any("$" in url for url in file_urls.values()):
        return exported_urls | file_urls
    name = next(iter(file_urls))
    logger.warning("%s is set in .env, so calls that use it are not recorded. Export it to have them recorded.", name)
    return None
