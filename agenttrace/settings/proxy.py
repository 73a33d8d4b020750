"""Settings for the listening socket and the upstream providers."""

from typing import Annotated

from msgspec import Meta, field

from agenttrace.settings.base import SettingsSection


class UpstreamSettings(SettingsSection, frozen=True):
    url: Annotated[str, Meta(description="Base URL. A request for `/<name>/<path>` is forwarded to `<url>/<path>`.")]
    priced_as: Annotated[str | None, Meta(description="URL of the provider whose prices apply. Defaults to `url`.")] = (
        None
    )
    key_env: Annotated[
        str | None, Meta(description="Environment variable that contains the API key that `fork` uses.")
    ] = None


class ProxySettings(SettingsSection, frozen=True):
    """`Settings` inherits these fields, so they are top-level keys of the config file."""

    host: Annotated[
        str, Meta(description="Address that `serve` listens on. A non-loopback address requires `token`.")
    ] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="Port that `serve` listens on. 0 picks a free port.")] = 8484
    token: Annotated[
        str | None,
        Meta(description="Access token. Clients send it as the path prefix `/t/<token>/` or in `x-agenttrace-token`."),
    ] = None
    allowed_hosts: Annotated[
        list[str], Meta(description="Host names, besides loopback, that are accepted in `Host` and `Origin` headers.")
    ] = field(default_factory=list)
    upstream: Annotated[
        str | None, Meta(description="Default upstream, for requests whose path does not start with an upstream name.")
    ] = None
    priced_as: Annotated[str | None, Meta(description="URL of the provider whose prices apply to `upstream`.")] = None
    upstreams: Annotated[
        dict[str, UpstreamSettings], Meta(description="Named upstreams, in addition to the built-in providers.")
    ] = field(default_factory=dict)
    idle_timeout: Annotated[
        int, Meta(ge=1, description="Seconds to wait for more data from a provider. Calls have no overall timeout.")
    ] = 3600
