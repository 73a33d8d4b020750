"""A proxy between an MCP client and a stdio server.

While recording, each line is forwarded unchanged. During a replay, the server is started only for a request that is
neither a tool call nor in the recording, and the client's handshake is then resent to it.
"""

import contextlib
import json
import threading
import time
from collections import deque
from typing import Any, NamedTuple, NoReturn

from agenttrace.tool_sdk.client import ProxyClient, ReplayMiss, ToolInvocation, encode_json, get_proxy_client
from agenttrace.tool_sdk.mcp_playback import ELICITATION_METHOD, LISTEN_METHOD, SUBSCRIPTION_ID_KEY, ServerMessagePlayer
from agenttrace.tool_sdk.mcp_requests import (
    CONTEXT_RECORDED_KEY,
    TOOL_CALL_METHOD,
    JsonRpcMessage,
    build_error,
    describe_request,
    extract_outcome,
)
from agenttrace.tool_sdk.mcp_server import (
    McpServerProcess,
    exec_server,
    exit_with_status,
    iter_client_lines,
    write_to_client,
)
from agenttrace.tool_sdk.signals import report_exec_failure

_HANDSHAKE_REQUEST_ID = "agenttrace-handshake"
_PARSE_ERROR_CODE = -32700


class _PendingRequest(NamedTuple):
    """A request that has been forwarded to the server and has no response yet."""

    client: ProxyClient
    invocation: ToolInvocation
    started_at: float
    batch_responses: list[JsonRpcMessage]
    """Replayed responses to other requests in the same batch, which must be sent together with the server's."""
    method: str
    tool_call_count: int
    """The number of tool calls that the client had sent before this request."""
    server_messages: list[JsonRpcMessage]
    """The elicitations of a tool call, or the events of a subscription. See `mcp_playback`."""

    def report_outcome(self, outcome: JsonRpcMessage) -> None:
        if self.server_messages:
            outcome = outcome | {"events" if self.method == LISTEN_METHOD else "elicitations": self.server_messages}
        duration_seconds = time.perf_counter() - self.started_at
        self.client.end_invocation(self.invocation, duration_seconds, outcome | {CONTEXT_RECORDED_KEY: True})


def run_mcp_proxy(command: list[str]) -> NoReturn:
    """Proxy the server that `command` starts. If there is no AgentTrace proxy, replace this process with it."""
    client = get_proxy_client()
    if client is None:
        exec_server(command)
    client.refresh_mode()
    exit_with_status(McpProxy(command, client).run())


