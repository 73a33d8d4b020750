"""Serializes exceptions to JSON, and restores them as their original class if that class is already loaded."""

import contextlib
from typing import Any

from agenttrace.tool_sdk.serialization import (
    DeserializationError,
    deserialize_value,
    get_qualified_name,
    serialize_value,
)


def serialize_exception(error: BaseException) -> dict[str, Any]:
    """Return `error` as JSON data, without the attributes that could not be restored. This never raises."""
    message = ""
    with contextlib.suppress(Exception):
        message = str(error)
    # The file names of an `OSError` are not in `args`.
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    attributes = {name: serialize_value(value) for name, value in vars(error).items()}
    return {
        "type": type(error).__name__,
        "message": message,
        "classes": [get_qualified_name(base) for base in type(error).__mro__ if issubclass(base, Exception)],
        "args": [serialize_value(argument) for argument in arguments],
        "attributes": {name: value for name, value in attributes.items() if _is_restorable(value)},
    }


def deserialize_exception(serialized: dict[str, Any]) -> Exception:
    """Return the exception that `serialize_exception` serialized.

    If its class is not loaded or does not reproduce the message, return an instance of a new class with the same name
    and message, derived from the nearest loaded class.
    """
    class_name = serialized["type"]
    if not serialized["classes"]:
        raise DeserializationError(f"the tool was interrupted by {class_name} when it was recorded")
    message = serialized["message"]
    loaded_classes = _collect_exception_classes()
    original_class, *bases = (loaded_classes.get(name) for name in serialized["classes"])
    if original_class:
        with contextlib.suppress(Exception):
            arguments = [_restore_value(value) if _is_restorable(value) else value[0] for value in serialized["args"]]
            error = _create_exception(original_class, arguments, serialized["attributes"])
            if str(error) == message:
                return error
    for base in filter(None, [original_class, *bases]):
        with contextlib.suppress(Exception):  # Some classes cannot be subclassed or instantiated.
            substitute_class = type(class_name, (base,), {"__str__": lambda _: message})
            return _create_exception(substitute_class, [message], serialized["attributes"])
    raise DeserializationError(f"the recorded {class_name} cannot be restored")


def _create_exception(cls: type[Exception], arguments: list[Any], attributes: dict[str, Any]) -> Exception:
    """Instantiate `cls` through its built-in base, so that recorded `arguments` never reach a custom `__init__`."""
    built_in_base: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error: Exception = built_in_base.__new__(cls, *arguments)
    built_in_base.__init__(error, *arguments)
    vars(error).update({name: _restore_value(value) for name, value in attributes.items()})
    return error


def _restore_value(serialized: Any) -> Any:
    """Deserialize a result of `serialize_value`, allowing standard types only."""
    json_value, shape = serialized
    return deserialize_value(json_value, shape, {})


def _is_restorable(serialized: Any) -> bool:
    try:
        _restore_value(serialized)
    except Exception:
        return False
    return True


def _collect_exception_classes() -> dict[str, type[Exception]]:
    """Return every loaded subclass of `Exception`, by qualified name."""
    classes: dict[str, type[Exception]] = {}
    pending: list[type[Exception]] = [Exception]
    while pending:
        cls = pending.pop()
        classes.setdefault(get_qualified_name(cls), cls)
        pending += type.__subclasses__(cls)
    return classes
