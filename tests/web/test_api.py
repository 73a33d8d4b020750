import json
import time
from urllib.parse import quote

from agenttrace.storage import lookups
from agenttrace.storage.maintenance import retention
from agenttrace.storage.store import Store
from tests.support.harness import API_KEY, RecorderHarness, build_completion, build_tool_call


def test_sessions_are_filtered_and_paged(harness, server):
    for index in range(5):
        harness.start_chat(f"Question {index}", options={"model": "o3" if index % 2 else "gpt-4o"}).add_reply("Yes.")
    expected = harness.list_sessions()[::-1]
    first = server.get_json("sessions?limit=3")
    second = server.get_json(f"sessions?limit=3&after={first['next']}")
    assert first["sessions"] + second["sessions"] == [session | {"in_flight": []} for session in expected]
    assert second["next"] is None
    filtered = server.get_json("sessions?model=o3")["sessions"]
    assert [session["title"] for session in filtered] == ["Question 3", "Question 1"]


def test_session_is_resolved_and_searched_by_name(harness, server):
    harness.start_chat("Hello", session="客服/night shift").add_reply("Hi.")
    harness.flush()
    assert server.get_json(f"sessions/{quote('客服/night shift', safe='')}/steps/1")["summary"] == "Hi."
    for query, expected_count in (("NIGHT", 1), ("night&model=o3", 0), ("%25", 0)):
        assert len(server.get_json(f"search?q={query}")["sessions"]) == expected_count


def test_sessions_list_in_flight_call_until_it_ends(harness, server):
    exchange = harness.start_request(harness.start_chat("Take your time.").body, started_at=time.time() - 1)
    while not (sessions := server.get_json("sessions")["sessions"]):
        time.sleep(0.02)
    assert [(entry["id"], entry["step"]) for entry in sessions[0]["in_flight"]] == [(exchange.id, 1)]
    assert server.get_json("sessions/last")["rows"][1]["status"] == "pending"
    harness.finish_request(exchange, build_completion("Done."))
    harness.flush()
    assert server.get_json("sessions")["sessions"][0]["in_flight"] == []
    assert server.get_json("sessions/last")["rows"][1]["status"] == "ok"


def test_step_has_new_messages_and_complete_tool_results(harness, server):
    definitions = [{"type": "function", "function": {"name": name, "description": name}} for name in ("read", "write")]
    chat = harness.start_chat("Read both.", options={"tools": definitions})
    chat.call_tool("read", "first", path="a")
    exchange = chat.call_tool("read", "second " * 100, path="b")
    chat.add_reply("Done.")
    harness.flush()
    step = server.get_json("sessions/last/steps/2")
    assert [(message["role"], message["position"]) for message in step["new"]] == [("assistant", 3), ("tool", 4)]
    assert [(tool["arguments"], tool["result"]) for tool in step["tools"]] == [({"path": "b"}, "second " * 100)]
    assert [definition["name"] for definition in step["definitions"]] == ["read"]
    context = server.get_json(f"calls/{exchange.id}/context")["messages"]
    assert len(context) == step["context_size"] == 5
    assert context[4]["tool_results"][0]["text"] == "first"


def test_exchange_returns_masked_request_and_response(harness, server):
    chat = harness.start_chat("Write to ana@example.com")
    exchange = chat.add_reply("Sent to bo@example.com.")
    harness.flush()
    view = server.get_json(f"calls/{exchange.id}")
    assert view["request"]["body"]["messages"][0] == chat.messages[0]
    assert json.loads(view["response"]["body"])["choices"][0]["message"]["content"].startswith("Sent to [redacted")
    assert not any(secret in json.dumps(view) for secret in (API_KEY, "ana@", "bo@", "sealed"))


def test_growth_shrinks_when_history_is_truncated(harness, server):
    chat = harness.start_chat("Read the files.")
    chat.call_tool("read", "word " * 400, path="a")
    chat.call_tool("read", "word " * 40, path="b")
    chat.messages[3]["content"] = "(cleared)"
    exchange = chat.add_reply("Done.")
    harness.flush()
    first, second, third = server.get_json("sessions/last/growth")["steps"]
    assert "tool" not in first and second["tool"] > 4 * third["tool"] > 0
    context = server.get_json(f"calls/{exchange.id}/context")["messages"]
    for role in ("system", "user", "assistant", "tool"):
        assert third[role] == sum(message["tokens"] for message in context if message["role"] == role)


def test_step_has_differences_when_replay_misses(harness, server):
    harness.start_chat("Weather in Oslo?", session="oslo").add_reply("Rain.")
    recorded_id = harness.list_sessions()[0]["id"]
    with RecorderHarness(harness.settings.data, replay="oslo") as replay:
        exchange = replay.start_chat("Weather in Bergen?").add_reply("never said")
        session_id = replay.get_call_row(exchange)["session_id"]
    miss = server.get_json(f"sessions/{session_id}/steps/1")["miss"]
    assert (miss["session_id"], miss["step"]) == (recorded_id, 1)
    assert "Oslo" in miss["differences"][0]["before"] and "Bergen" in miss["differences"][0]["after"]


def test_compare_search_and_stats_return_results(harness, server):
    for name, city in (("a", "Oslo"), ("b", "里斯本")):
        harness.start_chat("Pick a city.", session=name).add_reply(build_tool_call("visit", city=city))
    harness.flush()
    assert server.get_json("compare?a=a&b=b")["first_divergence"] == 0
    hits = server.get_json("search?q=%E9%87%8C%E6%96%AF")["hits"]
    assert [(hit["session_name"], hit["step"]) for hit in hits] == [("b", 1)]
    groups = server.get_json("stats?by=model")["groups"]
    assert [(group["group"], group["calls"]) for group in groups] == [("gpt-4o-mini", 2)]


def test_api_returns_no_content_when_session_is_deleted(harness, server):
    chat = harness.start_chat("The launch is on Friday.")
    exchange = chat.call_tool("calendar", "Friday is free", day="Friday")
    chat.add_reply("Friday it is.")
    harness.flush()
    session_id = server.get_json("sessions/last")["session"]["id"]
    retention.delete_sessions(Store(harness.settings), [lookups.resolve_ref(harness.db, session_id)[0]])
    for path in ("", "/steps/1", "/growth"):
        response = server.send_request(f"api/sessions/{session_id}{path}")
        assert response.status in (200, 404) and b"Friday" not in response.body
    assert server.send_request(f"api/calls/{exchange.id}").status == 404
