"""Calls with PyTorch's tensors."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ingot import _arrays, _native
from ingot._signature import Method
from ingot._torch import tensors
from ingot.errors import BadInputError, UnsupportedError

if TYPE_CHECKING:
    from ingot._session import Call, NativeSession

_is_jit_tracing = torch._C._is_tracing
_raw_stream: Callable[[int], int] = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda index: torch.cuda.current_stream(index).cuda_stream,
)
_NOT_TRACEABLE = (
    "a compiled model cannot be traced or exported again: compile the module that holds the "
    "original, or use torch.compile, which calls the compiled model as it is"
)


def is_plain(leaf: Any) -> bool:
    """Whether `leaf` is a tensor whose memory holds its values."""
    return (
        isinstance(leaf, torch.Tensor)
        and type(leaf).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and leaf.layout is torch.strided
        and not (leaf.is_nested or leaf.is_neg())
        and not torch._C._functorch.is_functorch_wrapped_tensor(leaf)
    )


def run_unusual(session: NativeSession, method: Method, leaves: Sequence[Any]) -> list[Any]:
    """Runs a call that mixes libraries or has lazily negated tensors, and refuses what is left."""
    plain = []
    for leaf, info in zip(leaves, method.inputs, strict=True):
        if isinstance(leaf, torch._subclasses.FakeTensor):
            raise UnsupportedError(_NOT_TRACEABLE)
        if _arrays.is_numpy(leaf):
            leaf = torch.as_tensor(leaf if info.is_mutated else leaf.copy())
        elif not isinstance(leaf, torch.Tensor):
            leaf = torch.utils.dlpack.from_dlpack(leaf)
        elif leaf.is_neg() and not info.is_mutated:
            leaf = leaf.resolve_neg()
        if not is_plain(leaf):
            raise BadInputError(
                f"input {info.name!r}: expected a dense tensor that holds its own values, "
                f"got a {type(leaf).__name__} with layout {leaf.layout}"
            )
        plain.append(leaf)
    return prepare(session, method, plain)(plain)


def prepare(session: NativeSession, method: Method, examples: Sequence[torch.Tensor]) -> Call:
    """A function that runs the method on tensors that are laid out as `examples` are."""
    if _is_jit_tracing():
        raise UnsupportedError(_NOT_TRACEABLE)
    inputs = (_native.Tensor * len(examples))()
    for example, info, tensor in zip(examples, method.inputs, inputs, strict=True):
        try:
            tensors.describe(example, tensor)
        except BadInputError as error:
            raise BadInputError(f"input {info.name!r} ({info.dtype}): {error}") from None
    outputs = session.output_layouts(method, inputs)
    run = session.runner(method, inputs, outputs)

    input_slots = list(inputs)
    output_slots = [(tensor, _allocator(tensor, session.device)) for tensor in outputs]
    late = [index for index, (_, allocate) in enumerate(output_slots) if allocate is None]
    gpu = session.device.index if session.device.kind == _native.CUDA else None
    stream = ctypes.c_void_p()

    def call(leaves: Sequence[torch.Tensor]) -> list[Any]:
        if _is_jit_tracing():
            raise UnsupportedError(_NOT_TRACEABLE)
        for index, slot in enumerate(input_slots):
            slot.data = leaves[index].data_ptr()
        results: list[Any] = []
        for slot, allocate in output_slots:
            result = allocate() if allocate else None
            slot.data = None if result is None else result.data_ptr()
            results.append(result)
        if gpu is not None:
            stream.value = _raw_stream(gpu)
        run(stream)
        for index in late:
            results[index] = tensors.view(outputs[index]).clone()
        for index in method.mutated:
            torch.autograd.graph.increment_version(leaves[index])
        return results

    return call


def _allocator(layout: _native.Tensor, device: _native.Device) -> Callable[[], torch.Tensor] | None:
    """None for a result whose shape depends on the data."""
    shape, strides = layout.layout()
    if -1 in shape:
        return None
    # Passing no dtype or device saves a third of the time.
    like = torch.empty(0, dtype=tensors.DTYPES[layout.dtype], device=str(device))
    return functools.partial(like.new_empty_strided, shape, strides)
