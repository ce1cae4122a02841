"""How the export schema spells an operator and its arguments."""

from __future__ import annotations

import inspect
import json
import math
from dataclasses import dataclass
from typing import Any

import torch

from ingot._native import dtype_name
from ingot.errors import UnsupportedError

Json = dict[str, Any]

_SCALAR_TYPES = {
    **{"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float16": 6, "float32": 7},
    **{"float64": 8, "complex32": 9, "complex64": 10, "complex128": 11, "bool": 12, "bfloat16": 13},
    **{"uint16": 28, "float8_e4m3fn": 29, "float8_e5m2": 30, "float8_e4m3fnuz": 31},
    **{"float8_e5m2fnuz": 32, "float8_e8m0fnu": 33, "uint32": 34, "uint64": 35},
}
_MEMORY_FORMATS = (
    None,
    torch.contiguous_format,
    torch.channels_last,
    torch.channels_last_3d,
    torch.preserve_format,
)
STRIDED = 7
_POSITIONAL, _KEYWORD = 1, 2


@dataclass(frozen=True)
class Name:
    """A value of the graph. `kind` is "tensor", "sym_int", "sym_float" or "sym_bool"."""

    kind: str
    name: str

    def reference(self) -> Json:
        return {"name" if self.kind == "tensor" else "as_name": self.name}


def bind(target: Any, args: Any, kwargs: Any) -> list[tuple[str, Any, Any, int]]:
    """The name, type, value and way of passing of each argument that is given."""
    if (schema := getattr(target, "_schema", None)) is not None:
        return [
            (formal.name, formal.type, kwargs[formal.name], _KEYWORD)
            if formal.name in kwargs
            else (formal.name, formal.type, args[index], _POSITIONAL)
            for index, formal in enumerate(schema.arguments)
            if formal.name in kwargs or index < len(args)
        ]
    names = [""] * len(args)
    if not isinstance(target, torch._ops.HigherOrderOperator):
        names = [*inspect.signature(target).parameters, *names]
    positional = [
        (name, None, value, _POSITIONAL) for name, value in zip(names, args, strict=False)
    ]
    return positional + [(name, None, value, _KEYWORD) for name, value in kwargs.items()]


def operator_name(target: Any) -> str:
    return f"{target.__module__.replace('torch._ops', 'torch.ops')}.{target.__name__}"


def literal(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def scalar_type(dtype: torch.dtype) -> int:
    if dtype_name(dtype) not in _SCALAR_TYPES:
        raise UnsupportedError(f"the model uses {dtype}, which Ingot cannot hold")
    return _SCALAR_TYPES[dtype_name(dtype)]


def device(value: torch.device) -> Json:
    return {"type": value.type, "index": value.index}


def constant_argument(value: Any) -> Json:
    if value is None:
        return {"as_none": True}
    if isinstance(value, str):
        return {"as_string": value}
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return {f"as_{kind.__name__}": literal(value)}
    if isinstance(value, complex):
        return {"as_complex": {"real": literal(value.real), "imag": literal(value.imag)}}
    if isinstance(value, torch.dtype):
        return {"as_scalar_type": scalar_type(value)}
    if isinstance(value, torch.device):
        return {"as_device": device(value)}
    if isinstance(value, torch.memory_format):
        return {"as_memory_format": _MEMORY_FORMATS.index(value)}
    if value is torch.strided:
        return {"as_layout": STRIDED}
    if isinstance(value, (torch._ops.OpOverload, torch._ops.HigherOrderOperator)):
        return {"as_operator": operator_name(value)}
    raise UnsupportedError(f"the graph passes {value!r:.80} to an operator, which cannot be stored")


def list_argument(items: list[Any], formal: str) -> Json:
    kinds = {item.kind if isinstance(item, Name) else type(item).__name__ for item in items}
    if not items:
        kinds = {
            next((kind for kind in ("int", "float", "bool", "str") if kind in formal), "tensor")
        }
    if kinds == {"tensor"}:
        return {"as_tensors": [item.reference() for item in items]}
    if kinds <= {"tensor", "NoneType"}:
        optional = [{"as_tensor": x.reference()} if x else {"as_none": True} for x in items]
        return {"as_optional_tensors": optional}
    if kinds == {"int", "float"}:
        items, kinds = [float(item) for item in items], {"float"}
    for kind, plural in (
        ("int", "ints"),
        ("float", "floats"),
        ("bool", "bools"),
        ("str", "strings"),
    ):
        if kinds == {kind}:
            return {f"as_{plural}": [literal(item) for item in items]}
        if kinds <= {kind, f"sym_{kind}"}:
            mixed = [x.reference() if isinstance(x, Name) else constant_argument(x) for x in items]
            return {f"as_sym_{plural}": mixed}
    # The schema has no list of mixed kinds, which a loop's operands may be.
    return {
        "as_arguments": [
            {f"as_{x.kind}": x.reference()} if isinstance(x, Name) else constant_argument(x)
            for x in items
        ]
    }
