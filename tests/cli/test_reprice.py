"""The `reprice` command."""

import json

import pytest
from click.testing import CliRunner
from pytest import approx

from agenttrace.cli import main
from agenttrace.dialects.types import Message, Reply, Usage
from agenttrace.pricing.files import save_prices
from agenttrace.settings import Settings
from agenttrace.storage.inserts import insert_rows
from agenttrace.storage.maintenance import repricing
from agenttrace.storage.payload import Payload, encode_payload
from agenttrace.storage.rows import CallRow, PayloadRow
from agenttrace.storage.store import Store
from tests.support.price_feed import ACME_URL, PRICE_FEED

NOON_IN_JANUARY_2026 = 1_767_268_800


def build_rows(call_id, model, cost=None, cost_source=None, *, usage=None, tier=None, usage_source="reported"):
    """Return the call row and payload row of a call with one million input tokens, unless `usage` is given."""
    row = CallRow(
        call_id, "s", "t", "p", 1, 1, NOON_IN_JANUARY_2026, "live", "acme", ACME_URL, "POST", "/", "chat", "k"
    )
    row.model = model
    row.outcome = "ok"
    row.cost_usd = cost
    row.cost_source = cost_source
    row.usage_source = usage_source
    row.input_tokens = usage.input_tokens if usage else 1_000_000
    row.output_tokens = 0
    reply = Reply(Message("assistant"), usage=usage, service_tier=tier)
    return [row, PayloadRow(call_id, None, encode_payload(Payload(reply=reply)))]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(repricing, "BATCH_SIZE", 3)
    store = Store(Settings(), create=True)
    save_prices(store.data_directory, json.dumps(PRICE_FEED).encode())
    rows = [
        *build_rows("estimated", "small", usage_source="estimated"),
        *build_rows("stale", "small", 9, "listed", tier="flex"),
        *build_rows("hour", "big", usage=Usage(1000, 0, 0, 1000, 1000)),
        *build_rows("dated", "timed"),
        *build_rows("reported", "small", 7, "reported"),
        *build_rows("replayed", "small", 0, "free"),
        *build_rows("uncounted", "small", usage_source=None),
        *build_rows("unknown", "odd\x1b[2J"),
        *build_rows("withdrawn", "gone", 5, "listed"),
        build_rows("no payload", "small", 3, "listed")[0],
    ]
    with store.db.transaction():
        insert_rows(store.db, rows)
    yield store
    store.db.close()


def get_costs(store):
    return dict(store.db.query("SELECT id, cost_usd FROM calls"))


def invoke_reprice(*arguments):
    result = CliRunner().invoke(main, ["reprice", *arguments], catch_exceptions=False, color=True)
    assert result.exit_code == 0, result.output
    return result.output


def test_reprice_updates_only_computed_costs_and_never_clears_one(store):
    initial_costs = get_costs(store)
    output = invoke_reprice()
    assert get_costs(store) == approx(initial_costs | {"estimated": 1, "stale": 0.5, "hour": 0.006, "dated": 4})
    assert store.db.query_value("SELECT cost_source FROM calls WHERE id = 'hour'") == "listed"
    assert "'small' at acme: 2 from $9.000000 and 1 unpriced to $1.500000; 1 with no price now" in output
    assert "Changed the cost of 4 of 7 calls." in output
    assert "\x1b" not in output
    assert "Changed the cost of 0 of 7 calls." in invoke_reprice()


def test_reprice_changes_nothing_with_dry_run(store):
    initial_costs = get_costs(store)
    rows = [json.loads(line) for line in invoke_reprice("--dry-run", "--json").splitlines()]
    assert {row["model"]: row["after_usd"] for row in rows if row["changed"]} == approx(
        {"big": 0.006, "small": 1.5, "timed": 4}
    )
    assert get_costs(store) == initial_costs


def test_reprice_applies_configured_prices(store, tmp_path):
    (tmp_path / "agenttrace.yaml").write_text("prices: {models: [{match: 'odd*', input: 2, output: 2}]}")
    invoke_reprice()
    assert get_costs(store)["unknown"] == approx(2)


def test_reprice_escapes_control_characters_in_upstream_name(store):
    store.db.execute("UPDATE calls SET upstream = ?", ["acme\x1b[2J"])
    result = CliRunner().invoke(main, ["reprice"], color=True)
    assert "at acme\\x1b[2J:" in result.output
    assert "\x1b" not in result.output
