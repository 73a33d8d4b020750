"""Helpers that record exchanges and replay requests against the recording."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.listener import Listener
from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness


def build_chat_body(
    question: object, system: str | None = None, *later_messages: dict[str, Any], **options: object
) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    messages += [{"role": "user", "content": question}, *later_messages]
    return {"model": "gpt-4o-mini", **options, "messages": messages}


def build_tool_messages(
    name: str, result: object, call_id: str = "call_1", **arguments: object
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an assistant message with one tool call, and the tool message with its `result`."""
    tool_call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    result_message = {"role": "tool", "tool_call_id": call_id, "content": result}
    return {"role": "assistant", "tool_calls": [tool_call]}, result_message


def record_exchanges(
    data_directory: Path,
    *exchanges: tuple[object, object],
    settings: dict[str, Any] | None = None,
    **request_options: Any,
) -> RecorderHarness:
    """Record (request body, reply) pairs as one session, and return the closed harness."""
    with RecorderHarness(data_directory, RunInfo(), **(settings or {})) as harness:
        for body, reply in exchanges:
            harness.send_request(body, reply, **request_options)
    return harness


def start_replay(
    data_directory: Path,
    ref: str | Path = "last",
    limits: dict[str, Any] | None = None,
    listeners: Sequence[Listener] = (),
    **replay_settings: object,
) -> RecorderHarness:
    return RecorderHarness(
        data_directory, replay=str(ref), listeners=listeners, replay_settings=replay_settings, limits=limits or {}
    )


def get_reply_message(exchange: HttpExchange) -> dict[str, Any] | None:
    """Return the replayed assistant message, or None if the request was refused."""
    return None if exchange.refusal_code else json.loads(b"".join(exchange.chunks))["choices"][0]["message"]


def get_reply_text(exchange: HttpExchange) -> str | None:
    message = get_reply_message(exchange)
    return message["content"] if message else None
