"""Tells a cache from state, by tracing a second call after the first.

What a call leaves in a module is harmless if the next call computes the same from it as it would
without it, and leaves the same again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ingot._capture.digest import Digest, mark_boundary
from ingot._capture.root import Call, Root
from ingot._capture.snapshot import MISSING, Change, Snapshot, is_plain, restoring
from ingot.errors import UnsupportedError


class TwoCalls(Call):
    def run(self, root: Root, leaves: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
        with restoring(self.watched) as start:
            first = self._run_once(root, leaves, start)
            structure = self.results
            mark_boundary()
            second = self._run_once(root, leaves, start)
            self._has_settled = (
                structure == self.results
                and len(first) == len(second)
                and not any(map(_moves_on, self.assignments.others()))
            )
            return (*first, *second)

    def _run_once(self, root: Root, leaves: tuple[torch.Tensor, ...], start: Snapshot) -> list[Any]:
        """Copies of the results, the inputs and what is left behind, as they are at the end."""
        inputs = tuple(x.clone() for x in leaves)
        results = self.run_leaving_changes(root, inputs)
        left = Snapshot([[change.new for change in start.changes()]]).tensors
        tensors = (*results, *inputs, *left.values())
        return [x.clone() if isinstance(x, torch.Tensor) else x for x in tensors]

    def agree(self, export: Callable[[Call], torch.export.ExportedProgram]) -> bool:
        try:
            program = export(self)
        except UnsupportedError:
            return False
        numbers: dict[Any, int] = {}
        first, second = Digest(program, numbers, "ab"), Digest(program, numbers, "ba")
        count = len(first.results) // 2
        return (
            self._has_settled
            and first.results[:count] == second.results[count:]
            and first.writes[0] == second.writes[1]
        )


def _moves_on(change: Change) -> bool:
    """A count or a growing list may show only after many calls."""
    return (
        change.old is MISSING
        or change.new is MISSING
        or _outline(change.old) != _outline(change.new)
    )


def _outline(value: Any) -> Any:
    """All but the tensors, which the digests compare."""
    if is_plain(value):
        return repr(value)
    if isinstance(value, (tuple, list)):
        return [*map(_outline, value)]
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    return torch.Tensor if isinstance(value, torch.Tensor) else type(value)
