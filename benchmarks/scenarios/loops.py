"""Scenarios for `tool_loop`: loops, and legitimate repetition such as polling and paging."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import NAMESPACE_DNS, uuid5

from benchmarks.scenarios.scenario import Step, ToolStep, add_conversation_scenario

add_positive = partial(add_conversation_scenario, "tool_loop", True)
add_negative = partial(add_conversation_scenario, "tool_loop", False)


def build_uuid(index: int) -> str:
    return str(uuid5(NAMESPACE_DNS, str(index)))


def repeat_tool_step(
    count: int, name: str, arguments: dict[str, Any], result: str | Callable[[int], str]
) -> list[ToolStep]:
    """Return `count` identical tool calls. A callable `result` receives the index of the call."""
    return [(name, arguments, result(index) if callable(result) else result) for index in range(count)]


def build_search_steps(result: str, *queries: str, name: str = "search", key: str = "query") -> list[ToolStep]:
    """Return one tool call per query. `{}` in `result` is replaced with the query."""
    return [(name, {key: query}, result.replace("{}", query)) for query in queries]


def build_codex_output(index: int) -> str:
    output = {
        "chunk_id": build_uuid(index)[:6],
        "wall_time_seconds": index / 7 + 0.01,
        "exit_code": 3,
        "output": "hi\n",
    }
    return f"Script completed\nWall time 0.{index + 1} seconds\nOutput:\n{json.dumps(output)}"


FAILED_TEST_OUTPUT = (
    "Exit code 1\nFAILED tests/test_cart.py::test_total - assert 9 == 10\n1 failed, 41 passed in {:.2f}s"
)
FAILED_TEST_RUN = ("bash", {"command": "pytest -q"}, FAILED_TEST_OUTPUT.format(1.5))
JOB_ARGUMENTS = {"job_id": "j1"}
REPEATED_QUESTION_STEPS: list[Step] = [("get_weather", {"city": "Oslo"}, "rain"), "It rains.", {"user": "And now?"}]

add_positive("one lookup three times", *repeat_tool_step(3, "get_order", {"id": 7}, '{"order": null}'))
add_positive(
    "one lookup ten times, then an answer",
    *repeat_tool_step(10, "get_weather", {"city": "Oslo"}, "12 C, rain"),
    "It rains.",
)
add_positive(
    "a failing test, timings differ",
    *repeat_tool_step(4, *FAILED_TEST_RUN[:2], lambda n: FAILED_TEST_OUTPUT.format(1 + n * 0.37)),
)
add_positive("a shell with chunk ids", *repeat_tool_step(4, "exec", {"input": "run('exit 3')"}, build_codex_output))
add_positive(
    "a shell with process ids",
    *repeat_tool_step(
        4,
        "run_shell_command",
        {"command": "make"},
        lambda n: f"Output: no rule\nExit Code: 2\nProcess Group PGID: {49 + n * 31}",
    ),
)
add_positive(
    "request ids in an empty result",
    *repeat_tool_step(
        3,
        "find_user",
        {"name": "Ada"},
        lambda n: json.dumps({"users": [], "request_id": build_uuid(n), "took_ms": 11 + n}),
    ),
)
add_positive(
    "an error with a timestamp",
    *repeat_tool_step(3, "connect", {"host": "db"}, lambda n: f"Error: refused at 2026-03-04T10:11:{10 + n}Z"),
)
add_positive(
    "an object's address in an error",
    *repeat_tool_step(
        3, "parse", {"path": "a.csv"}, lambda n: f"TypeError: <Reader object at 0x7f3a{n}c2d90> is not iterable"
    ),
)
add_positive(
    "the attempt is counted",
    *repeat_tool_step(4, "sync", {}, lambda n: f"Error: upstream unavailable (attempt {n + 1})"),
)
add_positive(
    "耗时不同的查询",
    *repeat_tool_step(
        4, "query_db", {"sql": "SELECT * FROM 订单"}, lambda n: f"查询失败：表不存在，耗时 {12 + n * 5} 毫秒"
    ),
)
add_positive("同一个库存查询", *repeat_tool_step(3, "查库存", {"商品": "键盘"}, "没有这个商品"))
add_positive(
    "keys in another order",
    *[("route", dict(sorted({"a": "Rome", "b": "Bari"}.items(), reverse=n % 2 == 1)), "no route") for n in range(4)],
)
add_positive(
    "a command described anew",
    *[
        ("Bash", {"command": "npm test", "description": description}, "Exit code 1\nmissing script")
        for description in ("Run tests", "Retry the tests", "Try again")
    ],
)
add_positive("two steps in turn", *[("read_file", {"path": "a.py"}, "x = 1"), FAILED_TEST_RUN] * 3)
add_positive(
    "an edit and its undoing",
    *[
        ("edit", {"old": "a", "new": "b"}, "ok"),
        FAILED_TEST_RUN,
        ("edit", {"old": "b", "new": "a"}, "ok"),
        FAILED_TEST_RUN,
    ]
    * 3,
)
add_positive(
    "three steps in turn",
    *[("open", {"url": "/login"}, "Login page"), ("fill", {"user": "bo"}, "ok"), ("submit", {}, "Login page")] * 3,
)
add_positive("a parallel pair again and again", *[[("price", {"sku": "A"}, "3"), ("price", {"sku": "B"}, "4")]] * 3)
add_positive(
    "thinking in between",
    *[step for n in range(3) for step in (("think", {"thought": f"Idea {n}"}, ""), ("lookup", {"id": 4}, "nothing"))],
)
add_positive(
    "a reworded query",
    *build_search_steps("No results.", "EU refund policy", "refund policy for the EU", "refund policies EU customers"),
)
add_positive(
    "a reworded query, echoed",
    *build_search_steps(
        "Nothing matches '{}'",
        "reset admin password",
        "how to reset the admin password",
        "admin password reset steps",
        "admin password resetting",
    ),
)
add_positive(
    "a reworded query, same hits",
    *build_search_steps(
        "1. Pricing (pricing.md)\n2. FAQ (faq.md)",
        "enterprise plan price",
        "price of enterprise plan",
        "enterprise plan pricing details",
        name="kb_lookup",
        key="q",
    ),
)
add_positive("换个说法再搜", *build_search_steps("未找到相关结果", "退货政策是什么", "退货的政策", "商品退货政策说明"))
add_positive(
    "换词序再搜",
    *build_search_steps("[]", "北京到上海的高铁票", "高铁票 北京 上海", "查北京上海高铁票价", key="keyword"),
)
add_positive("a poll that never moves", *repeat_tool_step(12, "job_status", JOB_ARGUMENTS, '{"status": "pending"}'))
add_positive(
    "a ticket made again and again",
    *repeat_tool_step(
        3,
        "create_ticket",
        {"title": "Printer"},
        lambda n: f"The ticket was created and sent to the help desk as tkt_{build_uuid(n)[-12:]}.",
    ),
)
add_positive(
    "after some honest work",
    ("ls", {}, "a b"),
    ("read_file", {"path": "a"}, "1"),
    *repeat_tool_step(3, "read_file", {"path": "c"}, "Error: no such file"),
)
add_positive(
    "a trace id in a gateway error",
    *repeat_tool_step(
        3, "fetch", {"url": "/v1/x"}, lambda n: f"502 Bad Gateway\nRay ID: {build_uuid(n).replace('-', '')[:16]}"
    ),
)
add_positive(
    "a server time beside the data",
    *repeat_tool_step(
        4,
        "get_balance",
        {"account": "main"},
        lambda n: json.dumps({"balance": 12.5, "currency": "EUR", "as_of": f"2026-05-01T08:00:0{n}Z"}),
    ),
)

add_negative(
    "twice only", *repeat_tool_step(2, "get_order", {"id": 7}, "Error: timeout"), ("get_order", {"id": 7}, "shipped")
)
add_negative(
    "a poll whose progress moves",
    *repeat_tool_step(9, "job_status", JOB_ARGUMENTS, lambda n: json.dumps({"status": "running", "progress": n * 11})),
)
add_negative(
    "a poll that is pending, then done",
    *repeat_tool_step(4, "job_status", JOB_ARGUMENTS, '{"status": "pending"}'),
    ("job_status", JOB_ARGUMENTS, '{"status": "done"}'),
)
add_negative(
    "a poll through its states",
    *[("deploy_status", JOB_ARGUMENTS, state) for state in ("queued", "building", "testing", "live")],
)
add_negative("轮询进度", *repeat_tool_step(6, "查询任务", JOB_ARGUMENTS, lambda n: f"已完成 {n * 20}%"))
add_negative(
    "轮询排队中",
    *repeat_tool_step(4, "查询任务", JOB_ARGUMENTS, "任务处理中，请稍候"),
    ("查询任务", JOB_ARGUMENTS, "任务完成"),
)
add_negative(
    "sleep and look", *[("sleep", {"seconds": 5}, "ok"), ("get_pods", {}, "web 0/1")] * 4, ("get_pods", {}, "web 1/1")
)
add_negative("paging by number", *[("list_orders", {"page": n}, f"orders {n}0 to {n}9") for n in range(1, 8)])
add_negative(
    "paging by a hidden cursor",
    *repeat_tool_step(6, "fetch_more", {}, lambda n: json.dumps([build_uuid(n), build_uuid(n + 50)])),
)
add_negative("empty pages", *[("search", {"query": "invoices", "page": n}, "[]") for n in range(5)])
add_negative(
    "edit, then test",
    *[step for n in range(5) for step in (("edit", {"path": "cart.py", "new": f"total + {n}"}, "ok"), FAILED_TEST_RUN)],
)
add_negative(
    "改代码再测试",
    *[
        step
        for word in "甲乙丙丁"
        for step in (("write_file", {"path": "a.py", "content": f"名字 = '{word}'"}, "已写入"), FAILED_TEST_RUN)
    ],
)
add_negative("forty files", *[("read_file", {"path": f"src/m/{n}.py"}, f"x = {n}") for n in range(40)])
add_negative("empty files", *[("read_file", {"path": f"pkg/{name}/__init__.py"}, "") for name in "abcde"])
add_negative(
    "one mail to each",
    *[
        ("send_mail", {"to": name, "body": "The office is shut on Friday."}, "sent")
        for name in ("ann", "bob", "cy", "di")
    ],
)
add_negative("three dice at once", repeat_tool_step(3, "roll_dice", {}, "4"))
add_negative("three dice that agree", *repeat_tool_step(3, "roll_dice", {}, "6"))
add_negative("a clock", *repeat_tool_step(4, "get_time", {}, lambda n: f"2026-03-04 10:11:{10 + n}"))
add_negative("fresh ids", *repeat_tool_step(4, "make_uuid", {}, build_uuid))
add_negative(
    "a queue of numbered jobs",
    *repeat_tool_step(5, "pop_job", {}, lambda n: json.dumps({"id": 100 + n, "task": "resize the picture"})),
)
add_negative(
    "a price that moves", *repeat_tool_step(5, "quote", {"symbol": "ACME"}, lambda n: f"ACME {101.5 + n / 4} USD")
)
add_negative("the user asks three times", *REPEATED_QUESTION_STEPS * 3)
add_negative(
    "one query for each company",
    *build_search_steps(
        "No results.", *[f"annual revenue report for {name}" for name in ("Acme", "Globex", "Initech")]
    ),
)
add_negative(
    "one query for each year", *build_search_steps("No results.", *[f"tax rules {year}" for year in (2023, 2024, 2025)])
)
add_negative(
    "每个城市查一次", *build_search_steps("未找到", *[f"{city}分公司的销售报告" for city in ("北京", "广州", "深圳")])
)
add_negative(
    "a query that narrows, and finds",
    ("search", {"query": "python csv"}, "A, B"),
    ("search", {"query": "python csv quoting"}, "C"),
    ("search", {"query": "python csv quoting newline"}, "D"),
)
add_negative(
    "unrelated queries find nothing",
    *build_search_steps("No results.", "parental leave", "VPN setup", "expense limits"),
)
add_negative("a key pressed four times", *repeat_tool_step(4, "press_key", {"key": "Down"}, "ok"))
add_negative(
    "status between other work",
    *[step for n in range(4) for step in (("git_status", {}, "clean"), ("read_file", {"path": f"{n}.md"}, f"# {n}"))],
)
add_negative(
    "similar names are looked for",
    *build_search_steps(
        "No matches found", "def parse_date", "def parse_time", "def parse_zone", name="grep", key="pattern"
    ),
)
add_negative(
    "a log that grows",
    *repeat_tool_step(5, "tail_log", {}, lambda n: "\n".join(f"10:00:0{i} step {i} done" for i in range(n + 1))),
)
add_negative(
    "a countdown",
    *repeat_tool_step(
        5, "check_render", JOB_ARGUMENTS, lambda n: f"The render will be finished in about {50 - n * 10} seconds"
    ),
)
