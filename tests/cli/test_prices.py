"""The `prices` commands, and the files that they download."""

import base64
import hashlib
import http.server
import json
import subprocess
import sys
import threading
from functools import partial

import pytest
from click.testing import CliRunner
from genai_prices.data_units import unit_data
from tiktoken_ext import openai_public

from agenttrace.cli import main
from agenttrace.pricing import files
from tests.support.price_feed import PRICE_FEED, build_model_entry

VOCABULARY = b"".join(b"%b %d\n" % (base64.b64encode(bytes([byte])), byte) for byte in range(256))


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(files, "VOCABULARY_SHA256", hashlib.sha256(VOCABULARY).hexdigest())


@pytest.fixture
def publisher(tmp_path):
    """A function that serves its argument from a loopback server, and returns the URL."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005]).start()

        def publish_content(content):
            (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
            return f"http://127.0.0.1:{server.server_port}/file"

        yield publish_content
        server.shutdown()


def invoke_prices(*arguments, expected_exit_code=0):
    result = CliRunner().invoke(main, ["prices", *arguments], catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return " ".join(result.output.split())


def test_show_selects_vendor_or_named_upstream():
    assert invoke_prices("show", "gpt-4o-2024-08-06").startswith("gpt-4o at openai, from genai-prices")
    assert json.loads(invoke_prices("show", "gemini-2.5-pro", "--provider", "gemini", "--json"))["provider"] == "google"
    output = invoke_prices("show", "gpt-4o", "--provider", "ollama", expected_exit_code=1)
    assert "No price is known for gpt-4o at http" in output


def test_show_prints_configured_prices(tmp_path):
    entry = {"match": "own*", "provider": "localhost:11434", "input": 1.5, "output": 2, "context_window": 4096}
    (tmp_path / "agenttrace.yaml").write_text(json.dumps({"prices": {"models": [entry]}}))
    assert invoke_prices("show", "own:8b") == (
        "own:8b at localhost:11434, from the config input tokens $1.5 per 1,000,000 "
        "output tokens $2 per 1,000,000 context window 4,096 tokens"
    )


@pytest.mark.parametrize(
    "feed", [PRICE_FEED, {"units": unit_data, "providers": PRICE_FEED}], ids=["list", "with units"]
)
def test_update_replaces_price_list(publisher, feed):
    assert "5 models" in invoke_prices("update", "--url", publisher(feed))
    assert "input tokens $3 per 1,000,000; $6 above 200,000 prompt tokens" in invoke_prices("show", "big")
    assert "input tokens $0.5 per" in invoke_prices("show", "small", "--tier", "flex")


def test_update_changes_nothing_when_download_is_invalid(publisher, tmp_path):
    url = publisher(PRICE_FEED)
    invoke_prices("update", "--url", url)
    initial_files = {path: path.read_bytes() for path in (tmp_path / ".agenttrace").iterdir()}
    negative_price = [PRICE_FEED[0] | {"models": [build_model_entry("big", {"input_mtok": -1})]}]
    invalid_pattern = [PRICE_FEED[0] | {"api_pattern": "("}]
    for content in (b"<html>", b"[]", b"{}", b"7", b'[{"id": 1}]', negative_price, invalid_pattern):
        assert "is not a price list" in invoke_prices("update", "--url", publisher(content), expected_exit_code=1)
    assert "404" in invoke_prices("update", "--url", url + "-gone", expected_exit_code=1)
    assert "Cannot fetch" in invoke_prices("update", "--url", "nonsense", expected_exit_code=1)
    assert {path: path.read_bytes() for path in (tmp_path / ".agenttrace").iterdir()} == initial_files


def test_show_falls_back_to_bundled_list_when_saved_list_is_corrupt(publisher, tmp_path):
    invoke_prices("update", "--url", publisher(PRICE_FEED))
    next((tmp_path / ".agenttrace").glob("prices-*")).write_text("{")
    output = invoke_prices("show", "gpt-4o")
    assert "from genai-prices" in output and "agenttrace: Using the built-in prices" in output


def test_vocabulary_is_verified_and_then_used(publisher, tmp_path):
    assert "checksum" in invoke_prices("vocabulary", "--url", publisher(VOCABULARY[:-9]), expected_exit_code=1)
    assert files.load_token_counter(tmp_path / ".agenttrace").count_tokens("x" * 40) == 10
    invoke_prices("vocabulary", "--url", publisher(VOCABULARY))
    assert files.load_token_counter(tmp_path / ".agenttrace").count_tokens("x" * 40) == 40


def test_vocabulary_is_read_from_tiktoken_cache(tmp_path):
    (tmp_path / "fb374d419588a4632f3f557e76b4b70aebbca790").write_bytes(VOCABULARY)
    assert files.load_token_counter(tmp_path / "none").count_tokens("x" * 40) == 40


def test_vocabulary_definition_matches_tiktoken(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, expected_hash: (url, expected_hash))
    definition = openai_public.o200k_base()
    assert definition["pat_str"] == files.SPLIT_PATTERN
    assert definition["mergeable_ranks"] == (files.VOCABULARY_URL, files.VOCABULARY_SHA256)


def test_loaders_defer_genai_prices_and_tiktoken_imports():
    script = (
        "import pathlib, sys; from agenttrace.pricing import files as f;"
        "f.load_pricer(pathlib.Path(), f.PriceSettings()); f.load_token_counter(pathlib.Path());"
        "sys.exit('genai_prices' in sys.modules or 'tiktoken' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
