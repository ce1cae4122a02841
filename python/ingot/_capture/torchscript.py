"""Runs TorchScript in Python, so that torch.export can trace it with symbolic sizes.

PyTorch's own interpreter turns every size into a plain integer.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ingot._capture import torchscript_operators as operators
from ingot._capture.torchscript_text import ON_TEXT, Text, spelt
from ingot._capture.torchscript_values import (
    Instance,
    Number,
    as_argument,
    as_tensors,
    containers,
    is_instance,
    rebuild,
    tuple_maker,
)
from ingot.errors import UnsupportedError

_NO_GRAD = "__torch__.torch.autograd.grad_mode.no_grad"


def as_module(script: Any) -> nn.Module:
    """An ordinary module that shares the weights of a ScriptModule, or calls a ScriptFunction."""
    is_module = isinstance(script, nn.Module)
    function = script.forward if is_module else script
    formals = function.schema.arguments[is_module:]
    signature = inspect.Signature(
        [
            inspect.Parameter(
                formal.name.replace(".", "_"),
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=formal.default_value if formal.has_default_value() else inspect._empty,
            )
            for formal in formals
        ]
    )
    graph = function.graph.copy()
    torch._C._jit_pass_inline(graph)
    body = _Block.read(graph)

    class Scripted(_Mirror):
        def forward(self, *args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            tensors = (x for x in tree_leaves(bound.args) if isinstance(x, torch.Tensor))
            call = _Call(next((x.device for x in tensors), torch.device("cpu")))
            inputs = [as_argument(x, f.type) for x, f in zip(bound.args, formals, strict=True)]
            return as_tensors(spelt(call.run(body, [self] * is_module + inputs)[0]))

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    forward: Any = Scripted.forward
    forward.__signature__ = signature.replace(parameters=[receiver, *signature.parameters.values()])
    return Scripted(script if is_module else nn.Module())


class _Mirror(nn.Module):
    def __init__(self, script: nn.Module) -> None:
        super().__init__()
        self._read_attribute: Any = lambda name: getattr(script, name)
        for name, weight in script._parameters.items():
            # A loaded module's parameters are plain tensors, which export takes only as buffers.
            table: Any = self._parameters if isinstance(weight, nn.Parameter) else self._buffers
            table[name] = weight
        self._buffers.update(script._buffers.items())
        self._modules.update({name: _Mirror(child) for name, child in script.named_children()})

    def get(self, name: str) -> Any:
        is_own = any(name in table for table in (self._parameters, self._buffers, self._modules))
        value = getattr(self, name) if is_own else self._read_attribute(name)
        return _Mirror(value) if isinstance(value, torch.jit.ScriptModule) else value

    def set(self, name: str, value: Any) -> None:
        if name in self._buffers:
            setattr(self, name, as_tensors(value))
        elif value is not self.get(name):
            raise UnsupportedError(f"the module assigns to {name!r}: register it as a buffer")


@dataclass
class _Node:
    kind: str
    inputs: list[int]
    types: list[Any]  # of the inputs
    outputs: list[int]
    blocks: list[_Block]
    detail: Any  # a constant, an attribute's name, a schema, or what the node needs of a type


@dataclass
class _Block:
    inputs: list[int]
    nodes: list[_Node]
    outputs: list[int]

    @classmethod
    def read(cls, block: Any) -> _Block:
        def ids(values: Any) -> list[int]:
            return [value.unique() for value in values]

        nodes = [
            _Node(
                n.kind(),
                ids(n.inputs()),
                [value.type() for value in n.inputs()],
                ids(n.outputs()),
                [*map(cls.read, n.blocks())],
                _detail(n),
            )
            for n in block.nodes()
        ]
        return cls(ids(block.inputs()), nodes, ids(block.outputs()))


def _detail(node: Any) -> Any:
    match node.kind():
        case "prim::Constant":
            is_function = node.output().type().kind() == "FunctionType"
            value: Any = None if is_function else node.output().toIValue()
            is_scalar = isinstance(value, torch.Tensor) and value.ndim == 0
            return Number(value.item(), value) if is_scalar else value
        case "prim::GetAttr" | "prim::SetAttr":
            return node.s("name")
        case "prim::isinstance":
            return node.tys("types")
        case "prim::TupleConstruct":
            return tuple_maker(node.output().type())
        case "prim::CreateObject":
            return node.output().type().annotation_str
    return None if node.schema() == "(no schema)" else torch._C.parse_schema(node.schema())


@dataclass
class _Call:
    """One run of a graph."""

    device: torch.device  # the inputs'
    values: dict[int, Any] = field(default_factory=dict)
    recorded_devices: set[int] = field(default_factory=set)  # the constants', by id
    # By id: the containers in the modules' attributes, each with its attribute's name.
    attributes: dict[int, tuple[Any, str]] = field(default_factory=dict)

    def run(self, block: _Block, inputs: list[Any]) -> list[Any]:
        self.values.update(zip(block.inputs, inputs, strict=True))
        for node in block.nodes:
            results = self._run_node(node, [self.values[index] for index in node.inputs])
            self.values.update(zip(node.outputs, results, strict=True))
        return [self.values[index] for index in block.outputs]

    def _run_node(self, node: _Node, args: list[Any]) -> list[Any]:
        match node.kind:
            case "prim::If":
                return self.run(node.blocks[0 if args[0] else 1], [])
            case "prim::Loop":
                limit, goes_on, *carried = args
                index = 0
                while goes_on and index < limit:
                    goes_on, *carried = self.run(node.blocks[0], [index, *carried])
                    index += 1
                return carried
            case "prim::ListUnpack" | "prim::TupleUnpack":
                return list(args[0])
            case "prim::RaiseException":
                raise RuntimeError(Text(args[0]).message())
            case "aten::add" if any(isinstance(arg, Text) for arg in args):
                return [Text(*args)]
            case kind if kind in ON_TEXT:
                result = ON_TEXT[kind](*args)
            case _:
                result = self._evaluate(node, [spelt(arg) for arg in args])
        return [result] if len(node.outputs) == 1 else list(result) if node.outputs else []

    def _evaluate(self, node: _Node, args: list[Any]) -> Any:
        match node.kind:
            case "prim::Constant":
                return rebuild(node.detail, self._note_device)
            case "prim::GetAttr":
                return self._get_attribute(args[0], node.detail)
            case "prim::SetAttr":
                return _owner(args[0], node.detail).set(node.detail, args[1])
            case "prim::CreateObject":
                return Instance(node.detail)
            case "prim::TupleConstruct":
                return node.detail(args)
            case "prim::isinstance":
                return is_instance(args[0], node.types[0], node.detail)
            case "prim::Enter" | "prim::Exit":
                if node.types[0].annotation_str != _NO_GRAD:  # which export is under already
                    name = node.types[0].annotation_str.removeprefix("__torch__.")
                    raise UnsupportedError(f"the TorchScript holds a `with` block of {name}")
                return None
            case "prim::ConstantChunk" | "prim::PythonOp":
                raise UnsupportedError(f"the TorchScript holds a {node.kind}")
            case "aten::tensor" | "aten::as_tensor" if args[1] is None:
                # An empty list does not show the type of its items.
                item = node.types[0].str().rstrip("[]")
                if dtype := {"int": torch.int64, "bool": torch.bool}.get(item):
                    args[1] = operators.dtype_code(dtype)
        if args and id(args[0]) in self.attributes:
            return self._call_on_attribute(node, args)
        return self._call(node, args)

    def _note_device(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            self.recorded_devices.add(id(value))
        return value

    def _call(self, node: _Node, args: list[Any]) -> Any:
        """An operator makes its tensors on the inputs' device, whichever one a trace recorded."""
        if node.detail is not None and any(str(x.type) == "Tensor" for x in node.detail.returns):
            args = [self.device if id(arg) in self.recorded_devices else arg for arg in args]
        return operators.call(node.kind, node.detail, args)

    def _get_attribute(self, owner: Any, name: str) -> Any:
        value = _owner(owner, name).get(name)
        if isinstance(owner, _Mirror):
            self.attributes.update({id(each): (each, name) for each in containers(value)})
        return value

    def _call_on_attribute(self, node: _Node, args: list[Any]) -> Any:
        """The container is a copy of the module's, so a change would be lost."""
        container, name = self.attributes[id(args[0])]
        before = _contents(container)
        result = self._call(node, args)
        if list(map(id, _contents(container))) != list(map(id, before)):
            raise UnsupportedError(
                f"the module changes the {type(container).__name__} in {name!r}: "
                "keep state in buffers"
            )
        return result


def _contents(container: Any) -> list[Any]:
    return [*container, *(container.values() if isinstance(container, dict) else ())]


def _owner(value: Any, name: str) -> _Mirror | Instance:
    if not isinstance(value, (_Mirror, Instance)):
        raise UnsupportedError(
            f"the TorchScript uses the attribute {name!r} of an object that the call did not make"
        )
    return value
