"""The weights of all the methods of one model."""

from __future__ import annotations

from typing import Any

import torch

from ingot import _native
from ingot._torch import calls, tensors
from ingot.errors import BadInputError, UnsupportedError


def _identity(tensor: Any) -> Any:
    """None for what has no dense values."""
    if not calls.is_plain(tensor) or tensor.is_quantized or tensor.is_meta:
        return None
    return tensor.data_ptr(), tensor.device, tensor.dtype, tensor.shape, tensor.stride()


class Weights:
    """Gives one tensor one name, and two tensors two: the compiler shares state by name."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._originals: dict[str, torch.Tensor] = {}  # held, so that no address is used again
        self._on_host: dict[str, torch.Tensor] = {}

    def add(self, wanted_name: str, tensor: Any) -> str:
        if (key := _identity(tensor)) is None:
            raise UnsupportedError(
                f"the weight {wanted_name!r} is not a dense tensor with values: "
                f"it is a {type(tensor).__name__} on {getattr(tensor, 'device', 'no device')}"
            )
        if key not in self._names:
            name, copies = wanted_name, 1
            while name in self._originals:
                name, copies = f"{wanted_name}#{copies + 1}", copies + 1
            self._names[key], self._originals[name] = name, tensor
            self._on_host[name] = tensors.to_stored(tensor.detach().cpu())
        return self._names[key]

    def describe(self, names: list[str]) -> dict[str, _native.Tensor]:
        """The descriptions point into memory that this object holds."""
        described = {name: _native.Tensor() for name in names}
        for name, tensor in described.items():
            try:
                tensors.describe(self._on_host[name], tensor)
            except BadInputError as error:
                raise UnsupportedError(f"the weight {name!r}: {error}") from None
        return described

    def describe_others(self, named: dict[str, Any]) -> dict[str, _native.Tensor]:
        """The names that no program reads, so that refitting can tell them from wrong ones.

        A tied weight's other names get its memory. One that is unused gets none.
        """
        described = {}
        for name in [name for name in named if name not in self._originals]:
            if (first_name := self._names.get(_identity(named[name]))) is not None:
                described[name] = self.describe([first_name])[first_name]
            else:
                described[name] = _native.Tensor()
                described[name].describe("bool", [0], [1])
        return described
