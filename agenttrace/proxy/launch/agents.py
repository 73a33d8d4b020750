"""Configures the coding agents that do not take their base URL from the standard environment variables.

Claude Code and Gemini CLI do read those variables, so they need nothing here. See also `claude_settings`.
"""

import itertools
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch.env_files import get_home_directory
from agenttrace.proxy.launch.known_clients import CODEX, OPENCODE, KnownClient
from agenttrace.proxy.launch.variables import BaseUrlBuilder
from agenttrace.utils.launchers import find_program

_CODEX_SYSTEM_CONFIG_PATH = Path("/etc/codex/config.toml")
# By opencode provider: the upstream's name, the path that opencode expects after its URL, and the base-URL variable.
_OPENCODE_PROVIDERS = {
    "openai": ("openai", "/v1", "OPENAI_BASE_URL"),
    "anthropic": ("anthropic", "/v1", "ANTHROPIC_BASE_URL"),
    "google": ("gemini", "/v1beta", ""),
    "deepseek": ("deepseek", "/v1", ""),
    "groq": ("groq", "/openai/v1", ""),
    "mistral": ("mistral", "/v1", ""),
    "openrouter": ("openrouter", "/api/v1", ""),
    "xai": ("xai", "/v1", ""),
}
_STRING_OR_COMMENT_PATTERN = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_TRAILING_COMMA_PATTERN = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


class _CodexProvider(Struct):
    base_url: str | None = None
    env_key: str | None = None


class _CodexLogin(Struct):
    api_key: str | None = field(default=None, name="OPENAI_API_KEY")
    tokens: dict[str, Any] | None = None


class _CodexConfig(Struct):
    openai_base_url: str | None = None
    model_providers: dict[str, _CodexProvider] = {}


class _OpencodeOptions(Struct):
    base_url: str | None = field(default=None, name="baseURL")


class _OpencodeProvider(Struct):
    api: str | None = None
    options: _OpencodeOptions = field(default_factory=_OpencodeOptions)


class _OpencodeConfig(Struct):
    provider: dict[str, _OpencodeProvider] = {}


def configure_coding_agent(
    command: list[str], client: KnownClient | None, environ: Mapping[str, str], url_builder: BaseUrlBuilder
) -> tuple[list[str], dict[str, str]]:
    """Return the command to run and the additional environment variables that point it at the proxy."""
    if client is CODEX:
        launcher, arguments = split_launcher(command)
        return launcher + _build_codex_arguments(arguments, environ, url_builder), {}
    if client is OPENCODE:
        return command, {"OPENCODE_CONFIG_CONTENT": _build_opencode_config(environ, url_builder)}
    return command, {}


def split_launcher(command: list[str]) -> tuple[list[str], list[str]]:
    """Split `command` at the index where options for the agent can be inserted."""
    program = find_program(command)
    index = program.argument_index + 1 if program else 1
    launcher, arguments = command[:index], command[index:]
    if Path(command[0]).stem == "npm" and "--" not in launcher:
        # npm parses the options after the package name too, up to a `--`.
        return [*launcher, "--"], arguments[arguments[:1] == ["--"] :]
    return launcher, arguments


def list_key_variables(command: list[str], client: KnownClient | None, environ: Mapping[str, str]) -> list[str] | None:
    """Return the API key variables that `client` reads, or None if it may read any."""
    if client is None or client.key_variables is None:
        return None
    configs = _load_codex_configs(command, environ) if client is CODEX else []
    providers = [provider for config in configs for provider in config.model_providers.values()]
    return [*client.key_variables, *(provider.env_key for provider in providers if provider.env_key)]


def _get_codex_directory(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or get_home_directory(environ) / ".codex")


def _load_codex_configs(arguments: list[str], environ: Mapping[str, str]) -> list[_CodexConfig]:
    """Return the system's, the user's and the selected profile's configuration, in ascending order of precedence."""
    words = [word for argument in arguments for word in re.split(r"(?<=^--profile)=|(?<=^-p)=?(?=.)", argument)]
    profiles = [value for option, value in itertools.pairwise(words) if option in ("-p", "--profile")]
    names = ["config.toml", *(f"{profile}.config.toml" for profile in profiles)]
    paths = [_CODEX_SYSTEM_CONFIG_PATH, *(_get_codex_directory(environ) / name for name in names)]
    return [_load_config(path, tomllib.loads, _CodexConfig) for path in paths]


