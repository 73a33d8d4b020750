"""Helpers that run `agenttrace ui` in a subprocess and drive it with Chromium."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from agenttrace.domain.exchange import HttpExchange
from tests.support.harness import RecorderHarness

AGENTTRACE_COMMAND = [sys.executable, "-m", "agenttrace"]


class ThreadedRecorderHarness(RecorderHarness):
    """Runs its event loop on a worker thread, because Playwright's loop is already running on the test's thread."""

    def start_request(self, *arguments: Any, **options: Any) -> HttpExchange:
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(super().start_request, *arguments, **options).result()


@contextmanager
def serve_viewer(data_directory: str | Path) -> Iterator[str]:
    """Run `agenttrace ui` on `data_directory`, and yield its URL, which includes the token."""
    command = [*AGENTTRACE_COMMAND, "ui", "--data", str(data_directory), "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stderr
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
        finally:
            process.terminate()


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Launch the Chromium on PATH, or else the one installed by `playwright install chromium`."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path)) as browser:
        yield browser


def open_session(page: Page, name: str) -> Locator:
    """Click the session `name` in the session list, and return a locator for the detail pane."""
    page.locator("a.table-row").filter(has=page.locator("strong").get_by_text(name, exact=True)).click()
    return page.get_by_role("region", name="Selected step")
