"""Sub-agents, handoffs and auxiliary calls."""

import pytest

from tests.support.harness import RecorderHarness, build_tool_call

TOOLS = {"tools": [{"type": "function", "function": {"name": "Task"}}]}


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness


def get_tree_outline(harness):
    return [(item["depth"], item.get("summary", item.get("title"))) for item in harness.get_tree()]


def test_parallel_subagents_are_nested_under_their_tool_calls(harness):
    parent = harness.start_chat("Compare")
    parent.add_reply(
        build_tool_call("research", topic="Study otters"), build_tool_call("research", topic="Study seals")
    )
    seals = harness.start_chat("Study seals", "Researcher")
    otters = harness.start_chat("Study otters", "Researcher")
    seals.call_tool("look", "seen")
    otters.add_reply("Otters are small")
    seals.add_reply("Seals are large")
    parent.add_tool_results("Otters are small", "Seals are large")
    parent.add_reply("Seals win")
    assert get_tree_outline(harness) == [
        (0, "Compare"),
        (1, "research, research"),
        (2, 'topic="Study otters"'),
        (3, "Study otters"),
        (4, "Otters are small"),
        (2, 'topic="Study seals"'),
        (3, "Study seals"),
        (4, "look"),
        (5, ""),
        (4, "Seals are large"),
        (1, "Seals win"),
    ]
    assert [trace["agent"] for trace in harness.list_traces()] == [None, "research", "research"]


def test_subagents_with_equal_tasks_each_match_one_tool_call(harness):
    harness.start_chat("Vote").add_reply(
        build_tool_call("ask", task="Pick one"), build_tool_call("ask", task="Pick one")
    )
    for _ in range(2):
        harness.start_chat("Pick one", "Voter").add_reply("A")
    assert len({trace["parent_span_id"] for trace in harness.list_traces()[1:]} - {None}) == 2


@pytest.mark.parametrize("reason", ["the same agent", "another key", "answered", "two parents"])
def test_unrelated_call_with_argument_text_is_not_subagent(harness, reason):
    parent = harness.start_chat("Tell me of otters")
    parent.add_reply(build_tool_call("search", query="What are otters?"))
    if reason == "answered":
        parent.add_tool_results("Animals")
        parent.add_reply("Animals.")
    if reason == "two parents":
        harness.start_chat("Otters, please").add_reply(build_tool_call("search", query="What are otters?"))
    system_option = {} if reason == "the same agent" else {"system": "Another agent"}
    key_option = {"key": "sk-other-0123456789abcdefghijklmn"} if reason == "another key" else {}
    harness.start_chat("What are otters?", **system_option, **key_option).add_reply("Animals.")
    assert not any(trace["parent_span_id"] for trace in harness.list_traces())


@pytest.mark.parametrize(
    ("parent_headers", "child_headers"),
    [
        ({"x-claude-code-session-id": "s"}, {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}),
        ({"session-id": "s", "thread-id": "s"}, {"session-id": "s", "thread-id": "t", "x-codex-parent-thread-id": "s"}),
        ({"x-opencode-session-id": "s"}, {"x-opencode-session-id": "c", "x-parent-session-id": "s"}),
    ],
)
def test_subagent_with_inherited_history_is_identified_by_headers(harness, parent_headers, child_headers):
    parent = harness.start_chat("Fix it", options=TOOLS, headers=parent_headers)
    parent.call_tool("spawn_agent", "started", message="Find the bug", agent_type="explorer")
    child = harness.start_chat("", options=TOOLS, headers=child_headers)
    child.messages = [*parent.messages, {"role": "user", "content": "Find the bug"}]
    parent.add_reply(build_tool_call("wait_agent"))
    child.call_tool("grep", "found")
    child.add_reply("It is on line 3")
    root, subagent = harness.list_traces()
    assert root["calls"] == 2
    assert (subagent["calls"], subagent["agent"], subagent["session_id"]) == (2, "explorer", root["session_id"])
    assert subagent["parent_span_id"] == harness.get_tree()[2]["id"]


def test_compacted_thread_stays_one_trace_apart_from_auxiliary_calls(harness):
    headers = {"x-claude-code-session-id": "s"}
    harness.start_chat("Fix it", "You are a title generator.", headers=headers).add_reply("Fixing")
    chat = harness.start_chat("Fix it", options=TOOLS, headers=headers)
    chat.add_reply("Fixed")
    harness.send_request(chat.body, {"input_tokens": 9}, path="/v1/messages/count_tokens", headers=headers)
    harness.start_chat("Summary: it was fixed. Now test it.", options=TOOLS, headers=headers).add_reply("Tested")
    assert [(trace["auxiliary"], trace["calls"]) for trace in harness.list_traces()] == [
        ("title", 1),
        (None, 2),
        ("count_tokens", 1),
    ]
    assert len(harness.list_sessions()) == 1


def test_title_request_from_user_is_not_auxiliary(harness):
    harness.start_chat("Write a title for this conversation about otters").add_reply("Otters")
    assert harness.list_traces()[0]["auxiliary"] is None


def test_handoff_keeps_trace_and_changes_agent(harness):
    chat = harness.start_chat("My bill is wrong", headers={})
    chat.call_tool("transfer_to_billing", '{"assistant": "billing"}')
    chat.messages[0]["content"] = "You are billing."
    chat.add_reply("Corrected.")
    decisions = [(span["decision"], span["agent"]) for span in harness.get_tree() if span["kind"] == "model"]
    assert decisions == [("hand_off", None), ("answer", "billing")]


def test_money_transfer_is_not_handoff(harness):
    chat = harness.start_chat("Pay the bill.")
    chat.call_tool("transfer_to_account", "Sent.", amount_usd=5)
    chat.call_tool("transfer_to_billing", "Transferred.", reason="a receipt")
    chat.add_reply("Paid.")
    harness.flush()
    rows = harness.db.query("SELECT decision, agent FROM spans WHERE kind = 'model' ORDER BY step")
    assert rows == [("call_tools", None), ("hand_off", None), ("answer", "billing")]
