"""The modes that a Dynamo graph switches as it runs: autocast and gradients."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from ingot.errors import UnsupportedError

_regions: contextvars.ContextVar[list[torch.autocast]] = contextvars.ContextVar("regions")


def _enter_region(*settings: Any) -> torch.autocast:
    region = torch.autocast(*settings)
    region.__enter__()
    _regions.get().append(region)
    return region


def _leave_region(region: torch.autocast) -> None:
    _regions.get().remove(region)
    region.__exit__(None, None, None)


# Export only records Dynamo's own functions, and would trace what is between them in the old mode.
_REPLACEMENTS = {"_enter_autocast": _enter_region, "_exit_autocast": _leave_region}


def _name(node: fx.Node) -> str:
    is_torch = str(getattr(node.target, "__module__", "")).partition(".")[0] == "torch"
    return getattr(node.target, "__name__", "") if is_torch else ""


class Modes:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        switches = [node for node in module.graph.nodes if _name(node) == "_set_grad_enabled"]
        self._final_grad_mode = bool(switches[-1].args[0]) if switches else None
        returned = next(node for node in module.graph.nodes if node.op == "output").args[0]
        examples = [getattr(node, "meta", {}).get("example_value") for node in returned]
        self.has_gradient = [getattr(example, "requires_grad", True) for example in examples]

    def trace(self, *args: Any) -> Any:
        """Runs the graph in the form that export needs."""
        with _replaced(self._module), _closing_regions():
            return self._module.forward(*args)

    def apply(self) -> None:
        """Leaves the caller in the mode that the graph would have."""
        if self._final_grad_mode is not None:
            torch.set_grad_enabled(self._final_grad_mode)


@contextlib.contextmanager
def _replaced(module: fx.GraphModule) -> Iterator[None]:
    targets = {
        (part, node): node.target
        for part in module.modules()
        if isinstance(part, fx.GraphModule)
        for node in part.graph.nodes
        if _name(node) in _REPLACEMENTS
    }

    def assign(new: dict[tuple[fx.GraphModule, fx.Node], Any]) -> None:
        for (_, node), target in new.items():
            node.target = target
        for part in {part for part, _ in new}:
            part.recompile()

    assign({(part, node): _REPLACEMENTS[_name(node)] for part, node in targets})
    try:
        yield
    finally:
        assign(targets)


@contextlib.contextmanager
def _closing_regions() -> Iterator[None]:
    """A failed export must not leave autocast on."""
    regions: list[torch.autocast] = []
    token = _regions.set(regions)
    try:
        yield
        if regions:
            raise UnsupportedError("it enters an autocast region that it does not leave")
    finally:
        while regions:
            _leave_region(regions[-1])
        _regions.reset(token)
