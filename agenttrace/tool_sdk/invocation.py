"""Records or replays the calls of a decorated function that runs under a proxy."""

import contextlib
import functools
import inspect
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any
lazy import asyncio

from agenttrace.tool_sdk.client import ProxyClient, ReplayMiss, ToolInvocation
from agenttrace.tool_sdk.exceptions import deserialize_exception, serialize_exception
from agenttrace.tool_sdk.serialization import (
    DeserializationError,
    collect_return_classes,
    deserialize_value,
    get_qualified_name,
    serialize_value,
)

_FRAMEWORK_CONTEXT_PATTERN = re.compile(
    r"(agents|pydantic_ai|mcp|fastmcp|lang(chain|graph)\w*|google\.adk|llama_index|workflows|strands|agno)\."
    r".*(Context|ContextWrapper|Runtime|CallbackManager\w*)"
)
_current_invocation_id: ContextVar[str | None] = ContextVar("agenttrace_tool", default=None)


class InstrumentedFunction:
    """Reports are prepared in the caller's context and returned as callables, so that another thread can send them."""

    def __init__(
        self, function: Callable[..., Any], name: str, signature: inspect.Signature, ignored_parameters: set[str]
    ) -> None:
        self._function = function
        self._name = name
        self._signature = signature
        self._ignored_parameters = ignored_parameters | ({"self", "cls"} & set(list(signature.parameters)[:1]))
        # Distinguishes `Mail.send` from `Chat.send`.
        self._qualified_name = function.__qualname__.rpartition("<locals>.")[2]

    def call(self, client: ProxyClient, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        invocation = self._prepare_begin_report(client, args, kwargs)()
        if invocation.recorded_response is not None:
            return self._replay_response(client, invocation.recorded_response)
        tracker = _InvocationTracker(client, invocation)
        try:
            result = self._function(*args, **kwargs)
        except BaseException as error:
            tracker.prepare_error_report(error)()
            raise
        tracker.prepare_result_report(result)()
        return result

    async def call_async(self, client: ProxyClient, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        invocation = await _run_in_reporter_thread(self._prepare_begin_report(client, args, kwargs))
        if invocation.recorded_response is not None:
            if "cancelled_after" in invocation.recorded_response and _is_asyncio_running():
                # The recorded call was cancelled, so wait long enough for the caller to cancel this one too.
                await asyncio.sleep(2 * invocation.recorded_response["cancelled_after"] + 1)
            return self._replay_response(client, invocation.recorded_response)
        tracker = _InvocationTracker(client, invocation)
        try:
            result = await self._function(*args, **kwargs)
        except Exception as error:
            await _run_in_reporter_thread(tracker.prepare_error_report(error))
            raise
        except BaseException as error:
            tracker.prepare_error_report(error)()  # A cancelled or closed coroutine must not await again.
            raise
        await _run_in_reporter_thread(tracker.prepare_result_report(result))
        return result

    def _prepare_begin_report(
        self, client: ProxyClient, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[[], ToolInvocation]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            if not hasattr(self._function, "__wrapped__"):
                return ToolInvocation  # Report nothing: the call raises `TypeError` before the tool's body runs.
            arguments = {"args": args, **kwargs}  # A wrapper may accept other arguments than its signature declares.
        else:
            bound.apply_defaults()
            arguments = dict(bound.arguments)
            for parameter in self._signature.parameters.values():
                if parameter.kind is parameter.VAR_KEYWORD and parameter.name not in self._ignored_parameters:
                    arguments |= arguments.pop(parameter.name)
        json_arguments = {
            name: serialize_value(value)[0]
            for name, value in arguments.items()
            if name not in self._ignored_parameters and not _is_framework_context(value)
        }
        parent_id = _current_invocation_id.get()
        return functools.partial(
            client.begin_invocation, self._qualified_name, self._name, json_arguments, [], parent_id
        )

    def _replay_response(self, client: ProxyClient, response: dict[str, Any]) -> Any:
        """Return the recorded result, or raise the recorded exception. Raise `ReplayMiss` if it cannot be restored."""
        try:
            if "raised" not in response:
                shape = response.get("shape")
                allowed_classes = collect_return_classes(self._function) if shape else {}
                return deserialize_value(response["result"], shape, allowed_classes)
            recorded_error = deserialize_exception(response["raised"])
        except DeserializationError as error:
            raise self._report_unusable_response(client, str(error)) from None
        except Exception as error:
            raise self._report_unusable_response(client, f"restoring it failed with {type(error).__name__}") from error
        raise recorded_error

    def _report_unusable_response(self, client: ProxyClient, reason: str) -> ReplayMiss:
        message = f"The tool `{self._name}` was not run, and its recorded result cannot be used: {reason}."
        return client.report_miss(message)


class _InvocationTracker:
    """Times a tool, and makes it the parent of the tools that it calls, until a report is prepared."""

    def __init__(self, client: ProxyClient, invocation: ToolInvocation) -> None:
        self._end_invocation = functools.partial(client.end_invocation, invocation)
        self._context_token = _current_invocation_id.set(invocation.id)
        self._started_at = time.perf_counter()

    def prepare_result_report(self, result: Any) -> Callable[[], None]:
        duration_seconds = self._stop_tracking()
        json_value, shape = serialize_value(result)
        response = {"result": json_value, "shape": shape} if shape else {"result": json_value}
        return functools.partial(self._end_invocation, duration_seconds, response)

    def prepare_error_report(self, error: BaseException) -> Callable[[], None]:
        duration_seconds = self._stop_tracking()
        response: dict[str, Any] = {"raised": serialize_exception(error)}
        if type(error).__name__ == "CancelledError":
            response["cancelled_after"] = duration_seconds
        return functools.partial(self._end_invocation, duration_seconds, response)

    def _stop_tracking(self) -> float:
        """Return the elapsed time in seconds."""
        with contextlib.suppress(ValueError):  # A garbage-collected coroutine is closed in a different context.
            _current_invocation_id.reset(self._context_token)
        return time.perf_counter() - self._started_at


def _is_framework_context(value: Any) -> bool:
    """Return whether a framework injected `value`. Such objects vary between runs, and contain clients and keys."""
    return any(_FRAMEWORK_CONTEXT_PATTERN.fullmatch(get_qualified_name(cls)) for cls in type(value).__mro__)


def _is_asyncio_running() -> bool:
    """Return whether this thread is running an asyncio event loop, without importing asyncio."""
    try:
        return "asyncio" in sys.modules and bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


async def _run_in_reporter_thread[T](send_report: Callable[[], T]) -> T:
    """Call `send_report` without blocking the event loop. Under another async library, call it directly."""
    if not _is_asyncio_running():
        return send_report()
    try:
        future = _get_reporter_executor(os.getpid()).submit(send_report)
    except RuntimeError:  # The interpreter is shutting down.
        return send_report()
    return await asyncio.shield(asyncio.wrap_future(future))


@functools.cache
def _get_reporter_executor(pid: int) -> ThreadPoolExecutor:
    """Return an executor with one thread, so that identical calls reach the proxy in order.

    It is cached by `pid` because a forked child needs its own.
    """
    return ThreadPoolExecutor(1, "agenttrace-tools")
