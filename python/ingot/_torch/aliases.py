"""Gives the results of a Dynamo graph the strides and memory sharing of eager PyTorch.

A compiled model returns separate tensors, but the code after a graph break may write to one result
and read an input, or another result, that it was a view of. Strides decide whether that code's
`view` works, and whether its `contiguous` copies.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx

from ingot._capture.memory import storage_of
from ingot._capture.trace import expression_of
from ingot.errors import UnsupportedError


def _copy(result: torch.Tensor, into: torch.Tensor) -> torch.Tensor:
    once = tuple(slice(None if stride else 1) for stride in into.stride())
    into[once].copy_(result[once])
    return into


def _with_strides(result: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    axes = zip(result.shape, result.stride(), strides, strict=True)
    if all(size == 1 or actual == wanted for size, actual, wanted in axes):
        return result.as_strided(result.shape, strides)
    return _copy(result, result.new_empty_strided(result.shape, strides))


class Aliases:
    def __init__(self, module: fx.GraphModule, inputs: list[Any]) -> None:
        returned = next(node for node in module.graph.nodes if node.op == "output").args[0]
        results = [getattr(node, "meta", {}).get("example_value") for node in returned]
        owners = {storage_of(value): index for index, value in enumerate(inputs)}
        storages = list(map(storage_of, results))
        self._inputs = inputs
        # For each result that shares memory: its example, and the input that owns the memory.
        self._shared: dict[int, tuple[Any, int | None]] = {
            index: (result, owners.get(storage))
            for index, (result, storage) in enumerate(zip(results, storages, strict=True))
            if storage is not None and (storage in owners or storages.count(storage) > 1)
        }
        self._separate: dict[int, Any] = {
            index: result
            for index, result in enumerate(results)
            if storages[index] is not None and index not in self._shared
        }
        self._strides = functools.lru_cache(1024)(self._find_strides)
        self._layout = functools.lru_cache(256)(self._find_layout)
        self._symbols = {
            expression_of(size): index
            for index, size in enumerate(inputs)
            if isinstance(size, torch.SymInt)
        }

    def check(self) -> None:
        dtypes: dict[int | None, torch.dtype] = {}
        for example, owner in self._shared.values():
            first = example if owner is None else self._inputs[owner]
            sizes = (*example.shape, *example.stride(), example.storage_offset())
            is_known = all(expression_of(n).free_symbols <= set(self._symbols) for n in sizes)
            if not is_known or dtypes.setdefault(storage_of(example), first.dtype) != example.dtype:
                raise UnsupportedError("it returns views that cannot be rebuilt")
        for example in self._separate.values():
            known = dict.fromkeys((*self._symbols, *map(expression_of, example.shape)), sympy.S.One)
            if any(expression_of(n).xreplace(known).free_symbols for n in example.stride()):
                raise UnsupportedError("it returns a tensor whose strides cannot be rebuilt")

    def restore(self, args: Sequence[Any], results: Sequence[Any]) -> tuple[Any, ...]:
        restored = list(results)
        sizes = tuple(args[index] for index in self._symbols.values())
        for index in self._separate:
            strides = self._strides(index, sizes, results[index].shape)
            if results[index].stride() != strides:
                restored[index] = _with_strides(results[index], strides)
        memory: dict[int | None, torch.Tensor] = {}
        for index, (example, owner) in self._shared.items():
            shape, strides, offset, length = self._layout(index, sizes)
            if owner is not None and example is self._inputs[owner]:
                restored[index] = args[owner]
            elif owner is not None:
                start = args[owner].storage_offset() + offset
                restored[index] = args[owner].as_strided(shape, strides, start)
            else:
                if storage_of(example) not in memory:
                    memory[storage_of(example)] = results[index].new_empty(length)
                view = memory[storage_of(example)].as_strided(shape, strides, offset)
                restored[index] = _copy(results[index], view)
        return tuple(restored)

    def _find_strides(
        self, index: int, sizes: tuple[int, ...], shape: torch.Size
    ) -> tuple[int, ...]:
        """The result's own shape gives the sizes that depend on data."""
        example = self._separate[index]
        pairs = zip(
            (*self._symbols, *map(expression_of, example.shape)), (*sizes, *shape), strict=True
        )
        values = {size: sympy.Integer(value) for size, value in pairs if size.free_symbols}
        return tuple(int(expression_of(stride).xreplace(values)) for stride in example.stride())

    def _find_layout(self, index: int, sizes: tuple[int, ...]) -> tuple[Any, Any, int, int]:
        """Shape, strides, offset from the owner's start, and the length of the shared memory."""
        values = dict(zip(self._symbols, map(sympy.Integer, sizes), strict=True))

        def evaluate(size: Any) -> int:
            return int(expression_of(size).xreplace(values))

        example, owner = self._shared[index]
        start = 0 if owner is None else evaluate(self._inputs[owner].storage_offset())
        return (
            [*map(evaluate, example.shape)],
            [*map(evaluate, example.stride())],
            evaluate(example.storage_offset()) - start,
            evaluate(example.untyped_storage().nbytes()) // example.element_size(),
        )
