"""The sizes that may vary between calls, and samples of their values."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

Point = dict[sympy.Symbol, int]

# A range is swept densely for this many values from its start, and sparsely after that.
_DENSE = 4100
_LARGEST_SAMPLE = 1 << 20
_CORNER_LIMIT = 6561


@dataclass(frozen=True)
class Variable:
    label: str  # for messages, such as "x.shape[0]"
    low: int
    best: int
    high: int | None
    optional: bool = False  # Dim.AUTO: the model may fix it

    def values(self, landmarks: Iterable[int]) -> list[int]:
        top = max(self.best, _LARGEST_SAMPLE) if self.high is None else self.high
        centres = {self.best, top, *landmarks, *(1 << power for power in range(12, 40))}
        values = {centre + step for centre in centres for step in range(-8, 9)}
        values.update(range(self.low, min(self.low + _DENSE, top + 1)))
        return sorted(value for value in values if self.low <= value <= top)

    def corners(self) -> list[int]:
        ends = (self.low, 1, self.best, 2, self.best if self.high is None else self.high)
        return sorted({n for n in ends if self.low <= n and (self.high is None or n <= self.high)})


class Samples:
    """Points of a box of sizes, over which expressions are evaluated all at once."""

    def __init__(self, symbols: list[sympy.Symbol], rows: Any) -> None:
        self._symbols = symbols
        self.rows = rows
        self._values: dict[sympy.Basic, Any] = dict(zip(symbols, rows.T, strict=True))

    @classmethod
    def around(
        cls, variables: dict[sympy.Symbol, Variable], centres: list[Point], landmarks: set[int]
    ) -> Samples:
        """The corners of the box, and a sweep along each axis through each of `centres`."""
        symbols = list(variables)
        corners = itertools.product(*(variable.corners() for variable in variables.values()))
        blocks = [np.array(list(itertools.islice(corners, _CORNER_LIMIT)), np.int64)]
        for axis, variable in enumerate(variables.values()):
            values = variable.values(landmarks)
            for centre in centres:
                block = np.tile([centre[symbol] for symbol in symbols], (len(values), 1))
                block[:, axis] = values
                blocks.append(block)
        return cls(symbols, np.concatenate(blocks))

    @classmethod
    def at(cls, point: Point) -> Samples:
        return cls(list(point), np.array([list(point.values())], np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def point(self, index: int) -> Point:
        return dict(zip(self._symbols, self.rows[index].tolist(), strict=True))

    def where(self, mask: Any) -> Samples:
        return Samples(self._symbols, self.rows[mask])

    def satisfy(self, conditions: Iterable[sympy.Basic]) -> Any:
        return functools.reduce(np.logical_and, map(self, conditions), np.ones(len(self), bool))

    def __call__(self, expression: sympy.Basic) -> Any:
        if expression not in self._values:
            with np.errstate(all="ignore"):
                self._values[expression] = np.broadcast_to(self._compute(expression), len(self))
        return self._values[expression]

    def _compute(self, expression: Any) -> Any:
        if expression in (sympy.true, sympy.false):
            return bool(expression)
        if expression.is_Number:
            return int(expression) if expression.is_Integer else float(expression)
        if expression.is_Symbol:
            return 7 + sum(expression.name.encode())  # it depends on data: any value will do
        if function := _FUNCTIONS.get(type(expression).__name__):
            return function(*map(self, expression.args))
        rows = (self.point(index) for index in range(len(self)))
        exact = (expression.subs(row) for row in rows)
        return np.array([float(value) if value.is_Number else bool(value) for value in exact])


def _fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _to_integer(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: rounding(value).astype(np.int64)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Max": _fold(np.maximum),
    "Min": _fold(np.minimum),
    "And": _fold(np.logical_and),
    "Or": _fold(np.logical_or),
    "Not": np.logical_not,
    "Abs": np.abs,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "ToFloat": lambda value: value.astype(np.float64),
    "TruncToFloat": np.trunc,
    "TruncToInt": _to_integer(np.trunc),
    "RoundToInt": _to_integer(np.round),
    "OpaqueUnaryFn_sqrt": np.sqrt,
    "OpaqueUnaryFn_log2": np.log2,
    **dict.fromkeys(("floor", "FloorToInt"), _to_integer(np.floor)),
    **dict.fromkeys(("ceiling", "CeilToInt"), _to_integer(np.ceil)),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), np.float_power),
}


def at_least_zero(condition: Any) -> sympy.Expr:
    """An integer expression that is negative exactly where `condition` fails."""
    if condition in (sympy.true, sympy.false):
        return sympy.Integer(0 if condition else -1)
    if isinstance(condition, sympy.Not):
        return -1 - at_least_zero(condition.args[0])
    if isinstance(condition, (sympy.And, sympy.Or)):
        combine = sympy.Min if isinstance(condition, sympy.And) else sympy.Max
        return combine(*map(at_least_zero, condition.args), evaluate=False)
    gap = condition.lhs - condition.rhs
    margins = {
        ">=": lambda: gap,
        ">": lambda: gap - 1,
        "<=": lambda: -gap,
        "<": lambda: -gap - 1,
        "==": lambda: sympy.Min(gap, -gap, evaluate=False),
        "!=": lambda: sympy.Max(gap - 1, -gap - 1, evaluate=False),
    }
    return margins[condition.rel_op]()
