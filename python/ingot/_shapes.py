"""Calls that are described by their inputs' shapes."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Mapping
from typing import Any

from ingot import _arrays, _dlpack, _native
from ingot._signature import Method, TensorInfo
from ingot._structure import show
from ingot.errors import BadInputError


def is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def _is_shape(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and all(
        hasattr(size, "__index__") and not is_array(size) for size in value
    )


def calls_of(method: Method, given: Any) -> list[list[Any]]:
    """A list holds several calls. Anything else is one, and so is a list of numbers."""
    is_several = isinstance(given, list) and not (given and _is_shape(given))
    return [inputs_of(method, call) for call in (given if is_several else [given])]


def inputs_of(method: Method, call: Any) -> list[Any]:
    """A shape or an array for each input. One that is not named has its typical shape."""
    names = [info.name for info in method.inputs]
    if call is None or isinstance(call, Mapping):
        if unknown := [name for name in call or () if name not in names]:
            raise BadInputError(f"{method.name} takes the tensors {names}, got {unknown[0]!r}")
        call = [(call or {}).get(info.name, info.opt_shape) for info in method.inputs]
    elif is_array(call) or (names and _is_shape(call)):
        call = [call]
    is_sound = isinstance(call, (tuple, list)) and len(call) == len(names)
    if not is_sound or not all(is_array(each) or _is_shape(each) for each in call):
        raise BadInputError(f"expected a shape or a tensor for each of {names}, got {show(call)}")
    return list(call)


def describe(given: Any, info: TensorInfo, into: _native.Tensor) -> Any:
    """A shape leaves `into` with no data. Gives what must be kept for as long as `into` is used."""
    if _arrays.is_torch(given):
        from ingot._torch import tensors

        tensors.describe(given := tensors.to_stored(given), into)
        return given
    if is_array(given):
        return _arrays.borrow(given, into, writable=False)
    sizes = [operator.index(size) for size in given]
    if not all(0 <= size <= _native.UNBOUNDED for size in sizes):
        raise BadInputError(f"input {info.name!r}: expected a shape, got {tuple(sizes)}")
    into.describe(info.dtype, sizes, _dlpack.dense_strides(sizes))
    return None


def predict_memory(model: ctypes.c_void_p, method: Method, call: Any) -> dict[str, int]:
    tensors = (_native.Tensor * len(method.inputs))()
    for given, info, tensor in zip(inputs_of(method, call), method.inputs, tensors, strict=True):
        describe(given.shape if is_array(given) else given, info, tensor)
    memory = _native.MemoryInfo(ctypes.sizeof(_native.MemoryInfo))
    _native.library().model_predict_memory(
        model, method.index, tensors, len(tensors), ctypes.byref(memory)
    )
    return {name: getattr(memory, name) for name, *_ in memory._fields_[1:]}
