"""Covers a range of sizes with as few exported programs as will do.

An export holds only where the tests that Python made on sizes come out the same, and it assumes
without saying so that no dynamic size is 0 or 1. So the model is exported again at a size where
such a guard fails. If that gives the same computation, the guard did not matter and is dropped;
if not, it becomes another variant. A guard that was never tested stays, and the runtime checks it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy

from ingot._capture.compare import fingerprint
from ingot._capture.example import Example
from ingot._capture.sizes import Point, Samples
from ingot._capture.trace import Trace
from ingot._native import UNBOUNDED
from ingot.errors import CaptureError, UnsupportedError, warn

_VARIANT_LIMIT = 12
_TRACE_LIMIT = 64
_COMPARED_POINTS = 12


@dataclass
class Variant:
    trace: Trace
    symbols: dict[sympy.Symbol, sympy.Expr]  # the export's, in terms of the example's
    fixed: Point  # the variables that are constants here
    guards: dict[sympy.Basic, str]  # each with the place that made it
    harmless: set[sympy.Basic] = field(default_factory=set)


def cover(example: Example, trace: Callable[[Point], Trace]) -> list[Variant]:
    """No two of the variants hold for the same sizes."""
    if not example.variables:
        return [Variant(trace({}), {}, {}, {})]
    first = _first_trace(example, trace)
    _adopt_relations(example, first)
    variants = [_translate(example, first)]
    if example.variables:
        _Search(example, trace, variants).run()
    return variants


def _first_trace(example: Example, trace: Callable[[Point], Trace]) -> Trace:
    """At the optimum, except that export would fix a size of 0 or 1."""
    attempts = _first_points(example)
    for point in attempts[:-1]:
        try:
            return trace(point)
        except CaptureError:
            continue
    return trace(attempts[-1])


def _first_points(example: Example) -> list[Point]:
    """Other sizes may have to grow with a small one, as a sum or as a product."""
    variables, best = example.variables, example.best()
    small = {s for s, v in variables.items() if v.best < 2 and (v.high is None or v.high >= 2)}
    if not small:
        return [best]
    places = [pair for leaf in example.leaves for pair in enumerate(leaf.sizes)]
    axes = {axis for axis, size in places if size in small}
    alike = {size for axis, size in places if axis in axes and size in variables}
    points = [
        best
        | {
            s: min(max(best[s] * scale + offset, 2), variables[s].high or UNBOUNDED)
            for s in group | small
        }
        for group in (small, alike, set(variables))
        for scale, offset in ((1, 1), (2, 0))
    ]
    points += [{symbol: v.high or max(v.best, 2) for symbol, v in variables.items()}, best]
    return [point for index, point in enumerate(points) if point not in points[:index]]


def _adopt_relations(example: Example, trace: Trace) -> None:
    """Sizes that the model needs to be equal, or to follow from others, become one variable."""
    symbols = _symbols(example, trace)
    tied: dict[sympy.Symbol, sympy.Expr] = {}
    for declared, found in _sizes(example, trace):
        if declared not in example.variables or declared in symbols.values():
            continue
        if not found.is_Integer or example.variables[declared].optional:
            tied[declared] = found.xreplace(symbols)
    for symbol, size in tied.items():
        dropped = example.variables.pop(symbol)
        if size in example.variables:
            kept = example.variables[size]
            highs = [high for high in (kept.high, dropped.high) if high is not None]
            low, high = max(kept.low, dropped.low), min(highs, default=None)
            best = min(max(kept.best, low), high or trace.point[size])
            example.variables[size] = dataclasses.replace(kept, low=low, best=best, high=high)
    for leaf in example.leaves:
        leaf.sizes = [sympy.sympify(size.xreplace(tied)) for size in leaf.sizes]
    trace.point = {symbol: trace.point[symbol] for symbol in example.variables}


def _sizes(example: Example, trace: Trace) -> list[tuple[Any, Any]]:
    """Each axis of each input: as it was declared, and as the export has it."""
    shapes = zip(example.leaves, trace.shapes, strict=True)
    return [pair for leaf, shape in shapes for pair in zip(leaf.sizes, shape, strict=True)]


def _symbols(example: Example, trace: Trace) -> dict[sympy.Symbol, sympy.Expr]:
    symbols: dict[sympy.Symbol, sympy.Expr] = {}
    for declared, found in _sizes(example, trace):
        if found.is_Symbol:
            symbols.setdefault(found, declared)
    # The export can also invent a symbol, as when it finds that a size is 4 * s.
    for declared, found in _sizes(example, trace):
        if len(unknown := list(found.free_symbols - set(symbols))) == 1:
            offset, scale = found.subs(unknown[0], 0), found.coeff(unknown[0])
            symbols[unknown[0]] = _floor_div(declared - offset.xreplace(symbols), scale)
    return symbols


def _floor_div(a: Any, b: Any) -> sympy.Expr:
    from torch.utils._sympy.functions import FloorDiv

    return FloorDiv(a, b)


def _translate(example: Example, trace: Trace) -> Variant:
    symbols = _symbols(example, trace)
    guards: dict[Any, str] = {}
    fixed: Point = {}
    for declared, found in _sizes(example, trace):
        if found.is_Integer:
            fixed |= {symbol: trace.point[symbol] for symbol in declared.free_symbols}
        else:
            guards |= {sympy.Ne(declared, 1): "", sympy.Ne(declared, 0): ""}
            guards[sympy.Eq(declared, found.xreplace(symbols))] = ""
    for guard, place in trace.guards.items():
        if guard.free_symbols <= set(symbols):
            guards[guard.xreplace(symbols)] = place
    constants = {symbol: sympy.Integer(value) for symbol, value in fixed.items()}
    guards = {sympy.sympify(guard).xreplace(constants): place for guard, place in guards.items()}
    guards.pop(sympy.true, None)
    for symbol, value in fixed.items():
        guards[sympy.Eq(symbol, value)] = ""
    symbols = {old: sympy.sympify(new.xreplace(constants)) for old, new in symbols.items()}
    return Variant(trace, symbols, fixed, guards)


class _Search:
    def __init__(
        self, example: Example, trace: Callable[[Point], Trace], variants: list[Variant]
    ) -> None:
        self._example, self._trace, self._variants = example, trace, variants
        self._centres = [variants[0].trace.point]
        self._invalid: list[sympy.Basic] = []  # where the model is taken to fail
        self._failure: CaptureError | None = None

    def run(self) -> None:
        variables = self._example.variables
        ends = [
            {symbol: variable.low for symbol, variable in variables.items()},
            self._example.best(),
            {symbol: variable.high or variable.best for symbol, variable in variables.items()},
        ]
        for _ in range(_TRACE_LIMIT):
            if (point := self._next_point()) is None:
                break
            self._probe(point)
        else:
            warn("the model tests its sizes in too many ways: some of the range will be refused")
        for point in ends:
            self._probe_end(point)
        self._refuse_fixed_sizes()

    def _samples(self) -> Samples:
        guards = [guard for variant in self._variants for guard in variant.guards]
        landmarks = {abs(int(n)) for guard in guards for n in guard.atoms(sympy.Integer)}
        return Samples.around(self._example.variables, self._centres, landmarks)

    def _misses(self, samples: Samples) -> Any:
        """For each variant and sample, how many guards fail."""
        zero = np.zeros(len(samples), np.int64)
        return np.array([sum((~samples(g) for g in v.guards), zero) for v in self._variants])

    def _next_point(self) -> Point | None:
        """An uncovered point that fails few guards, so that its outcome says which matter."""
        samples = self._samples()
        misses = self._misses(samples).min(axis=0)
        is_open = (misses > 0) & samples.satisfy(map(sympy.Not, self._invalid))
        if not is_open.any():
            return None
        distance = np.abs(samples.rows - list(self._centres[0].values())).sum(axis=1)
        order = np.lexsort((distance, misses, ~is_open))
        return samples.point(order[0])

    def _probe(self, point: Point) -> None:
        here = Samples.at(point)
        failed = [[guard for guard in v.guards if not here(guard)[0]] for v in self._variants]
        try:
            found = _translate(self._example, self._trace(point))
        except CaptureError as error:
            self._failure = error
            fewest = min(failed, key=len)
            self._invalid.append(sympy.And(*map(sympy.Not, fewest)))
            return
        self._centres.append(point)
        for variant, guards in zip(self._variants, failed, strict=True):
            if self._agree(variant, found):
                self._merge(variant, guards, found)
                return
        self._add(found)

    def _agree(self, variant: Variant, found: Variant) -> bool:
        if any(found.fixed.get(symbol) != value for symbol, value in variant.fixed.items()):
            return False
        samples = self._samples()
        inside = np.flatnonzero(samples.satisfy(found.guards))
        picks = np.linspace(0, len(inside) - 1, _COMPARED_POINTS).astype(int)
        samples = samples.where(inside[picks])

        def summary(each: Variant) -> Any:
            def evaluate(size: Any) -> Any:
                return samples(sympy.sympify(size.xreplace(each.symbols)))

            return each.trace.results, fingerprint(each.trace.program, evaluate)

        return bool(summary(variant) == summary(found))

    def _merge(self, variant: Variant, failed: list[sympy.Basic], found: Variant) -> None:
        """Widens `variant` over the guards that failed, as far as `found` vouches for it."""
        for guard in failed:
            del variant.guards[guard]
            variant.harmless |= {guard, sympy.Not(guard)}
        constants = {symbol: sympy.Integer(value) for symbol, value in found.fixed.items()}
        settled = {guard.xreplace(constants) for guard in (*variant.harmless, *variant.guards)}
        for guard, place in found.guards.items():
            # Sizes that are 1 together can matter where each alone does not.
            is_size_one = isinstance(guard, sympy.Ne) and guard.lhs.is_Symbol and guard.rhs == 1
            is_known = guard in settled or guard in variant.harmless
            if guard not in variant.guards and (is_size_one or not is_known):
                variant.guards[sympy.Or(*failed, guard)] = place
        variant.guards.pop(sympy.true, None)

    def _add(self, found: Variant) -> None:
        first = self._variants[0]
        if found.trace.results != first.trace.results:
            raise UnsupportedError(
                f"the model's results nest differently at {self._show(first.trace.point)} and at "
                f"{self._show(found.trace.point)}; narrow the range"
            )
        if len(self._variants) == _VARIANT_LIMIT:
            labels = [self._example.variables[symbol].label for symbol in found.fixed]
            place = found.trace.guards.get(sympy.true, "")  # the guard, with that size put in
            raise CaptureError(
                f"the model needs a graph of its own for each value of "
                f"{' and '.join(labels) or 'its sizes'}, as a Python loop over a size or int() of "
                f"one does ({place}). Fix that size, or list the shapes that "
                "you need in profiles="
            )
        self._variants.append(found)

    def _probe_end(self, point: Point) -> None:
        """The user named these shapes, so they are tried even where the model seemed to fail."""
        if self._misses(Samples.at(point)).min() > 0:
            self._probe(point)
        if self._misses(Samples.at(point)).min() > 0:
            self._refuse_fixed_sizes()
            warn(f"calls with {self._show(point)} will be refused, because {self._failure}")

    def _refuse_fixed_sizes(self) -> None:
        for symbol, variable in self._example.variables.items():
            values = {variant.fixed.get(symbol) for variant in self._variants}
            if len(values) == 1 and None not in values and variable.low != variable.high:
                raise CaptureError(
                    f"{variable.label} was declared dynamic, but the model works only where it is "
                    f"{values.pop()}: {self._failure}"
                ) from self._failure

    def _show(self, point: Point) -> str:
        variables = self._example.variables
        return ", ".join(f"{variables[symbol].label} = {size}" for symbol, size in point.items())
