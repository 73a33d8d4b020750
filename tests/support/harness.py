"""Feeds exchanges directly to a real engine and store, without sockets, for tests that need many calls.

    with RecorderHarness(tmp_path) as harness:  # Further keyword arguments are settings, as in the config file.
        chat = harness.start_chat("What is the weather?")
        chat.call_tool("weather", "sunny", city="Oslo")
        chat.add_reply("It is sunny.")
        assert len(harness.list_calls()) == 2

Query results are returned as dicts, with the fields of the `--json` output.
"""

import asyncio
import json
import logging
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from agenttrace.domain.exchange import HttpExchange
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.queries import lists
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.tree import load_session_tree
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
from agenttrace.storage import lookups
from agenttrace.storage.store import Store
from agenttrace.utils.clock import get_timestamp
from agenttrace.utils.logs import MessageCollector

API_KEY = "sk-test-0123456789abcdefghijklmnop"
DEFAULT_USAGE = {"prompt_tokens": 100, "completion_tokens": 10}

type JsonObject = dict[str, Any]


def build_tool_call(name: str, /, _id: str | None = None, **arguments: object) -> JsonObject:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": _id or f"call_X{secrets.token_hex(12)}", "type": "function", "function": function}


def build_completion(
    *parts: str | JsonObject, finish: str | None = None, usage: object = DEFAULT_USAGE, model: str = "gpt-4o-mini"
) -> JsonObject:
    """Return a chat completion. Each of `parts` is text or a result of `build_tool_call`."""
    text = "".join(part for part in parts if isinstance(part, str))
    message: JsonObject = {"role": "assistant", "content": text or None}
    if tool_calls := [part for part in parts if isinstance(part, dict)]:
        message["tool_calls"] = tool_calls
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if tool_calls else "stop")}
    return {"id": f"chatcmpl-{secrets.token_hex(8)}", "model": model, "choices": [choice], "usage": usage}


