"""Replays the messages that an MCP server initiated: questions to the user, and the events of subscriptions.

A tool call's stored response lists its `elicitations`, each with `params` and the client's `response`. A subscription's
lists its `events`, each with a `message` and the number of tool calls that were sent `after` it began.
"""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

from agenttrace.tool_sdk.client import encode_json
from agenttrace.tool_sdk.mcp_requests import JsonRpcMessage, build_error, extract_outcome
from agenttrace.tool_sdk.mcp_server import write_to_client

LISTEN_METHOD = "subscriptions/listen"
ELICITATION_METHOD = "elicitation/create"
SUBSCRIPTION_ID_KEY = "io.modelcontextprotocol/subscriptionId"


class ServerMessagePlayer:
    """Only the thread that reads the client's messages uses this class."""

    def __init__(self, report_miss: Callable[[str], Exception]) -> None:
        self._report_miss = report_miss
        self._elicitation_numbers = itertools.count(1)
        self._waiting_calls: dict[str, tuple[Any, JsonRpcMessage]] = {}
        """The ID and the recorded response of each tool call, by the ID of its open elicitation."""
        self._subscriptions: dict[bytes, deque[tuple[int, JsonRpcMessage]]] = {}
        """By JSON-encoded request ID: the remaining messages, each with the tool call count at which it is due."""

    def resume_tool_call(self, request_id: Any, recorded: JsonRpcMessage) -> None:
        """Send the first of the `elicitations` in `recorded` or, if none is left, the response."""
        if not recorded.get("elicitations"):
            _send_message({"id": request_id} | extract_outcome(recorded))
            return
        elicitation_id = f"agenttrace-elicitation-{next(self._elicitation_numbers)}"
        self._waiting_calls[elicitation_id] = request_id, recorded
        params = recorded["elicitations"][0]["params"]
        _send_message({"id": elicitation_id, "method": ELICITATION_METHOD, "params": params})

    def handle_response(self, response: JsonRpcMessage) -> bool:
        """Return whether `response` answers a replayed elicitation. If it does, continue that tool call."""
        if not (waiting_call := self._waiting_calls.pop(str(response.get("id")), None)):
            return False
        request_id, recorded = waiting_call
        elicitation, *remaining = recorded["elicitations"]
        if extract_outcome(response) == elicitation.get("response"):
            self.resume_tool_call(request_id, recorded | {"elicitations": remaining})
        else:
            reason = "A tool was not run, because this is a replay and the answer to its elicitation has changed."
            self.resume_tool_call(request_id, build_error(str(self._report_miss(reason))))
        return True

    def open_subscription(self, request: JsonRpcMessage, recorded: JsonRpcMessage, tool_call_count: int) -> None:
        """Queue the recorded events of `request`. If none were recorded, only acknowledge it."""
        params = {"notifications": (request.get("params") or {}).get("notifications", {})}
        acknowledgement = {"method": "notifications/subscriptions/acknowledged", "params": params}
        self._subscriptions[encode_json(request["id"])] = deque(
            (tool_call_count + event["after"], _address_to_subscription(event["message"], request["id"]))
            for event in recorded.get("events") or [{"after": 0, "message": acknowledgement}]
        )

    def close_subscription(self, request_id: Any) -> None:
        self._subscriptions.pop(encode_json(request_id), None)

    def send_due_events(self, tool_call_count: int) -> None:
        for events in self._subscriptions.values():
            while events and events[0][0] <= tool_call_count:
                _send_message(events.popleft()[1])


def _address_to_subscription(message: JsonRpcMessage, request_id: Any) -> JsonRpcMessage:
    """Return a notification of a subscription, or its final response, with the ID of the replayed request."""
    if "method" not in message:
        message = message | {"id": request_id}
    member = "params" if "method" in message else "result"
    if not isinstance(body := message.get(member), dict):
        return message
    return message | {member: body | {"_meta": body.get("_meta", {}) | {SUBSCRIPTION_ID_KEY: request_id}}}


def _send_message(message: JsonRpcMessage) -> None:
    write_to_client(encode_json({"jsonrpc": "2.0"} | message) + b"\n")
