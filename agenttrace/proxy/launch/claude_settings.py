"""Overrides the base URLs in the `env` block of Claude Code's settings, which outrank the process environment."""

import contextlib
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch.agents import split_launcher
from agenttrace.proxy.launch.anthropic_profiles import read_json_object
from agenttrace.proxy.launch.env_files import get_home_directory
from agenttrace.proxy.launch.known_clients import CLAUDE_CODE

logger = logging.getLogger(__name__)

_MANAGED_DIRECTORY = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)


class ClaudeSettings:
    """The base URLs in the settings that `command` will load.

    Raises `AgentTraceError` if a replay could reach a provider, or a key could reach an untrusted project's server.
    """

    def __init__(self, command: list[str], environ: Mapping[str, str], is_replay: bool) -> None:
        self._command = command
        self._launcher, arguments = split_launcher(command)
        settings_option, self._arguments = _extract_option(arguments, "--settings")
        self._option_settings = _load_settings_option(settings_option) if settings_option else {}
        sources, _ = _extract_option(arguments, "--setting-sources")
        source_names = {name.strip() for name in ("user,project,local" if sources is None else sources).split(",")}
        custom_directory = environ.get("CLAUDE_CONFIG_DIR")
        user_directory = Path(custom_directory or get_home_directory(environ) / ".claude")
        global_config = read_json_object(Path(custom_directory or get_home_directory(environ)) / ".claude.json")
        self.base_urls = _get_base_urls(global_config)
        """The effective value of each base-URL variable that the settings define. It may be empty."""
        if "user" in source_names:
            self.base_urls |= _get_base_urls(read_json_object(user_directory / "settings.json"))
        # Claude Code applies a project's `env` only in print mode, or after the user has trusted the directory.
        is_trusted = bool({"-p", "--print"} & set(arguments)) or _is_directory_trusted(global_config)
        for source_name, path in _list_project_paths():
            if source_name in source_names and path.parent != user_directory:
                urls = _get_base_urls(read_json_object(path))
                if urls and not (is_trusted or is_replay):
                    raise AgentTraceError(
                        f"{path} sets {', '.join(urls)}, but Claude Code does not trust this directory yet. "
                        "Start `claude` here once and answer its trust prompt."
                    )
                self.base_urls |= urls
        self.base_urls |= _get_base_urls(self._option_settings)
        _check_managed_settings(is_replay)

    @contextlib.contextmanager
    def override_base_urls(self, variables: Mapping[str, str]) -> Iterator[list[str]]:
        """Yield the command, with a `--settings` file that replaces `base_urls` with their values in `variables`."""
        overrides = {name: variables[name] for name in self.base_urls if name in variables}
        if not overrides:
            yield self._command
            return
        # Inline JSON would expose the user's own `--settings`, which may contain keys, in the process list.
        with tempfile.TemporaryDirectory(prefix="agenttrace-") as directory:
            path = Path(directory, "settings.json")
            path.write_text(json.dumps(self._option_settings | {"env": _get_env(self._option_settings) | overrides}))
            yield [*self._launcher, "--settings", str(path), *self._arguments]


def _extract_option(arguments: list[str], option: str) -> tuple[str | None, list[str]]:
    """Return the last value of `option`, or None if it is absent, and the remaining arguments."""
    value = None
    remaining = []
    iterator = iter(arguments)
    for argument in iterator:
        if argument == "--":
            remaining += [argument, *iterator]
        elif argument == option:
            value = next(iterator, None)
        elif argument.startswith(f"{option}="):
            value = argument.partition("=")[2]
        else:
            remaining.append(argument)
    return value, remaining


def _load_settings_option(value: str) -> dict[str, Any]:
    try:
        return {**json.loads(value if value.lstrip().startswith("{") else Path(value).read_bytes())}
    except OSError, TypeError, ValueError:
        raise AgentTraceError("Claude Code's --settings must be a JSON object, or a file that contains one.") from None


def _get_env(settings: dict[str, Any]) -> dict[str, Any]:
    env = settings.get("env")
    return env if isinstance(env, dict) else {}


def _get_base_urls(settings: dict[str, Any]) -> dict[str, str]:
    return {name: str(url) for name, url in _get_env(settings).items() if name in CLAUDE_CODE.url_variables}


def _list_project_paths() -> list[tuple[str, Path]]:
    """Return the source name and the path of each project settings file, in ascending order of precedence."""
    directory = Path.cwd()
    repository = next((path for path in (directory, *directory.parents) if os.path.exists(path / ".git")), directory)
    return [
        ("project", directory / ".claude/settings.json"),
        ("local", directory / ".claude/settings.local.json"),
        ("local", repository / ".claude/settings.local.json"),
    ]


def _is_directory_trusted(global_config: dict[str, Any]) -> bool:
    projects = global_config.get("projects") or {}
    for directory in (Path.cwd(), *Path.cwd().parents):
        if projects.get(directory.as_posix(), {}).get("hasTrustDialogAccepted"):
            return True
        if os.path.exists(directory / ".git"):
            break
    return False


def _check_managed_settings(is_replay: bool) -> None:
    """Refuse a replay, or warn about a recording, if an administrator has set a base URL, which outranks ours."""
    for path in (_MANAGED_DIRECTORY / "managed-settings.json", *_MANAGED_DIRECTORY.glob("managed-settings.d/*.json")):
        if urls := _get_base_urls(read_json_object(path)):
            message = f"{path} sets {', '.join(urls)}, so Claude Code would bypass the proxy and call that server."
            if is_replay:
                raise AgentTraceError(f"{message} Replay on a machine or in a container without that setting.")
            logger.warning("%s Its calls are not recorded.", message)
