"""Limits through real transports, with real clients."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
lazy import anthropic
lazy import openai

from agenttrace.cli import main
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS, MockProvider, build_chat_responder
from tests.support.workspace import API_KEY, Workspace, build_chat_request

# One cent per output token.
PRICES = {"models": [{"match": "gpt-4o-mini", "input": 0, "output": 10_000}]}
_question_numbers = itertools.count()


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider


def send_question(url, **options):
    """Send a unique question, and return the refusal code or None."""
    body = json.dumps(build_chat_request(f"Question {next(_question_numbers)}?", **options)).encode()
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=WAIT_TIMEOUT_SECONDS)) as connection:
        connection.request("POST", f"{parts.path}/chat/completions", body, {"x-agenttrace-session": "job"})
        response = connection.getresponse()
        response.read()
        return response.headers["x-agenttrace-refusal"]


def run_callers_until_refused(provider, urls, sizes, **options):
    """Run 32 parallel callers until each is refused. Return the output token count of each reply."""
    sizes = iter(sizes)
    reply_sizes = []

    def respond(request):
        time.sleep(0.002)
        reply_sizes.append(size := next(sizes))
        return build_chat_responder("Yes.", usage=(12, size))(request)

    def call_until_refused(url):
        while not (refusal := send_question(url, **options)):
            pass
        return refusal

    provider.default_response = respond
    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(call_until_refused, itertools.islice(itertools.cycle(urls), 32))) == {"budget_exceeded"}
    return reply_sizes


@pytest.mark.parametrize(
    ("limits", "options", "sizes"),
    [
        ({"max_cost": 4}, {"max_tokens": 10}, itertools.repeat(10)),
        ({"max_cost": 4}, {"max_tokens": 50, "stream": True}, itertools.cycle([1, 50, 7])),
        ({"max_cost": 4}, {}, itertools.chain([1] * 10, itertools.repeat(150))),
        ({"max_tokens": 300_000}, {}, itertools.chain([1] * 40, itertools.repeat(90_000))),
    ],
)
def test_parallel_callers_exceed_cap_by_at_most_one_call(tmp_path, provider, limits, options, sizes):
    with Workspace(tmp_path, provider, limits=limits, prices=PRICES).launch_in_process() as proxy:
        reply_sizes = run_callers_until_refused(provider, [f"{proxy.url}/openai/v1"], sizes, **options)
    cap = 400 if "max_cost" in limits else 300_000
    charged_input_tokens = 12 if "max_tokens" in limits else 0
    total = sum(reply_sizes) + charged_input_tokens * len(reply_sizes)
    assert cap <= total < cap + max(reply_sizes) + charged_input_tokens
    assert proxy.failed and proxy.outcome.session["status"] == "budget_exceeded"


def test_two_proxies_share_cap_and_observe_resume(tmp_path, provider):
    workspace = Workspace(tmp_path, provider, limits={"max_calls": 50})
    with workspace.run_proxy("relay") as relay, workspace.run_proxy("mitm") as mitm:
        urls = [relay.base_url, mitm.base_url]
        assert len(run_callers_until_refused(provider, urls, itertools.repeat(5))) == 50
        assert CliRunner().invoke(main, ["resume", "job", "--data", str(workspace.data_directory)]).exit_code == 0
        assert [send_question(url) for url in urls] == [None, None]
    assert "limits.max_calls allows 50 calls" in relay.log + mitm.log


def test_sdks_do_not_retry_refusal(tmp_path, provider):
    workspace = Workspace(tmp_path, provider, limits={"max_calls": 0})
    with workspace.launch_in_process() as proxy:
        with (
            openai.OpenAI(base_url=f"{proxy.url}/openai/v1", api_key=API_KEY, max_retries=5) as client,
            pytest.raises(openai.BadRequestError) as error_info,
        ):
            client.chat.completions.create(**build_chat_request())
        assert error_info.value.code == "budget_exceeded"
        with (
            anthropic.Anthropic(base_url=f"{proxy.url}/anthropic", api_key=API_KEY, max_retries=5) as client,
            pytest.raises(anthropic.BadRequestError) as error_info,
        ):
            client.messages.create(**build_chat_request(model="claude-haiku-4-5", max_tokens=9))
        assert error_info.value.body["error"]["code"] == "budget_exceeded"
    assert (proxy.outcome.calls, provider.received_requests) == (2, [])
