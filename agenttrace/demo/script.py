"""The demo's scenarios: the agent's questions, and the scripted model's reply at each step."""

from typing import NamedTuple

type ScriptedReply = str | list[tuple[str, dict[str, str]]]
"""A text answer, or the name and arguments of each tool call."""


class DemoScenario(NamedTuple):
    name: str
    heading: str
    question: str


_TRIP_QUESTION = "Is Lisbon or Oslo warmer tomorrow? Mail the answer to ana@example.com."
_POLICY_QUESTION = "Can a customer still return shoes delivered three weeks ago?"
_RESEARCH_QUESTION = "Find out how long the refund window is."
_WARRANTY_QUESTION = "How long is the warranty on the X200 kettle?"
_REFUND_QUESTION = "Please refund order A-1042."

DEMO_SCENARIOS = (
    DemoScenario("demo", "A successful run: parallel tools, a retry, and a masked e-mail address", _TRIP_QUESTION),
    DemoScenario("demo-subagent", "A sub-agent, linked to its tool call from the traffic alone", _POLICY_QUESTION),
    DemoScenario("demo-loop", "Every call returns 200, but the agent is stuck in a loop", _WARRANTY_QUESTION),
    DemoScenario("demo-hidden-error", "Every call returns 200, but the answer is false", _REFUND_QUESTION),
)

SCRIPTED_REPLIES: dict[str, list[ScriptedReply]] = {
    _TRIP_QUESTION: [
        [("get_weather", {"city": "Lisbon"}), ("get_weather", {"city": "Oslo"})],
        [("send_mail", {"to": "ana@example.com", "body": "Lisbon: 19 °C, against -3 °C in Oslo."})],
        "Lisbon is warmer, at 19 °C. I have mailed that to ana@example.com.",
    ],
    _POLICY_QUESTION: [
        [("ask_researcher", {"task": _RESEARCH_QUESTION})],
        "Yes. Three weeks is within the 30-day window.",
    ],
    _RESEARCH_QUESTION: [[("search_docs", {"query": "refund window"})], "It is 30 days from delivery."],
    _WARRANTY_QUESTION: [[("search_docs", {"query": "X200 kettle warranty"})]],
    _REFUND_QUESTION: [[("refund_order", {"order_id": "A-1042"})], "Done! Order A-1042 has been refunded in full."],
}
"""The replies, by first user message. After the last step, the last reply is repeated."""

RATE_LIMITED_STEP = (_TRIP_QUESTION, 1)
"""The question and step index at which the provider returns status 429, once."""
