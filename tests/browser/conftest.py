"""Fixtures for the browser tests: a populated store, a viewer server and Chromium pages."""

import subprocess
import time
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.browser import samples
from tests.browser.harness import AGENTTRACE_COMMAND, ThreadedRecorderHarness, launch_chromium, serve_viewer

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    """A data directory with the demo and sample sessions. It is shared, so tests must not modify the sessions."""
    data_directory = tmp_path_factory.mktemp("data")
    subprocess.run(
        [*AGENTTRACE_COMMAND, "demo", "--data", data_directory], check=True, capture_output=True, cwd=data_directory
    )
    with ThreadedRecorderHarness(data_directory) as harness:
        samples.record_code_change_session(harness)
        samples.record_chinese_session(harness)
        samples.record_xss_session(harness)
        samples.record_weather_session(harness, "rainy", "rain", "Yes, take one.")
        samples.record_weather_session(harness, "sunny", "sun", "No, it will be dry.")
    # Freeze the clock. On a busy machine, this session's longer duration would wrap the totals in a phone viewport.
    with (
        mock.patch("time.time", return_value=time.time()),
        ThreadedRecorderHarness(data_directory, replay="rainy") as harness,
    ):
        chat = harness.start_chat("Should I take an umbrella in Bergen?")
        chat.add_reply("Unused, because the request is a replay miss.")
    return data_directory


@pytest.fixture(scope="session")
def viewer_url(data_directory):
    with serve_viewer(data_directory) as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def blank_page(browser):
    """A blank page. Fails the test on a console error or warning, an uncaught exception, or an external request."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = context.new_page()
    page.console_errors, request_urls = [], []
    page.on(
        "console", lambda message: message.type in ("error", "warning") and page.console_errors.append(message.text)
    )
    page.on("pageerror", lambda error: page.console_errors.append(str(error)))
    page.on("request", lambda request: request_urls.append(request.url))
    yield page
    base_url = page.url.partition("#")[0].removesuffix("ui/")
    context.close()
    assert page.console_errors == []
    assert [url for url in request_urls if not url.startswith((base_url, "data:"))] == []


@pytest.fixture
def page(blank_page, viewer_url):
    """A page that is signed in and shows the session list."""
    blank_page.goto(viewer_url)
    expect(blank_page.get_by_role("heading", name="Sessions")).to_be_visible()
    return blank_page
