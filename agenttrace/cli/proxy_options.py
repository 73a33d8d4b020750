"""The options that `serve`, `run` and `replay` share."""

import click

from agenttrace.cli.options import add_setting_option, compose_decorators, pass_settings


def _split_finding_kinds(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[str] | None:
    """Split comma-separated `values`. Return None if there are none, so that the configured setting applies."""
    return [kind.strip() for value in values for kind in value.split(",")] or None


pass_proxy_settings = compose_decorators(
    add_setting_option(
        "--upstream", "upstream", metavar="URL", help="The provider's base URL, if it is not a named upstream."
    ),
    add_setting_option(
        "--priced-as", "priced_as", metavar="URL", help="The provider whose prices apply to --upstream."
    ),
    add_setting_option(
        "--max-calls", "limits.max_calls", type=int, metavar="N", help="Stop a session after this many calls."
    ),
    add_setting_option(
        "--max-tokens", "limits.max_tokens", type=int, metavar="N", help="Stop a session after this many tokens."
    ),
    add_setting_option("--max-cost", "limits.max_cost", type=float, metavar="USD", help="Stop a session at this cost."),
    add_setting_option(
        "--stop-loops", "limits.stop_loops", is_flag=True, help="Stop a session that is in a tool loop."
    ),
    pass_settings,
)

add_replay_options = compose_decorators(
    add_setting_option(
        "--match",
        "replay.match",
        type=click.Choice(["equivalent", "exact"]),
        help="Whether dates, directories and generated ids may differ from the recording.  [default: equivalent]",
    ),
    add_setting_option(
        "--on-miss",
        "replay.on_miss",
        type=click.Choice(["refuse", "live"]),
        help="`live` forwards requests to the provider, starting at the first miss.  [default: refuse]",
    ),
    add_setting_option(
        "--from", "replay.from_step", type=int, metavar="STEP", help="Forward requests to the provider from this step."
    ),
    add_setting_option("--pace", "replay.pace", is_flag=True, help="Reproduce the recorded timing of each reply."),
)

fail_on_option = add_setting_option(
    "--fail-on",
    "alerts.fail_on",
    multiple=True,
    metavar="KIND",
    callback=_split_finding_kinds,
    help="Exit non-zero after a finding of this kind, or `any`. May be repeated.",
)
