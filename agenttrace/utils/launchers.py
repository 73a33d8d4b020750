"""Finds the program that a command runs, behind launchers such as `uv run`, `python` and `npx`."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple


class Program(NamedTuple):
    name: str
    """Without its directory, file extension, package scope and version."""
    argument_index: int
    is_launcher: bool = False
    """Whether this is only the launcher, because its arguments could not be parsed."""
    is_executable: bool = False
    """Whether this is an installed command or package, as opposed to a script or module."""


class _Launcher(NamedTuple):
    """A launcher's syntax. Each string is a regular expression that must match a whole argument."""

    flags: str = ""
    """The options that take no value."""
    value_options: str = ""
    subcommands: str = ""
    """The words that may precede the program, as in `uv tool run`."""
    requires_subcommand: bool = False
    inline_options: str = ""
    """The options that are followed by code instead of a program."""
    runs_scripts: bool = False
    operands: str = ""
    """The launcher's own positional arguments."""


_UV = _Launcher(
    r"-[qvnUs]+|-m|--(no-.*|all-.*|module|script|gui-script|only-dev|dev|exact|inexact|isolated|active|locked|frozen"
    r"|upgrade|reinstall|refresh|compile-bytecode|managed-python|quiet|verbose|native-tls|system-certs|offline|preview"
    r"|lfs|require-build-hashes)",
    r"-[wpifPCcb]|--(with.*|from|(no-)?extra|(.*-)?group|env-file|(.*-)?package|python|python-platform|.*index"
    r"(?<!no-index)|.*index-(url|strategy)|find-links|keyring-provider|resolution|prerelease|fork-strategy"
    r"|exclude-newer|link-mode|config-(settings?|file)|cache-dir|color|allow-insecure-host|directory|project"
    r"|(build-)?constraints|overrides|torch-backend|tls-ca-store)",
    "run|tool",
    requires_subcommand=True,
)
_NODE = _Launcher(
    r"--(no-.*|experimental-(?!loader|config-file).*|trace-(warnings|deprecation|uncaught)|inspect(-brk|-wait)?|watch"
    r"|enable-source-maps|expose-gc|preserve-symlinks|use-(system|openssl)-ca|use-env-proxy|permission)",
    r"-[rC]|--(require|import|(experimental-)?loader|env-file(-if-exists)?|conditions|watch-path|title|tsconfig)",
    inline_options="-e|-p|-pe|--eval|--print",
    runs_scripts=True,
)
_NPX = _Launcher(
    r"-[yqs]|--(yes|no|no-install|quiet|silent|offline|prefer-(offline|online)|ignore-scripts|bun)",
    r"-[pw]|--(package|registry|cache|prefix|workspace|loglevel|filter|dir|cwd)",
    inline_options="-c|--call",
)
_PACKAGE_MANAGER = _NPX._replace(subcommands="exec|x|dlx|run", requires_subcommand=True)
_PYTHON = _Launcher(
    r"-[bBdEiIOPqsSuvx]*m?|-[WX].+",
    r"-[bBdEiIOPqsSuvx]*[WX]|--check-hash-based-pycs",
    inline_options="-[bBdEiIOPqsSuvx]*c.*",
    runs_scripts=True,
)
_PROJECT_RUNNER = _Launcher(
    r"-[qv]+|--(no-.*|quiet|verbose|ansi|live-stream)",
    r"-[CPnpe]|--(directory|project|name|prefix|environment|spec|python|pip-args|index-url)",
    "run",
    requires_subcommand=True,
)
_SHELL = _Launcher(r"-[eluvx]+", r"-[eluvx]*o", inline_options="-[eluvx]*c", runs_scripts=True)
_LAUNCHERS = {
    "uv": _UV,
    "uvx": _UV._replace(subcommands="", requires_subcommand=False),
    **dict.fromkeys(("python", "pypy", "py"), _PYTHON),
    **dict.fromkeys(("poetry", "pipx", "pipenv", "pdm", "hatch", "pixi", "conda", "micromamba"), _PROJECT_RUNNER),
    **dict.fromkeys(("npx", "bunx", "pnpx"), _NPX),
    **dict.fromkeys(("npm", "pnpm", "yarn"), _PACKAGE_MANAGER),
    "node": _NODE,
    **dict.fromkeys(("tsx", "ts-node"), _NODE._replace(subcommands="watch")),
    "bun": _Launcher(
        r"-b|--(no-.*|bun|watch|hot|smol|silent)",
        r"-[rdp]|--(preload|require|import|env-file|cwd|define|conditions|filter|package)",
        "run|x",
        inline_options="-e|--eval|--print",
    ),
    "deno": _Launcher(
        r"-[AqrRWNES]+|--((allow|deny|no|unstable)-.*|quiet|reload|watch|check|env-file|frozen|cached-only)",
        r"-[cL]|--(config|import-map|cert|location|seed|log-level|ext)",
        "run|task|x",
        inline_options="eval",
    ),
    "ruby": _Launcher(r"-[wWdv]|-[Ir].+", "-[IrC]", inline_options="-e", runs_scripts=True),
    **dict.fromkeys(("sh", "bash", "zsh"), _SHELL),
    "env": _Launcher(r"-[iv]?|--ignore-environment", r"-[uC]|--(unset|chdir)", operands=r"\w+=.*"),
    "timeout": _Launcher(
        r"-v|--(foreground|preserve-status|verbose)", r"-[sk]|--(signal|kill-after)", operands=r"[\d.]+[smhd]?"
    ),
    "nice": _Launcher(r"-n?\d+", "-n|--adjustment"),
    "nohup": _Launcher(),
}
_EXECUTABLE_SUFFIXES = ("", ".exe", ".cmd")


