"""Inspects signatures and annotations that may refer to undefined names.

An annotation may name a class that is defined later, or that is imported only under `TYPE_CHECKING`. Annotations are
therefore evaluated only when a recorded result is replayed, and an undefined name does not hide the names around it.
"""

import inspect
import sys
from annotationlib import Format, ForwardRef, call_evaluate_function, get_annotations
from collections.abc import Callable, Iterator
from enum import Enum
from types import FunctionType, GenericAlias, MethodType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

type _ScopedAnnotation = tuple[Any, Any]
"""An annotation, and the function, class or type alias in whose scope its names are resolved."""


class _PlaceholderMeta(type):
    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):  # `typing` probes for special attributes.
            raise AttributeError(name)
        return cls

    def __call__(cls, *args: object, **kwargs: object) -> type:
        return cls


class _UndefinedName(metaclass=_PlaceholderMeta):
    """Substitutes for an undefined name. It supports `X | Y`, `X[Y]`, `X.attribute` and `X(...)`."""

    def __class_getitem__(cls, arguments: Any) -> GenericAlias:
        return GenericAlias(cls, arguments)


def get_unannotated_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function` for binding arguments, without evaluating its annotations.

    No `annotation_format` is enough: `FORWARDREF` resolves lazy imports and caches values before the module has
    finished loading, and `STRING` fails on an f-string.
    """
    return inspect.signature(_strip_annotations(function), annotation_format=Format.FORWARDREF)


def iter_return_classes(function: Callable[..., Any]) -> Iterator[type]:
    """Yield the classes in the return annotation of `function`, and recursively their subclasses and field types.

    Standard library classes are skipped.
    """
    pending = [(_read_annotations(function).get("return"), inspect.unwrap(function))]
    # The values keep each annotation alive, so that its `id` is not reused.
    visited: dict[tuple[int, int], Any] = {}
    while pending:
        annotation, owner = pending.pop()
        key = id(annotation), id(annotation if isinstance(annotation, type) else owner)
        if key in visited:
            continue
        visited[key] = annotation
        if not isinstance(annotation, type):
            pending += _expand_annotation(annotation, owner)
        elif annotation is not _UndefinedName and not _is_standard_class(annotation):
            yield annotation
            subclasses: list[type] = type.__subclasses__(annotation)
            pending += [(subclass, subclass) for subclass in subclasses]
            pending += _iter_field_annotations(annotation)


def is_pydantic_model(cls: type) -> bool:
    return hasattr(cls, "model_construct") and hasattr(cls, "model_fields")


def _strip_annotations(function: Any) -> Any:
    """Return a callable with the parameters of `function` and, if it is a Python function or method, no annotations."""
    function = inspect.unwrap(function, stop=lambda outer: hasattr(outer, "__signature__") or inspect.ismethod(outer))
    if inspect.ismethod(function):
        return MethodType(_strip_annotations(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def _is_standard_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in sys.stdlib_module_names


def _read_annotations(owner: Any) -> dict[str, Any]:
    try:
        return get_annotations(owner, format=Format.FORWARDREF)
    except Exception:  # Annotations are arbitrary expressions.
        return {}


def _iter_field_annotations(cls: Any) -> Iterator[_ScopedAnnotation]:
    """Yield the annotations of the fields of `cls`, including inherited ones."""
    model_fields = cls.model_fields if is_pydantic_model(cls) else None
    # pydantic has substituted type arguments in these, but resolves forward references only on a model's first use.
    yield from ((field.annotation, cls) for field in (model_fields or {}).values())
    for base in cls.__mro__:
        for name, annotation in _read_annotations(base).items():
            if model_fields is None or name in model_fields:
                yield annotation, base


def _expand_annotation(annotation: Any, owner: Any) -> list[_ScopedAnnotation]:
    """Return the annotations that `annotation`, which is not a class, consists of or refers to."""
    origin = get_origin(annotation)
    if origin is Literal:
        return [(type(value), owner) for value in get_args(annotation) if isinstance(value, Enum)]
    if origin is Annotated:
        return [(get_args(annotation)[0], owner)]
    if origin:
        return [(part, owner) for part in (origin, *get_args(annotation))]
    try:
        if isinstance(annotation, str):
            return [(_evaluate_reference(ForwardRef(annotation), owner), owner)]
        if isinstance(annotation, ForwardRef):
            return [(_evaluate_reference(annotation, owner), owner)]
        if isinstance(annotation, TypeAliasType):
            return [(call_evaluate_function(annotation.evaluate_value, Format.FORWARDREF), annotation)]
        return [(annotation.__value__, annotation)]  # `typing_extensions` may have its own `TypeAliasType`.
    except Exception:  # The annotation is not a valid type, or does not refer to one.
        return []


def _evaluate_reference(reference: ForwardRef, owner: Any) -> Any:
    """Evaluate `reference` with `_UndefinedName` in place of each undefined name."""
    module = sys.modules.get(reference.__forward_module__ or owner.__module__)
    global_names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    # As in `typing.get_type_hints`, a global takes precedence over a field of the same name.
    class_names = vars(owner) if isinstance(owner, type) else {}
    local_names = {name: value for name, value in class_names.items() if name not in global_names}
    while True:
        try:
            return reference.evaluate(globals=global_names, locals=local_names, owner=owner)
        except NameError as error:
            if error.name is None or error.name in local_names:
                raise
            local_names[error.name] = _UndefinedName
