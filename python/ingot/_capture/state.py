"""Follows what a call does to the modules that it runs."""

from __future__ import annotations

import inspect
import threading
from typing import Any

import torch
from torch import nn

from ingot.errors import warn

_FROZEN = "which is not state: every compiled call starts from its present value"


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


class Assignments:
    """Turns `self.buffer = value` into a write. Export does that only for the outermost module."""

    def __init__(self, root: nn.Module) -> None:
        self._root = root
        self._thread = threading.get_ident()
        self._replaced: dict[tuple[nn.Module, str], Any] = {}
        self._writes: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __enter__(self) -> Assignments:
        self._numbers = self._find_numbers()
        self._hook = nn.modules.module.register_module_buffer_registration_hook(self._note)
        return self

    def _note(self, module: nn.Module, name: str, _value: Any) -> None:
        if threading.get_ident() == self._thread and name in module._buffers:
            self._replaced.setdefault((module, name), module._buffers[name])

    def _find_numbers(self) -> dict[tuple[nn.Module, str], str]:
        return {
            (module, name): repr(value)
            for module in self._root.modules()
            for name, value in vars(module).items()
            if isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
        }

    def __exit__(self, failure: Any, *_: Any) -> None:
        self._hook.remove()
        changed = [
            key for key, now in self._find_numbers().items() if self._numbers.get(key, now) != now
        ]
        for (module, name), old in self._replaced.items():
            new, module._buffers[name] = module._buffers[name], old
            if new is old:
                continue
            if new is None or old is None or _type_of(new) != _type_of(old):
                changed.append((module, name))
            else:
                self._writes.append((old, new))
        for module, name in changed if failure is None else ():
            warn(
                f"the model changes {type(module).__name__}.{name}, {_FROZEN}. "
                "State is a buffer that keeps its shape and dtype"
            )

    def commit(self, results: list[Any]) -> list[Any]:
        """Makes the writes. A result or a new value may be a view of an old one, so copy first."""
        if not self._writes:
            return results
        results = [x.clone() if isinstance(x, torch.Tensor) else x for x in results]
        for old, new in [(old, new.clone()) for old, new in self._writes]:
            old.copy_(new)
        return results


def _type_of(tensor: torch.Tensor) -> tuple[torch.dtype, str]:
    return tensor.dtype, str(tuple(tensor.shape))  # comparing sizes would add a guard
