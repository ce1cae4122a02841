"""Decides whether two exports of a model compute the same thing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from ingot._capture.memory import visible_copies
from ingot._capture.trace import expression_of

aten = torch.ops.aten

# Export records these only where they do something, which depends on the sizes.
_MAYBE_IDENTITY = (
    aten.alias.default,
    aten.contiguous.default,
    aten.detach.default,
    aten.expand.default,
    aten.reshape.default,
    aten.slice.Tensor,
    aten.to.device,
    aten.to.dtype,
    aten.to.dtype_layout,
    aten.view.default,
)
_CHECKS = (
    aten._assert_scalar.default,
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range_for_size.default,
)
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def fingerprint(program: torch.export.ExportedProgram, evaluate: Callable[[Any], Any]) -> list[Any]:
    """Equal for programs that do the same at the sizes that `evaluate` puts in an expression."""
    weights = program.state_dict | program.constants
    sources = {
        spec.arg.name: _weight_identity(weights[spec.target]) if spec.target in weights else None
        for spec in program.graph_signature.input_specs
    }
    return _Summary(evaluate, visible_copies(program.graph_module)).of(
        program.graph_module, sources
    )


def _weight_identity(tensor: Any) -> Any:
    """A constant that the model makes is a new tensor in each export."""
    if isinstance(tensor, torch.nn.Parameter) or not isinstance(tensor, torch.Tensor):
        return id(tensor)
    return _Contents(tensor)


class _Contents:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Contents):
            return False
        a, b = self._tensor, other._tensor
        return a is b or (a.dtype == b.dtype and a.device == b.device and torch.equal(a, b))


class _Summary:
    def __init__(self, evaluate: Callable[[Any], Any], copies: set[fx.Node]) -> None:
        self._evaluate, self._copies = evaluate, copies
        self._values: dict[fx.Node, Any] = {}

    def of(self, module: fx.GraphModule, sources: dict[str, Any]) -> list[Any]:
        steps: list[Any] = []
        inputs = 0
        for node in module.graph.nodes:
            value = node.meta.get("val")
            if node.op == "get_attr":
                self._values[node] = self.of(getattr(module, node.target), {})
            elif isinstance(value, (*_SYMBOLIC, int, float)) and not _reads_data(node):
                self._values[node] = self._summarise(value)
            elif node.op == "placeholder":
                source = sources.get(node.name)
                inputs += source is None
                self._values[node] = ("input", source or inputs, self._summarise(value))
            elif self._is_identity(node):
                self._values[node] = self._values[node.args[0]]
            elif node.target not in _CHECKS:
                arguments = self._summarise((node.args, sorted(node.kwargs.items())))
                self._values[node] = ("step", len(steps))
                steps.append((node.target, arguments, self._summarise(value), node in self._copies))
        return steps

    def _is_identity(self, node: Any) -> bool:
        if node.target not in _MAYBE_IDENTITY or node in self._copies:
            return False
        return bool(self._summarise(node.meta["val"]) == self._summarise(node.args[0].meta["val"]))

    def _summarise(self, value: Any) -> Any:
        if isinstance(value, fx.Node):
            return self._values[value]
        if isinstance(value, torch.Tensor):
            return value.dtype, self._summarise(tuple(value.shape))
        if isinstance(value, (tuple, list)):
            return [self._summarise(item) for item in value]
        if isinstance(value, _SYMBOLIC):
            kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)]
            found = [repr(kind(each)) for each in self._evaluate(expression_of(value))]
            return found[0] if len(set(found)) == 1 else tuple(found)
        return repr(value)


def _reads_data(node: fx.Node) -> bool:
    return node.target in (aten.item.default, aten._local_scalar_dense.default)
