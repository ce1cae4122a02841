"""Calls with NumPy arrays, and with anything else that speaks DLPack."""

from __future__ import annotations

import ctypes
import functools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ingot import _dlpack, _native
from ingot._signature import Method
from ingot._structure import show
from ingot.errors import BadInputError, UnsupportedError

if TYPE_CHECKING:
    from ingot._session import Call, NativeSession


def is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def uses_torch(leaves: Sequence[Any]) -> bool:
    """Whether a call with these inputs returns PyTorch's tensors."""
    return any(map(is_torch, leaves)) if leaves else sys.modules.get("torch") is not None


class DeviceArray:
    """Memory on a session's GPU, which any library's `from_dlpack` takes without a copy."""

    def __init__(self, session: NativeSession, layout: _native.Tensor) -> None:
        first, end = layout.extent()
        memory = ctypes.c_void_p()
        _native.library().device_allocate(session.handle, max(end - first, 1), ctypes.byref(memory))
        weakref.finalize(self, _release, session, memory).atexit = False
        self._session = session
        self.tensor = _native.Tensor.from_buffer_copy(layout)
        self.tensor.data, self.tensor.device = (memory.value or 0) - first, session.device
        self.shape, self.dtype = layout.layout()[0], _native.DTYPES[layout.dtype]

    def upload(self, host: int | None) -> None:
        self._transfer(_native.library().device_upload, host, self.tensor.data)

    def download(self, host: int | None) -> None:
        self._transfer(_native.library().device_download, self.tensor.data, host)

    def _transfer(self, copy: Any, source: Any, target: Any) -> None:
        first, end = self.tensor.extent()
        if end > first:
            copy(self._session.handle, source + first, target + first, end - first)

    def __dlpack__(self, **_options: Any) -> Any:
        return _dlpack.lend(self.tensor, self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self.tensor)


def _release(session: NativeSession, memory: ctypes.c_void_p) -> None:
    _native.library().device_release(session.handle, memory)


class Borrowed:
    """Describes inputs for the length of a call. NumPy arrays go to a GPU model by copy."""

    def __init__(self, session: NativeSession, method: Method, leaves: Sequence[Any]) -> None:
        self._tensors = (_native.Tensor * len(leaves))()
        self._held: list[Any] = []
        self._written: list[tuple[DeviceArray, int | None]] = []
        for leaf, info, tensor in zip(leaves, method.inputs, self._tensors, strict=True):
            try:
                self._held.append(borrow(leaf, tensor, info.is_mutated))
            except (BadInputError, AttributeError, BufferError, RuntimeError) as error:
                raise BadInputError(f"input {info.name!r} ({info.dtype}): {error}") from None
            if is_numpy(leaf) and session.device.kind != _native.CPU:
                copy = DeviceArray(session, tensor)
                copy.upload(tensor.data)
                self._held.append(copy)
                if info.is_mutated:
                    self._written.append((copy, tensor.data))
                tensor.data, tensor.device = copy.tensor.data, session.device

    def __enter__(self) -> ctypes.Array[_native.Tensor]:
        return self._tensors

    def __exit__(self, failure: Any, *_: Any) -> None:
        for copy, host in self._written if failure is None else ():
            copy.download(host)


def _is_usable(array: Any) -> bool:
    """Whether the runtime can read a NumPy array where it lies."""
    has_whole_strides = not any(stride % (array.itemsize or 1) for stride in array.strides)
    return bool(array.dtype.isnative and array.flags.aligned and has_whole_strides)


