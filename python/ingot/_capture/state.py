"""Follows what a call does to the modules that it runs."""

from __future__ import annotations

import contextlib
import inspect
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ingot.errors import warn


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


@dataclass
class _Change:
    module: nn.Module
    name: str
    old: Any
    new: Any
    is_buffer: bool

    def keeps_type(self) -> bool:
        """Sizes are compared as text, which adds no guard."""
        if not (isinstance(self.old, torch.Tensor) and isinstance(self.new, torch.Tensor)):
            return False
        return self.old.dtype == self.new.dtype and str(self.old.shape) == str(self.new.shape)


class Assignments:
    """Turns `self.name = tensor` into a write, which export does only for the root's buffers.

    `stateful` holds the ids of the tensors that are to be state although they are not buffers.
    """

    def __init__(self, stateful: set[int]) -> None:
        self._stateful = stateful
        self._changes: list[_Change] = []

    @contextlib.contextmanager
    def watching(self, root: nn.Module) -> Iterator[None]:
        thread = threading.get_ident()
        buffers: dict[tuple[nn.Module, str], Any] = {}

        def note(module: nn.Module, name: str, _value: Any) -> None:
            if threading.get_ident() == thread and name in module._buffers:
                buffers.setdefault((module, name), module._buffers[name])

        attributes = [(module, dict(vars(module))) for module in root.modules()]
        hook = nn.modules.module.register_module_buffer_registration_hook(note)
        try:
            yield
        finally:
            hook.remove()
            for (module, name), old in buffers.items():
                new, module._buffers[name] = module._buffers[name], old
                self._note(_Change(module, name, old, new, is_buffer=True))
            for module, before in attributes:
                for name in before.keys() & vars(module).keys():
                    self._note(_Change(module, name, before[name], vars(module)[name], False))
                # PyTorch 2.9 restores only the root, and would leave fake tensors in the rest.
                vars(module).clear()
                vars(module).update(before)

    def _note(self, change: _Change) -> None:
        if change.new is change.old or change.name == "_flat_weights":  # nn.LSTM's own list
            return
        if isinstance(change.old, (int, float)):
            is_change = repr(change.new) != repr(change.old)
        else:
            is_change = any(isinstance(x, torch.Tensor) for x in tree_leaves(change.new))
        if is_change:
            self._changes.append(change)

    def _is_write(self, change: _Change) -> bool:
        return change.keeps_type() and (change.is_buffer or id(change.old) in self._stateful)

    def commit(self, results: list[Any]) -> list[Any]:
        """Makes the writes. A result or a new value may be a view of an old one, so copy first."""
        writes = [(each.old, each.new.clone()) for each in self._changes if self._is_write(each)]
        if writes:
            results = [x.clone() if isinstance(x, torch.Tensor) else x for x in results]
        for old, new in writes:
            old.copy_(new)
        return results

    def carried_attributes(self, program: torch.export.ExportedProgram) -> set[int]:
        """The plain attributes that a call reads and then replaces, such as a hidden state."""
        read = set(map(id, program.constants.values()))
        return {id(each.old) for each in self._changes if each.keeps_type()} & read

    def warn_of_the_rest(self, program: torch.export.ExportedProgram) -> None:
        """A tensor that is replaced without being read is only a temporary, as in weight_norm."""
        read = set(map(id, program.constants.values()))
        for change in self._changes:
            is_temporary = isinstance(change.old, torch.Tensor) and id(change.old) not in read
            if not self._is_write(change) and (change.is_buffer or not is_temporary):
                warn(
                    f"the model changes {type(change.module).__name__}.{change.name}, but every "
                    "compiled call will start from its present value: only a tensor that keeps "
                    "its shape and dtype can be state"
                )
