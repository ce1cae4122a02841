"""Makes a model from one that is already built: with other weights, or with test cases."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ingot import _arrays, _calibration, _native, _options
from ingot._compiler import Compiler, Progress
from ingot._load import NativeModel
from ingot._loaded import Loaded
from ingot._shapes import is_array
from ingot._signature import Method
from ingot._structure import show
from ingot.errors import BadInputError, InvalidArgumentError, warn


class _TestCase(ctypes.Structure):
    _fields_ = (
        ("method", ctypes.c_size_t),
        ("inputs", ctypes.POINTER(_native.Tensor)),
        ("input_count", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(_native.Tensor)),
        ("output_count", ctypes.c_size_t),
        ("tolerance", ctypes.c_double),
    )


def _weights_of(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not hasattr(source, "named_buffers"):
        raise InvalidArgumentError(f"expected a state_dict or a module, got {show(source)}")
    stored = source.state_dict() if callable(source.state_dict) else source.state_dict
    return _tensor_attributes(source) | dict(source.named_buffers()) | dict(stored)


def _tensor_attributes(source: Any) -> dict[str, Any]:
    """Tensors that are neither parameters nor buffers. The "?" lets the model lack any of them."""
    if not hasattr(source, "named_modules"):  # an exported program
        found = dict(source.constants)
    else:
        found = {
            f"{path}.{name}".lstrip("."): value
            for path, module in source.named_modules(remove_duplicate=False)
            for name, value in vars(module).items()
        }
    return {
        f"?{name}": value.detach()
        for name, value in found.items()
        if _arrays.is_torch(value) and not value.is_sparse and not value.is_meta
    }


def refit(
    old: Loaded, source: Any, strict: bool, calibration: Any, options: dict[str, Any]
) -> Loaded:
    weights: dict[str, _native.Tensor] = {}
    held = []
    for name, value in _weights_of(source).items():
        if not is_array(value):
            if str(name).endswith("_extra_state"):  # a module's own record, which holds no weight
                continue
            raise InvalidArgumentError(f"weight {name!r}: expected a tensor, got {show(value)}")
        try:
            held.append(_arrays.borrow_on_host(value, weights.setdefault(name, _native.Tensor())))
        except (BadInputError, NotImplementedError, RuntimeError) as error:
            if not name.startswith("?"):
                raise InvalidArgumentError(f"weight {name!r}: {error}") from None
            del weights[name]
            warn(f"the attribute {name[1:]!r} stays as it was: {error}")
    progress = Progress(options.pop("timeout", None))
    options |= _options.cache(options.pop("cache", None))
    try:
        with Compiler(options, progress) as compiler:
            compiler.add_refit(old.native, weights, is_partial=not strict)
            if calibration is not None:
                _calibration.add_samples(compiler, calibration, list(old.methods), progress)
            new = Loaded(compiler.build(old.native.settings_here()), old.known)
    finally:
        progress.clear()
    is_calibrated = calibration is not None or "calibration_file" in options
    if not is_calibrated and old.native.asset("ingot.calibration") is not None:
        warn("the new weights are quantised with the old ones' calibration: pass calibration=")
    return new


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
        is_rounded = (
            _arrays.is_numpy(array) and array.dtype.kind == "f" and dtype.startswith("float")
        )
        return array.astype(dtype) if is_rounded else array
    is_rounded = array.is_floating_point() and "float" in dtype
    return array.detach().to(getattr(sys.modules["torch"], dtype) if is_rounded else array.dtype)


def _answer(method: Method, reference: Callable[..., Any], call: Any) -> list[Any]:
    args, kwargs = copy.deepcopy(_split(call))  # the reference may write to them
    torch = sys.modules.get("torch")
    with torch.no_grad() if torch else contextlib.nullcontext():
        result = reference(*args, **kwargs)
    leaves: list[Any] = []
    method.results.flatten(result, "the reference's result", leaves)
    leaves = _stored(leaves, method.output_forms, [info.name for info in method.outputs])
    pairs = zip(leaves, method.outputs, strict=True)
    # A result may be the reference's own state, which its next call changes.
    return [copy.deepcopy(_in_dtype(leaf, info.dtype)) for leaf, info in pairs]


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
        held.extend([tensors, *map(_arrays.borrow_on_host, arrays, tensors)])
        return tensors, len(tensors)

    cases = []
    if tolerance is not None and not tolerance >= 0:
        raise InvalidArgumentError(f"tolerance is 0 or more, got {tolerance!r}")
    bound = -1 if tolerance is None else tolerance
    for call in calls:
        names = [info.name for info in method.inputs]
        inputs = copy.deepcopy(_stored(method.bind(*_split(call)), method.input_forms, names))
        outputs = _answer(method, reference, call)
        cases.append(_TestCase(method.index, *described(inputs), *described(outputs), bound))
    array = (_TestCase * len(cases))(*cases)

    def create(*rest: Any) -> None:
        _native.library().model_add_tests(old.native.handle, array, len(array), replace, *rest)

    return Loaded(NativeModel(old.native.settings_here(), create), old.known)