def _encode_body(body: object) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class RecorderHarness:
    def __init__(
        self,
        data_directory: str | Path,
        run_info: RunInfo | None = None,
        replay: str | None = None,
        listeners: Sequence[Listener] = (),
        replay_settings: JsonObject | None = None,
        log_handler: logging.Handler | None = None,
        **settings: object,
    ) -> None:
        config = {"data": str(data_directory), "replay": replay_settings or {}, **settings}
        self.settings = msgspec.convert(config, Settings)
        self.log_messages: list[str] = []
        log_handler = log_handler or MessageCollector(self.log_messages)
        self.engine = ProxyEngine(self.settings, run_info, replay, listeners, log_handler=log_handler)
        self.db = Store(self.settings).db
        self.run_summary: RunSummary | None = None
        self.loop = asyncio.new_event_loop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, exit_code: int | None = None) -> None:
        """Stop the engine and set `run_summary`. The query methods still work afterwards."""
        self.run_summary = self.engine.close(exit_code)
        self.loop.close()

    def start_request(
        self,
        body: object,
        path: str = "/v1/chat/completions",
        headers: dict[str, str] | None = None,
        key: str = API_KEY,
        started_at: float | None = None,
        **fields: Any,
    ) -> HttpExchange:
        """Open an exchange. If the engine answers it itself, its `status` and `chunks` are set on return."""
        headers = {"content-type": "application/json", "authorization": f"Bearer {key}", **(headers or {})}
        fields = {"method": "POST", "upstream": "openai", "priced_as": "https://api.openai.com", "query": ""} | fields
        exchange = HttpExchange(
            path=path,
            headers=list(headers.items()),
            body=_encode_body(body),
            started_at=started_at or get_timestamp(),
            **fields,
        )
        self.loop.run_until_complete(self.engine.handle_request(exchange))
        return exchange

    def finish_request(
        self, exchange: HttpExchange, reply: object = b"", status: int = 200, headers: dict[str, str] | None = None
    ) -> HttpExchange:
        """End `exchange`. Unless it has a response already, `reply` is its body: a dict, bytes or a list of chunks."""
        if exchange.status is None:
            exchange.start_response(status, list({"content-type": "application/json", **(headers or {})}.items()))
            for chunk in reply if isinstance(reply, list) else [reply]:
                exchange.add_chunk(_encode_body(chunk))
        self.engine.on_exchange_ended(exchange)
        return exchange

    def send_request(
        self, body: object, reply: object = b"", status: int = 200, **request_options: Any
    ) -> HttpExchange:
        return self.finish_request(self.start_request(body, **request_options), reply, status)

    def start_chat(
        self,
        question: object,
        system: str | None = "You are a helpful assistant.",
        options: JsonObject | None = None,
        **request_options: Any,
    ) -> ChatSimulator:
        return ChatSimulator(self, question, system, options or {}, request_options)

    def flush(self) -> None:
        if self.run_summary is None:
            self.engine.recorder.wait_until_flushed()

    def run_on_recorder[T](self, function: Callable[[RecorderContext], T]) -> T:
        """Return the result of `function(context)`, called on the recorder thread."""

        async def submit_function() -> T:
            return await self.engine.recorder.submit(function)

        return self.loop.run_until_complete(submit_function())

    def list_calls(self, **filters: Any) -> list[JsonObject]:
        return self._list_all_pages(lists.list_calls, filters)

    def list_traces(self, **filters: Any) -> list[JsonObject]:
        return self._list_all_pages(lists.list_traces, filters)

    def list_sessions(self, **filters: Any) -> list[JsonObject]:
        return self._list_all_pages(lists.list_sessions, filters)

    def get_call_row(self, exchange: HttpExchange) -> JsonObject:
        return next(row for row in self.list_calls() if row["id"] == exchange.id)

    def get_tree(self, ref: str = "last") -> list[JsonObject]:
        self.flush()
        session, _ = lookups.resolve_ref(self.db, ref)
        return list(msgspec.to_builtins(load_session_tree(self.db, session.id)))

    def _list_all_pages(self, list_page: Callable[..., Any], filters: dict[str, Any]) -> list[JsonObject]:
        self.flush()
        return [msgspec.to_builtins(item) for item in lists.iter_all_pages(list_page, self.db, QueryFilters(**filters))]


class ChatSimulator:
    """One agent's conversation in the Chat Completions format. Edit `messages` to simulate changes to the history."""

    def __init__(
        self,
        harness: RecorderHarness,
        question: object,
        system: str | None,
        options: JsonObject,
        request_options: dict[str, Any],
    ) -> None:
        self.harness = harness
        self.request_options = request_options
        self.options: JsonObject = {"model": "gpt-4o-mini", **options}
        self.messages: list[JsonObject] = [{"role": "system", "content": system}] if system else []
        self.add_user_message(question)

    @property
    def body(self) -> JsonObject:
        return {**self.options, "messages": self.messages}

    def add_reply(self, *parts: str | JsonObject, **completion_options: Any) -> HttpExchange:
        """Send the history, answer with a completion of `parts`, and append that reply to the history."""
        completion = build_completion(*parts, **{"model": self.options["model"], **completion_options})
        exchange = self.harness.send_request(self.body, completion, **self.request_options)
        self.messages.append(completion["choices"][0]["message"])
        return exchange

    def add_tool_results(self, *texts: object) -> None:
        """Append one result for each tool call of the last message."""
        for tool_call, text in zip(self.messages[-1]["tool_calls"], texts, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": text})

    def call_tool(self, name: str, result: object, /, **arguments: Any) -> HttpExchange:
        """Record a reply with one tool call, and append its `result` to the history."""
        exchange = self.add_reply(build_tool_call(name, **arguments))
        self.add_tool_results(result)
        return exchange

    def add_user_message(self, text: object) -> None:
        self.messages.append({"role": "user", "content": text})
