"""An ordinary tool-using agent. It contains no AgentTrace code, and reads OPENAI_BASE_URL as an SDK does.

Run it as `python -m agenttrace.demo.agent QUESTION`. Its tools are simulated and have no side effects. Their
docstrings are sent to the model as descriptions.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MODEL = "scripted-model"
_MAX_STEPS = 6
_MAX_ATTEMPTS = 3


def get_weather(city: str) -> object:
    """Tomorrow's forecast for a city."""
    return {"city": city, "celsius": {"Lisbon": 19, "Oslo": -3}.get(city), "rain": city == "Oslo"}


def send_mail(to: str, body: str) -> object:
    """Send an e-mail."""
    return {"sent": True, "to": to}


def search_docs(query: str) -> object:
    """Search the handbook."""
    hits = {"refund window": ["Refunds are accepted within 30 days of delivery."]}
    return {"hits": hits.get(query, [])}


def refund_order(order_id: str) -> object:
    """Refund an order in full."""
    raise ConnectionError("the payment service answered 503")


def ask_researcher(task: str) -> object:
    """Hand a question to a researcher."""
    return run_conversation("You are a researcher. Answer from the handbook.", task, [search_docs])


def run_conversation(system_prompt: str, question: str, tools: list[Callable[..., object]]) -> str:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": system_prompt},
        {"role": "user", "content": question},
    ]
    tools_by_name = {tool.__name__: tool for tool in tools}
    definitions = [_build_tool_definition(tool) for tool in tools]
    for _ in range(_MAX_STEPS):
        reply = _request_completion({"model": MODEL, "messages": messages, "tools": definitions})
        messages.append(reply)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        for tool_call in reply["tool_calls"]:
            function = tool_call["function"]
            try:
                result = json.dumps(tools_by_name[function["name"]](**json.loads(function["arguments"])))
            except ConnectionError as error:
                result = f"Error: {error!r}"
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": result})
    return "(gave up)"


def _build_tool_definition(tool: Callable[..., object]) -> dict[str, Any]:
    properties = {name: {"type": "string"} for name in tool.__annotations__ if name != "return"}
    parameters = {"type": "object", "properties": properties}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


def _request_completion(body: dict[str, Any], attempt: int = 1) -> Any:
    """Return the model's message, retrying on status 429."""
    headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}
    request = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
    try:
        with urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]
    except HTTPError as error:
        if error.code != 429 or attempt == _MAX_ATTEMPTS:
            sys.exit(f"The model call failed: {error.read().decode()}")
        time.sleep(0.1)
        return _request_completion(body, attempt + 1)


if __name__ == "__main__":
    all_tools: list[Callable[..., object]] = [get_weather, send_mail, search_docs, refund_order, ask_researcher]
    print(run_conversation("You are a helpful assistant. Use your tools.", sys.argv[1], all_tools))
