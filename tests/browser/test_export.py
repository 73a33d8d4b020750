"""Tests of the HTML export, and of XSS protection in both the served and the exported page."""

import re
import subprocess

from playwright.sync_api import expect

from tests.browser.harness import AGENTTRACE_COMMAND, open_session
from tests.browser.samples import XSS_PAYLOAD

_INJECTED_ELEMENTS_SELECTOR = "#app :is(script, u, [onerror], [href^=javascript]), #app img:not(.brand img)"


def export_session(data_directory, name, tmp_path):
    path = tmp_path / "session.html"
    subprocess.run(
        [*AGENTTRACE_COMMAND, "export", name, "-o", path, "--data", data_directory], check=True, capture_output=True
    )
    return path.as_uri()


def read_tab_texts(page, step):
    """Return the text of each tab of `step`, without the `--data` option, which an export omits."""
    pane, texts = page.locator(".pane-body").last, []
    page.evaluate("step => location.hash = `${location.hash.split('?')[0]}?step=${step}`", step)
    for key, expected_text in (("1", f"--from {step}"), ("2", "Model input"), ("3", "POST /"), ("4", "from openai")):
        page.keyboard.press(key)
        expect(pane).to_contain_text(expected_text)
        texts.append(re.sub(r"--data \S+ ", "", pane.text_content()))
    return texts


def assert_payload_is_rendered_as_text(page):
    """Assert that no view of the `xss` session turns the payload into elements or runs it."""
    expect(page.locator(".reply")).to_have_text(XSS_PAYLOAD)
    expect(page.locator(".result .text")).to_have_text(XSS_PAYLOAD)
    for key, expected_text in (("2", "Model input"), ("3", "POST /"), ("4", "from openai"), ("g", "Context breakdown")):
        page.keyboard.press(key)
        expect(page.get_by_text(expected_text)).to_be_visible()
        expect(page.locator(_INJECTED_ELEMENTS_SELECTOR)).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_export_matches_served_page_when_offline(page, browser, data_directory, tmp_path):
    expect(open_session(page, "fix-checkout-total")).to_contain_text("--from 1")
    served_texts = [read_tab_texts(page, step) for step in (1, 6, 10)]
    offline_page = browser.new_context(offline=True).new_page()
    offline_page.on("console", lambda message: page.console_errors.append(message.text))
    offline_page.on("pageerror", lambda error: page.console_errors.append(str(error)))
    offline_page.goto(export_session(data_directory, "fix-checkout-total", tmp_path))
    offline_page.get_by_role("button", name=re.compile("^Hidden tool error")).click()
    expect(offline_page.locator(".tool-call.selected .result")).to_contain_text("FAILED test_discount_total")
    assert [read_tab_texts(offline_page, step) for step in (1, 6, 10)] == served_texts
    offline_page.context.close()


def test_served_page_renders_xss_payload_as_text(page):
    open_session(page, "xss")
    assert_payload_is_rendered_as_text(page)


def test_export_renders_xss_payload_as_text(blank_page, data_directory, tmp_path):
    blank_page.goto(export_session(data_directory, "xss", tmp_path))
    assert_payload_is_rendered_as_text(blank_page)


def test_export_csp_rejects_inner_html_assignment(blank_page, data_directory, tmp_path):
    blank_page.goto(export_session(data_directory, "xss", tmp_path))
    set_inner_html = "text => { try { document.body.innerHTML = text } catch (error) { return error.message } }"
    assert "TrustedHTML" in blank_page.evaluate(set_inner_html, XSS_PAYLOAD)
    blank_page.console_errors.clear()
