"""Serializes a Python value as plain JSON, with a separate shape from which its types can be restored.

The shape of plain JSON is None. Any other shape has a type name in `type`, and the shapes of the items in `of`. Shapes
are stored. A type name is looked up only among allowed classes, so a recording never selects code to import or call.
"""

import dataclasses
import json
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from agenttrace.tool_sdk.annotations import is_pydantic_model, iter_return_classes

type ValueShape = dict[str, Any] | None

_MEMORY_ADDRESS_PATTERN = re.compile(r" at 0x[0-9a-f]+", re.IGNORECASE)
_JSON_SCALAR_TYPES = {type(None), bool, int, float, str}
_MAX_DEPTH = 100


class DeserializationError(Exception):
    """A recorded value cannot be restored. The message is a clause with the reason and, if there is one, the remedy."""


def get_qualified_name(value_type: type) -> str:
    if value_type.__module__ == "builtins":
        return value_type.__qualname__
    return f"{value_type.__module__}.{value_type.__qualname__}"


def _format_datetime(value: datetime) -> str:
    return value.isoformat() + (f"[{value.tzinfo.key}]" if isinstance(value.tzinfo, ZoneInfo) else "")


def _parse_datetime(text: str) -> datetime:
    iso_text, _, zone_key = text.rstrip("]").partition("[")
    value = datetime.fromisoformat(iso_text)
    return value.astimezone(ZoneInfo(zone_key)) if zone_key else value


# The encoder and decoder of each type. Bytes are encoded as text, not base64, so that secrets in them can be masked.
_SCALAR_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (lambda data: data.decode(errors="surrogateescape"), lambda text: text.encode(errors="surrogateescape")),
    datetime: (_format_datetime, _parse_datetime),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    **{cls: (str, cls) for cls in (Decimal, UUID, complex, type(Path()), PurePosixPath, PureWindowsPath)},
}
_COLLECTION_TYPES = (list, tuple, set, frozenset, deque)
_MAPPING_TYPES = (dict, OrderedDict, Counter)
_STANDARD_TYPES_BY_NAME: dict[str, type] = {
    get_qualified_name(cls): cls for cls in (*_SCALAR_CODECS, *_COLLECTION_TYPES, *_MAPPING_TYPES)
}


def serialize_value(value: Any) -> tuple[Any, ValueShape]:
    """Return the JSON value and shape of `value`. Equal values have equal JSON in any process. This never raises."""
    try:
        return _serialize_nested(value, ())
    except Exception as error:  # Serialization calls the value's own `__repr__` and properties.
        return type(value).__name__, {"type": f"value that raised {type(error).__name__} when it was read"}


def deserialize_value(json_value: Any, shape: ValueShape, allowed_classes: Mapping[str, type]) -> Any:
    """Invert `serialize_value`. Only standard types and `allowed_classes`, by qualified name, are instantiated."""
    if shape is None:
        return json_value
    cls: Any = _STANDARD_TYPES_BY_NAME.get(shape["type"]) or allowed_classes.get(shape["type"])
    if cls is None:
        raise DeserializationError(
            f"it contains a {shape['type']}, which the tool's return annotation does not name, "
            "or which is imported only under TYPE_CHECKING"
        )
    if cls in _SCALAR_CODECS:
        return _SCALAR_CODECS[cls][1](json_value)
    if issubclass(cls, Enum):
        return cls[shape["member"]] if shape["member"] in cls.__members__ else cls(json_value)
    if _is_pydantic_url(cls):
        return cls(json_value)
    if item_shapes := shape.get("of"):
        json_items = json_value.values() if isinstance(json_value, dict) else json_value
        items = [
            deserialize_value(item, item_shape, allowed_classes)
            for item, item_shape in zip(json_items, item_shapes, strict=True)
        ]
        json_value = dict(zip(json_value, items, strict=True)) if isinstance(json_value, dict) else items
    if cls in _MAPPING_TYPES:
        return cls(dict(json_value))
    if cls in _COLLECTION_TYPES:
        return cls(json_value)
    return _create_instance(cls, json_value, shape)


def collect_return_classes(function: Callable[..., Any]) -> dict[str, type]:
    """Return the `allowed_classes` for deserializing a result of `function`."""
    return {get_qualified_name(cls): cls for cls in iter_return_classes(function)}


