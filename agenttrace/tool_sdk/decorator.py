"""The `@agenttrace.tool` decorator."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, overload

from agenttrace.tool_sdk.annotations import get_unannotated_signature
from agenttrace.tool_sdk.client import get_proxy_client
lazy from agenttrace.tool_sdk.invocation import InstrumentedFunction


@overload
def tool[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def tool[F: Callable[..., Any]](*, name: str | None = None, ignore: Collection[str] = ()) -> Callable[[F], F]: ...
def tool[F: Callable[..., Any]](
    function: Any = None, /, *, name: str | None = None, ignore: Collection[str] = ()
) -> Any:
    """Record this function's calls, and return the recorded results during a replay. Without a proxy, just call it.

    `name` is the tool's name as the model knows it, and defaults to the function's name. The parameters named in
    `ignore` are neither recorded nor matched.
    """
    if function is None:
        return lambda function: _wrap_function(function, name, ignore)
    return _wrap_function(function, name, ignore)


def _wrap_function(function: Any, name: str | None, ignore: Collection[str]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap_function(function.__func__, name, ignore))
    if not inspect.isroutine(function):
        raise TypeError("@agenttrace.tool requires a function. Place it below the framework's own decorator.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"@agenttrace.tool cannot record the generator {function.__name__}. Return a list instead.")
    signature = get_unannotated_signature(function)
    ignored_parameters = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown_names := ignored_parameters - signature.parameters.keys():
        raise TypeError(f"`ignore` contains {min(unknown_names)}, which is not a parameter of {function.__name__}.")

    @functools.cache
    def get_instrumented() -> InstrumentedFunction:
        return InstrumentedFunction(function, name or function.__name__, signature, ignored_parameters)

    def call_tool(*args: Any, **kwargs: Any) -> Any:
        client = get_proxy_client()
        return get_instrumented().call(client, args, kwargs) if client else function(*args, **kwargs)

    async def call_tool_async(*args: Any, **kwargs: Any) -> Any:
        client = get_proxy_client()
        return await (get_instrumented().call_async(client, args, kwargs) if client else function(*args, **kwargs))

    wrapper = call_tool_async if inspect.iscoroutinefunction(function) else call_tool
    functools.update_wrapper(wrapper, function)
    if getattr(function, "__annotate__", None) is None:
        # `update_wrapper` copies only `__annotate__`, which is None if `__annotations__` was assigned at run time.
        wrapper.__annotations__ = getattr(function, "__annotations__", {})
    return wrapper
