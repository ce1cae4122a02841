"""Follows what a call does to the modules that it runs."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import nn

from ingot._capture.memory import storage_of
from ingot._capture.snapshot import Change, Snapshot, is_plain
from ingot.errors import UnsupportedError, warn

_Result = TypeVar("_Result")
_DERIVED = ("_flat_weights", "_flat_weight_refs")  # nn.LSTM's own lists of its parameters


def owner_of(target: Any) -> nn.Module | None:
    """The module that holds the weights of a module, of a method, or of a function's modules."""
    owner = getattr(target, "__self__", target)
    if isinstance(owner, nn.Module):
        return owner
    if not inspect.isfunction(target):
        return None
    try:
        seen = inspect.getclosurevars(target)
    except ValueError:  # a variable that is not set yet
        return None
    holder = nn.Module()
    for name, value in {**seen.globals, **seen.nonlocals}.items():
        if isinstance(value, nn.Module) and not isinstance(value, torch.jit.ScriptModule):
            holder._modules[name] = value
    return holder


def first_tensor(target: Any, floating: bool = False) -> torch.Tensor | None:
    owner = owner_of(target)
    tensors = [*owner.parameters(), *owner.buffers()] if owner is not None else []
    return next((t for t in tensors if t.is_floating_point() or not floating), None)


class Assignments:
    """Turns `self.name = tensor` into a write, which export does only for the root's buffers.

    `stateful` holds the places of the tensors that are to be state although they are not buffers.
    """

    def __init__(self, stateful: set[Any]) -> None:
        self._stateful = stateful
        self.changes: list[Change] = []
        self._written: set[Any] = set()  # the places of the tensors that were changed in place

    @contextlib.contextmanager
    def watching(self, roots: list[Any]) -> Iterator[None]:
        """What is to be a write is undone at the end; the caller restores the rest."""
        before = Snapshot(roots)
        versions = {place: _version(x) for place, x in before.tensors.items()}
        yield
        self._written = {p for p, x in before.tensors.items() if _version(x) != versions[p]}
        self.changes = [each for each in before.changes() if not each.label.endswith(_DERIVED)]
        for change in filter(self._is_write, self.changes):
            change.assign(change.old)

    def _is_write(self, change: Change) -> bool:
        is_state = change.table.role == "_buffers" or change.place in self._stateful
        return is_state and change.keeps_type()

    def commit(self, results: list[Any]) -> list[Any]:
        """Makes the writes. A result or a new value may be a view of an old one, so copy first."""
        writes = [(each.old, each.new.clone()) for each in self.changes if self._is_write(each)]
        if writes:
            results = [x.clone() if isinstance(x, torch.Tensor) else x for x in results]
        for old, new in writes:
            old.copy_(new)
        return results

    def others(self) -> list[Change]:
        """The changes that are not writes, which a compiled call will not make."""
        return [change for change in self.changes if not self._is_write(change)]

    def carried(self, program: torch.export.ExportedProgram) -> set[Any]:
        """The places of other tensors that a call reads and replaces, such as a hidden state."""
        read = set(map(id, program.constants.values()))
        return {each.place for each in self.others() if each.keeps_type() and id(each.old) in read}

    def doubtful(self) -> list[Change]:
        """An attribute that is replaced without being read is a temporary, as in weight_norm."""
        return [
            change
            for change in self.others()
            if not (change.table.role == "attributes" and change.keeps_type())
        ]

    def refuse_ties(self, tensors: dict[Any, torch.Tensor]) -> None:
        """A write in place of an assignment would reach every name of the old tensor's memory."""
        writes = [change for change in self.changes if self._is_write(change)]
        storages = {place: storage_of(x) for place, x in tensors.items()} if writes else {}
        tied = []
        for change in writes:
            storage = storages.get(change.place)
            holders = {place for place, each in storages.items() if each == storage}
            if storage is None or len(holders) == 1:
                continue
            if holders & self._written:
                raise UnsupportedError(_tie_message(change))
            tied.append((change, tensors[change.place]))
        if tied:
            raise _TiedError(tied)


def warn_of_change(label: str) -> None:
    warn(
        f"the model changes {label}, but every compiled call will start from its present value: "
        "only a tensor that is there from the start, is not a parameter, and keeps its shape and "
        "dtype can be state"
    )


def warn_between_methods(methods: list[tuple[str, list[Change], dict[str, Any]]]) -> None:
    """Takes each program's method, harmless changes and constants. Another may read a change."""
    for method, changes, _ in methods:
        others = [constants for name, _, constants in methods if name != method]
        if not others:
            continue
        read = {id(tensor) for constants in others for tensor in constants.values()}
        for change in changes:
            if id(change.old) in read:
                warn(
                    f"{method} replaces {change.label}, but the other methods will keep reading "
                    "its present value: make it a buffer of one shape and dtype"
                )
            elif is_plain(change.old):
                warn_of_change(change.label)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _tie_message(change: Change) -> str:
    return (
        f"the model replaces {change.label}, which starts in the same memory as another of its "
        "tensors: give it a clone() to start from"
    )


class _TiedError(UnsupportedError):
    def __init__(self, tied: list[tuple[Change, torch.Tensor]]) -> None:
        super().__init__(_tie_message(tied[0][0]))
        self.tied = tied


def untying(capture: Callable[[], _Result]) -> _Result:
    """Runs `capture`, with a tensor of its own for each name that the model replaces.

    It starts again at each discovery, as all methods and variants must see the same tensors.
    """
    tried: set[tuple[str, Any, int | None]] = set()
    with contextlib.ExitStack() as undo:
        while True:
            try:
                return capture()
            except _TiedError as error:
                found = {(change.label, change.key, storage_of(x)) for change, x in error.tied}
                if found <= tried:  # as for TorchScript, whose modules are mirrored afresh
                    raise UnsupportedError(str(error)) from None
                tried |= found
                for change, tensor in error.tied:
                    undo.callback(change.assign, tensor)
                    with torch.inference_mode(False):
                        change.assign(tensor.detach().clone())
