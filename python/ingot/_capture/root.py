"""The module that is exported: flat tensors in and out, round whatever the user's code takes."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from ingot import _structure
from ingot._capture import patches
from ingot._capture.example import Example, Leaf
from ingot._capture.state import Assignments, first_tensor, owner_of
from ingot._structure import Structure
from ingot.errors import UnsupportedError

# What the user's module is called inside the one that is exported.
PREFIX = "model"


class Call:
    """One call of the target. It is apart from `Root` as export restores a module's attributes."""

    def __init__(self, target: Any, example: Example, stateful: set[int]) -> None:
        self._target, self._example = target, example
        weight = first_tensor(target, floating=True)
        self._casts = {} if weight is None else _casts(example.leaves, weight.dtype)
        self.owner = owner_of(target)
        self.assignments = Assignments(stateful)
        self.results = Structure(None)

    def run(self, root: Root, leaves: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
        example, casts = self._example, self._casts
        tensors = [x.to(casts[i]) if i in casts else x for i, x in enumerate(leaves)]
        versions = [x._version for x in tensors]
        pairs = zip(tensors, example.leaves, strict=True)
        inputs = [x.size(0) if leaf.is_number else x for x, leaf in pairs]
        args, kwargs = example.structure.unflatten(iter(inputs), example.known)
        target = getattr(root, PREFIX) if self.owner is self._target else self._target
        with self.assignments.watching(root), patches.around_call(root, target):
            returned = target(*args, **kwargs)
        _refuse_rebinding((args, kwargs), inputs)

        self.results, results = _flatten_results(returned, example)
        results = self.assignments.commit(results)
        for index in casts:
            if tensors[index]._version != versions[index]:
                leaves[index].copy_(tensors[index])
        if casts:
            index, inner = next(iter(casts.items()))
            outer = leaves[index].dtype
            results = [x.to(outer) if getattr(x, "dtype", None) == inner else x for x in results]
        return tuple(results)


class Root(torch.nn.Module):
    def __init__(self, call: Call) -> None:
        super().__init__()
        if call.owner is not None:
            self.add_module(PREFIX, call.owner)
        self._run = call.run

    def forward(self, *leaves: torch.Tensor) -> tuple[Any, ...]:
        return self._run(self, leaves)


def _casts(leaves: list[Leaf], own: torch.dtype) -> dict[int, torch.dtype]:
    """The Inputs that declare another floating-point dtype than the module computes in."""
    if own != torch.float32 and any(leaf.dtype == own for leaf in leaves):
        return {}  # a half model that also takes, say, FP32 time steps
    return {
        index: own
        for index, leaf in enumerate(leaves)
        if leaf.is_declared and leaf.dtype.is_floating_point and leaf.dtype != own
    }


def _is_result(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool))


def _flatten_results(returned: Any, example: Example) -> tuple[Structure, list[Any]]:
    """A size is returned as a tensor, also by an export in which it happens to be constant."""
    integers = itertools.count()

    def is_leaf(value: Any) -> bool:
        if type(value) not in (int, torch.SymInt):
            return _is_result(value)
        position = next(integers)
        if isinstance(value, torch.SymInt):
            example.size_results.add(position)
        return position in example.size_results

    results: list[Any] = []
    structure = _structure.describe(returned, is_leaf, results, example.known)
    for index, result in enumerate(results):
        if type(result) in (int, torch.SymInt):
            results[index] = torch.scalar_tensor(result, dtype=torch.int64)
    return structure, results


def _refuse_rebinding(arguments: Any, inputs: list[Any]) -> None:
    after: list[Any] = []
    _structure.describe(arguments, _is_result, after, {})
    if [id(x) for x in after if torch.is_tensor(x)] != [
        id(x) for x in inputs if torch.is_tensor(x)
    ]:
        raise UnsupportedError(
            "the model adds, removes or replaces tensors in a list, dict or object that it is "
            "passed, which a compiled model cannot do for its caller: write to the tensors in "
            "place, or build the container inside forward and return it"
        )
