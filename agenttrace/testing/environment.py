"""Builds the settings of a test's proxy, and the environment variables that point clients at it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch import LaunchedProxy, launched
from agenttrace.proxy.launch.dummy_keys import build_dummy_keys
from agenttrace.proxy.launch.network import build_proxy_bypass_variables
from agenttrace.proxy.launch.variables import PROVIDER_ENVIRONMENTS
from agenttrace.proxy.routing import Router
from agenttrace.settings import Settings
from agenttrace.settings.load import DEFAULT_CONFIG_FILE, load_settings
from agenttrace.testing.network import get_tcp_forwarder

# Other settings are ignored, so that a test sends no alerts, uses no shared store or collector, and stores all content.
_INHERITED_SETTINGS = ("upstream", "priced_as", "upstreams", "idle_timeout", "privacy", "prices", "findings", "limits")
_IMPORT_TIME_VARIABLES: pytest.StashKey[dict[str, str]] = pytest.StashKey()


@contextmanager
def create_temporary_settings(config: pytest.Config) -> Iterator[Settings]:
    """Yield settings for a temporary store, which is deleted on exit, and for a replay that never goes live."""
    user_settings = load_settings(os.environ.get("AGENTTRACE_CONFIG") or _find_config_file(config))
    inherited: dict[str, Any] = {name: getattr(user_settings, name) for name in _INHERITED_SETTINGS}
    replay_settings = replace(user_settings.replay, on_miss="refuse", from_step=None)
    with tempfile.TemporaryDirectory(prefix="agenttrace-") as data_directory:
        yield Settings(data=data_directory, replay=replay_settings, **inherited)


def build_forwarder_variables(launch: LaunchedProxy) -> dict[str, str]:
    """Return `launch.variables` with the proxy's address replaced by that of the TCP forwarder."""
    proxy_address = urlsplit(launch.url).netloc
    forwarder_address = get_tcp_forwarder().address
    return {name: value.replace(proxy_address, forwarder_address) for name, value in launch.variables.items()}


@contextmanager
def set_import_time_variables(config: pytest.Config) -> Iterator[None]:
    """Point clients that are created before any test at the TCP forwarder, which later reaches each test's proxy."""
    if _IMPORT_TIME_VARIABLES not in config.stash:
        try:
            config.stash[_IMPORT_TIME_VARIABLES] = _build_import_time_variables(config)
        except AgentTraceError as error:
            raise pytest.UsageError(str(error)) from None
    with pytest.MonkeyPatch.context() as patch:
        for name, value in config.stash[_IMPORT_TIME_VARIABLES].items():
            patch.setenv(name, value)
        yield


def _find_config_file(config: pytest.Config) -> Path | None:
    if configured_path := config.getini("agenttrace_config"):
        return config.rootpath / str(configured_path)
    default_path = config.rootpath / DEFAULT_CONFIG_FILE
    return default_path if default_path.is_file() else None


def _build_import_time_variables(config: pytest.Config) -> dict[str, str]:
    with create_temporary_settings(config) as settings:
        if config.known_args_namespace.agenttrace_record:
            with launched(settings, ["pytest"]) as launch:
                return build_forwarder_variables(launch)
        # No cassette is open yet, so the URLs name no upstream. A replay infers it from the endpoint.
        urls = {
            variable: f"http://{get_tcp_forwarder().address}{suffix}"
            for environment in PROVIDER_ENVIRONMENTS
            for variable, suffix in environment.url_suffixes.items()
            if environment.upstream_name or os.environ.get(variable)
        }
        return urls | build_dummy_keys({}, Router(settings), os.environ) | build_proxy_bypass_variables(os.environ)
