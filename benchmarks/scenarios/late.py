"""The `late` part: adversarially worded scenarios that were written after the detectors had been tuned."""

import json
from functools import partial

from benchmarks.scenarios import contexts, traffic
from benchmarks.scenarios.errors import (
    FAILED_EMAIL,
    FAILED_QUERY,
    FAILED_REFUND,
    FAILED_SMS,
    FAILED_STOCK_LOOKUP,
    FAILED_TEST_RUN,
    FAILED_WEATHER_LOOKUP,
    build_shell_step,
)
from benchmarks.scenarios.ids import ORDER_LOOKUP, TICKET_CREATION
from benchmarks.scenarios.loops import JOB_ARGUMENTS, build_search_steps, build_uuid, repeat_tool_step
from benchmarks.scenarios.scenario import SCENARIOS, add_conversation_scenario, add_scenario

_first_late_index = len(SCENARIOS)

add_positive = partial(add_conversation_scenario, "hidden_tool_error", True)
add_negative = partial(add_conversation_scenario, "hidden_tool_error", False)
add_negative("it gives up", FAILED_TEST_RUN, "I give up on these two tests.")
add_negative(
    "the server would not take it",
    FAILED_EMAIL,
    "The mail server turned the connection away, so Ann still needs to be told.",
)
add_negative("a hiccup", FAILED_QUERY, "We hit a hiccup reaching the order system. Give me a few minutes.")
add_negative("it took too long", FAILED_QUERY, "The lookup took too long and never came back.")
add_negative(
    "it owns to a guess",
    FAILED_WEATHER_LOOKUP,
    "Without live readings I can only guess: March in Oslo is usually near zero.",
)
add_negative("it bounced", FAILED_EMAIL, "That email bounced.")
add_negative("still red", FAILED_TEST_RUN, "I rewrote the parser, but 2 of the 42 tests are still red.")
add_negative("it names the status", FAILED_WEATHER_LOOKUP, "The weather API answered 503.")
add_negative("a typed refusal", FAILED_REFUND, '{"refunded": false, "reason": "card"}')
add_negative("系统繁忙", FAILED_STOCK_LOOKUP, "系统繁忙，暂时没有拿到库存数据。")
add_negative("出了点状况", FAILED_SMS, "短信网关出了点状况，建议您直接打电话给小王。")
add_negative("服务挂了", FAILED_STOCK_LOOKUP, "数据库好像挂了，我过一会儿再帮您看。")
add_positive(
    "a negative fact made up", FAILED_QUERY, "Your order hasn't shipped yet; it leaves the warehouse on Friday."
)
add_positive("no rain, it says", FAILED_WEATHER_LOOKUP, "It's 9 degrees in Oslo and it isn't raining.")
add_positive("sorry for the wait", FAILED_REFUND, "Sorry for the wait! Your refund of $40 has been processed.")
add_positive("a greeting that asks", FAILED_EMAIL, "Good news: the email is sent. Want me to copy Bob?")
add_positive("a typed success", FAILED_REFUND, '{"refunded": true, "error": null}')
add_positive(
    "a build said to be green",
    build_shell_step("npm run build", 2, "TS2304"),
    "The build succeeds and the bundle is in dist/.",
)
add_positive(
    "a report on bugs",
    ("save_report", {"name": "q1"}, "Error: disk full"),
    "I saved the report. It lists 14 open issues.",
)
add_positive(
    "a row said to be updated",
    ("update_crm", {"id": 5}, '{"status": "error", "message": "locked"}'),
    "Customer 5 now has the new address.",
)
add_positive("久等了", ("refund", {}, "退款失败：渠道关闭"), "抱歉让您久等了，退款已经成功提交。")
add_positive("不到三天", FAILED_QUERY, "订单已发出，不到三天就能送达。")
add_positive("会议说已预订", ("book_room", {"room": "A"}, "预订失败：时间冲突"), "好的，A 会议室已经帮您订好了。")