def _build_codex_arguments(arguments: list[str], environ: Mapping[str, str], url_builder: BaseUrlBuilder) -> list[str]:
    """Return `arguments` with their base URLs rewritten, and a `-c` override for each other configured base URL."""
    configured_urls: dict[str, str | None] = {"openai_base_url": None}
    for config in _load_codex_configs(arguments, environ):
        urls = {f"model_providers.{name}.base_url": entry.base_url for name, entry in config.model_providers.items()}
        configured_urls |= {key: url for key, url in {"openai_base_url": config.openai_base_url, **urls}.items() if url}
    login = _load_config(_get_codex_directory(environ) / "auth.json", json.loads, _CodexLogin)
    uses_chatgpt = login.tokens and not (login.api_key or environ.get("CODEX_API_KEY"))
    default_upstream_name, suffix = ("chatgpt", "") if uses_chatgpt else ("openai", "/v1")

    def build_override(key: str, url: str | None) -> str | None:
        if key == "openai_base_url":
            proxied_url = url_builder.build_url(f"Codex's {key}", url, default_upstream_name, suffix)
        else:
            proxied_url = url_builder.build_url(f"Codex's {key}", url, None, "/v1")
        return proxied_url and f'{key}="{proxied_url}"'

    rewritten = []
    for argument in arguments:
        if match := re.fullmatch(r"(-c|--config=|)(openai_base_url|model_providers\.[\w-]+\.base_url)=(.+)", argument):
            flag, key, url = match.groups()
            configured_urls.pop(key, None)
            if override := build_override(key, url.strip("\"'")):
                argument = flag + override
        rewritten.append(argument)
    overrides = [override for key, url in configured_urls.items() if (override := build_override(key, url))]
    # A `-c` after the subcommand can replace all those before it, so the overrides go next to the user's last one.
    insert_index = max((index for index, argument in enumerate(rewritten) if argument in ("-c", "--config")), default=0)
    rewritten[insert_index:insert_index] = [argument for override in overrides for argument in ("-c", override)]
    return rewritten


def _build_opencode_config(environ: Mapping[str, str], url_builder: BaseUrlBuilder) -> str:
    """Return the user's OPENCODE_CONFIG_CONTENT with each provider's `baseURL` set to the proxy."""
    inline_text = environ.get("OPENCODE_CONFIG_CONTENT", "")
    configs = [_load_config(path, _parse_jsonc, _OpencodeConfig) for path in _list_opencode_config_paths(environ)]
    configs.append(_parse_config(inline_text, _parse_jsonc, _OpencodeConfig, "OPENCODE_CONFIG_CONTENT"))
    configured_urls = {name: environ.get(variable) for name, (_, _, variable) in _OPENCODE_PROVIDERS.items()}
    for config in configs:
        for name, provider in config.provider.items():
            if url := provider.options.base_url or (not configured_urls.get(name) and provider.api):
                configured_urls[name] = re.sub(r"\{env:(\w+)\}", lambda match: environ.get(match[1], ""), url)
    content = _parse_jsonc(inline_text)
    for name, url in configured_urls.items():
        upstream_name, suffix, _ = _OPENCODE_PROVIDERS.get(name, (None, "/v1", ""))
        if proxied_url := url_builder.build_url(f"opencode's {name}", url, upstream_name, suffix):
            content.setdefault("provider", {}).setdefault(name, {}).setdefault("options", {})["baseURL"] = proxied_url
    return json.dumps(content)


def _list_opencode_config_paths(environ: Mapping[str, str]) -> list[Path]:
    """Return the paths in ascending order of precedence."""
    user_directory = Path(environ.get("XDG_CONFIG_HOME") or get_home_directory(environ) / ".config") / "opencode"
    project_directories = [*reversed(Path.cwd().parents), Path.cwd()]
    if environ.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true"):
        project_directories = []
    project_directories += [
        directory / ".opencode" for directory in (*project_directories, get_home_directory(environ))
    ]
    if custom_directory := environ.get("OPENCODE_CONFIG_DIR"):
        project_directories.append(Path(custom_directory))
    file_names = ("opencode.json", "opencode.jsonc")
    return [
        *(user_directory / name for name in ("config.json", *file_names)),
        *([Path(environ["OPENCODE_CONFIG"])] if environ.get("OPENCODE_CONFIG") else []),
        *(directory / name for directory in project_directories for name in file_names),
    ]


def _load_config[T](path: Path, parse: Callable[[str], Any], config_type: type[T]) -> T:
    """Return the configuration in `path`, or the defaults if the file cannot be read."""
    try:
        return _parse_config(path.read_text("utf-8-sig", "replace"), parse, config_type, str(path))
    except OSError:
        return config_type()


def _parse_config[T](text: str, parse: Callable[[str], Any], config_type: type[T], source: str) -> T:
    try:
        return msgspec.convert(parse(text), config_type)
    except ValueError:
        message = f"Cannot parse {source}, which may configure the agent's provider. Correct it and try again."
        raise AgentTraceError(message) from None


def _parse_jsonc(text: str) -> Any:
    """Parse JSON that may contain comments and trailing commas. Empty text is an empty object."""
    without_comments = _STRING_OR_COMMENT_PATTERN.sub(r"\1", text)
    return json.loads(_STRING_OR_TRAILING_COMMA_PATTERN.sub(r"\1", without_comments).strip() or "{}")
