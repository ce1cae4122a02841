"""What TorchScript's operators do to containers, to symbolic sizes and to tensors."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import torch

from ingot._capture.torchscript_values import Number, as_tensors
from ingot.errors import UnsupportedError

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


def call(kind: str, schema: Any, args: list[Any]) -> Any:
    name = kind.partition("::")[2]
    if kind == "aten::device":  # prim::device is a tensor's
        return torch.device(*args)
    if name in _STRUCTURAL:
        return _STRUCTURAL[name](*args)
    if args and isinstance(args[0], (list, dict)) and name in _ON_CONTAINERS:
        return _ON_CONTAINERS[name](*args)
    numbers = [arg for arg in args if isinstance(arg, Number)]
    has_tensor = any(isinstance(arg, torch.Tensor) for arg in args)
    is_size = any(number.tensor is None for number in numbers)
    plain = [arg.value if isinstance(arg, Number) else arg for arg in args]
    if not has_tensor and name in _ON_NUMBERS and (is_size or not numbers or name in _CONVERSIONS):
        result = _ON_NUMBERS[name](*plain)
        return Number(result) if numbers and name not in _CONVERSIONS else result
    if name in _ON_TENSORS and isinstance(args[0], (torch.Tensor, Number)):
        return _ON_TENSORS[name](*as_tensors(args))
    # torch.ops would write to a copy of a container, and cannot take an argument of any type `t`.
    if schema is None or (name not in _FACTORIES and re.search(r"[])]\(\w!|\bt[ [)]", str(schema))):
        raise UnsupportedError(f"the TorchScript holds a {kind}")
    return _call_operator(schema, as_tensors(args))


def dtype_code(dtype: torch.dtype) -> int:
    return _DTYPES.index(dtype)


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
    function = _FACTORIES.get(name, target) if namespace == "aten" else target
    return function(*positional, *args[len(target._schema.arguments) :], **keywords)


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


def _key(key: Any) -> Any:
    """A symbolic size has no hash."""
    return int(key) if isinstance(key, torch.SymInt) else key


def _keyed(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda container, key, *rest: method(container, _key(key), *rest)


def _comparing(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def compare(items: list[Any], *rest: Any) -> Any:
        if any(isinstance(item, (torch.Tensor, Number)) for item in items):
            raise UnsupportedError(
                f"the TorchScript calls {name}() on a list of tensors, which needs their values"
            )
        return method(items, *rest)

    return compare


def _set_item(container: Any, key: Any, item: Any) -> Any:
    container[key] = item
    return container


def _contains(container: Any, item: Any) -> bool:
    return (_key(item) if isinstance(container, dict) else item) in container


def _pop_first(mapping: dict[Any, Any]) -> tuple[Any, Any]:
    key = next(iter(mapping))
    return key, mapping.pop(key)


_STRUCTURAL: dict[str, Callable[..., Any]] = {
    "ListConstruct": lambda *items: list(items),
    "DictConstruct": lambda *items: dict(zip(map(_key, items[::2]), items[1::2], strict=True)),
    "NumToTensor": Number,
    "Uninitialized": lambda: None,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": operator.not_,
    "dict": dict,
    "len": lambda x: x.size(0) if isinstance(x, torch.Tensor) else len(x),
    "list": list,
    **dict.fromkeys(("TupleIndex", "__getitem__"), _keyed(operator.getitem)),
    **dict.fromkeys(("unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional"), _identity),
}
_ON_CONTAINERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(list, name) for name in ("extend", "insert", "reverse")},
    **{name: _comparing(name, getattr(list, name)) for name in ("count", "index", "remove")},
    **{name: _keyed(getattr(dict, name)) for name in ("get", "setdefault")},
    **{name: operator.methodcaller(name) for name in ("clear", "copy")},
    "Delete": _keyed(operator.delitem),
    "__contains__": _contains,
    "_set_item": _keyed(_set_item),
    "add_": operator.iadd,
    "append": lambda items, item: items.append(item) or items,
    "items": lambda mapping: list(mapping.items()),
    "keys": list,
    "mul_": operator.imul,
    "pop": _keyed(lambda container, *key: container.pop(*key)),
    "popitem": _pop_first,  # where Python takes the last
    "select": operator.getitem,
    "sort": _comparing("sort", lambda items, reverse: items.sort(reverse=reverse)),
    "sorted": _comparing("sorted", sorted),
    "update": dict.update,
    "values": lambda mapping: list(mapping.values()),
}
_FACTORIES: dict[str, Callable[..., Any]] = {"as_tensor": torch.as_tensor, "tensor": torch.tensor}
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
    **{name: operator.attrgetter(name) for name in ("device", "is_nested", "data")},
    **{name: operator.attrgetter(name) for name in ("is_cpu", "is_cuda")},
    "_convolution": lambda *args: torch.convolution(*args[:9]),  # the rest tune cuDNN
    "_convolution_mode": lambda x, *rest: getattr(torch, f"conv{rest[0].ndim - 2}d")(x, *rest),
    "Bool": bool,
    "dim": torch.Tensor.dim,
    "dtype": lambda x: dtype_code(x.dtype),
    "numel": lambda x: x.numel(),
    "requires_grad": lambda _: False,
    "size": lambda x, *axis: x.size(*axis) if axis else list(x.shape),
    "tolist": lambda x, *_: x.tolist(),
    **dict.fromkeys(("Int", "IntImplicit"), lambda x: x.long().item()),
    **dict.fromkeys(("Float", "FloatImplicit"), lambda x: x.double().item()),
    "ScalarImplicit": lambda x: x.item(),
}
