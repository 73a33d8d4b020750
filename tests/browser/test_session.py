"""Tests of the session page: findings, tree, timeline, detail pane and keyboard shortcuts."""

import re

from playwright.sync_api import expect

from tests.browser.harness import open_session
from tests.browser.samples import CHINESE_PROMPT, LONG_ID


def get_selected_row(page):
    return page.get_by_role("treeitem", selected=True)


def test_tool_loop_finding_selects_repeated_tool_call(page):
    detail_pane = open_session(page, "demo-loop")
    page.get_by_role("button", name=re.compile("^Tool loop")).click()
    expect(get_selected_row(page)).to_contain_text("search_docs")
    expect(detail_pane.locator(".tool-call.selected")).to_contain_text("X200 kettle warranty")
    expect(detail_pane.locator(".tool-call.selected .result")).to_contain_text('"hits": []')
    expect(detail_pane.locator(".tool-call.selected .result")).to_be_in_viewport()
    page.get_by_role("button", name="Step 3").click()
    expect(detail_pane.get_by_role("heading", name="Step 3")).to_be_visible()


def test_hidden_error_finding_selects_failed_tool_call(page):
    detail_pane = open_session(page, "demo-hidden-error")
    page.get_by_role("button", name=re.compile("^Hidden tool error")).click()
    expect(detail_pane.locator(".tool-call.selected .result")).to_contain_text("the payment service answered 503")
    expect(detail_pane.locator(".tool-call.selected .result")).to_be_in_viewport()
    page.get_by_role("button", name="Step 2", exact=True).click()
    expect(detail_pane.get_by_role("region", name="Decision")).to_contain_text("has been refunded in full")


def test_subagent_has_own_lane_and_is_nested_under_tool_call(page):
    open_session(page, "demo-subagent")
    expect(page.locator(".lane")).to_have_count(2)
    expect(page.locator(".row-trace").nth(1)).to_have_attribute("aria-level", "4")


def test_retried_step_shows_bar_and_response_for_each_attempt(page):
    detail_pane = open_session(page, "fix-checkout-total")
    retried_row = page.get_by_role("treeitem").filter(has_text="2 attempts")
    expect(retried_row.locator(".bar")).to_have_class(["bar failed", "bar waiting", "bar receiving"])
    retried_row.click()
    detail_pane.get_by_role("tab", name="Response").click()
    expect(detail_pane.locator(".code")).to_contain_text("data: ")
    detail_pane.get_by_role("tab", name="Attempt 1").click()
    expect(detail_pane.locator(".code")).to_contain_text("Rate limit reached")


def test_keyboard_shortcuts_navigate_and_url_restores_selection(page):
    page.keyboard.press("/")
    page.keyboard.type("fix-checkout\n")
    expect(page.locator(".sessions a")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(get_selected_row(page)).to_contain_text("task ×2")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".row-trace")).to_have_count(1)
    for key, expected_text in (("j", "2 attempts"), ("e", "pytest"), ("E", "2 attempts"), ("End", "all tests pass")):
        page.keyboard.press(key)
        expect(get_selected_row(page)).to_contain_text(expected_text)
    page.keyboard.press("f")
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    page.keyboard.press("3")
    expect(page).to_have_url(re.compile(r"\?step=10&tab=request$"))
    page.reload()
    expect(get_selected_row(page)).to_be_in_viewport()
    expect(page.locator(".code")).to_contain_text('"model": "gpt-4o"')
    page.keyboard.press("g")
    expect(page.get_by_role("region", name="Context breakdown at step 10")).to_contain_text("Tool results")
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", name="Sessions")).to_be_visible()


def test_fork_command_is_copied_to_clipboard(page, data_directory):
    detail_pane = open_session(page, "rainy")
    page.get_by_role("treeitem").nth(3).click()
    expect(detail_pane.locator(".command")).to_contain_text(f"--data {data_directory}")
    expect(detail_pane.locator(".command")).to_contain_text("--from 2")
    detail_pane.get_by_role("button", name="Copy").click()
    expect(detail_pane.get_by_role("button", name="Copied")).to_be_visible()
    clipboard_text = page.evaluate("navigator.clipboard.readText()")
    assert re.fullmatch(r"agenttrace fork --data \S+ [0-9a-f]{16} --from 2", clipboard_text)


def test_session_page_opens_at_diff_when_replay_missed(page):
    detail_pane = open_session(page, "Should I take an umbrella in Bergen?")
    expect(detail_pane.locator("del")).to_have_text("Oslo")
    expect(detail_pane.locator("ins")).to_have_text("Bergen")
    detail_pane.get_by_role("tab", name="Response").click()
    expect(detail_pane.get_by_role("region", name="400 from AgentTrace")).to_contain_text("replay_miss")
    detail_pane.get_by_role("tab", name="Overview").click()
    detail_pane.get_by_role("link", name="step 1 of the recording").click()
    expect(page.get_by_role("heading", name="rainy")).to_be_visible()


def test_detail_pane_preserves_chinese_text_and_long_integers(page):
    detail_pane = open_session(page, "物流查询")
    expect(detail_pane).to_contain_text(CHINESE_PROMPT)
    expect(detail_pane.locator(".tool-call-body .key-value-list")).to_contain_text(str(LONG_ID))
    expect(detail_pane.locator(".result")).to_contain_text(f'"单号": {LONG_ID}')


def test_deferred_url_update_is_skipped_when_page_has_changed(page):
    open_session(page, "rainy")
    expect(get_selected_row(page)).to_be_visible()
    # After rapid key presses, a timer writes the URL. Fire it after a navigation but before the `hashchange` event.
    page.evaluate(
        """() => {
          const callbacks = [], originalSetTimeout = window.setTimeout;
          window.setTimeout = (callback) => void callbacks.push(callback);
          for (const key of "jj") document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
          window.setTimeout = originalSetTimeout;
          location.hash = "#/costs";
          for (const callback of callbacks) callback();
        }"""
    )
    expect(page.get_by_role("heading", name="Costs")).to_be_visible()


def test_timeline_starts_at_first_call(page):
    open_session(page, "demo-loop")
    expect(page.locator(".row-trace .bar")).to_have_attribute("style", re.compile("left: 0%"))
    expect(page.locator(".axis .track span").first).to_have_text("0")


def test_session_page_fits_phone_viewport(page):
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.get_by_role("link", name="Audit log")).to_be_in_viewport(ratio=0.5)
    open_session(page, "fix-checkout-total")
    assert page.locator(".finding-summary span").bounding_box()["width"] > 300
    assert page.locator(".row-model .truncate").first.bounding_box()["width"] > 120
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("Escape")
    detail_pane = open_session(page, "Should I take an umbrella in Bergen?")
    expect(detail_pane.locator("ins")).to_be_in_viewport()
