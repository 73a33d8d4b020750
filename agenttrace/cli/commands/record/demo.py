"""The `demo` command."""

import os
import shlex
import subprocess
import sys

import click
from msgspec.structs import replace

from agenttrace.cli.options import pass_settings
from agenttrace.cli.tree_view import print_tree
from agenttrace.demo.agent import MODEL
from agenttrace.demo.provider import serve_scripted_provider
from agenttrace.demo.script import DEMO_SCENARIOS, DemoScenario
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch import LaunchedProxy, launched
from agenttrace.queries.tree import load_session_tree
from agenttrace.settings import Settings
from agenttrace.settings.prices import ModelPrices, PriceSettings
from agenttrace.storage.store import Store

# The user's other settings could stop the demo at a limit, or send its findings to a webhook or an OTLP collector.
_INHERITED_SETTINGS = ("data", "local_data", "database_password", "secret_key")


@click.command("demo")
@pass_settings
def run_demo(settings: Settings) -> None:
    """Record four runs of a small agent through the proxy, then replay one. No API key or network is needed."""
    click.echo("The model in this demo is a script on loopback, and its prices are fictional. Everything else is real.")
    prices = PriceSettings(models=[ModelPrices(match=MODEL, input=2.5, output=10)])
    inherited = {name: getattr(settings, name) for name in _INHERITED_SETTINGS}
    with serve_scripted_provider() as provider_url:
        settings = Settings(upstream=provider_url, prices=prices, **inherited)
        recordings = [_record_scenario(settings, scenario) for scenario in DEMO_SCENARIOS]

    _print_heading("The first run, replayed from the recording with the provider shut down")
    session_id, recorded_answer = recordings[0]
    launch, replayed_answer = _run_agent(settings, DEMO_SCENARIOS[0], replay=session_id)
    if replayed_answer != recorded_answer or launch.failed:
        raise AgentTraceError(f"The replay did not reproduce the recording. Its answer: {replayed_answer or '(none)'}")
    click.echo(f"The agent printed the same answer: {replayed_answer}")
    click.echo("\n".join(launch.outcome.messages[:1]))
    _print_next_steps(settings)


def _record_scenario(settings: Settings, scenario: DemoScenario) -> tuple[str, str]:
    """Record `scenario` and print its tree. Return the session ID and the agent's answer."""
    _print_heading(scenario.heading)
    launch, answer = _run_agent(settings, scenario)
    if not (session := launch.outcome.session_summary):
        raise AgentTraceError(f"The demo could not be recorded. Check that {settings.data} is writable.")
    print_tree(replace(session, command=None), load_session_tree(Store(settings).db, session.id))
    return session.id, answer


def _run_agent(settings: Settings, scenario: DemoScenario, replay: str | None = None) -> tuple[LaunchedProxy, str]:
    """Run the demo agent through a private proxy. Return the finished launch and the agent's answer."""
    # The demo must not use the user's API key or base URL.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    environ |= {"OPENAI_API_KEY": "demo", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-m", "agenttrace.demo.agent", scenario.question]
    with launched(settings, command, name=None if replay else scenario.name, replay=replay, environ=environ) as launch:
        result = subprocess.run(launch.command, env=launch.environment, stdout=subprocess.PIPE, encoding="utf-8")
        launch.exit_code = result.returncode
    return launch, result.stdout.strip()


def _print_next_steps(settings: Settings) -> None:
    data_option = "" if settings.data == Settings().data else f" --data {shlex.quote(settings.data)}"
    _print_heading("Next")
    for command, purpose in (
        (f"ui{data_option}", "see these runs in the viewer"),
        (f"show{data_option} demo-hidden-error --step 2", "print one step's exact input and output"),
        ("run -- python my_agent.py", "record your own agent"),
    ):
        click.echo(f"  agenttrace {command:<42} # {purpose}")


def _print_heading(text: str) -> None:
    click.secho(f"\n━━ {text}\n", fg="cyan", bold=True)
