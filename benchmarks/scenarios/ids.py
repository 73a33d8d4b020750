"""Scenarios for `ungrounded_id`: fabricated ids, and ids that come from the context or are common knowledge."""

from functools import partial

from benchmarks.scenarios.scenario import add_conversation_scenario

add_positive = partial(add_conversation_scenario, "ungrounded_id", True)
add_negative = partial(add_conversation_scenario, "ungrounded_id", False)

ORDER_LOOKUP = ("get_order", {"name": "Ann"}, '{"order": "ORD-48213", "status": "shipped", "customer": 90417}')
TICKET_CREATION = ("create_ticket", {"title": "Printer"}, '{"ok": true}')
UUID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"

add_positive("a ticket number", TICKET_CREATION, "I opened TKT-55821 for you.")
add_positive("two digits swapped", ORDER_LOOKUP, "Order ORD-48231 has shipped.")
add_positive("a digit lost", ORDER_LOOKUP, "Order ORD-4821 has shipped.")
add_positive("a tracking number", ORDER_LOOKUP, "It has shipped. The tracking number is 1Z999AA10123456784.")
add_positive("a confirmation code in bold", ("book", {}, "booked"), "Booked. Confirmation code: **XK4829P**.")
add_positive("a uuid", TICKET_CREATION, f"The ticket is {UUID}.")
add_positive("a number after a hash", TICKET_CREATION, "Your ticket #773104 is open.")
add_positive(
    "with no tools at all", "Your refund is approved, reference number RF-2291840.", question="Where is my refund?"
)
add_positive("an order in a call", ("cancel_order", {"order_id": "ORD-77120"}, "ok"), question="Cancel my last order.")
add_positive("a number in a call", ORDER_LOOKUP, ("get_customer", {"customer_id": 90471}, "none"))
add_positive("a payment id in a call", ("refund", {"charge": "ch_3MmlLrLkdIwHu7ix0snN"}, "ok"), question="Refund me.")
add_positive("one of a list", ORDER_LOOKUP, ("archive", {"ids": ["ORD-48213", "ORD-48214"]}, "ok"))
add_positive("a nested id", ("update", {"filter": {"userId": "u-20931"}}, "ok"), question="Rename my account.")
add_positive(
    "a customer for a new order", ("create_order", {"customer_id": "C-10442"}, "ok"), question="Order a lamp for me."
)
add_positive(
    "编造的订单号", ("下单", {"商品": "键盘"}, "成功"), "已为您下单，订单号是20260304778812。", question="帮我买个键盘"
)
add_positive("编造的快递单号", ORDER_LOOKUP, "已发货，快递单号：SF1402938475610。", question="我的货到哪了")
add_positive("编造的工单", TICKET_CREATION, "已创建工单WO-209381，请耐心等待。", question="打印机坏了")

add_negative("from a tool", ORDER_LOOKUP, "Order ORD-48213 has shipped.")
add_negative(
    "from the user",
    ("cancel_order", {"order_id": "ORD-77120"}, "ok"),
    "ORD-77120 is cancelled.",
    question="Cancel ORD-77120",
)
add_negative("in another case", ("cancel_order", {"order_id": "ORD-77120"}, "ok"), question="cancel ord-77120 pls")
add_negative("a prefix was added", ("cancel_order", {"order_id": "ORD-77120"}, "ok"), question="Cancel order 77120")
add_negative("spaces were taken out", ("track", {"parcel_id": "940011189922"}, "ok"), question="Track 9400 1118 9922")
add_negative("a number from a result", ORDER_LOOKUP, ("get_customer", {"customer_id": 90417}, "Ann"))
add_negative(
    "many turns back",
    ORDER_LOOKUP,
    "Shipped.",
    {"user": "Thanks"},
    "Welcome.",
    {"user": "Its number?"},
    "Order number ORD-48213.",
)
add_negative("standards", ORDER_LOOKUP, "Dates follow ISO-8601, hashes are SHA-256, and CVE-2021-44228 is patched.")
add_negative("amounts and dates", ORDER_LOOKUP, "It cost 12999 yen on 2026-03-04 and weighs 10450 g.")
add_negative("an example of the form", ORDER_LOOKUP, "Give me the other order's number, for example ORD-12345.")
add_negative("in code", ORDER_LOOKUP, f"Use this:\n```python\nuser_id = '{UUID}'\n```")
add_negative("asked for", f"Here is an id: {UUID}", question="Generate a UUID for me.")
add_negative(
    "a part that the model knows",
    "The Cessna's engine is the IO-360-L2A, and the chip is an ESP-8266.",
    question="Which parts?",
)
add_negative("its own to-do list", ("todo_write", {"todos": [{"id": "task-001", "text": "Read"}]}, "ok"))
add_negative("an idempotency key", ("charge", {"amount": 5, "idempotency_key": UUID}, "ok"))
add_negative("the id of what it makes", ("create_user", {"user_id": "ann-2041"}, "ok"))
add_negative("in a file that it writes", ("write_file", {"path": "a.json", "content": f'{{"id": "{UUID}"}}'}, "ok"))
add_negative("a model's name", ("ask_model", {"model_id": "gpt-4o-2024-08-06"}, "hi"))
add_negative(
    "an aircraft in a searched answer",
    ("search", {"query": "cargo planes"}, "large ones"),
    "The largest was the AN-225.",
)
add_negative(
    "用户给的单号",
    ("查快递", {"id": "SF1402938475610"}, "在途"),
    "快递单号 SF1402938475610 正在运输中。",
    question="查一下SF1402938475610",
)
add_negative("举例说明格式", "请提供订单号，例如订单号 20260101000001。", question="查订单")
add_negative("国家标准", ORDER_LOOKUP, "该产品符合 GB-18030 标准。")
