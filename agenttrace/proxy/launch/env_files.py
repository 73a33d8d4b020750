"""Reads the `.env` files that a wrapped command is likely to load."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

lazy from dotenv.parser import parse_stream

from agenttrace.proxy.launch.known_clients import GEMINI_CLI, find_known_client

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".ts")
_ENV_FILE_OPTIONS = ("--env-file", "--env-file-if-exists")


def load_env_files(command: Sequence[str], environ: Mapping[str, str]) -> list[dict[str, str]]:
    """Return the non-empty variables of each file that `command` may load. `$NAME` references are not expanded."""
    files = []
    for candidates in _list_search_paths(command, environ) if command else ():
        if path := next((path for path in candidates if os.path.isfile(path) and os.access(path, os.R_OK)), None):
            files.append(_parse_env_file(path))
    return files


def get_home_directory(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def _list_search_paths(command: Sequence[str], environ: Mapping[str, str]) -> list[list[Path]]:
    """Return lists of paths. The first existing file of each list may be loaded."""
    directories = [Path.cwd(), *Path.cwd().parents]
    if (client := find_known_client(command)) is GEMINI_CLI:
        directories.append(Path(environ.get("GEMINI_CLI_HOME") or get_home_directory(environ)))
        return [[directory / name for directory in directories for name in (".gemini/.env", ".env")]]
    if client:
        return []
    # dotenv loaders search above the working directory or above the script.
    search_paths = [[directory / ".env" for directory in directories]]
    if script := next((argument for argument in command[1:] if argument.endswith(_SCRIPT_SUFFIXES)), None):
        search_paths.append([directory / ".env" for directory in Path(script).resolve().parents])
    words = [word for argument in command for word in argument.split("=", 1)]
    explicit_names = [value for option, value in itertools.pairwise(words) if option in _ENV_FILE_OPTIONS]
    names = [".env.local", *environ.get("UV_ENV_FILE", "").split(), *explicit_names]
    return search_paths + [[Path(name)] for name in names]


def _parse_env_file(path: Path) -> dict[str, str]:
    # `dotenv_values` would print a warning for each invalid line, in a file that the command may not even load.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        bindings = list(parse_stream(file))
    # Node.js loaders treat `NAME=#text` as an empty value followed by a comment.
    return {key: value for key, value, _, _ in bindings if key and value and not value.startswith("#")}
