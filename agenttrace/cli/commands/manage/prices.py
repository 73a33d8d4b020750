"""The `prices` commands. `update` and `vocabulary` are the only downloads that AgentTrace makes."""

import http.client
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
lazy from genai_prices.update_prices import DEFAULT_UPDATE_URL

from agenttrace.cli.options import json_option, pass_settings, verbose_option
from agenttrace.errors import AgentTraceError
from agenttrace.pricing.files import VOCABULARY_URL, load_pricer, save_prices, save_vocabulary
from agenttrace.pricing.pricer import Pricer
from agenttrace.proxy.routing import Router
from agenttrace.settings import Settings
from agenttrace.storage.data_directory import create_data_directory
from agenttrace.utils import jsonio

_MAX_DOWNLOAD_BYTES = 32 * 1024 * 1024
_DOWNLOAD_TIMEOUT_SECONDS = 30


@click.group("prices")
@verbose_option
def manage_prices() -> None:
    """Show or update prices."""


@manage_prices.command("show")
@click.argument("model")
@click.option("--provider", metavar="NAME|URL", help="Upstream name, provider or URL.  [default: the model's vendor]")
@click.option("--tier", metavar="NAME", help="Service tier, such as flex or priority.  [default: standard]")
@json_option
@pass_settings
def show_prices(settings: Settings, model: str, provider: str | None, tier: str | None, as_json: bool) -> None:
    """Print the current prices and context window of MODEL."""
    pricer = load_pricer(settings.data_directory, settings.prices)
    listed_providers = [listed.id for listed in pricer.price_list.list_model_providers(model)]
    if provider:
        upstream = Router(settings).upstreams.get(provider)
        priced_as = upstream.priced_as if upstream else provider
    else:
        configured_providers = [entry.provider for entry in settings.prices.models if entry.provider]
        candidates = [*listed_providers, "", *configured_providers]
        priced_as = next((name for name in candidates if pricer.get_rates(name, model, None, time.time())), "")
    report = _build_price_report(pricer, priced_as, model, tier)
    other_providers = ", ".join(name for name in listed_providers if name != report["provider"])
    if report["prices"] is None:
        hint = f"The model is listed at: {other_providers}. " if other_providers else ""
        raise AgentTraceError(
            f"No price is known for {_format_title(report)}. {hint}"
            "Run `agenttrace prices update`, or set one under `prices.models` in the config file."
        )
    if as_json:
        click.echo(jsonio.dumps(report))
        return
    _print_price_report(report)
    if other_providers:
        click.echo(f"Also listed at: {other_providers}. Choose with --provider.")


@manage_prices.command("update")
@click.option("--url", metavar="URL", help="Mirror or file: URL to download from.  [default: the genai-prices feed]")
@pass_settings
def update_prices(settings: Settings, url: str | None) -> None:
    """Download the latest price list into the data directory."""
    price_list = _download_file(url or DEFAULT_UPDATE_URL, "a price list", save_prices, settings.data_directory)
    click.echo(f"Saved prices for {sum(len(provider.models) for provider in price_list.providers):,} models.")
    click.echo("Restart any running proxy to use them. `agenttrace reprice` applies them to stored calls.")


@manage_prices.command("vocabulary")
@click.option("--url", metavar="URL", help="Mirror or file: URL to download from.  [default: OpenAI's copy]")
@pass_settings
def download_vocabulary(settings: Settings, url: str | None) -> None:
    """Download tiktoken's vocabulary, which is used to count tokens when a provider reports no usage."""
    _download_file(url or VOCABULARY_URL, "the vocabulary", save_vocabulary, settings.data_directory)
    click.echo("Saved the o200k_base vocabulary. Restart any running proxy to use it.")


def _build_price_report(pricer: Pricer, priced_as: str, model: str, tier: str | None) -> dict[str, Any]:
    """Return the object that `prices show --json` prints. Its `prices` is None if the model is unpriced."""
    provider, listed_model, config_entries = pricer.get_listing(priced_as, model)
    prices = None
    if rates := pricer.get_rates(priced_as, model, tier, time.time()):
        unit_order = list(pricer.price_list.units.values())
        prices = [
            {
                "unit": unit.name,
                "per": unit.priced_quantity,
                "usd": price.base,
                "long_context": [{"above": above, "usd": usd} for above, usd in price.threshold_prices],
            }
            for unit, price in sorted(rates.prices.items(), key=lambda item: unit_order.index(item[0]))
        ]
    sources = ["the config"] if config_entries else []
    if listed_model:
        sources.append(pricer.price_list.source)
    return {
        "model": model,
        "listed_as": listed_model.id if listed_model else None,
        "provider": provider.id if provider else priced_as or None,
        "service_tier": tier,
        "sources": sources,
        "context_window": pricer.get_context_window(priced_as, model),
        "prices": prices,
    }


def _print_price_report(report: dict[str, Any]) -> None:
    click.echo(f"{_format_title(report)}, from {' and '.join(report['sources'])}")
    for price in report["prices"]:
        tiers = "".join(f"; ${tier['usd']:g} above {tier['above']:,} prompt tokens" for tier in price["long_context"])
        click.echo(f"  {price['unit'].replace('_', ' '):<26}${price['usd']:g} per {price['per']:,}{tiers}")
    if not report["prices"]:
        click.echo("  free")
    window = report["context_window"]
    click.echo(f"  {'context window':<26}{f'{window:,} tokens' if window else 'unknown'}")


def _format_title(report: dict[str, Any]) -> str:
    provider = f" at {report['provider']}" if report["provider"] else ""
    tier = f" in the {report['service_tier']} tier" if report["service_tier"] else ""
    return f"{report['listed_as'] or report['model']}{provider}{tier}"


def _download_file[T](url: str, description: str, save_content: Callable[[Path, bytes], T], directory: Path) -> T:
    """Return `save_content(directory, content)` for the content of `url`. Error messages use `description`."""
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "agenttrace"})
        with urllib.request.urlopen(request, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise AgentTraceError(
            f"Cannot fetch {description}: {error}. Nothing was changed. Check the network, or pass a mirror with --url."
        ) from None
    try:
        if len(content) > _MAX_DOWNLOAD_BYTES:
            raise ValueError(f"it is larger than {_MAX_DOWNLOAD_BYTES >> 20} MB")
        create_data_directory(directory)
        return save_content(directory, content)
    except ValueError as error:
        raise AgentTraceError(
            f"The downloaded file is not {description}: {error}. Nothing was changed. Check the URL."
        ) from None
    except OSError as error:
        raise AgentTraceError(
            f"Cannot write to {directory}: {error.strerror}. Check its permissions and free space."
        ) from None
