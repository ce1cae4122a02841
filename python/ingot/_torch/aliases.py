"""Gives the results of a Dynamo graph the memory sharing that they have in eager PyTorch.

A compiled model returns separate tensors, but the code after a graph break may write to one result
and read an input, or another result, that it was a view of.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx

from ingot._capture.trace import expression_of
from ingot.errors import UnsupportedError


def _storage(value: Any) -> int | None:
    return value.untyped_storage()._cdata if isinstance(value, torch.Tensor) else None


class Aliases:
    def __init__(self, module: fx.GraphModule, inputs: list[Any]) -> None:
        returned = next(node for node in module.graph.nodes if node.op == "output").args[0]
        results = [getattr(node, "meta", {}).get("example_value") for node in returned]
        owners = {_storage(value): index for index, value in enumerate(inputs)}
        storages = list(map(_storage, results))
        self._inputs = inputs
        # For each result that shares memory: its example, and the input that owns the memory.
        self._shared: dict[int, tuple[Any, int | None]] = {
            index: (result, owners.get(storage))
            for index, (result, storage) in enumerate(zip(results, storages, strict=True))
            if storage is not None and (storage in owners or storages.count(storage) > 1)
        }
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
            if not is_known or dtypes.setdefault(_storage(example), first.dtype) != example.dtype:
                raise UnsupportedError("it returns views that cannot be rebuilt")

    def restore(self, args: Sequence[Any], results: Sequence[Any]) -> tuple[Any, ...]:
        restored = list(results)
        sizes = tuple(args[index] for index in self._symbols.values())
        memory: dict[int | None, torch.Tensor] = {}
        for index, (example, owner) in self._shared.items():
            shape, strides, offset, length = self._layout(index, sizes)
            if owner is not None and example is self._inputs[owner]:
                restored[index] = args[owner]
            elif owner is not None:
                start = args[owner].storage_offset() + offset
                restored[index] = args[owner].as_strided(shape, strides, start)
            else:
                if _storage(example) not in memory:
                    memory[_storage(example)] = results[index].new_empty(length)
                restored[index] = memory[_storage(example)].as_strided(shape, strides, offset)
                once = tuple(slice(None if stride else 1) for stride in strides)
                restored[index][once].copy_(results[index][once])
        return tuple(restored)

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
