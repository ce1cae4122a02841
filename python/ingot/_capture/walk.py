"""Runs an FX graph on stand-ins for its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import fx

Values = dict[fx.Node, Any]


def walk(
    graph: fx.Graph, inputs: Iterable[Any], evaluate: Callable[[fx.Node, Any, Any, Values], Any]
) -> Any:
    """Gives the results. `evaluate` takes a node, its args and kwargs, and the values so far."""
    values: Values = {}
    remaining = iter(inputs)
    for node in graph.nodes:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "output":
            return args[0]
        is_input = node.op == "placeholder"
        values[node] = next(remaining) if is_input else evaluate(node, args, kwargs, values)
