"""The scripted traffic, by scenario name. A scenario in `NAMED_SCENARIOS` is also a session with that name."""

import json
from dataclasses import replace

from tests.golden.exchanges import API_KEY
from tests.golden.generator.dialects import build_dialect_exchanges
from tests.golden.generator.wire import (
    CHAT_PATH,
    CHAT_USAGE,
    build_anthropic_response,
    build_chat_exchange,
    build_chat_request,
    build_chat_stream,
    build_conversation,
    build_exchange,
    build_message,
    build_tool_call,
    build_tool_result,
)

# Over 2 KB, so that it is compressed without the dictionary.
LONG_SYSTEM_TEXT = " ".join(f"Rule {number}: check the order before you promise a refund." for number in range(1, 41))


def build_anthropic_exchange(system, messages, *blocks, tools=()):
    definitions = {"tools": [{"name": name, "input_schema": {"type": "object"}} for name in tools]} if tools else {}
    request = {"model": "golden-messages", "max_tokens": 200, "system": system, "messages": messages, **definitions}
    return build_exchange("/anthropic/v1/messages", request, build_anthropic_response(*blocks))


def build_receipt_exchanges(system, history, order, tools):
    """Return a call that requests the agent's instrumented tool, and the call that reports its result."""
    arguments = {"to": "ann@example.com", "order": order}
    tool_use = {"type": "tool_use", "id": f"toolu_{order}", "name": "send_receipt", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": tool_use["id"], "content": json.dumps({"sent": True} | arguments)}
    continued = [*history, build_message("assistant", [tool_use]), build_message("user", [result])]
    answer = {"type": "text", "text": "The receipt went to ann@example.com."}
    return [
        build_anthropic_exchange(system, history, tool_use, tools=tools),
        build_anthropic_exchange(system, continued, answer, tools=tools),
    ]


def build_refund_exchanges():
    """A sub-agent, reasoning, an instrumented tool, an audited tool and a masked e-mail address."""
    tools, task = ("delegate_task", "send_receipt"), "Find the order for the blue kettle."
    history = [build_message("user", "Refund my kettle and write to ann@example.com.")]
    thinking = {"type": "thinking", "thinking": "I need the order first.", "signature": "c2lnbmF0dXJl"}
    arguments = {"subagent_type": "researcher", "prompt": task}
    delegation = {"type": "tool_use", "id": "toolu_task", "name": "delegate_task", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "toolu_task", "content": "It is order A17."}
    continued = [*history, build_message("assistant", [thinking, delegation]), build_message("user", [result])]
    return [
        build_anthropic_exchange(LONG_SYSTEM_TEXT, history, thinking, delegation, tools=tools),
        build_anthropic_exchange(
            "You look up orders.", [build_message("user", task)], {"type": "text", "text": "It is order A17."}
        ),
        *build_receipt_exchanges(LONG_SYSTEM_TEXT, continued, "A17", tools),
    ]


def build_masking_exchanges():
    """Values that replay restores from the request, also split across deltas, and one that only the reply contains."""
    prompt = [build_message("user", 'Repeat this: cy@example.com and DB_PASSWORD="fake-pa55word-1"')]
    deltas = [{"content": text} for text in ("cy@exa", 'mple.com and DB_PASSWORD="fake-', 'pa55word-1"')]
    return [
        build_chat_stream(prompt, deltas),
        build_chat_exchange([build_message("user", "Invent an address.")], "Try made.up@example.org."),
    ]


def build_error_exchanges():
    """A retry that succeeds, an error that echoes the API key, and an interrupted stream."""
    prompt = [build_message("user", "Count to three.")]
    rate_limit = {"error": {"type": "rate_limit_error", "message": "Too many requests."}}
    invalid_key = {"error": {"code": "invalid_api_key", "message": f"Incorrect API key provided: {API_KEY}"}}
    return [
        build_exchange(CHAT_PATH, build_chat_request(prompt), rate_limit, status=429),
        build_chat_exchange(prompt, "One, two, three.", headers={"x-stainless-retry-count": "1"}),
        build_exchange(CHAT_PATH, build_chat_request([build_message("user", "Who am I?")]), invalid_key, status=401),
        build_chat_stream(
            [build_message("user", "Tell a story.")], [{"content": "Once upon"}], finish=None, fault="disconnect"
        ),
    ]


def build_finding_exchanges():
    """A tool loop, a hidden tool error, and a reply that stops at its length limit."""
    loop = [build_message("user", "Find my parcel.")]
    for call_id in ("call_p1", "call_p2", "call_p3"):
        loop += [build_tool_call(call_id, "find_parcel", name="Di"), build_tool_result(call_id, "No match.")]
    return [
        *build_conversation(*loop, build_message("assistant", "I could not find it."), tool="find_parcel"),
        *build_email_conversation("Di", "Error: SMTP connection refused", "send_email"),
        build_chat_exchange([build_message("user", "Describe the coast.")], "The coast is long and", finish="length"),
    ]


def build_email_conversation(name, tool_result, tool):
    return build_conversation(
        build_message("user", f"Send a greeting to {name}."),
        build_tool_call(f"call_{name}", tool, to=name, text="Good morning"),
        build_tool_result(f"call_{name}", tool_result),
        build_message("assistant", f"I've sent the email to {name}."),
        tool=tool,
    )


def build_questions(*questions, **options):
    return [build_chat_exchange([build_message("user", question)], "Yes.", **options) for question in questions]


def build_tool_conversation(call_id, tool):
    return build_conversation(
        build_message("user", f"Use {tool} for Bergen."),
        build_tool_call(call_id, tool, harbour="Bergen"),
        build_tool_result(call_id, "low"),
        build_message("assistant", f"The result of {tool} is low."),
        tool=tool,
    )


def add_headers(exchanges, headers):
    return [replace(exchange, headers=exchange.headers | headers) for exchange in exchanges]


# The link key of `call_wind57292` is a multiple of 1,024. Storing it moves a range of keys from `new_links` to
# `links`. Both keys of the `call_tide8` call are in that range, and are stored in an earlier transaction.
TIDE = build_tool_conversation("call_tide8", "get_tide")
WIND = build_tool_conversation("call_wind57292", "get_wind")
TRACEPARENT = {"traceparent": "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"}

NAMED_SCENARIOS = {
    "summarized": build_questions("Is the road open?"),
    "deleted": build_email_conversation("Ed", "Sent.", "send_email"),
    # `spooled` sends the same tool definition, which the interrupted pruning leaves in `loose_artifacts`.
    "partly-pruned": build_questions("Is the shop open?", tool="send_letter"),
    "metadata": build_email_conversation("Fay", "Sent.", "send_email"),
    "dialects": build_dialect_exchanges(),
    "masking": build_masking_exchanges(),
    "errors": build_error_exchanges(),
    "findings": add_headers(build_finding_exchanges(), {"x-agenttrace-agent": "courier", "x-agenttrace-user": "di"}),
    "costs": [
        *build_questions("Is the cost reported?", usage=CHAT_USAGE | {"cost": 2**-6}),
        *build_questions("Is the model priced?", model="unlisted-model"),
        *build_questions("Is the usage reported?", usage=None),
    ],
    "harbour": build_tool_conversation("call_depth", "get_depth"),
    "imported": build_conversation(
        build_message("user", "Greet gus@example.com."), build_message("assistant", "Hello, gus@example.com.")
    ),
    "limited": add_headers(build_questions("Is it one?", "Is it two?"), {"x-agenttrace-user": "hal"}),
    "resumed": build_questions("Is it three?", "Is it four?"),
    "killed": [build_chat_stream([build_message("user", "Wait.")], [{"content": "Wai"}], finish=None, fault="stall")],
    "spooled": [*build_email_conversation("Ida", "Error: mailbox full", "send_letter"), *build_masking_exchanges()[1:]],
}
SCENARIOS = {
    **{name: add_headers(exchanges, {"x-agenttrace-session": name}) for name, exchanges in NAMED_SCENARIOS.items()},
    "refund": build_refund_exchanges(),
    "spooled-agent": build_receipt_exchanges(
        "You send receipts.", [build_message("user", "Send ann@example.com receipt B2.")], "B2", ["send_receipt"]
    ),
    "missed": build_questions("Use get_depth for Oslo.", tool="get_depth"),
    "tide": TIDE[:1],
    "wind": add_headers(WIND[:1], TRACEPARENT),
    "continuations": [TIDE[1], WIND[1]],
}
