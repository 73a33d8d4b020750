"""Sends the token of an Anthropic SDK profile to that profile's `base_url`, which ANTHROPIC_BASE_URL would override.

A program can select a profile or pass an API key in its code, so only the request shows which credential it uses.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agenttrace.dialects.authentication import is_third_party_oauth_token
from agenttrace.proxy.launch.env_files import get_home_directory
from agenttrace.proxy.upstream import Route, Upstream

_UPSTREAM_NAME = "anthropic"
"""A profile's gateway is recorded under this name too, so that a replay needs neither the profile nor its token."""


class AnthropicProfileRouter:
    def __init__(self, environ: Mapping[str, str]) -> None:
        directory = _get_config_directory(environ)
        active_name = environ.get("ANTHROPIC_PROFILE") or _read_text(directory / "active_config").strip() or "default"
        self._active_gateway: Upstream | None = None
        self._gateways_by_token: dict[str, Upstream | None] = {}
        self._gateways_by_credentials_path: dict[Path, Upstream | None] = {}
        """The value is None for a profile without `base_url`."""
        for path in sorted(directory.glob("configs/*.json")):
            config = read_json_object(path)
            url = config.get("base_url")
            gateway = Upstream.parse(_UPSTREAM_NAME, str(url), f"`base_url` in {path}") if url else None
            authentication = config.get("authentication")
            custom_path = authentication.get("credentials_path") if isinstance(authentication, dict) else None
            credentials_path = Path(str(custom_path or directory / "credentials" / path.name)).expanduser()
            self._gateways_by_credentials_path[credentials_path] = gateway
            if path.stem == active_name and not environ.get("ANTHROPIC_API_KEY"):
                self._active_gateway = gateway
        self._gateways_by_token[environ.get("ANTHROPIC_AUTH_TOKEN", "")] = None

    @property
    def has_gateways(self) -> bool:
        return any(self._gateways_by_credentials_path.values())

    def select_route(self, headers_by_name: dict[str, str], route: Route) -> Route:
        """Return the route to the gateway that the request's token belongs to, or else `route`."""
        token = headers_by_name.get("authorization", "").partition(" ")[2]
        if route.upstream.name != _UPSTREAM_NAME or not token:
            return route
        if token not in self._gateways_by_token:
            # The SDK rewrites a credentials file whenever it refreshes the token.
            for path, gateway in self._gateways_by_credentials_path.items():
                self._gateways_by_token[str(read_json_object(path).get("access_token"))] = gateway
            # A federated token is not on disk if the SDK could not cache it.
            is_federated = is_third_party_oauth_token(token, headers_by_name)
            self._gateways_by_token.setdefault(token, self._active_gateway if is_federated else None)
        gateway = self._gateways_by_token[token]
        return Route(gateway, route.path) if gateway else route


def _get_config_directory(environ: Mapping[str, str]) -> Path:
    if directory := environ.get("ANTHROPIC_CONFIG_DIR"):
        return Path(directory)
    if os.name == "nt":
        return Path(environ.get("APPDATA") or get_home_directory(environ) / "AppData/Roaming") / "Anthropic"
    return get_home_directory(environ) / ".config/anthropic"


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def read_json_object(path: Path) -> dict[str, Any]:
    """Return an empty dict for a missing or invalid file, which the SDK cannot use either."""
    try:
        value = json.loads(_read_text(path))
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