def _serialize_nested(value: Any, container_ids: tuple[int, ...]) -> tuple[Any, ValueShape]:
    """Serialize `value`. `container_ids` has the `id` of each enclosing container, to detect cycles."""
    cls = type(value)
    if cls in _JSON_SCALAR_TYPES:
        return value, None
    # Fast paths for flat containers.
    if cls is list and _JSON_SCALAR_TYPES.issuperset(map(type, value)):
        return value.copy(), None
    if cls is dict and _JSON_SCALAR_TYPES.issuperset(map(type, value.values())) and {str}.issuperset(map(type, value)):
        return value.copy(), None
    if id(value) in container_ids or len(container_ids) > _MAX_DEPTH:
        return "…", {"type": "value that contains itself or is nested too deeply"}
    container_ids = (*container_ids, id(value))
    shape: dict[str, Any] = {"type": get_qualified_name(cls)}
    if cls in _SCALAR_CODECS:
        return _SCALAR_CODECS[cls][0](value), shape
    if isinstance(value, Enum):
        return _serialize_nested(value.value, container_ids)[0], shape | {"member": value.name}
    if (fields := _get_field_values(value)) is not None:
        if is_pydantic_model(cls):
            shape["given"] = sorted(value.model_fields_set)
        value = fields
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        serialized_items = [_serialize_nested(item, container_ids) for item in value.values()]
        json_value: Any = dict(zip(value, [json_item for json_item, _ in serialized_items], strict=True))
    elif isinstance(value, (Mapping, *_COLLECTION_TYPES)):
        items = value.items() if isinstance(value, Mapping) else value
        serialized_items = [_serialize_nested(item, container_ids) for item in items]
        if isinstance(value, set | frozenset):
            serialized_items.sort(key=lambda serialized: json.dumps(serialized[0]))
        json_value = [json_item for json_item, _ in serialized_items]
    else:
        return _describe_object(value), shape
    item_shapes = [item_shape for _, item_shape in serialized_items]
    if any(item_shapes):
        return json_value, shape | {"of": item_shapes}
    return json_value, None if cls is type(json_value) else shape


def _is_pydantic_url(cls: type) -> bool:
    return cls.__module__.startswith("pydantic") and cls.__name__.endswith("Url")


def _get_field_names(cls: Any) -> list[str] | None:
    """Return the field names of a pydantic model, dataclass or named tuple, or None for any other class."""
    if is_pydantic_model(cls):
        return list(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(cls._fields) if issubclass(cls, tuple) and hasattr(cls, "_fields") else None


def _get_field_values(value: Any) -> dict[str, Any] | None:
    """Return the fields of `value` by name, or None if its class declares no fields."""
    if (names := _get_field_names(type(value))) is None:
        return None
    extra_fields = getattr(value, "__pydantic_extra__", None) or {}
    return {name: getattr(value, name) for name in names if hasattr(value, name)} | extra_fields


def _create_instance(cls: Any, fields: Any, shape: dict[str, Any]) -> Any:
    """Instantiate `cls` without its validators or `__post_init__`, whose effects the recorded `fields` include."""
    if (names := _get_field_names(cls)) is None:
        raise DeserializationError(
            f"it contains a {shape['type']}. Return JSON data, a dataclass or a pydantic model instead"
        )
    allows_extra = is_pydantic_model(cls) and cls.model_config.get("extra") == "allow"
    if not (set(names) <= set(fields) if allows_extra else set(names) == set(fields)):
        raise DeserializationError(f"the fields of {shape['type']} have changed. Record it again")
    if is_pydantic_model(cls):
        return cls.model_construct(_fields_set=set(shape["given"]), **fields)
    if issubclass(cls, tuple):
        return tuple.__new__(cls, [fields[name] for name in names])
    instance = object.__new__(cls)
    for name in names:
        object.__setattr__(instance, name, fields[name])
    return instance


def _describe_object(value: Any) -> str:
    """Return text that distinguishes `value` from other objects of an unsupported type, without memory addresses."""
    if _is_pydantic_url(type(value)):
        return str(value)
    if any("__repr__" in vars(cls) for cls in type(value).__mro__[:-1]):
        return _MEMORY_ADDRESS_PATTERN.sub("", repr(value))
    public_attributes = [
        f"{name}={attribute!r}"
        for name, attribute in getattr(value, "__dict__", {}).items()
        if not name.startswith("_") and type(attribute) in _JSON_SCALAR_TYPES
    ]
    return f"{type(value).__name__}({', '.join(public_attributes)})"