def borrow(array: Any, into: _native.Tensor, writable: bool) -> Any:
    if not is_numpy(array):
        return _dlpack.borrow(array.detach() if is_torch(array) else array, into, writable)
    import numpy as np

    array = np.asarray(array)
    item, is_usable = array.itemsize or 1, _is_usable(array)
    if writable and not (is_usable and array.flags.writeable):
        raise BadInputError("the model writes to it, so it must be writable, aligned and native")
    if not is_usable:
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    into.describe(array.dtype.name, array.shape, [stride // item for stride in array.strides])
    into.data = array.ctypes.data
    return array


def borrow_on_host(array: Any, into: _native.Tensor) -> Any:
    """Gives what must be kept for as long as `into` is used."""
    if is_torch(array):
        from ingot._torch import tensors

        array = tensors.to_stored(array.detach().cpu())
        tensors.describe(array, into)
        return array
    return borrow(array, into, writable=False)


def _numpy_dtype(name: str) -> Any:
    import numpy as np

    if hasattr(np, name):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError(f"NumPy needs the ml_dtypes package for a {name} result") from None
    return np.dtype(getattr(ml_dtypes, name))


def _allocator(layout: _native.Tensor) -> Callable[[], Any]:
    import numpy as np

    shape, strides = layout.layout()
    dtype = _numpy_dtype(_native.DTYPES[layout.dtype])
    if 0 in shape or list(strides) == _dlpack.dense_strides(shape):
        return functools.partial(np.empty, shape, dtype)
    size, steps = layout.extent()[1], [stride * dtype.itemsize for stride in strides]
    return lambda: np.ndarray(shape, dtype, np.empty(size, np.uint8), strides=steps)


def _fetch(session: NativeSession, tensor: _native.Tensor) -> Any:
    """Copies a result out of the session."""
    array, size = _allocator(tensor)(), tensor.extent()[1]
    if size and session.device.kind == _native.CPU:
        ctypes.memmove(array.ctypes.data, tensor.data, size)
    elif size:
        _native.library().device_download(session.handle, tensor.data, array.ctypes.data, size)
    return array


def prepare(session: NativeSession, method: Method, examples: Sequence[Any]) -> Call | None:
    """The common case of `run`, made quick: NumPy arrays laid out as `examples`, on a CPU."""
    if session.device.kind != _native.CPU or not all(
        is_numpy(x) and _is_usable(x) for x in examples
    ):
        return None
    with Borrowed(session, method, examples) as inputs:
        outputs = session.output_layouts(method, inputs)
    if any(-1 in tensor.layout()[0] for tensor in outputs) or not all(x.ndim for x in examples):
        return None
    input_slots, output_slots = list(inputs), [(tensor, _allocator(tensor)) for tensor in outputs]
    runner = session.runner(method, inputs, outputs)

    def call(leaves: Sequence[Any]) -> list[Any]:
        for index, slot in enumerate(input_slots):
            slot.data = leaves[index].ctypes.data
        results = []
        for slot, allocate in output_slots:
            results.append(result := allocate())
            slot.data = result.ctypes.data
        runner(None)
        return results

    return call


def run(session: NativeSession, method: Method, leaves: Sequence[Any]) -> list[Any]:
    """The results are of the first input's library if it has `from_dlpack`."""
    foreign = next((leaf for leaf in leaves if not is_numpy(leaf)), None)
    on_gpu = session.device.kind != _native.CPU
    results: list[Any] = []
    with Borrowed(session, method, leaves) as inputs:
        outputs = session.output_layouts(method, inputs)
        for tensor in outputs:
            if -1 in tensor.layout()[0] or (on_gpu and foreign is None):
                results.append(None)
            elif on_gpu:
                results.append(DeviceArray(session, tensor))
                tensor.data = results[-1].tensor.data
            else:
                results.append(_allocator(tensor)())
                tensor.data = results[-1].ctypes.data
        session.runner(method, inputs, outputs)(None)

        for index, tensor in enumerate(outputs):
            if results[index] is None:
                results[index] = host = _fetch(session, tensor)
                if on_gpu and foreign is not None:
                    results[index] = DeviceArray(session, tensor)
                    results[index].upload(host.ctypes.data)
        if on_gpu:
            _native.library().device_synchronize(session.handle)

    convert = getattr(_namespace(foreign), "from_dlpack", None)
    return results if convert is None else [convert(result) for result in results]


def _namespace(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    library = type(array).__module__.partition(".")[0]
    return None if library == "ingot" else sys.modules.get(library)


def to_stored(value: Any, form: str, name: str, torch_device: str | None) -> Any:
    """Turns a size, or a tensor of a dtype that the runtime lacks, into what the method takes."""
    if form == "size":
        if not hasattr(value, "__index__") or operator.index(value) < 0:
            raise BadInputError(f"input {name!r}: expected a size, got {show(value)}")
        # A size travels as the shape of an empty tensor, so that a GPU never has to be waited for.
        if torch_device is not None:
            torch = sys.modules["torch"]
            return torch.empty((value, 0), dtype=torch.int64, device=torch_device)
        import numpy as np

        return np.empty((value, 0), np.int64)

    actual = str(getattr(value, "dtype", show(value))).removeprefix("torch.")
    if actual != form:
        raise BadInputError(f"input {name!r}: expected a tensor of {form}, got {actual}")
    if is_torch(value):
        from ingot._torch import tensors

        return tensors.to_stored(value)
    if form.startswith("complex"):
        return value[..., None].view(value.real.dtype)
    return value.view(f"int{8 * value.itemsize}")


def from_stored(value: Any, form: str) -> Any:
    if form == "scalar":
        return value.item()
    if is_torch(value):
        from ingot._torch import tensors

        return tensors.from_stored(value, form)
    if form.startswith("complex"):
        return value.copy().view(form)[..., 0]
    return value.view(_numpy_dtype(form))
