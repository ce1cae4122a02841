"""TorchScript's values and types, as the interpreter holds them in Python."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ingot.errors import UnsupportedError


@dataclass(frozen=True)
class Number:
    """A size that a trace holds in a 0-d tensor, or a 0-d constant, with its `tensor`."""

    value: Any
    tensor: torch.Tensor | None = None


class Instance:
    """An object of a TorchScript class, made during the call."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._fields: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        return self._fields[name]

    def set(self, name: str, value: Any) -> None:
        self._fields[name] = value


def rebuild(value: Any, convert: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
    """A copy of the containers in `value`, round the converted leaves."""
    if isinstance(value, dict):
        return {key: rebuild(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [rebuild(item, convert) for item in value]
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(rebuild(item, convert) for item in value)
    return convert(value)


def as_tensors(value: Any) -> Any:
    return rebuild(value, _as_tensor)


def _as_tensor(value: Any) -> Any:
    if isinstance(value, Instance):
        raise UnsupportedError(f"an object of the class {value.name} leaves the TorchScript")
    if not isinstance(value, Number):
        return value
    if value.tensor is not None:
        return value.tensor
    is_float = isinstance(value.value, (float, torch.SymFloat))
    return torch.scalar_tensor(value.value, dtype=torch.float32 if is_float else torch.int64)


def containers(value: Any) -> Iterator[Any]:
    """The lists and dicts in `value`, itself included."""
    if isinstance(value, (list, dict)):
        yield value
    if isinstance(value, (list, dict, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def tuple_maker(declared: Any) -> Callable[[Any], tuple[Any, ...]]:
    """What makes a tuple or NamedTuple of the `declared` type from its items."""
    fields = _field_names(declared)
    return _named_tuple(declared.annotation_str, fields)._make if fields else tuple


def _field_names(declared: Any) -> tuple[str, ...]:
    """Python sees them only in the type's text: NamedTuple(a : Tensor, b : (int, int))."""
    text = declared.str()
    if not text.startswith("NamedTuple("):
        return ()
    text, nested = text.removeprefix("NamedTuple("), 1
    while nested:
        text, nested = re.subn(r"\([^()]*\)", "", text)
    return tuple(re.findall(r"(\w+) : ", text))


@functools.cache
def _named_tuple(qualified_name: str, fields: tuple[str, ...]) -> Any:
    module, _, name = qualified_name.rpartition(".")
    return collections.namedtuple(name, fields, module=module)


def as_argument(value: Any, declared: Any) -> Any:
    """TorchScript takes a copy of a Python caller's containers, in the `declared` type."""
    kind, parts = declared.kind(), declared.containedTypes()
    if kind == "OptionalType" and value is not None:
        return as_argument(value, parts[0])
    if kind == "ListType" and isinstance(value, (list, tuple)):
        return [as_argument(item, parts[0]) for item in value]
    if kind == "DictType" and isinstance(value, dict):
        return {key: as_argument(item, parts[1]) for key, item in value.items()}
    if kind == "TupleType" and isinstance(value, (list, tuple)):
        return tuple_maker(declared)(as_argument(*pair) for pair in zip(value, parts, strict=True))
    if kind == "FloatType" and isinstance(value, (int, torch.SymInt)):
        return torch.sym_float(value)
    if kind == "AnyType" and isinstance(value, tuple):  # a NamedTuple loses its names
        return tuple(as_argument(item, declared) for item in value)
    return rebuild(value)


_CLASSES: dict[str, Any] = {
    "AnyType": object,
    "AnyListType": list,
    "AnyTupleType": tuple,
    "BoolType": (bool, torch.SymBool),
    "ComplexType": complex,
    "DeviceObjType": torch.device,
    "FloatType": (float, torch.SymFloat),
    "NoneType": type(None),
    "StringType": str,
    "TensorType": (torch.Tensor, Number),
}
_UNIONS = ("OptionalType", "UnionType")


def is_instance(value: Any, declared: Any, wanted: list[Any]) -> bool:
    """Whether `value`, held in a variable of the `declared` type, has one of the `wanted` types."""
    if any(_matches(value, each, if_empty=False) for each in wanted):
        return True
    if not any(_matches(value, each, if_empty=True) for each in wanted):
        return False
    # An empty container does not show its items' type, but the variable may allow only one.
    members = declared.containedTypes() if declared.kind() in _UNIONS else [declared]
    possible = [member for member in members if _matches(value, member, if_empty=True)]
    if all(any(member.isSubtypeOf(each) for each in wanted) for member in possible):
        return True
    names = " or ".join(each.annotation_str for each in wanted)
    raise UnsupportedError(f"the TorchScript tests whether an empty container is a {names}")


def _matches(value: Any, wanted: Any, if_empty: bool) -> bool:
    kind, parts = wanted.kind(), wanted.containedTypes()

    def all_match(items: Any, part: Any) -> bool:
        return all(_matches(item, part, if_empty) for item in items) if items else if_empty

    if kind in _CLASSES:
        return isinstance(value, _CLASSES[kind])
    if kind == "IntType":
        return isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool)
    if kind in _UNIONS:
        is_absent = kind == "OptionalType" and value is None
        return is_absent or any(_matches(value, part, if_empty) for part in parts)
    if kind == "ListType":
        return isinstance(value, list) and all_match(value, parts[0])
    if kind == "DictType":
        is_dict = isinstance(value, dict)
        return is_dict and all_match(value.keys(), parts[0]) and all_match(value.values(), parts[1])
    if kind == "TupleType":
        return (
            isinstance(value, tuple)
            and len(value) == len(parts)
            and _field_names(wanted) in ((), getattr(value, "_fields", ()))
            and all(_matches(item, part, if_empty) for item, part in zip(value, parts, strict=True))
        )
    raise UnsupportedError(f"the TorchScript tests whether a value is a {wanted.annotation_str}")
