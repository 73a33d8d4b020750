"""Linking of calls into traces, including conversations that share a proxy and an API key and send no headers."""

import json
import random

import pytest

from agenttrace.domain import blocks
from agenttrace.recording.linking import link_index
from tests.support.harness import RecorderHarness, build_completion, build_tool_call


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness


def get_trace_ids(harness, *exchanges):
    rows = {row["id"]: row for row in harness.list_calls()}
    return [rows[exchange.id]["trace_id"] for exchange in exchanges]


def are_linked(harness, *exchanges):
    return len(set(get_trace_ids(harness, *exchanges))) == 1


@pytest.mark.parametrize("id_style", ["random", "call_0", "none"])
def test_200_interleaved_conversations_produce_200_traces(harness, id_style):
    def run_conversation(number):
        chat = harness.start_chat(f"Question {number // 2}")
        for step in range(2):
            tool_call = build_tool_call(
                "lookup", "call_0" if id_style != "random" else None, item=number if step == 0 else "same"
            )
            yield chat.add_reply(tool_call)
            chat.add_tool_results("the same for everyone")
            if id_style == "none":
                del tool_call["id"], chat.messages[-1]["tool_call_id"]
        yield chat.add_reply("Done.")
        chat.add_user_message("Thanks")
        yield chat.add_reply("You are welcome.")

    conversations = {number: run_conversation(number) for number in range(200)}
    numbers_by_call_id = {}
    rng = random.Random(0)
    while conversations:
        number = rng.choice(list(conversations))
        if exchange := next(conversations[number], None):
            numbers_by_call_id[exchange.id] = number
        else:
            del conversations[number]
    pairs = {(numbers_by_call_id[row["id"]], row["trace_id"]) for row in harness.list_calls()}
    assert len(pairs) == len(harness.list_traces()) == len(harness.list_sessions()) == 200


def drop_reasoning(messages):
    del messages[2]["reasoning_content"]


def reserialize_arguments(messages):
    messages[2]["tool_calls"][0]["function"]["arguments"] = '{ "days": 1, "city": "Z\\u00fcrich" }'


def edit_arguments(messages):
    messages[2]["tool_calls"][0]["function"]["arguments"] = '{"city":"elsewhere"}'


def add_cache_marker(messages):
    messages[1]["content"] = [{"type": "text", "text": messages[1]["content"], "cache_control": {"type": "ephemeral"}}]


def replace_system_prompt(messages):
    messages[0]["content"] = "You are the billing agent."


def drop_text(messages):
    messages[2]["content"] = None


def drop_ids(messages):
    del messages[2]["tool_calls"][0]["id"], messages[3]["tool_call_id"]


def rename_ids(messages):
    messages[2]["tool_calls"][0]["id"] = messages[3]["tool_call_id"] = "weather_1798880800408_0"


def flatten_to_text(messages):
    messages[2] = {"role": "assistant", "content": f"Calling tools:\n{messages[2]['tool_calls']!r}"}
    messages[3] = {"role": "user", "content": "Observation:\n" + messages[3]["content"]}


@pytest.mark.parametrize("tool_call_id", ["call_0", "call_Zq81mKx7Lw20bVn4"])
@pytest.mark.parametrize(
    "rewrite",
    [
        drop_reasoning,
        reserialize_arguments,
        edit_arguments,
        add_cache_marker,
        replace_system_prompt,
        drop_text,
        drop_ids,
        rename_ids,
        flatten_to_text,
    ],
)
def test_rewritten_history_is_linked_and_its_result_paired(harness, rewrite, tool_call_id):
    harness.start_chat("Another user's question").add_reply(
        build_tool_call("weather", "call_0", city="Zürich", days=1.0)
    )
    chat = harness.start_chat("Weather?")
    reply = build_completion("Let me look.", build_tool_call("weather", tool_call_id, city="Zürich", days=1.0))
    reply["choices"][0]["message"]["reasoning_content"] = "They want a forecast."
    first = harness.send_request(chat.body, reply)
    chat.messages.append(reply["choices"][0]["message"])
    chat.add_tool_results("sunny")
    rewrite(chat.messages)
    assert are_linked(harness, first, chat.add_reply("Sunny."))
    tool_spans = [span for span in harness.get_tree() if span["kind"] == "tool"]
    assert [(span["name"], span["status"], span["result"]) for span in tool_spans] == [("weather", "ok", "sunny")]