def find_program(command: Sequence[str]) -> Program | None:
    """Return the program that `command` runs, or None if `command` is empty or runs inline code."""
    if not command:
        return None
    program = _parse_program(command, 0, may_be_executable=True)
    while program.is_executable and (launcher := _LAUNCHERS.get(program.name)):
        launched = _parse_launcher_arguments(command, program, launcher)
        if launched is None or launched.is_launcher:
            return launched
        program = launched
    return program


def _parse_launcher_arguments(command: Sequence[str], program: Program, launcher: _Launcher) -> Program | None:
    """Return the program that `launcher` starts, `program` itself if that is unknown, or None for inline code."""
    subcommands: list[str] = []
    is_module = False
    arguments = enumerate(command[program.argument_index + 1 :], program.argument_index + 1)
    for index, argument in arguments:
        if _matches(launcher.inline_options, argument):
            return None
        if _matches(launcher.value_options, argument):
            next(arguments, None)
        elif _matches(launcher.flags, argument):
            is_module = is_module or _matches(r"-[^WX-]*m|--module", argument)
        elif _matches(launcher.subcommands, argument) and subcommands in ([], ["tool"]):
            subcommands.append(argument)
        elif _matches(r"--|--[\w-]+=.*", argument) or _matches(launcher.operands, argument):
            continue
        elif argument.startswith("-") or (launcher.requires_subcommand and subcommands in ([], ["tool"])):
            break  # An unknown option may or may not take a value.
        elif is_module:
            return Program(argument, index)
        else:
            return _parse_program(command, index, may_be_executable=not launcher.runs_scripts)
    return program._replace(is_launcher=True)


def _parse_program(command: Sequence[str], index: int, may_be_executable: bool) -> Program:
    file_name = PurePath(command[index].removeprefix("npm:")).name
    path = PurePath(re.sub(r"(?<=.)(@|==|\[).*", "", file_name))
    if re.fullmatch(r"(python|pypy)[\d.]+t?", path.name):
        path = PurePath("python")
    return Program(path.stem, index, is_executable=may_be_executable and path.suffix in _EXECUTABLE_SUFFIXES)


def _matches(pattern: str, argument: str) -> bool:
    return bool(pattern and re.fullmatch(pattern, argument, re.DOTALL))
