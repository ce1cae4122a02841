"""Makes a model from one that is already built: with other weights, or with test cases."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ingot import _arrays, _native
from ingot._compiler import Compiler, Progress
from ingot._load import LoadSettings, NativeModel
from ingot._loaded import Loaded
from ingot._shapes import is_array
from ingot._signature import Method
from ingot._structure import show
from ingot.errors import BadInputError, InvalidArgumentError

# By the coarsest type that a model computes or stores in.
_TOLERANCES = {"int4": 0.3, "int8": 0.1, "bf16": 5e-2, "fp16": 1e-2, "tf32": 1e-2}
_DTYPE_PRECISIONS = {"bfloat16": "bf16", "float16": "fp16"}
_FP32_TOLERANCE = 1e-4


def _on_host(array: Any, into: _native.Tensor) -> Any:
    """Gives what must be kept for as long as `into` is used."""
    if _arrays.is_torch(array):
        from ingot._torch import tensors

        array = tensors.to_stored(array.detach().cpu())
        tensors.describe(array, into)
        return array
    return _arrays.borrow(array, into, writable=False)


def _settings_of(loaded: Loaded) -> LoadSettings:
    return dataclasses.replace(loaded.native.settings, device=str(loaded.native.device))


def _weights_of(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not hasattr(source, "named_buffers"):
        raise InvalidArgumentError(f"expected a state_dict or a module, got {show(source)}")
    stored = source.state_dict() if callable(source.state_dict) else source.state_dict
    return dict(source.named_buffers()) | dict(stored)


def refit(old: Loaded, source: Any, strict: bool, options: dict[str, Any]) -> Loaded:
    weights = {name: value for name, value in _weights_of(source).items() if is_array(value)}
    tensors = (_native.Tensor * len(weights))()
    held = []
    for (name, value), tensor in zip(weights.items(), tensors, strict=True):
        try:
            held.append(_on_host(value, tensor))
        except (BadInputError, NotImplementedError, RuntimeError) as error:
            raise InvalidArgumentError(f"weight {name!r}: {error}") from None
    names = (ctypes.c_char_p * len(weights))(*(str(name).encode() for name in weights))
    progress = Progress(options.pop("timeout", None))
    try:
        with Compiler(options, progress) as compiler:
            compiler.add_refit(old.native, names, tensors, is_partial=not strict)
            return Loaded(compiler.build(_settings_of(old)), old.known)
    finally:
        progress.clear()


def _default_tolerance(loaded: Loaded, method: Method) -> float:
    options = json.loads(loaded.native.asset("ingot.report") or b"{}").get("options", {})
    used = [options.get("precision"), options.get("weights")]
    used += [_DTYPE_PRECISIONS.get(info.dtype) for info in method.inputs + method.outputs]
    return max(_TOLERANCES.get(str(name), _FP32_TOLERANCE) for name in used)


def _split(call: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(call, Mapping):
        return (), dict(call)
    return tuple(call) if isinstance(call, (tuple, list)) else (call,), {}


def _stored(leaves: list[Any], forms: dict[int, str], names: list[str]) -> list[Any]:
    import numpy as np

    leaves = list(leaves)
    for index, form in forms.items():
        if form != "scalar":
            leaves[index] = _arrays.to_stored(leaves[index], form, names[index], None)
    return [leaf if is_array(leaf) else np.asarray(leaf) for leaf in leaves]


def _in_dtype(array: Any, dtype: str) -> Any:
    """An FP32 reference serves a model that was given half-precision outputs."""
    if not _arrays.is_torch(array):
        return array.astype(dtype) if _arrays.is_numpy(array) and dtype != "bfloat16" else array
    import torch

    return array.to(getattr(torch, dtype)) if array.is_floating_point() and "float" in dtype else array


def _answer(method: Method, reference: Callable[..., Any], call: Any) -> list[Any]:
    args, kwargs = copy.deepcopy(_split(call))  # the reference may write to them
    leaves: list[Any] = []
    method.results.flatten(reference(*args, **kwargs), "the reference's result", leaves)
    leaves = _stored(leaves, method.output_forms, [info.name for info in method.outputs])
    pairs = zip(leaves, method.outputs, strict=True)
    return [copy.deepcopy(_in_dtype(x.detach() if _arrays.is_torch(x) else x, info.dtype)) for x, info in pairs]


def add_tests(
    old: Loaded,
    reference: Callable[..., Any],
    calls: Iterable[Any],
    name: str | None,
    tolerance: float | None,
    replace: bool,
) -> Loaded:
    method = old.methods.find(name)
    if is_array(calls) or isinstance(calls, (tuple, Mapping)):
        calls = [calls]
    held: list[Any] = []

    def described(arrays: list[Any]) -> tuple[Any, int]:
        tensors = (_native.Tensor * len(arrays))()
        held.extend([tensors, *map(_on_host, arrays, tensors)])
        return tensors, len(tensors)

    cases = []
    bound = _default_tolerance(old, method) if tolerance is None else tolerance
    for call in calls:
        names = [info.name for info in method.inputs]
        inputs = copy.deepcopy(_stored(method.bind(*_split(call)), method.input_forms, names))
        outputs = _answer(method, reference, call)
        cases.append(_native.TestCase(method.index, *described(inputs), *described(outputs), bound))
    array = (_native.TestCase * len(cases))(*cases)

    def create(*rest: Any) -> None:
        _native.library().model_add_tests(old.native.handle, array, len(array), replace, *rest)

    return Loaded(NativeModel(_settings_of(old), create), old.known)
