"""Translates between DLPack capsules and the C interface's tensors."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint8, c_void_p, py_object
from typing import Any

from ingot import _native
from ingot.errors import BadInputError

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_DEVICE_KINDS = {
    _CPU: _native.CPU,
    _CUDA_HOST: _native.CPU,
    _CUDA: _native.CUDA,
    _CUDA_MANAGED: _native.CUDA,
}
_TYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_TYPE_CODES = {family: code for code, family in _TYPE_FAMILIES.items()}
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"
_READ_ONLY = 1
_DEFAULT_STREAM = 1


class _Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class _Managed(Structure):
    _fields_ = (("tensor", _Tensor), ("context", c_void_p), ("deleter", _Deleter))


class _Versioned(Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _python_function(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_capsule_name = _python_function("PyCapsule_GetName", c_char_p, py_object)
_capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_hold = _python_function("Py_IncRef", None, py_object)
_drop = _python_function("Py_DecRef", None, c_void_p)


def borrow(array: Any, into: _native.Tensor, writable: bool) -> Any:
    """Describes `array`. The capsule that this returns keeps its memory alive."""
    device_type, _ = array.__dlpack_device__()
    if device_type not in _DEVICE_KINDS:
        raise BadInputError(f"expected a CPU or CUDA array, got DLPack device {device_type}")
    kind = _DEVICE_KINDS[device_type]
    stream = {"stream": _DEFAULT_STREAM} if kind == _native.CUDA else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        capsule = array.__dlpack__(**stream)

    if _capsule_name(capsule) == _VERSIONED:
        versioned = _Versioned.from_address(_capsule_pointer(capsule, _VERSIONED))
        if writable and versioned.flags & _READ_ONLY:
            raise BadInputError("the model writes to it, but it is read-only")
        tensor = versioned.tensor
    else:
        tensor = _Managed.from_address(_capsule_pointer(capsule, _LEGACY)).tensor

    family = _TYPE_FAMILIES.get(tensor.code, f"DLPack type {tensor.code} of width ")
    shape = tensor.shape[: tensor.ndim]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape)
    into.describe(family if family == "bool" else f"{family}{tensor.bits}", shape, strides)
    into.data = (tensor.data or 0) + tensor.byte_offset
    into.device = _native.Device(kind, tensor.device_id if kind == _native.CUDA else 0)
    return capsule


def dense_strides(shape: Any) -> list[int]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return strides[::-1]


_release = _Deleter(lambda managed: _drop(_Managed.from_address(managed).context))


def lend(tensor: _native.Tensor, owner: Any = None) -> Any:
    """A capsule that views `tensor`, and keeps `owner` alive until its consumer lets go."""
    own = _native.Tensor.from_buffer_copy(tensor)
    managed = _Managed(deleter=_release)
    managed.tensor = _Tensor(
        own.data,
        *device_of(own),
        own.rank,
        _TYPE_CODES[_native.DTYPES[own.dtype].rstrip("0123456789")],
        8 * _native.ITEM_SIZES[own.dtype],
        1,
        own.shape,
        own.strides,
    )
    context = (managed, own, owner)
    _hold(context)
    managed.context = id(context)
    return _new_capsule(ctypes.addressof(managed), _LEGACY, None)


def device_of(tensor: _native.Tensor) -> tuple[int, int]:
    return (_CPU if tensor.device.kind == _native.CPU else _CUDA), tensor.device.index
