"""An exported graph, with all that its JSON needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ingot import _structure
from ingot._capture.example import Example
from ingot._capture.root import PREFIX
from ingot._capture.sizes import Samples, at_least_zero
from ingot._capture.snapshot import Change
from ingot._capture.variants import Variant
from ingot._native import UNBOUNDED
from ingot._structure import Known

_EXHAUSTIVE_LIMIT = 1 << 20


@dataclass
class Program:
    exported: torch.export.ExportedProgram
    in_spec: str
    out_spec: str
    arg_names: list[str]
    ranges: dict[str, tuple[int | None, int | None]]
    hints: dict[str, Any] = field(default_factory=dict)
    input_names: list[str] = field(default_factory=list)  # empty: as the graph has them
    symbols: dict[sympy.Symbol, sympy.Expr] = field(default_factory=dict)  # to write differently
    prefix: str = ""  # to take off the paths of modules and weights
    expansions: dict[fx.Node, fx.GraphModule] = field(default_factory=dict)
    dropped: list[Change] = field(default_factory=list)  # as a Trace has them


def from_exported(exported: torch.export.ExportedProgram, known: Known) -> Program:
    def spec(tree: Any) -> str:
        marker = object()
        value = tree.unflatten([marker] * tree.num_leaves)
        return _structure.describe(value, lambda leaf: leaf is marker, [], known).dumps()

    def stored_spec(tree: Any) -> str:
        try:
            return spec(tree)
        except Exception:  # a registered class that checks its fields
            return str(torch.utils._pytree.treespec_dumps(tree))

    signature = exported.module_call_graph[0].signature
    return Program(
        exported,
        stored_spec(exported.call_spec.in_spec),
        stored_spec(exported.call_spec.out_spec),
        list(getattr(signature, "forward_arg_names", None) or ()),
        {str(size): _bounds(found) for size, found in exported.range_constraints.items()},
    )


def from_variant(example: Example, variant: Variant) -> Program:
    exported = variant.trace.program
    variables = {s: v for s, v in example.variables.items() if s not in variant.fixed}
    ranges = {s: [v.low, UNBOUNDED if v.high is None else v.high] for s, v in variables.items()}
    constants = {symbol: sympy.Integer(value) for symbol, value in variant.fixed.items()}
    guards = {guard.xreplace(constants): place for guard, place in variant.guards.items()}
    for guard in guards:
        _narrow(ranges, guard)

    best = {s: min(max(example.variables[s].best, low), high) for s, (low, high) in ranges.items()}
    if best and not Samples.at(best).satisfy(guards)[0]:
        best = {symbol: variant.trace.point[symbol] for symbol in best}
    labels = {symbol: sympy.Symbol(variable.label) for symbol, variable in variables.items()}
    hints = {
        "hints": {symbol.name: value for symbol, value in best.items()},
        "guards": [
            {"at_least_zero": sympy.srepr(at_least_zero(guard)), "message": _message(guard, labels)}
            for guard in guards
            if not _always_holds(guard, ranges)
        ],
    }

    bounds = {
        str(size): _bounds(found)
        for size, found in exported.range_constraints.items()
        if size.is_Symbol and size.name.startswith("u")
    }
    for symbol, (low, high) in ranges.items():
        bounds[symbol.name] = (low, None if high == UNBOUNDED else high)
    return Program(
        exported,
        example.structure.dumps(),
        variant.trace.results.dumps(),
        example.arg_names,
        bounds,
        hints,
        [leaf.name for leaf in example.leaves],
        variant.symbols,
        PREFIX,
        dropped=variant.trace.dropped,
    )


def _message(guard: Any, labels: dict[sympy.Symbol, sympy.Symbol]) -> str:
    text = str(guard)
    if isinstance(guard, sympy.core.relational.Relational):
        text = f"{guard.lhs} {guard.rel_op} {guard.rhs}"
    for symbol in sorted(labels, key=lambda symbol: -len(symbol.name)):
        text = text.replace(symbol.name, labels[symbol].name)
    return text


def _bounds(found: Any) -> tuple[int | None, int | None]:
    low, high = (
        int(end) if end.is_Integer and abs(int(end)) < UNBOUNDED - 1 else None
        for end in (found.lower, found.upper)
    )
    return low, high


def _values(guard: Any, ranges: dict[sympy.Symbol, list[int]]) -> Any:
    """A guard on one size, evaluated from the start of that size's range; None for any other."""
    if len(guard.free_symbols) != 1:
        return None
    (symbol,) = guard.free_symbols
    low, high = ranges[symbol]
    rows = torch.arange(low, min(high, low + _EXHAUSTIVE_LIMIT) + 1).numpy()
    return Samples([symbol], rows[:, None])(guard)


def _narrow(ranges: dict[sympy.Symbol, list[int]], guard: Any) -> None:
    """A range gives a clearer error than a guard, and lets the compiler do more."""
    holds = _values(guard, ranges)
    if holds is None or not holds.any():
        return
    (symbol,) = guard.free_symbols
    low, high = ranges[symbol]
    first, last = int(holds.argmax()), len(holds) - 1 - int(holds[::-1].argmax())
    is_whole = len(holds) == high - low + 1
    ranges[symbol] = [low + first, low + last if is_whole or last < len(holds) // 2 else high]


def _always_holds(guard: Any, ranges: dict[sympy.Symbol, list[int]]) -> bool:
    if not guard.free_symbols:
        return bool(guard)
    spans = [ranges[symbol] for symbol in guard.free_symbols]
    if len(spans) == 1 and spans[0][1] - spans[0][0] <= _EXHAUSTIVE_LIMIT:
        return bool(_values(guard, ranges).all())
    try:
        known = {symbol: ValueRanges(*ranges[symbol]) for symbol in guard.free_symbols}
        return bound_sympy(guard, known).lower is sympy.true
    except Exception:  # the analysis does not know every function; the runtime will check
        return False
