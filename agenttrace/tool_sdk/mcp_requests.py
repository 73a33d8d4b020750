"""Selects the parts of an MCP request that identify it in a recording: all that can change the server's response."""

from typing import Any

type JsonRpcMessage = dict[str, Any]

TOOL_CALL_METHOD = "tools/call"
CONTEXT_RECORDED_KEY = "context_recorded"
"""A member of every stored MCP response whose request was recorded with its context. Version 0.1.0 stored none."""
INPUT_PARAMETERS = frozenset({"inputResponses", "requestState", "task"})

_ARGUMENTS_KEY = "$arguments"
_CONTEXT_KEY = "$request"
# These members of `_meta` identify the client or correlate messages, and most differ between runs.
_IGNORED_META_KEYS = frozenset(
    {
        *("progressToken", "traceparent", "tracestate", "baggage"),
        *("io.modelcontextprotocol/clientInfo", "io.modelcontextprotocol/logLevel"),
    }
)
_IGNORED_META_PREFIXES = ("claudecode/", "x-codex-", "codex/")
_CODEX_META_KEYS = frozenset({"threadId", "sessionId", "callId", "itemId", "windowId"})
"""Codex's ids have no prefix, so they are ignored only beside its `x-codex-turn-metadata`."""


def describe_request(message: JsonRpcMessage) -> tuple[str, Any]:
    """Return the name and the arguments to report. If the request has a context, the arguments include it.

    The context is whatever else can change the response, such as the user's answer to a confirmation.
    """
    name = message["method"]
    params = dict(message["params"]) if isinstance(message.get("params"), dict) else {}
    meta = params.pop("_meta", None)
    arguments: Any
    if name == TOOL_CALL_METHOD:
        name, arguments = str(params.pop("name", None)), params.pop("arguments", None) or {}
    elif name == "initialize":
        arguments = params.pop("protocolVersion", None)
        params.pop("clientInfo", None)
    else:
        arguments, params = params, {}
    context = {key: value for key, value in params.items() if value is not None}
    if isinstance(meta, dict) and (meta := _filter_meta(meta)):
        context["_meta"] = meta
    return name, {_ARGUMENTS_KEY: arguments, _CONTEXT_KEY: context} if context else arguments


def split_arguments(reported: Any) -> tuple[Any, dict[str, Any]]:
    """Return the tool's own arguments and the request's context, which is empty if there is none."""
    if isinstance(reported, dict) and reported.keys() == {_ARGUMENTS_KEY, _CONTEXT_KEY}:
        return reported[_ARGUMENTS_KEY], reported[_CONTEXT_KEY]
    return reported, {}


def extract_outcome(response: JsonRpcMessage) -> JsonRpcMessage:
    """Return `response` with only its `error` or `result` member."""
    return {"error": response["error"]} if response.get("error") else {"result": response.get("result")}


def build_error(message: str, code: int = -32603) -> JsonRpcMessage:
    """Return an outcome with an error. The default `code` is JSON-RPC's "Internal error"."""
    return {"error": {"code": code, "message": message}}


def _filter_meta(meta: dict[str, Any]) -> dict[str, Any]:
    """Return the members of `meta` that can change the response."""
    ignored_keys = _IGNORED_META_KEYS | _CODEX_META_KEYS if "x-codex-turn-metadata" in meta else _IGNORED_META_KEYS
    return {
        key: value
        for key, value in meta.items()
        if key not in ignored_keys and not key.startswith(_IGNORED_META_PREFIXES)
    }
