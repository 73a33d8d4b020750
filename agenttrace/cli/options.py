"""The options that all commands share, and the decorators that load settings from them."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import click

from agenttrace.utils.logs import configure_logging, enable_verbose_logging
lazy from agenttrace.settings.load import find_config_file, load_settings

logger = logging.getLogger(__name__)

_SETTING_PREFIX = "setting__"

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def add_setting_option(flag: str, setting_name: str, **attributes: Any) -> Decorator:
    """Return an option that overrides the dotted `setting_name`. `pass_settings` consumes its value."""
    return click.option(flag, _SETTING_PREFIX + setting_name.replace(".", "__"), default=None, **attributes)


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Return a decorator that applies `decorators` as if they were stacked in this order."""

    def apply_decorators(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def _set_up_logging(context: click.Context, parameter: click.Parameter, verbose: bool) -> None:
    configure_logging()
    if verbose:
        context.with_resource(enable_verbose_logging())


verbose_option = click.option(
    "--verbose", is_flag=True, expose_value=False, callback=_set_up_logging, help="Print debug messages on stderr."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def pass_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--data`, `--config` and `--verbose`, and pass `settings`. It must be the innermost decorator."""

    @add_setting_option("--data", "data", metavar="DIR", help="The data directory.  [default: .agenttrace]")
    @click.option("--config", metavar="FILE", help="The config file.  [default: agenttrace.yaml, if it exists]")
    @verbose_option
    @functools.wraps(command)
    def invoke_command(config: str | None, **arguments: Any) -> Any:
        names = [name for name in arguments if name.startswith(_SETTING_PREFIX)]
        overrides = {name.removeprefix(_SETTING_PREFIX).replace("__", "."): arguments.pop(name) for name in names}
        logger.debug("Configuration file: %s", find_config_file(config) or "none")
        return command(settings=load_settings(config, overrides), **arguments)

    return invoke_command
