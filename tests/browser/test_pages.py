"""Tests of sign-in, the theme, and the Sessions, Compare, Costs and Audit log pages."""

import re

from playwright.sync_api import expect

from tests.browser.harness import open_session


def test_sign_in_removes_token_from_url_and_requires_valid_token(page, viewer_url):
    assert "token" not in page.url
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Invalid token")
    assert "401" in page.console_errors.pop()
    page.get_by_label("Link or token").fill(viewer_url)
    page.keyboard.press("Enter")
    expect(page.get_by_text("demo-loop")).to_be_visible()


def test_session_list_stores_filters_and_search_in_url(page):
    page.get_by_label("Status").select_option("loop_detected")
    expect(page).to_have_url(re.compile("status=loop_detected"))
    page.reload()
    expect(page.locator(".sessions strong")).to_have_text(["demo-loop"])
    page.get_by_label("Search").fill("已发货")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"\?q="))
    page.reload()
    page.locator(".search-hits a").filter(has_text="Assistant").click()
    expect(page.get_by_role("region", name="Decision")).to_contain_text("您的订单已发货")


def test_compare_page_opens_at_first_divergence(page):
    open_session(page, "rainy")
    page.locator(".session-head").get_by_role("link", name="Compare").click()
    session_select = page.get_by_label("Session B")
    session_select.select_option(session_select.locator("option", has_text="sunny").get_attribute("value"))
    divergence = page.locator(".first-divergence")
    expect(divergence.locator("del")).to_have_text(["rain", "Yes, take one"])
    expect(divergence.locator("ins")).to_have_text(["sun", "No, it will be dry"])
    expect(page.get_by_role("button", name="6 equal steps")).to_be_visible()
    divergence.get_by_role("link").last.click()
    expect(page.get_by_role("heading", name="sunny")).to_be_visible()
    expect(page.get_by_role("heading", name="Step 8")).to_be_visible()


def test_costs_page_flags_unpriced_calls_and_links_to_sessions(page):
    page.get_by_role("link", name="Costs").click()
    expect(page.locator(".table-row", has_text="house-model-7b")).to_contain_text("2 unpriced")
    expect(page.locator(".stack i").first).to_be_visible()
    for tab, group_name in (("Tool", "read_file"), ("Agent", "explorer"), ("Session", "rainy"), ("User", "ana")):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(".costs").get_by_text(group_name, exact=True)).to_be_visible()
    page.locator(".costs").get_by_text("ana", exact=True).click()
    expect(page.locator(".sessions strong")).to_have_text(["fix-checkout-total"])


def test_audit_entry_links_to_tool_call(page):
    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_text("The hash chain is intact")).to_be_visible()
    page.get_by_role("link").filter(has_text="refund_order").click()
    expect(page.locator(".tool-call.selected")).to_contain_text("A-1042")


def test_theme_persists_across_reload(page):
    light_background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light_background)
