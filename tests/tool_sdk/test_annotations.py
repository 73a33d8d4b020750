"""`@agenttrace.tool` with annotations that cannot be evaluated when the function is defined, or at all."""

import functools
import inspect
import json
import sys
import types
import typing

import pytest

import agenttrace
from agenttrace.tool_sdk.annotations import get_unannotated_signature
from agenttrace.tool_sdk.serialization import collect_return_classes, deserialize_value, serialize_value

MODULE_NAME = "annotated_tools"

# The tool comes first, so every class that it names is defined later.
MODULE_TEMPLATE = """
{future_import}
import dataclasses, enum, pydantic, agenttrace
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Optional, TypedDict

if TYPE_CHECKING:
    from collections.abc import Sequence
    import missing_package
    from missing_package import Missing

executions = []

@agenttrace.tool
def find(query: Missing, *, option: missing_package.Option = None) -> {return_annotation}:
    executions.append(query)
    return {result}

type ResultAlias = Receipt | Missing
type Tree = list[Tree] | Receipt

@dataclasses.dataclass
class BaseReceipt:
    line: Line | Missing

@dataclasses.dataclass
class Receipt(BaseReceipt):
    source: Missing = None

class Order(pydantic.BaseModel):
    lines: list[Line]

class Summary(TypedDict):
    source: Missing
    line: Line

class Line(NamedTuple):
    status: Status
    source: Missing = None

class Status(enum.Enum):
    PAID = "paid"
"""
RECEIPT = "Receipt(Line(Status.PAID))"


@pytest.fixture
def module_loader(monkeypatch):
    """A function that executes source code as a new module."""

    def load_module(source):
        module = types.ModuleType(MODULE_NAME)
        monkeypatch.setitem(sys.modules, MODULE_NAME, module)
        exec(source, vars(module))
        return module

    return load_module


def build_source(return_annotation, result, future_import=""):
    return MODULE_TEMPLATE.format(future_import=future_import, return_annotation=return_annotation, result=result)


@pytest.mark.parametrize("future_import", ["", "from __future__ import annotations"], ids=["deferred", "stringified"])
@pytest.mark.parametrize(
    ("return_annotation", "result"),
    [
        ("Receipt", RECEIPT),
        ("'Receipt'", RECEIPT),
        ("Receipt | Missing", RECEIPT),
        ("missing_package.Result | Receipt | None", RECEIPT),
        ("Optional['Receipt']", RECEIPT),
        ("Sequence[Receipt]", f"[{RECEIPT}]"),
        ("dict[Missing, list['Receipt']]", f"{{'a': [{RECEIPT}]}}"),
        ("Annotated[Receipt, Missing(limit=1), 'not a type']", RECEIPT),
        ("ResultAlias", RECEIPT),
        ("Tree", f"[[{RECEIPT}]]"),
        ("Summary", "{'line': Line(Status.PAID)}"),
        ("Literal[Status.PAID]", "Status.PAID"),
        ("Order", "Order.model_construct(lines=[Line(Status.PAID)])"),
        ("Missing", "{'plain': (1, 2)}"),
    ],
)
def test_result_is_restored_with_its_types(module_loader, future_import, return_annotation, result):
    module = module_loader(build_source(return_annotation, result, future_import))
    value = eval(result, vars(module))
    json_value, shape = json.loads(json.dumps(serialize_value(value)))
    restored = deserialize_value(json_value, shape, collect_return_classes(module.find.__wrapped__))
    assert restored == value and repr(restored) == repr(value)


def test_tool_replays_later_class_in_freshly_loaded_module(workspace, tool_proxy, module_loader):
    source = build_source("Sequence[Receipt]", f"[{RECEIPT}]")
    module = module_loader(source)
    expected = repr(module.find("without a proxy"))
    with tool_proxy(workspace):
        assert repr(module.find("milk")) == expected
    assert module.executions == ["without a proxy", "milk"]

    module = module_loader(source)
    with tool_proxy(workspace, replay="last") as launch:
        assert module.find("milk") == [module.Receipt(module.Line(module.Status.PAID))]
    assert module.executions == [] and not launch.failed


def test_replay_misses_when_result_class_is_named_only_under_type_checking(workspace, tool_proxy, module_loader):
    module = module_loader(build_source("Missing", RECEIPT))
    with tool_proxy(workspace):
        module.find("milk")
    with tool_proxy(workspace, replay="last"), pytest.raises(agenttrace.ReplayMiss, match="TYPE_CHECKING"):
        module.find("milk")
    assert module.executions == ["milk"]


def test_return_classes_include_enclosing_class_and_later_local_class():
    class Client:
        @agenttrace.tool
        async def connect(self, other: Client) -> Client | Connection: ...

    class Connection: ...

    assert set(collect_return_classes(Client.connect.__wrapped__).values()) == {Client, Connection}


def test_return_classes_include_lazy_import_which_decoration_does_not_resolve(module_loader, tmp_path, monkeypatch):
    (tmp_path / "lazy_models.py").write_text("class Invoice: ...")
    monkeypatch.syspath_prepend(tmp_path)
    source = "import agenttrace\nlazy from lazy_models import Invoice\n@agenttrace.tool\ndef find() -> Invoice: ..."
    module = module_loader(source)
    assert "lazy_models" not in sys.modules
    assert list(collect_return_classes(module.find.__wrapped__)) == ["lazy_models.Invoice"]
    del sys.modules["lazy_models"]


def test_decoration_evaluates_no_annotation():
    evaluations = []

    @agenttrace.tool(ignore=["limit"])
    def find(query: evaluations.append("query"), limit: typing.Annotated[int, f"up to {max_limit:,}"] = 1):
        return query

    max_limit = 10
    assert find("milk") == "milk" and evaluations == []
    assert typing.get_type_hints(find, include_extras=True)["limit"].__metadata__ == ("up to 10",)


def test_decorator_preserves_annotations_assigned_at_run_time():
    def find(query): ...

    find.__annotations__ = {"query": str}
    assert typing.get_type_hints(agenttrace.tool(find)) == {"query": str}


def test_unannotated_signature_has_same_parameters_as_inspect_signature():
    class Client:
        def send(self, to, /, copies=1, *attachments, urgent=False, **headers): ...

    @functools.wraps(Client.send)
    def forward(*args, **kwargs): ...

    def declare_signature(*args): ...

    declare_signature.__signature__ = inspect.signature(lambda first, second=2: None)
    for function in (Client.send, Client().send, forward, types.MethodType(forward, Client()), declare_signature, len):
        assert get_unannotated_signature(function) == inspect.signature(function)
