"""Runs TorchScript in Python, so that torch.export can trace it with symbolic sizes.

PyTorch's own interpreter turns every size into a plain integer.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ingot.errors import UnsupportedError

_DEVICE = -1  # among the values: the inputs' device, which replaces any that a trace recorded

# In the order of c10's enumerations, which TorchScript holds as integers.
_DTYPES = (
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16),
    *(torch.float32, torch.float64, torch.complex32, torch.complex64, torch.complex128, torch.bool),
    *(torch.qint8, torch.quint8, torch.qint32, torch.bfloat16),
)
_ENUMERATIONS: dict[str, tuple[Any, ...]] = {
    "ScalarType": _DTYPES,
    "Layout": (torch.strided, torch.sparse_coo),
    "MemoryFormat": (
        torch.contiguous_format,
        torch.preserve_format,
        torch.channels_last,
        torch.channels_last_3d,
    ),
}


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
            values = {_DEVICE: next((x.device for x in tensors), torch.device("cpu"))}
            return _as_tensors(body.run([self] * is_module + list(bound.args), values)[0])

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
            setattr(self, name, value)
        elif value is not self.get(name):
            raise UnsupportedError(f"the module assigns to {name!r}: register it as a buffer")


@dataclass(frozen=True)
class _Number:
    """A size that a trace holds in a 0-d tensor, or a 0-d constant, with its `tensor`."""

    value: Any
    tensor: torch.Tensor | None = None


def _as_tensors(value: Any) -> Any:
    if isinstance(value, _Number):
        if value.tensor is not None:
            return value.tensor
        is_float = isinstance(value.value, (float, torch.SymFloat))
        return torch.scalar_tensor(value.value, dtype=torch.float32 if is_float else torch.int64)
    return type(value)(map(_as_tensors, value)) if type(value) in (list, tuple) else value


@dataclass
class _Node:
    kind: str
    inputs: list[int]
    outputs: list[int]
    blocks: list[_Block]
    detail: Any  # a constant, an attribute's name, a schema or a type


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
                ids(n.outputs()),
                [*map(cls.read, n.blocks())],
                _detail(n),
            )
            for n in block.nodes()
        ]
        return cls(ids(block.inputs()), nodes, ids(block.outputs()))

    def run(self, inputs: list[Any], values: dict[int, Any]) -> list[Any]:
        values.update(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            results = _run_node(node, [values[index] for index in node.inputs], values)
            values.update(zip(node.outputs, results, strict=True))
        return [values[index] for index in self.outputs]


def _detail(node: Any) -> Any:
    kind = node.kind()
    if kind == "prim::Constant":
        is_function = node.output().type().kind() == "FunctionType"
        value = None if is_function else node.output().toIValue()
        is_scalar = isinstance(value, torch.Tensor) and value.ndim == 0
        return _Number(value.item(), value) if is_scalar else value  # type: ignore[union-attr]
    if kind in ("prim::GetAttr", "prim::SetAttr"):
        return node.s("name")
    if kind == "prim::isinstance":
        return str(node).partition("types=[")[2].rpartition("]](")[0]
    if kind == "prim::TupleConstruct":
        return node.output().type()
    return None if node.schema() == "(no schema)" else torch._C.parse_schema(node.schema())


def _run_node(node: _Node, args: list[Any], values: dict[int, Any]) -> list[Any]:
    match node.kind:
        case "prim::Constant" if isinstance(node.detail, torch.device):
            return [values[_DEVICE]]
        case "prim::Constant":
            return [list(node.detail) if isinstance(node.detail, list) else node.detail]
        case "prim::GetAttr":
            return [args[0].get(node.detail)]
        case "prim::SetAttr":
            args[0].set(node.detail, _as_tensors(args[1]))
            return []
        case "prim::If":
            return node.blocks[0 if args[0] else 1].run([], values)
        case "prim::Loop":
            limit, goes_on, *carried = args
            index = 0
            while goes_on and index < limit:
                goes_on, *carried = node.blocks[0].run([index, *carried], values)
                index += 1
            return carried
        case "prim::ListUnpack" | "prim::TupleUnpack":
            return list(args[0])
        case "prim::ConstantChunk" | "prim::PythonOp":
            raise UnsupportedError(f"the TorchScript holds a {node.kind}")
        case "prim::isinstance":
            return [_type_name(args[0]) in node.detail.split(", ")]
        case "prim::RaiseException":
            raise RuntimeError(args[0])
    result = _call(node, args)
    return [result] if len(node.outputs) == 1 else list(result) if node.outputs else []


def _type_name(value: Any) -> str:
    if isinstance(value, list):
        return f"{_type_name(value[0]) if value else 'Tensor'}[]"
    is_tensor = isinstance(value, (torch.Tensor, _Number))
    return "Tensor" if is_tensor else type(value).__name__.replace("SymInt", "int")


def _call(node: _Node, args: list[Any]) -> Any:
    name = node.kind.partition("::")[2]
    if name in _STRUCTURAL:
        return _STRUCTURAL[name](*args)
    numbers = [arg for arg in args if isinstance(arg, _Number)]
    has_tensor = any(isinstance(arg, torch.Tensor) for arg in args)
    is_size = any(number.tensor is None for number in numbers)
    plain = [arg.value if isinstance(arg, _Number) else arg for arg in args]
    if not has_tensor and name in _ON_NUMBERS and (is_size or not numbers or name in _CONVERSIONS):
        result = _ON_NUMBERS[name](*plain)
        return _Number(result) if numbers and name not in _CONVERSIONS else result
    if name in _ON_TENSORS:
        return _ON_TENSORS[name](*_as_tensors(args))
    if node.detail is None:
        raise UnsupportedError(f"the TorchScript holds a {node.kind}")
    return _call_operator(node.detail, _as_tensors(args))


def _call_operator(schema: Any, args: list[Any]) -> Any:
    namespace, name = schema.name.split("::")
    target = getattr(
        getattr(getattr(torch.ops, namespace), name), schema.overload_name or "default"
    )
    positional, keywords = [], {}
    for formal, value in zip(target._schema.arguments, args, strict=False):
        kind = str(formal.real_type).removeprefix("Optional[").removesuffix("]")
        if kind in _ENUMERATIONS and isinstance(value, int):
            value = _ENUMERATIONS[kind][value]
        if formal.kwarg_only:
            keywords[formal.name] = value
        else:
            positional.append(value)
    return target(*positional, *args[len(target._schema.arguments) :], **keywords)


def _divide(a: Any, b: Any, rounding: str | None = None) -> Any:
    if rounding is None:
        return a / b
    return a // b if rounding == "floor" or a >= 0 else -(-a // b)


def _extreme(pick: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extreme(*values: Any) -> Any:
        first, *rest = values[0] if len(values) == 1 else values
        for value in rest:
            first = pick(first, value)
        return first

    return extreme


def _identity(value: Any, *_: Any) -> Any:
    return value


_STRUCTURAL: dict[str, Callable[..., Any]] = {
    "ListConstruct": lambda *items: list(items),
    "TupleConstruct": lambda *items: items,
    "DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "NumToTensor": _Number,
    "Uninitialized": lambda: None,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": operator.not_,
    "_set_item": lambda container, key, item: container.__setitem__(key, item) or container,
    "append": lambda items, item: items.append(item) or items,
    "extend": lambda items, more: items.extend(more),
    "format": lambda text, *_: text,  # only for messages, and str() of a size would fix it
    "keys": lambda mapping: list(mapping),
    "values": lambda mapping: list(mapping.values()),
    "items": lambda mapping: list(mapping.items()),
    "len": lambda x: x.size(0) if isinstance(x, torch.Tensor) else len(x),
    "list": list,
    "pop": lambda container, *key: container.pop(*key),
    "insert": lambda items, index, item: items.insert(index, item),
    "warn": lambda *_: None,
    **dict.fromkeys(("TupleIndex", "__getitem__"), operator.getitem),
    **dict.fromkeys(("unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional"), _identity),
}
_CONVERSIONS: dict[str, Callable[..., Any]] = {
    "Bool": bool,
    "Float": torch.sym_float,
    "FloatImplicit": torch.sym_float,
    "Int": torch.sym_int,
    "IntImplicit": torch.sym_int,
    "ScalarImplicit": _identity,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **_CONVERSIONS,
    **{
        name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pow")
    },
    **{name: getattr(operator, name) for name in ("mul", "floordiv", "__and__", "__or__")},
    "__contains__": operator.contains,
    "__derive_index": lambda index, start, step: start + index * step,
    "__range_length": lambda start, end, step: torch.sym_max(0, -((start - end) // step)),
    "add": lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha),
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "ceil": math.ceil,
    "floor": math.floor,
    "detach": _identity,
    "div": _divide,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "max": _extreme(torch.sym_max),
    "min": _extreme(torch.sym_min),
    "slice": lambda items, start, end, step: items[start:end:step],
}
_ON_TENSORS: dict[str, Callable[..., Any]] = {
    **{name: operator.attrgetter(name) for name in ("device", "is_cuda", "is_nested", "data")},
    "_convolution": lambda *args: torch.convolution(*args[:9]),  # the rest tune cuDNN
    "_convolution_mode": lambda x, *rest: getattr(torch, f"conv{rest[0].ndim - 2}d")(x, *rest),
    "Bool": bool,
    "dim": torch.Tensor.dim,
    "dtype": lambda x: _DTYPES.index(x.dtype),
    "numel": lambda x: x.numel(),
    "requires_grad": lambda _: False,
    "size": lambda x, *axis: x.size(*axis) if axis else list(x.shape),
    **dict.fromkeys(("Int", "IntImplicit"), lambda x: x.long().item()),
    **dict.fromkeys(("Float", "FloatImplicit"), lambda x: x.double().item()),
    "ScalarImplicit": lambda x: x.item(),
}
