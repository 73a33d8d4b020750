"""The HTTP client through which tools report to the proxy.

A failure here never stops a tool during a recording, and never lets a tool run during a replay. Each message is two
lines of JSON: a head, and the tool's arguments or response.
"""

import contextlib
import functools
import json
import os
from dataclasses import dataclass
from typing import Any
lazy import http.client
lazy from urllib.parse import urlsplit

from agenttrace.errors import AgentTraceError
from agenttrace.tool_sdk.diagnostics import log_warning
from agenttrace.tool_sdk.discovery import ProxyInfo, find_proxy_in_ancestors, find_proxy_in_environment

_RECORD_TIMEOUT_SECONDS = 10
_REPLAY_TIMEOUT_SECONDS = 60
_PROCESS_NONCE = os.urandom(8).hex()
"""Combined with the PID to identify a process: PIDs are reused, and a forked child inherits this value."""


class ReplayMiss(AgentTraceError):
    """The recording has no usable response for a tool call, and the tool was not run."""


class _ProxyRequestError(Exception):
    """The proxy could not be reached, or rejected the request."""


@dataclass(slots=True)
class ToolInvocation:
    """One call of a tool."""

    id: str | None = None
    """None if the proxy does not record the call."""
    recorded_response: dict[str, Any] | None = None
    """The response to replay, or None if the tool must run."""


class ProxyClient:
    def __init__(self, proxy_info: ProxyInfo) -> None:
        self._url = proxy_info.url
        self.is_replaying = proxy_info.is_replaying
        """The mode in the proxy's latest response or, before the first one, in `proxy_info`."""
        self._has_warned = False

    def refresh_mode(self) -> None:
        """Update `is_replaying`, if the proxy is reachable."""
        with contextlib.suppress(_ProxyRequestError):
            self._send_report("hello", {})

    def begin_invocation(
        self, method: str, name: str, arguments: Any, server_command: list[str], parent_id: str | None = None
    ) -> ToolInvocation:
        """Report the start of a tool call. Raise `ReplayMiss` if it can be neither replayed nor run."""
        process_id = f"{_PROCESS_NONCE}-{os.getpid()}"
        head = {"method": method, "name": name, "server": server_command, "parent": parent_id, "process": process_id}
        try:
            response_head, response_body = self._send_report("begin", head, arguments)
        except _ProxyRequestError as error:
            if not self.is_replaying:
                self._warn_once(f"tools are not being recorded: {error}.")
                return ToolInvocation()
            message = f"The tool `{name}` was not run, because this is a replay and {error}."
            self._warn_once(message)
            raise ReplayMiss(message) from None
        if response_head.get("miss"):
            raise ReplayMiss(response_head["miss"])
        return ToolInvocation(response_head.get("run"), json.loads(response_body) if response_body else None)

    def end_invocation(self, invocation: ToolInvocation, duration_seconds: float, response: dict[str, Any]) -> None:
        if invocation.id:
            try:
                self._send_report("end", {"run": invocation.id, "seconds": duration_seconds}, response)
            except _ProxyRequestError as error:
                self._warn_once(f"a tool's result was not recorded: {error}.")

    def report_miss(self, reason: str) -> ReplayMiss:
        """Report a miss that the proxy cannot detect, and return the exception to raise.

        The report makes the replay fail even if the agent catches the exception.
        """
        with contextlib.suppress(_ProxyRequestError):
            self._send_report("reject", {"why": reason})
        return ReplayMiss(reason)

    def _send_report(self, endpoint: str, head: dict[str, Any], body: Any = None) -> tuple[dict[str, Any], bytes]:
        """Post a message, and return the parsed head and the raw body of the response."""
        try:
            url = urlsplit(self._url)
            connection_class = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
            timeout = _REPLAY_TIMEOUT_SECONDS if self.is_replaying else _RECORD_TIMEOUT_SECONDS
            with contextlib.closing(connection_class(url.hostname or "", url.port, timeout=timeout)) as connection:
                path = f"{url.path.rstrip('/')}/_agenttrace/tools/{endpoint}"
                message = encode_json(head) + b"\n" + encode_json(body)
                connection.request("POST", path, message, {"content-type": "application/jsonl"})
                response = connection.getresponse()
                if mode := response.getheader("x-agenttrace-tools"):
                    self.is_replaying = mode == "replay"
                response_head, _, response_body = response.read().partition(b"\n")
            if response.status != 200 or not mode:
                raise _ProxyRequestError(f"the proxy at AGENTTRACE_URL returned {response.status} {response.reason}")
            return json.loads(response_head), response_body
        except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
            # The message omits the URL, which may contain the access token.
            reason = f"the proxy at AGENTTRACE_URL cannot be reached ({type(error).__name__})"
            raise _ProxyRequestError(reason) from None

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log_warning(message)


def get_proxy_client() -> ProxyClient | None:
    """Return the client for the proxy that this process runs under, or None if there is none.

    If the first search of the ancestor processes finds no proxy, they are not searched again.
    """
    proxy_info = find_proxy_in_environment()
    if not proxy_info and (initial_proxy := _find_initial_proxy()):
        # A newer proxy takes precedence. If all have stopped, the initial one is used, so that a replay fails closed.
        proxy_info = find_proxy_in_ancestors() or initial_proxy
    return _get_cached_client(proxy_info) if proxy_info else None


def encode_json(value: Any) -> bytes:
    # `backslashreplace` writes a lone surrogate as its JSON escape sequence.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


_find_initial_proxy = functools.cache(find_proxy_in_ancestors)
_get_cached_client = functools.lru_cache(16)(ProxyClient)