class McpProxy:
    def __init__(self, command: list[str], client: ProxyClient) -> None:
        self._command = command
        self._proxy_client = client
        self._server = McpServerProcess(command, self._handle_server_line)
        self._pending_requests: dict[bytes, deque[_PendingRequest]] = {}
        """By JSON-encoded request ID, oldest first."""
        self._pending_lock = threading.Lock()
        self._handshake_messages: list[JsonRpcMessage] = []
        self._handshake_answered = threading.Event()
        self._tool_call_count = 0
        self._open_elicitations: dict[bytes, JsonRpcMessage] = {}
        """By JSON-encoded request ID."""
        self._player = ServerMessagePlayer(lambda reason: self._proxy_client.report_miss(reason))

    def run(self) -> int:
        """Relay messages until the server exits, and return its exit status."""
        if not self._proxy_client.is_replaying:
            try:
                self._server.start()
            except OSError as error:
                return report_exec_failure(self._command[0], error)
        threading.Thread(target=self._read_client_lines, daemon=True).start()
        status = self._server.wait()
        for request in self._list_pending_requests():
            request.report_outcome(build_error("The server gave no answer."))
        return status

    def _read_client_lines(self) -> None:
        try:
            with contextlib.suppress(OSError):  # The client has stopped reading.
                for line in iter_client_lines():
                    self._handle_client_line(line)
        finally:
            self._server.close_stdin()

    def _handle_client_line(self, line: bytes) -> None:
        # A server may outlive the proxy that it was started under, for example when several tests share it.
        self._proxy_client = get_proxy_client() or self._proxy_client
        parsed = _parse_line(line)
        messages = _extract_messages(parsed)
        responses: list[JsonRpcMessage] = []
        forwarded = [message for message in messages if self._route_message(message, responses)]
        if len(forwarded) == len(messages) and (messages or not self._proxy_client.is_replaying):
            self._server.send_line(line)
        elif forwarded:
            self._server.send_line(encode_json(forwarded) + b"\n")
        elif not messages and line.strip():
            # A replay does not forward this line, because a more lenient parser might find a tool call in it.
            error = build_error("This is not a JSON-RPC message.", _PARSE_ERROR_CODE)
            responses.append({"jsonrpc": "2.0", "id": None, **error})
        if responses and not any(map(_is_request, forwarded)):
            is_batch = messages and isinstance(parsed, list)
            write_to_client(encode_json(responses if is_batch else responses[0]) + b"\n")
        self._player.send_due_events(self._tool_call_count)

    def _route_message(self, message: JsonRpcMessage, responses: list[JsonRpcMessage]) -> bool:
        """Return whether to forward `message`. If it is answered here instead, append the response to `responses`."""
        method = message.get("method")
        client = self._proxy_client
        if not (_is_request(message) or method == TOOL_CALL_METHOD):
            return self._route_notification_or_response(message)
        self._tool_call_count += method == TOOL_CALL_METHOD
        invocation = self._begin_invocation(message)
        outcome = invocation.recorded_response
        if outcome is None:
            outcome = self._ensure_server_started()
        if outcome is None:
            if "id" in message:
                with self._pending_lock:
                    request = _PendingRequest(
                        client, invocation, time.perf_counter(), responses, message["method"], self._tool_call_count, []
                    )
                    self._pending_requests.setdefault(encode_json(message["id"]), deque()).append(request)
            return True
        client.end_invocation(invocation, 0, outcome | {CONTEXT_RECORDED_KEY: True})
        if method == "initialize":
            self._handshake_messages = [message | {"id": _HANDSHAKE_REQUEST_ID}]
        if method == LISTEN_METHOD and invocation.recorded_response:
            self._player.open_subscription(message, outcome, self._tool_call_count)
        elif "id" in message and outcome.get("elicitations"):
            self._player.resume_tool_call(message["id"], outcome)
        elif "id" in message:
            responses.append({"jsonrpc": "2.0", "id": message["id"]} | extract_outcome(outcome))
        return False

    def _route_notification_or_response(self, message: JsonRpcMessage) -> bool:
        """Return whether to forward `message`."""
        match message:
            case {"method": "notifications/initialized"} if not self._server.is_started:
                self._handshake_messages.append(message)
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                self._player.close_subscription(request_id)
                if self._find_subscription(request_id) and (request := self._pop_pending_request(request_id)):
                    request.report_outcome({"result": {}})
            case {"id": request_id}:
                if self._player.handle_response(message):
                    return False
                if elicitation := self._open_elicitations.pop(encode_json(request_id), None):
                    elicitation["response"] = extract_outcome(message)
        return self._server.is_started

    def _begin_invocation(self, message: JsonRpcMessage) -> ToolInvocation:
        method = message["method"]
        if method == "ping":
            return ToolInvocation(recorded_response=None if self._server.is_started else {"result": {}})
        if method != TOOL_CALL_METHOD and self._server.is_started and self._proxy_client.is_replaying:
            return ToolInvocation()  # Once it is running, the server answers everything except tool calls.
        name, arguments = describe_request(message)
        try:
            return self._proxy_client.begin_invocation(method, name, arguments, self._command)
        except ReplayMiss as miss:
            return ToolInvocation(recorded_response=build_error(str(miss)) if method == TOOL_CALL_METHOD else None)

    def _ensure_server_started(self) -> JsonRpcMessage | None:
        """Start the server if necessary. Return None on success, or else the error to respond with."""
        if self._server.is_started:
            return None
        try:
            self._server.start()
        except OSError as error:
            reason = f"The recording lacks this request, and the MCP server cannot be started: {error.strerror}."
            return build_error(str(self._proxy_client.report_miss(reason)))
        for message in self._handshake_messages:
            self._server.send_line(encode_json(message) + b"\n")
            if "id" in message:
                self._handshake_answered.wait()
        return None

    def _handle_server_line(self, line: bytes) -> None:
        messages = _extract_messages(_parse_line(line)) if self._pending_requests or self._handshake_messages else []
        batch_responses: list[JsonRpcMessage] = []
        for message in messages:
            self._record_server_message(message)
            if "method" in message:
                continue
            if message.get("id") == _HANDSHAKE_REQUEST_ID and self._handshake_messages:
                self._handshake_answered.set()
                return
            if request := self._pop_pending_request(message.get("id")):
                # Report first: once the client has the response it may exit, which stops the proxy.
                request.report_outcome(extract_outcome(message))
                batch_responses += request.batch_responses
                request.batch_responses.clear()
        write_to_client(encode_json([*messages, *batch_responses]) + b"\n" if batch_responses else line)

    def _record_server_message(self, message: JsonRpcMessage) -> None:
        """Attach `message` to its pending request, if it is an elicitation or belongs to a subscription."""
        if message.get("method") == ELICITATION_METHOD and "id" in message:
            # On stdio, an elicitation does not name the request that caused it.
            tool_calls = [request for request in self._list_pending_requests() if request.method == TOOL_CALL_METHOD]
            if tool_calls:
                elicitation = self._open_elicitations[encode_json(message["id"])] = {"params": message.get("params")}
                tool_calls[-1].server_messages.append(elicitation)
            return
        match message:
            case {"method": _, "params": {"_meta": dict(meta)}} if SUBSCRIPTION_ID_KEY in meta:
                subscription = self._find_subscription(meta[SUBSCRIPTION_ID_KEY])
            case _:
                subscription = None if "method" in message else self._find_subscription(message.get("id"))
        if subscription and subscription.invocation.id:
            after = self._tool_call_count - subscription.tool_call_count
            subscription.server_messages.append({"after": after, "message": message})

    def _list_pending_requests(self) -> list[_PendingRequest]:
        with self._pending_lock:
            return [request for requests in self._pending_requests.values() for request in requests]

    def _find_subscription(self, request_id: Any) -> _PendingRequest | None:
        with self._pending_lock:
            requests = self._pending_requests.get(encode_json(request_id))
            return requests[0] if requests and requests[0].method == LISTEN_METHOD else None

    def _pop_pending_request(self, request_id: Any) -> _PendingRequest | None:
        with self._pending_lock:
            key = encode_json(request_id)
            requests = self._pending_requests.get(key)
            if requests and len(requests) == 1:
                del self._pending_requests[key]
            return requests.popleft() if requests else None


def _parse_line(line: bytes) -> Any:
    """Return the JSON value of `line`, or None if it is not valid JSON."""
    try:
        return json.loads(line.decode("utf-8-sig", errors="surrogateescape"))
    except ValueError, RecursionError:
        return None


def _extract_messages(parsed: Any) -> list[JsonRpcMessage]:
    """Return the JSON objects in `parsed`, which may be a single message or a batch."""
    return [item for item in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(item, dict)]


def _is_request(message: JsonRpcMessage) -> bool:
    return isinstance(message.get("method"), str) and "id" in message