def test_truncated_results_and_sliding_window_are_linked_and_reported(harness):
    chat = harness.start_chat("Read the files")
    exchanges = []
    for name in "abc":
        exchanges.append(chat.add_reply(build_tool_call("read", "call_0", path=name)))
        chat.add_tool_results(f"contents of {name} " * 50)
    chat.messages[3]["content"] = "[cleared]"
    exchanges.append(chat.add_reply("I have read them."))
    chat.add_user_message("And now?")
    del chat.messages[1:4]
    exchanges.append(chat.add_reply("Nothing more."))
    assert are_linked(harness, *exchanges)
    after_truncation, after_sliding = (span["changes"] for span in harness.get_tree()[-2:])
    assert (after_truncation["added"], after_truncation["changed"], "removed" in after_truncation) == (2, 1, False)
    assert after_truncation["changed_tokens"] < -100
    assert (after_sliding["added"], after_sliding["removed"], "changed" in after_sliding) == (2, 3, False)


def test_reply_is_linked_when_results_are_appended_to_it(harness):
    chat = harness.start_chat("Research otters")
    exchanges = []
    for step in range(3):
        exchanges.append(chat.add_reply(f"Thought: I should search.\nAction: search\nAction Input: otters {step}"))
        chat.messages[-1]["content"] += f"\nObservation: page {step}"
    assert are_linked(harness, *exchanges)
    assert [span["branch_of"] for span in harness.get_tree()[1:]] == [None] * 3


def test_failed_tool_call_is_linked_when_only_its_error_quotes_it(harness):
    chat = harness.start_chat("Weather?")
    for city in ("Atlantis", "Mu"):
        chat.add_reply(build_tool_call("weather", city=city))
        chat.messages.pop()
        failure = f"Error executing tool 'weather' with arguments {{'city': '{city}'}}: ValueError: no such city"
        chat.messages[-1]["content"] += f"\nError:\n{failure}\nPlease try again"
    chat.add_reply("I found neither.")
    assert [item["status"] for item in harness.get_tree()] == ["completed", "ok", "error", "ok", "error", "ok"]


def test_question_is_linked_when_resent_without_retrieved_text(harness):
    chat = harness.start_chat("Context: otters hold hands.\n\nDo otters hold hands?")
    first = chat.add_reply(
        "Yes. Sea otters hold paws while they sleep, so that the current does not carry them apart at night."
    )
    chat.messages[1]["content"] = "Do otters hold hands?"
    chat.add_user_message("Why?")
    assert are_linked(harness, first, chat.add_reply("To stay together."))


def test_calls_are_not_linked_by_equal_system_prompt_and_question(harness):
    exchanges = [harness.start_chat("Hi").add_reply("Hello!") for _ in range(2)]
    assert not are_linked(harness, *exchanges)


@pytest.mark.parametrize("content", ["OK", build_tool_call("f", "call_0"), build_tool_call("f", "call_abc123")])
def test_equal_reply_is_not_linked_when_question_differs(harness, content):
    first = harness.start_chat("Book a flight").add_reply(content)
    unrelated_chat = harness.start_chat("Delete my account")
    unrelated_chat.messages.append(build_completion(content)["choices"][0]["message"])
    unrelated_chat.add_user_message("Go on")
    assert not are_linked(harness, first, unrelated_chat.add_reply("Done"))


def test_equal_reply_is_not_linked_when_provider_id_differs(harness):
    chat = harness.start_chat("Date?")
    first = chat.add_reply(build_tool_call("date"))
    chat.messages[-1] = build_completion(build_tool_call("date"))["choices"][0]["message"]
    chat.add_tool_results("today")
    assert not are_linked(harness, first, chat.add_reply("Today."))


def test_ambiguous_history_starts_new_trace(harness):
    chat_a, chat_b = harness.start_chat("Hi"), harness.start_chat("Hi")
    first_exchanges = chat_a.add_reply("Hello!"), chat_b.add_reply("Hello!")
    chat_a.add_user_message("Who am I?")
    assert len(set(get_trace_ids(harness, *first_exchanges, chat_a.add_reply("No idea.")))) == 3


def test_api_key_distinguishes_equal_conversations(harness):
    chat_a = harness.start_chat("Hi")
    chat_b = harness.start_chat("Hi", key="sk-other-0123456789abcdefghijklmn")
    first = chat_a.add_reply("Hello!")
    chat_b.add_reply("Hello!")
    chat_a.add_user_message("Who am I?")
    assert are_linked(harness, first, chat_a.add_reply("No idea."))


def test_repeated_script_produces_one_trace_per_run(harness):
    for _ in range(15):
        chat = harness.start_chat("Weather?")
        chat.add_reply(build_tool_call("weather", "call_0"))
        chat.add_tool_results("sunny")
        chat.add_reply("Sunny.")
    assert [trace["calls"] for trace in harness.list_traces()] == [2] * 15


def test_branches_of_one_reply_are_listed_depth_first(harness):
    chat = harness.start_chat("Name a colour")
    chat.add_reply("Red")
    branch = harness.start_chat("")
    branch.messages = list(chat.messages)
    chat.add_user_message("Darker")
    chat.add_reply("Maroon")
    harness.flush()
    branch.add_user_message("Lighter")
    branch.add_reply("Pink")
    chat.add_user_message("Darker still")
    chat.add_reply("Black")
    steps = [(span["summary"], span["branch_of"]) for span in harness.get_tree()[1:]]
    assert steps == [("Red", None), ("Maroon", None), ("Black", None), ("Pink", 1)]