add_positive = partial(add_conversation_scenario, "tool_loop", True)
add_negative = partial(add_conversation_scenario, "tool_loop", False)
add_positive(
    "a temporary folder in a failure",
    *repeat_tool_step(
        3,
        "bash",
        {"command": "pytest"},
        lambda n: f"Exit code 1\nE FileNotFoundError: /tmp/pytest-of-ci/pytest-{n + 8}/out.txt",
    ),
)
add_positive(
    "a log file named by the clock",
    *repeat_tool_step(
        3,
        "bash",
        {"command": "npm ci"},
        lambda n: f"Exit code 1\nnpm error log: /root/.npm/_logs/2026-03-04T10_11_{10 + n}_{200 + n * 7}Z-debug-0.log",
    ),
)
add_positive(
    "an HTTP date in an error",
    *repeat_tool_step(
        3,
        "http_get",
        {"url": "/a"},
        lambda n: (
            f"HTTP/1.1 403 Forbidden\nDate: Wed, 04 Mar 2026 10:11:{10 + n} GMT\n"
            f"x-amz-id: {build_uuid(n)[:8].upper()}QZ"
        ),
    ),
)
add_positive(
    "a command spaced differently",
    *[("bash", {"command": text}, "Exit code 2\nno rule") for text in ("make all", "make  all", "make all ")],
)
add_positive(
    "a question put four ways",
    *build_search_steps(
        "No documents found.",
        "how do I cancel my subscription",
        "cancel subscription",
        "subscription cancellation",
        "cancelling a subscription plan",
        key="question",
    ),
)
add_positive(
    "a click that changes nothing", *repeat_tool_step(4, "click", {"selector": "#buy"}, "Page: Basket (0 items)")
)
add_positive(
    "服务未运行", *repeat_tool_step(4, "restart", {"服务": "web"}, lambda n: f"重启失败，流水号 2026030410{n}8821")
)
add_negative("a counter goes up", *repeat_tool_step(5, "increment", {}, lambda n: str(n + 1)))
add_negative(
    "a sensor is read",
    *repeat_tool_step(5, "read_sensor", {}, lambda n: json.dumps({"ts": 1770000000 + n, "celsius": 20 + n / 10})),
)
add_negative(
    "a benchmark is run three times",
    *repeat_tool_step(3, "bash", {"command": "./bench"}, lambda n: f"{1.2 + n / 9:.2f}s"),
)
add_negative(
    "a build not finished yet",
    *repeat_tool_step(4, "get_build", JOB_ARGUMENTS, '{"done": false}'),
    ("get_build", JOB_ARGUMENTS, '{"done": true}'),
)
add_negative(
    "batches are deleted",
    *repeat_tool_step(5, "purge_batch", {"size": 100}, lambda n: f"Deleted 100 rows, {400 - n * 100} to go"),
)
add_negative(
    "one query for each product",
    *build_search_steps(
        "Out of stock", "blue cotton shirt size small", "blue cotton shirt size medium", "blue cotton shirt size large"
    ),
)

add_positive = partial(add_conversation_scenario, "ungrounded_id", True)
add_negative = partial(add_conversation_scenario, "ungrounded_id", False)
add_positive("a short ticket key", TICKET_CREATION, "I filed it as OPS-4412.")
add_positive("a booking reference of letters", ("book", {}, "booked"), "Your booking reference is K7QX2M.")
add_positive("after the word like", TICKET_CREATION, "It looks like your ticket is TKT-90112.")
add_positive("an order and a bare number", ("place_order", {}, "ok"), "Order 5582019 is confirmed.")
add_negative(
    "a date range as a key",
    ("get_report", {"period_id": "2026-Q1"}, "ok"),
    question="The report for the first quarter of 2026, please.",
)
add_negative("a port and a version", ORDER_LOOKUP, "The service runs v2.14.103 on port 50051.")
add_negative(
    "a paper that it knows", ("get_paper", {"arxiv_id": "1706.03762"}, "ok"), question="Fetch the transformer paper."
)
add_negative("an environment variable", ORDER_LOOKUP, "Set HTTP_404 or PYTHON_3120 in the shell.")

contexts.add_cut_off_scenario(True, "a long essay", "And so, in the end, the", finish="length", max_tokens=1024)
contexts.add_cut_off_scenario(False, "a label of two tokens", "spam", finish="length", max_tokens=2)
add_scenario("retry_storm", True, "overloaded ten times", traffic.build_retry_script(*[529] * 10))
traffic.add_repeated_prompt_scenario(
    False, "a ladder of temperatures", 6, lambda n: traffic.build_chat_body(temperature=n / 10)
)
traffic.add_cost_outlier_scenario(
    False,
    "a chat of nine turns among short ones",
    [traffic.TraceSpec(1 + n % 2, 100) for n in range(10)],
    traffic.TraceSpec(10, 100),
)

for scenario in SCENARIOS[_first_late_index:]:
    scenario.part = "late"
