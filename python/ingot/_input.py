"""Describes an input by its shapes, in place of an example."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ingot._native import MAX_RANK
from ingot.errors import InvalidArgumentError


class Input:
    """A tensor of one `shape`, or of any from `min_shape` to `max_shape`.

    Kernels are tuned for `opt_shape`. `dtype` defaults to the module's floating-point dtype; where
    it is another floating-point dtype, the compiled model casts its inputs and outputs.
    `shared_dims` names axes, as in `{0: "batch"}`: axes of one name always have one size.
    `format` is the `torch.memory_format` that calls will use.
    """

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        *,
        min_shape: Sequence[int] | None = None,
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
        dtype: Any = None,
        shared_dims: Mapping[int, str] | None = None,
        format: Any = None,
    ) -> None:
        given = [s is not None for s in (shape, min_shape, opt_shape, max_shape)]
        if given == [True, False, False, False]:
            min_shape = opt_shape = max_shape = _sizes("shape", shape)
        elif given != [False, True, True, True]:
            raise InvalidArgumentError(
                "Input takes either shape, or all of min_shape, opt_shape and max_shape"
            )
        self.min_shape = _sizes("min_shape", min_shape)
        self.opt_shape = _sizes("opt_shape", opt_shape)
        self.max_shape = _sizes("max_shape", max_shape)
        self.dtype = dtype
        self.format = format
        self.shared_dims: dict[int, str] = {}
        self._check_order()

        rank = len(self.opt_shape)
        for axis, name in (shared_dims or {}).items():
            if not (isinstance(axis, int) and -rank <= axis < rank and str(name).isidentifier()):
                raise InvalidArgumentError(
                    f"shared_dims maps axes below {rank} to identifiers, got {axis!r}: {name!r}"
                )
            self.shared_dims[axis % rank] = name

    def _check_order(self) -> None:
        shapes = (self.min_shape, self.opt_shape, self.max_shape)
        if len({len(shape) for shape in shapes}) > 1:
            raise InvalidArgumentError(f"the shapes of an Input need one rank, got {self}")
        for axis, (low, best, high) in enumerate(zip(*shapes, strict=True)):
            if not low <= best <= high:
                raise InvalidArgumentError(f"axis {axis} needs min <= opt <= max, got {self}")

    def __repr__(self) -> str:
        shapes = f"{self.opt_shape}"
        if not self.min_shape == self.opt_shape == self.max_shape:
            shapes = f"min_shape={self.min_shape}, opt_shape={shapes}, max_shape={self.max_shape}"
        return f"Input({shapes}{'' if self.dtype is None else f', dtype={self.dtype}'})"


def is_tensor_like(value: Any) -> bool:
    is_array = hasattr(value, "__dlpack__") and not isinstance(value, type)
    return is_array or isinstance(value, Input)


def _sizes(name: str, shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(operator.index(size) for size in shape)
    except TypeError:
        raise InvalidArgumentError(f"{name} is a sequence of integers, got {shape!r}") from None
    if len(sizes) > MAX_RANK or any(size < 0 for size in sizes):
        raise InvalidArgumentError(
            f"{name} takes at most {MAX_RANK} sizes, none negative, got {sizes}"
        )
    return sizes
