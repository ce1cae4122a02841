"""Translates between PyTorch's tensors and the C interface's."""

from __future__ import annotations

import torch

from ingot import _dlpack, _native
from ingot.errors import BadInputError

DTYPES: tuple[torch.dtype, ...] = tuple(getattr(torch, name) for name in _native.DTYPES)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def describe(tensor: torch.Tensor, into: _native.Tensor) -> None:
    if tensor.device.type not in ("cpu", "cuda"):
        raise BadInputError(f"expected a tensor on the CPU or a CUDA GPU, got {tensor.device}")
    into.describe(_native.dtype_name(tensor.dtype), tensor.shape, tensor.stride())
    into.data = tensor.data_ptr()
    into.device = _native.Device(tensor.is_cuda, tensor.device.index if tensor.is_cuda else 0)


def view(tensor: _native.Tensor) -> torch.Tensor:
    """Views memory that the library owns."""
    shape, _ = tensor.layout()
    if 0 in shape:
        return torch.empty(shape, dtype=DTYPES[tensor.dtype], device=str(tensor.device))
    return torch.utils.dlpack.from_dlpack(_dlpack.lend(tensor))


def to_stored(tensor: torch.Tensor) -> torch.Tensor:
    """Complex numbers are stored as pairs, and other foreign dtypes as integers of their width."""
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    return tensor if tensor.dtype in DTYPES else tensor.view(_INTEGERS[tensor.element_size()])


def from_stored(tensor: torch.Tensor, dtype: str) -> torch.Tensor:
    if dtype.startswith("complex"):
        return torch.view_as_complex(tensor.clone(memory_format=torch.contiguous_format))
    return tensor.view(getattr(torch, dtype))