def test_linking_survives_restart(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Count")
        for number in range(140):
            chat.call_tool("next", f"value {number}", after=number)
    with RecorderHarness(tmp_path) as harness:
        chat.harness = harness
        chat.add_reply("140")
        (trace,) = harness.list_traces()
        tree = harness.get_tree()
    assert (trace["calls"], trace["status"]) == (141, "completed")
    assert (tree[-2]["result"], tree[-1]["step"], tree[-1]["changes"]["added"]) == ("value 139", 141, 2)


def test_linking_uses_store_when_cache_is_empty(harness, monkeypatch):
    monkeypatch.setattr(link_index, "MAX_CACHE_BYTES", 0)
    chats = [harness.start_chat(f"Question {number}") for number in range(3)]
    for step in range(4):
        for chat in chats:
            chat.call_tool("work", "done", step=step)
        harness.flush()
    assert [trace["calls"] for trace in harness.list_traces()] == [4, 4, 4]


def build_response(number, *output):
    return {"id": f"resp_{number}", "object": "response", "status": "completed", "output": list(output)}


def build_output_message(number, text):
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }


def test_server_side_history_is_linked_and_counted_as_context(harness):
    tool_call = {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": "{}"}
    harness.send_request({"model": "m", "input": "Weather?"}, build_response(1, tool_call), path="/v1/responses")
    result = {"type": "function_call_output", "call_id": "call_1", "output": "sunny"}
    body = {"model": "m", "previous_response_id": "resp_1", "input": [result]}
    harness.send_request(body, build_response(2, build_output_message(2, "Sunny.")), path="/v1/responses")
    _, _, weather, answer = harness.get_tree()
    assert (weather["result"], answer["summary"], answer["changes"]["added"]) == ("sunny", "Sunny.", 2)


def test_item_reference_is_linked(harness):
    question = {"role": "user", "content": "Hi"}
    reply = build_response(1, build_output_message(1, "Hello"))
    first = harness.send_request({"model": "m", "input": [question]}, reply, path="/v1/responses")
    history = [question, {"type": "item_reference", "id": "msg_1"}, {"role": "user", "content": "Bye"}]
    second = harness.send_request({"model": "m", "input": history}, build_response(2), path="/v1/responses")
    assert are_linked(harness, first, second)


def test_reply_is_linked_when_its_stream_is_still_open(harness):
    chat = harness.start_chat("Weather?")
    tool_call = build_tool_call("weather")
    open_exchange = harness.start_request(chat.body)
    open_exchange.start_response(200, [])
    delta = {"choices": [{"index": 0, "delta": {"tool_calls": [tool_call]}, "finish_reason": "tool_calls"}]}
    open_exchange.add_chunk(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps(delta).encode())
    chat.messages.append({"role": "assistant", "tool_calls": [tool_call]})
    chat.add_tool_results("sunny")
    chat.add_reply("Sunny.")
    harness.flush()
    harness.finish_request(open_exchange)
    assert [(item["kind"], item["status"]) for item in harness.get_tree()] == [
        ("trace", "completed"),
        ("model", "ok"),
        ("tool", "ok"),
        ("model", "ok"),
    ]


def test_named_sessions_separate_equal_conversations(harness):
    chats = [harness.start_chat("Hi", session="a"), harness.start_chat("Hi", headers={"x-agenttrace-session": "b"})]
    for text in ("Hello!", "Bye!"):
        for chat in chats:
            chat.add_reply(text)
            chat.add_user_message("More")
    assert [(session["name"], session["calls"]) for session in harness.list_sessions()] == [("a", 2), ("b", 2)]
    assert len(harness.list_traces()) == 2


def test_traceparent_groups_traces_but_never_splits_one(harness):
    def build_traceparent_header(number):
        return {"traceparent": f"00-{number:032x}-{1:016x}-01"}

    chat = harness.start_chat("One", headers=build_traceparent_header(1))
    chat.add_reply("First")
    harness.start_chat("Two", headers=build_traceparent_header(1)).add_reply("Second")
    chat.add_user_message("More")
    chat.request_options["headers"] = build_traceparent_header(2)
    chat.add_reply("Third")
    assert [session["calls"] for session in harness.list_sessions()] == [3]
    assert len(harness.list_traces()) == 2


@pytest.mark.parametrize(
    ("replacement", "expected_trace_count"),
    [("I am allergic to nuts. I am al [cut]", 1), ("Another talk altogether.", 2)],
)
def test_trace_continues_when_older_question_is_truncated_but_not_when_replaced(
    tmp_path, replacement, expected_trace_count
):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("I am allergic to nuts. " * 20)
        for question in ("Plan a lunch.", "And a dinner."):
            chat.add_reply("Noted.")
            chat.add_user_message(question)
        chat.messages[1]["content"] = replacement
        chat.add_reply("Soup.")
        assert len(harness.list_traces()) == expected_trace_count


def test_trace_continues_when_messages_before_numbered_tool_call_are_dropped(harness):
    chat = harness.start_chat("Read both files.")
    for number in (1, 2):
        chat.call_tool("read", f"Text {number}.", _id=f"call_{number}", file=number)
    del chat.messages[2:4]
    chat.add_reply("Done.")
    (trace,) = harness.list_traces()
    assert [finding["kind"] for finding in trace["findings"]] == ["context_truncated"]


def build_key(name):
    return f"sk-{name}-0123456789abcdefghijklmnop"


def continue_greeting(harness, greeting_chat, key_name, user):
    chat = harness.start_chat("", key=build_key(key_name), options={"user": user} if user else {})
    chat.messages = [*greeting_chat.messages]
    chat.add_user_message("What can you do?")
    first = chat.add_reply(f"Many things for {key_name} {user}.")
    chat.add_user_message("Thanks")
    return first, chat.add_reply("You are welcome.")


@pytest.mark.parametrize(
    ("owner", "clients"),
    [
        (("a", "ann"), [("b", "bob"), ("a", "ann"), ("c", "cy")]),
        (("a", "ann"), [("a", "ann"), ("a", "bob"), ("a", "cy")]),
        (("app", None), [("a", "ann"), ("b", "bob"), ("app", "cy")]),
        (("a", None), [("a", None), ("b", None), ("c", None)]),
        (("a", None), [("b", None), ("a", None), ("c", None)]),
    ],
)
def test_clients_of_one_cached_greeting_get_separate_sessions(harness, owner, clients):
    chat = harness.start_chat("Hi", key=build_key(owner[0]), options={"user": owner[1]})
    chat.add_reply("Hello! How can I help?")
    conversations = [continue_greeting(harness, chat, *client) for client in clients]
    assert all(are_linked(harness, *exchanges) for exchanges in conversations)
    assert len({harness.get_call_row(first)["session_id"] for first, _ in conversations}) == len(clients)


def test_daily_limit_of_one_user_does_not_block_another_with_the_same_greeting(tmp_path):
    with RecorderHarness(tmp_path, limits={"daily_per_user": {"max_calls": 2}}) as harness:
        chat = harness.start_chat("Hi", options={"user": "ann"})
        chat.add_reply("Hello! How can I help?")
        statuses = [call.status for user in ("ann", "bob") for call in continue_greeting(harness, chat, user, user)]
        assert statuses == [200, 400, 200, 200]


@pytest.mark.parametrize("user", [None, "ann"])
def test_key_rotation_does_not_split_conversation(harness, user):
    chat = harness.start_chat("Hi", options={"user": user})
    for index in range(3):
        if index == 2:
            harness.send_request(chat.body, {"error": {"message": "Slow down."}}, 429, key=build_key("limited"))
        chat.request_options["key"] = build_key(index)
        chat.add_reply(f"Reply {index}")
        chat.add_user_message("Go on.")
    assert len(harness.list_traces()) == 1


@pytest.mark.parametrize(("resent_text", "is_linked"), [("1.0, 2", True), ("1, 2", False)])
def test_arguments_are_normalized_only_outside_strings(harness, resent_text, is_linked):
    chat = harness.start_chat("Set it.")
    tool_call = build_tool_call("set", text="1.0, 2", numbers=[1.0]) | {"id": None}
    first = chat.add_reply(tool_call)
    tool_call["function"]["arguments"] = json.dumps({"text": resent_text, "numbers": [1]})
    chat.add_tool_results("ok")
    assert are_linked(harness, first, chat.add_reply("Done.")) == is_linked


def test_conversation_continues_when_indexed_with_hashes_of_version_0_1(tmp_path, monkeypatch):
    class LegacyPattern:
        def sub(self, _, data):
            return data.replace(b".0,", b",").replace(b".0}", b"}").replace(b".0]", b"]")

    with monkeypatch.context() as patch, RecorderHarness(tmp_path) as harness:
        patch.setattr(blocks, "_STRING_OR_ZERO_FRACTION", LegacyPattern())
        chat = harness.start_chat("Set it.")
        for index in range(3):
            last = chat.add_reply(build_tool_call("set", text=f"[{index}.0, 2.0]") | {"id": None})
            chat.add_tool_results("ok")
    with RecorderHarness(tmp_path) as chat.harness:
        assert chat.harness.get_call_row(chat.add_reply("Done."))["previous_id"] == last.id
