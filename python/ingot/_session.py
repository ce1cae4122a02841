"""A native session and its call path.

A GPU model can take less time than a few dozen lines of Python, so everything that depends only on
the inputs' layouts is worked out once and kept.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ingot import _arrays, _host, _native, _shapes
from ingot._signature import Method
from ingot._structure import show
from ingot.errors import BadInputError

_KEPT_CALLS = 256

Call = Callable[[Sequence[Any]], list[Any]]


class NativeSession:
    def __init__(
        self, model: ctypes.c_void_p, deferred_checks: bool, memory_limit: int | None, owner: Any
    ) -> None:
        """`owner` holds what the model needs for as long as any of its sessions lives."""
        library = _native.library()
        options = _native.SessionOptions(
            ctypes.sizeof(_native.SessionOptions), deferred_checks, memory_limit or 0
        )
        self.handle = ctypes.c_void_p()
        library.session_create(model, ctypes.byref(options), ctypes.byref(self.handle))
        weakref.finalize(self, _release, self.handle, owner).atexit = False
        self.device: _native.Device = library.model_device(model)
        self._calls: dict[tuple[Any, ...], Call] = {}

    def call(self, method: Method, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if kwargs or len(args) != method.flat_count:
            args = self.flatten(method, args, kwargs)
        key: Any = (method,)
        try:
            for x in args:
                if (kind := type(x)).__name__ == "ndarray":
                    key += (kind, x.strides, x.shape, x.dtype, x.flags.num)
                else:
                    key += (kind, x.stride(), x.shape, x.dtype, x.device, x.is_neg())
            call = self._calls.get(key)
        except (AttributeError, RuntimeError, TypeError):
            call = key = None
        if call is None:
            call = self.prepare(method, args, key)
        results = call(args)
        if method.returns_one_tensor:
            return results[0]
        for index, form in method.output_forms.items():
            results[index] = _arrays.from_stored(results[index], form)
        return method.nest(results)

    def flatten(self, method: Method, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        leaves = method.bind(args, kwargs)
        for index, form in method.input_forms.items():
            others = [leaf for leaf in leaves if not isinstance(leaf, int)]
            device = str(self.device) if _arrays.uses_torch(others) else None
            leaves[index] = _arrays.to_stored(
                leaves[index], form, method.inputs[index].name, device
            )
        return leaves

    def prepare(self, method: Method, leaves: Sequence[Any], key: Any = None) -> Call:
        for leaf, info in zip(leaves, method.inputs, strict=True):
            if not hasattr(leaf, "__dlpack__") and not _arrays.is_numpy(leaf):
                raise BadInputError(f"input {info.name!r}: expected a tensor, got {show(leaf)}")
        if _arrays.uses_torch(leaves):
            from ingot._torch import calls

            if not all(map(calls.is_plain, leaves)):
                return lambda leaves: calls.run_unusual(self, method, leaves)
            call: Call | None = calls.prepare(self, method, leaves)
        else:
            call = _arrays.prepare(self, method, leaves)
        if call is None:
            return lambda leaves: _arrays.run(self, method, leaves)
        if key is not None:
            if len(self._calls) >= _KEPT_CALLS:
                del self._calls[next(iter(self._calls))]
            self._calls[key] = call
        return call

    def output_layouts(self, method: Method, inputs: ctypes.Array[_native.Tensor]) -> Any:
        """Checks the inputs."""
        outputs = (_native.Tensor * len(method.outputs))()
        _native.library().session_output_shapes(
            self.handle, method.index, inputs, len(inputs), outputs, len(outputs)
        )
        return outputs

    def runner(self, method: Method, inputs: Any, outputs: Any) -> Callable[[Any], None]:
        """A function of the stream that runs the method on whatever the two arrays then hold."""
        run, handle = _native.library().session_run, self.handle
        index, input_count, output_count = map(
            ctypes.c_size_t, (method.index, len(inputs), len(outputs))
        )

        def runner(stream: ctypes.c_void_p | None) -> None:
            if status := run(handle, index, inputs, input_count, outputs, output_count, stream):
                _host.raise_with_cause(status)

        return runner

    def trace(self, method: Method, leaves: Sequence[Any], calls: int) -> bytes:
        pieces: list[bytes] = []

        def append(_user: None, text: int, size: int) -> int:
            pieces.append(ctypes.string_at(text, size))
            return 0

        with _arrays.Borrowed(self, method, leaves) as inputs:
            write = _native.TraceWriter(append)
            _native.library().session_trace(
                self.handle, method.index, inputs, len(inputs), None, calls, write, None
            )
        return b"".join(pieces)

    def warm_up(self, method: Method, shapes: Any) -> None:
        calls = _shapes.calls_of(method, shapes)
        given = [pair for call in calls for pair in zip(call, method.inputs, strict=True)]
        tensors = (_native.Tensor * len(given))()
        held = [_shapes.describe(*pair, into) for pair, into in zip(given, tensors, strict=True)]
        stream = None
        if self.device.kind == _native.CUDA and any(map(_arrays.is_torch, held)):
            stream = sys.modules["torch"].cuda.current_stream(self.device.index).cuda_stream
        counts = (len(method.inputs), len(calls))
        if status := _native.library().session_warmup(
            self.handle, method.index, tensors, *counts, stream
        ):
            _host.raise_with_cause(status)

    def reset(self) -> None:
        _native.library().session_reset(self.handle)

    def stats(self) -> dict[str, int]:
        stats = _native.SessionStats(ctypes.sizeof(_native.SessionStats))
        _native.library().session_get_stats(self.handle, ctypes.byref(stats))
        return {name: getattr(stats, name) for name, *_ in stats._fields_[1:]}


def _release(session: ctypes.c_void_p, _owner: Any) -> None:
    _native.library().session_release(session)
