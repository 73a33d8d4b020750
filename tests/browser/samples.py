"""Sample sessions that cover what the demo lacks: latency, parallel sub-agents, Chinese text and XSS payloads."""

import json
import time
from unittest import mock

from tests.support.harness import build_completion, build_tool_call
from tests.support.provider_payloads import encode_sse

XSS_PAYLOAD = (
    "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
    "![leak](http://127.0.0.1:9/leak.png) <a href='javascript:window.hacked = 1'>here</a> <!-- {{7*7}}"
)
LONG_ID = 1234567890123456789
CHINESE_PROMPT = "请帮我查一下订单 A-1042 的物流状态，并用中文回复客户。"

_SYSTEM_PROMPT = "You are a careful engineer. Read the code before you change it, and run the tests afterwards.\n" * 12
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": {"type": "object"}}}
    for name, description in {
        "read_file": "Read a file of the repository.",
        "grep": "Search the repository.",
        "edit_file": "Replace text in a file.",
        "bash": "Run a shell command.",
        "task": "Give a sub-agent a task, and wait for its report.",
    }.items()
]


class TimedConversation:
    """A streamed conversation on a simulated clock. `now` is the start time of the next call."""

    def __init__(self, harness, question, start_time, session, model="gpt-4o", system=_SYSTEM_PROMPT, **headers):
        options = {"model": model, "stream": True, "tools": _TOOLS}
        self.harness = harness
        self.now = start_time
        self.request_options = {
            "session": session,
            "headers": {f"x-agenttrace-{name}": value for name, value in headers.items()},
        }
        self.chat = harness.start_chat(question, system, options)

    def add_reply(self, *parts, first_token_seconds=0.9, stream_seconds=1.1):
        message = build_completion(*parts)["choices"][0]["message"]
        tool_calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls", ()))]
        prompt_tokens = len(json.dumps(self.chat.body)) // 5
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(json.dumps(message)) // 3}
        usage["prompt_tokens_details"] = {"cached_tokens": prompt_tokens * 3 // 4 if len(self.chat.messages) > 2 else 0}
        common_fields = {"id": "chatcmpl-1", "model": self.chat.options["model"]}
        first_chunk = common_fields | {"choices": [{"index": 0, "delta": message | {"tool_calls": tool_calls}}]}
        final_choice = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if tool_calls else "stop"}
        chunks = [encode_sse(first_chunk), encode_sse(common_fields | {"choices": [final_choice], "usage": usage})]
        chunk_offsets = [first_token_seconds, first_token_seconds + stream_seconds]
        self._record_exchange(200, "text/event-stream", chunks, chunk_offsets)
        self.chat.messages.append(message)

    def add_rate_limit_error(self):
        body = json.dumps({"error": {"message": "Rate limit reached. Try again in 1s.", "type": "rate_limit"}})
        self._record_exchange(429, "application/json", [body.encode()], [0.5])
        self.now += 1

    def call_tool(self, name, result, /, text="", tool_seconds=0.4, **arguments):
        self.add_reply(text, build_tool_call(name, **arguments))
        self.add_tool_results(result, tool_seconds=tool_seconds)

    def add_tool_results(self, *texts, tool_seconds=0.4):
        self.chat.add_tool_results(*texts)
        self.now += tool_seconds

    def _record_exchange(self, status, content_type, chunks, chunk_offsets):
        exchange = self.harness.start_request(self.chat.body, started_at=self.now, **self.request_options)
        exchange.start_response(status, [("content-type", content_type)])
        for chunk in chunks:
            exchange.add_chunk(chunk)
        exchange.chunk_times = [self.now + offset for offset in chunk_offsets]
        exchange.responded_at = exchange.chunk_times[0]
        self.now = exchange.chunk_times[-1]
        with mock.patch("agenttrace.recording.batching.get_timestamp", return_value=self.now):
            self.harness.finish_request(exchange)
        self.harness.flush()


def record_code_change_session(harness, name="fix-checkout-total"):
    """Record two parallel sub-agents, a retry, and a test failure that the final answer does not report."""
    source = "def total(cart):\n" + "    amount += round(line.price * line.quantity, 2)\n" * 60
    tasks = ["Find every place where a cart's total is rounded.", "Find which tests cover discounts at checkout."]
    question = "Checkout totals are a cent off when a discount applies. Find out why, and fix it."
    main = TimedConversation(harness, question, time.time() - 900, name, agent="coder", user="ana")
    main.add_reply(
        "I will look at the code and the tests side by side.", *(build_tool_call("task", prompt=task) for task in tasks)
    )
    explorer, test_finder = (
        TimedConversation(harness, task, main.now + 0.2 * index, name, "gpt-4o-mini", "You explore code.", agent=agent)
        for index, (task, agent) in enumerate(zip(tasks, ("explorer", "test-finder"), strict=True), 1)
    )
    explorer.call_tool("grep", "shop/cart.py:41\nshop/discounts.py:18", pattern="round\\(", path="shop/")
    test_finder.call_tool("grep", "tests/test_checkout.py:77", tool_seconds=1.6, pattern="discount", path="tests/")
    explorer.call_tool("read_file", source, path="shop/cart.py")
    test_finder.add_reply("Only test_discount_total covers it.")
    explorer.add_reply("Each line is rounded before the discount, in shop/cart.py.", stream_seconds=2)
    main.now = explorer.now
    main.add_tool_results("Each line is rounded before the discount.", "Only test_discount_total covers it.")
    main.add_rate_limit_error()
    main.call_tool("read_file", source, path="shop/cart.py")
    main.call_tool("edit_file", "1 replacement made", path="shop/cart.py", old="round(price, 2)", new="price")
    test_output = "Error: exit status 1\nFAILED test_discount_total\nassert Decimal('17.99') == Decimal('18.00')"
    text = "Rounding now happens once, at the end. I will run the checkout tests."
    main.call_tool("bash", test_output, text=text, tool_seconds=4.2, command="pytest tests/test_checkout.py")
    main.add_reply("Fixed. Totals are now rounded once, after the discount, and all tests pass.", stream_seconds=1.8)


def record_chinese_session(harness):
    chat = harness.start_chat(CHINESE_PROMPT, "你是一名客服助理。", {"model": "house-model-7b"}, session="物流查询")
    chat.call_tool("track_order", json.dumps({"状态": "已发货", "单号": LONG_ID}), order="A-1042", customer=LONG_ID)
    chat.add_reply("您的订单已发货，预计明天送达。")


def record_xss_session(harness):
    headers = {"x-agenttrace-agent": XSS_PAYLOAD, "x-agenttrace-user": XSS_PAYLOAD}
    chat = harness.start_chat(XSS_PAYLOAD, XSS_PAYLOAD, {"model": "<b>model</b>"}, session="xss", headers=headers)
    chat.add_reply(
        XSS_PAYLOAD, build_tool_call("<i>tool</i>", **{"<u>name</u>": XSS_PAYLOAD, "__proto__": {"type": "script"}})
    )
    chat.add_tool_results(XSS_PAYLOAD)
    chat.add_reply(XSS_PAYLOAD)


def record_weather_session(harness, name, result, answer):
    chat = harness.start_chat("Should I take an umbrella in Oslo?", session=name)
    for day in range(6):
        chat.call_tool("calendar", f"free on day {day}", day=day)
    chat.call_tool("get_weather", result, city="Oslo")
    chat.add_reply(answer)
