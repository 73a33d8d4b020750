"""Tests of live updates, with the viewer open while calls are recorded."""

import pytest
from playwright.sync_api import expect

from agenttrace.storage import lookups
from agenttrace.storage.maintenance import pruning
from tests.browser.harness import ThreadedRecorderHarness, open_session, serve_viewer
from tests.support.harness import build_completion


@pytest.fixture
def harness(tmp_path, blank_page):
    """A recorder on an empty store, which `blank_page` is viewing."""
    with serve_viewer(tmp_path) as url, ThreadedRecorderHarness(tmp_path) as harness:
        blank_page.goto(url)
        yield harness
        blank_page.close()


def test_viewer_shows_quick_start_then_first_call_when_store_is_empty(blank_page, harness):
    expect(blank_page.get_by_text("Nothing is recorded yet")).to_be_visible()
    expect(blank_page.locator(".command").first).to_contain_text("agenttrace demo")
    exchange = harness.start_request(harness.start_chat("Think hard.").body)
    expect(blank_page.get_by_text("Step 1 in flight")).to_be_visible()
    detail_pane = open_session(blank_page, "Think hard.")
    expect(detail_pane).to_contain_text("Waiting for the model")
    harness.finish_request(exchange, build_completion("Forty-two."))
    expect(detail_pane.get_by_role("region", name="Decision")).to_contain_text("Forty-two.")


def test_session_list_keeps_scroll_position_when_session_is_added(blank_page, harness):
    for index in range(40):
        harness.start_chat(f"Question {index}").add_reply("Yes.")
    anchor_row = blank_page.get_by_text("Question 10", exact=True)
    expect(blank_page.locator("a.table-row")).to_have_count(40)
    anchor_row.scroll_into_view_if_needed()
    initial_y = anchor_row.bounding_box()["y"]
    harness.start_chat("A later question").add_reply("Yes.")
    expect(blank_page.locator("a.table-row")).to_have_count(41)
    assert anchor_row.bounding_box()["y"] == pytest.approx(initial_y, abs=1)


def test_tree_virtualizes_rows_and_keeps_scroll_position_when_session_grows(blank_page, harness):
    chat = harness.start_chat("Read on.", session="long")
    for index in range(250):
        chat.call_tool("read", f"page {index}", page=index)
    harness.flush()
    open_session(blank_page, "long")
    expect(blank_page.locator(".session-head")).to_contain_text("250")
    scroller = blank_page.locator(".tree-scroller")
    scroller.evaluate("element => element.scrollTop = 6000")
    expect(blank_page.get_by_text("page=101")).to_be_in_viewport()
    assert blank_page.get_by_role("treeitem").count() < 60
    with blank_page.expect_response(
        lambda response: "version=" in response.url and "rows" in response.json()
    ) as response_info:
        chat.add_reply("The end.")
    expect(blank_page.locator(".session-head")).to_contain_text("251")
    assert len(response_info.value.json()["rows"]) < 8
    assert scroller.evaluate("element => element.scrollTop") == 6000
    blank_page.keyboard.press("End")
    expect(blank_page.get_by_role("treeitem", selected=True)).to_contain_text("The end.")


@pytest.mark.parametrize("tier", ["summary", "ids"])
def test_detail_pane_reports_missing_content_when_session_is_pruned(blank_page, harness, tier):
    chat = harness.start_chat("Look it up.", session="old")
    chat.call_tool("search", "found", query="it")
    chat.add_reply("Here it is.")
    harness.flush()
    detail_pane = open_session(blank_page, "old")
    expect(detail_pane).to_contain_text("Look it up.")
    pruning.prune_sessions(harness.db, [lookups.resolve_ref(harness.db, "old")[0]], tier, "test")
    expect(detail_pane).to_contain_text("The content of this step is not stored.")
    blank_page.keyboard.press("3")
    expect(detail_pane).to_contain_text("No request is stored")
    blank_page.keyboard.press("g")
    expect(blank_page.locator(".column")).to_have_count(2)
