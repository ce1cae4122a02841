"""The module that is exported: flat tensors in and out, round whatever the user's code takes."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import torch

from ingot import _structure
from ingot._capture import patches
from ingot._capture.example import Example, Leaf
from ingot._capture.snapshot import restoring
from ingot._capture.state import Assignments, first_tensor, owner_of
from ingot._structure import Structure
from ingot.errors import UnsupportedError

# What the user's module is called inside the one that is exported.
PREFIX = "model"
KEYWORDS = "**kwargs"


class Call:
    """One call of the target. It is apart from `Root` as export restores a module's attributes.

    `rotated` names the mappings among the arguments, or KEYWORDS, to pass in another order.
    """

    def __init__(
        self, target: Any, example: Example, stateful: set[Any], rotated: Collection[str] = ()
    ) -> None:
        self._target, self._example, self._rotated = target, example, rotated
        weight = first_tensor(target, floating=True)
        self._casts = {} if weight is None else _casts(example.leaves, weight.dtype)
        self.owner = owner_of(target)
        # All that outlives a call: the model, and the objects that are constant arguments.
        self.watched = [self.owner, getattr(target, "__self__", target), *example.known.values()]
        self.assignments = Assignments(stateful)
        self.results = Structure(None)
        self.sets_seed = False

    def run(self, root: Root, leaves: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
        with restoring(self.watched):
            return self.run_leaving_changes(root, leaves)

    def _arguments(self, inputs: list[Any]) -> tuple[Any, Any]:
        example = self._example
        rotated = {id(part) for path, part in example.mappings.items() if path in self._rotated}
        args, kwargs = example.structure.unflatten(iter(inputs), example.known, rotated)
        if KEYWORDS in self._rotated:
            kwargs[example.extra_keywords[0]] = kwargs.pop(example.extra_keywords[0])
        return args, kwargs

    def _note_seed(self) -> None:
        self.sets_seed = True

    def run_leaving_changes(self, root: Root, leaves: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
        example, casts = self._example, self._casts
        tensors = [x.to(casts[i]) if i in casts else x for i, x in enumerate(leaves)]
        versions = [x._version for x in tensors]
        pairs = zip(tensors, example.leaves, strict=True)
        args, kwargs = self._arguments([x.size(0) if leaf.is_number else x for x, leaf in pairs])
        given = tensors_in((args, kwargs))
        target = getattr(root, PREFIX) if self.owner is self._target else self._target
        with (
            self.assignments.watching(self.watched),
            patches.around_call(root, target, self._note_seed),
        ):
            returned = target(*args, **kwargs)
        _refuse_rebinding(given, tensors_in((args, kwargs)))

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


def tensors_in(value: Any) -> list[torch.Tensor]:
    leaves: list[Any] = []
    _structure.describe(value, _is_result, leaves, {})
    return [x for x in leaves if torch.is_tensor(x)]


def _refuse_rebinding(before: list[torch.Tensor], after: list[torch.Tensor]) -> None:
    if [*map(id, before)] != [*map(id, after)]:
        raise UnsupportedError(
            "the model adds, removes or replaces tensors in a list, dict or object that it is "
            "passed, which a compiled model cannot do for its caller: write to the tensors in "
            "place, or build the container inside forward and return it"
        )
