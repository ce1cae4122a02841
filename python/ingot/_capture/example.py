"""An example call, as tensors whose sizes are expressions of a few variables."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from ingot import _arrays, _structure
from ingot._capture.sizes import Point, Variable
from ingot._input import Input, is_tensor_like
from ingot._native import UNBOUNDED, dtype_name
from ingot._structure import CONSTANT, DICT, LEAF, NUMBER, TUPLE, Known, Structure
from ingot.errors import InvalidArgumentError, UnsupportedError


@dataclass
class Leaf:
    name: str
    dtype: torch.dtype
    sizes: list[sympy.Expr]
    order: tuple[int, ...]  # axes from outermost to innermost
    is_declared: bool  # by an Input, rather than by an example
    is_number: bool = False  # an integer k, which travels as an empty tensor of shape [k, 0]

    def shape(self, point: Point) -> list[int]:
        return [int(size.subs(point)) for size in self.sizes]


class Example:
    def __init__(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic_shapes: Any,
        float_dtype: torch.dtype,
        known: Known,
    ) -> None:
        self.known = known
        self.variables: dict[sympy.Symbol, Variable] = {}
        # Which of the integers in the results are sizes, counted in order.
        self.size_results: set[int] = set()
        self._float_dtype = float_dtype
        parameters = _parameters(function)
        positions = _positions(parameters, len(args))
        self.arg_names = [*positions[: len(args)], *kwargs]

        def split(is_leaf: Any) -> tuple[Structure, dict[str, Structure], list[Any]]:
            values: list[Any] = []
            call = _structure.describe((args, kwargs), is_leaf, values, known)
            arguments = call.children[0].children + call.children[1].children
            return call, dict(zip(self.arg_names, arguments, strict=True)), values

        # Any integer can be dynamic. Those that turn out not to be are constants.
        _, parts, candidates = split(_may_vary)
        entries = _flatten_dynamic_shapes(dynamic_shapes, parts, parameters, len(args))
        varies = [
            is_tensor_like(x) or _is_dynamic(spec)
            for x, spec in zip(candidates, entries, strict=True)
        ]
        answers = iter(varies)
        call, parts, values = split(lambda value: _may_vary(value) and next(answers))

        self.mappings = dict(pair for name, part in parts.items() for pair in part.mappings(name))
        named = {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        self.extra_keywords = [name for name in kwargs if name not in named]

        names = [path for name, part in parts.items() for path in part.paths(name)]
        self.leaves = [
            self._leaf(re.sub(r"\W", "_", name), value, spec)
            for name, value, spec in zip(
                names, values, itertools.compress(entries, varies), strict=True
            )
        ]
        extras = {
            "positions": positions,
            "defaults": _defaults(parameters),
            "sizes": [index for index, leaf in enumerate(self.leaves) if leaf.is_number],
        }
        self.structure = Structure(TUPLE, extras, call.children)

    def best(self) -> Point:
        return {symbol: variable.best for symbol, variable in self.variables.items()}

    def _leaf(self, name: str, value: Any, spec: Any) -> Leaf:
        if isinstance(value, Input):
            if spec is not None:
                raise InvalidArgumentError(f"{name} has both an Input and dynamic_shapes: use one")
            return self._declared_leaf(name, value)
        if isinstance(value, int):
            size = self._size(name, 0, value, spec, label=name)
            return Leaf(name, torch.int64, [size, sympy.Integer(0)], (0, 1), False, is_number=True)
        if not isinstance(value, torch.Tensor):
            value = torch.utils.dlpack.from_dlpack(
                value.copy() if _arrays.is_numpy(value) else value
            )
        if value.layout is not torch.strided or value.is_nested or value.is_quantized:
            raise UnsupportedError(f"input {name!r} is not a dense tensor")
        dims = dict(spec) if isinstance(spec, Mapping) else dict(enumerate(spec or ()))
        if not all(isinstance(axis, int) and -value.ndim <= axis < value.ndim for axis in dims):
            raise InvalidArgumentError(
                f"dynamic_shapes gives {name} the axes {list(dims)}, but it has {value.ndim}"
            )
        sizes = [
            self._size(name, axis, size, dims.get(axis, dims.get(axis - value.ndim)))
            for axis, size in enumerate(value.shape)
        ]
        order = tuple(range(value.ndim))
        if not value.is_contiguous() and 0 not in value.stride():
            order = tuple(value.dim_order())
        return Leaf(name, value.dtype, sizes, order, is_declared=False)

    def _declared_leaf(self, name: str, declared: Input) -> Leaf:
        sizes = []
        ranges = zip(declared.min_shape, declared.opt_shape, declared.max_shape, strict=True)
        for axis, (low, best, high) in enumerate(ranges):
            shared = declared.shared_dims.get(axis)
            variable = Variable(shared or f"{name}.shape[{axis}]", low, best, high)
            is_fixed = low == high
            sizes.append(
                sympy.Integer(low) if is_fixed else self._add(shared or f"{name}_{axis}", variable)
            )
        dtype = declared.dtype or self._float_dtype
        if not isinstance(dtype, torch.dtype):
            dtype = getattr(torch, dtype_name(dtype), None)
        if not isinstance(dtype, torch.dtype):
            raise InvalidArgumentError(f"{name}: expected a torch.dtype, got {declared.dtype!r}")
        order = tuple(range(len(sizes)))
        if declared.format in (torch.channels_last, torch.channels_last_3d) and len(sizes) > 2:
            order = (0, *order[2:], 1)
        return Leaf(name, dtype, sizes, order, is_declared=True)

    def _size(self, name: str, axis: int, size: int, dim: Any, label: str = "") -> sympy.Expr:
        """Reads one entry of `dynamic_shapes`."""
        label = label or f"{name}.shape[{axis}]"
        hint = getattr(getattr(dim, "type", None), "name", None)
        if dim is None or hint == "STATIC" or (isinstance(dim, int) and dim == size):
            return sympy.Integer(size)
        if hint is not None:
            variable = _variable(label, size, dim.min, dim.max, optional=hint == "AUTO")
            return self._add(f"{name}_{axis}", variable)
        if not hasattr(dim, "max"):
            raise InvalidArgumentError(f"dynamic_shapes gives {label}, which is {size}, as {dim!r}")
        root = getattr(dim, "root", dim)
        derive = dim.fn if root is not dim else lambda value: value
        offset, scale = derive(0), derive(1) - derive(0)
        if (size - offset) % scale:
            raise InvalidArgumentError(f"{label} is {size}, which is not {dim.__name__}")
        variable = _variable(root.__name__, (size - offset) // scale, root.min, root.max)
        return derive(self._add(root.__name__, variable))

    def _add(self, name: str, variable: Variable) -> sympy.Symbol:
        symbol = sympy.Symbol(f"s_{name}", integer=True, nonnegative=True)
        if (earlier := self.variables.setdefault(symbol, variable)) != variable:
            raise InvalidArgumentError(
                f"the shared size {variable.label!r} is given as (min, opt, max) = "
                f"{dataclasses.astuple(earlier)[1:4]} and as {dataclasses.astuple(variable)[1:4]}"
            )
        return symbol


def _may_vary(value: Any) -> bool:
    return is_tensor_like(value) or type(value) is int


def _is_dynamic(dim: Any) -> bool:
    return dim is not None and getattr(getattr(dim, "type", None), "name", None) != "STATIC"


def _variable(label: str, size: int, low: Any, high: Any, optional: bool = False) -> Variable:
    low = low or min(size, 1)  # a Dim's default minimum of 0 is not a request for empty tensors
    high = None if high is None or high >= UNBOUNDED - 1 else int(high)
    if size < low or (high is not None and size > high):
        raise InvalidArgumentError(f"{label} is {size} in the example, outside [{low}, {high}]")
    return Variable(label, int(low), size, high, optional)


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _positions(parameters: list[inspect.Parameter], count: int) -> list[str]:
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return names + [f"{rest}_{index}" for index in range(count - len(names))]


def _defaults(parameters: list[inspect.Parameter]) -> dict[str, Any]:
    return {
        parameter.name: _structure.encode_constant(parameter.default, {})
        for parameter in parameters
        if isinstance(parameter.default, (type(None), bool, int, float, str))
    }


def _flatten_dynamic_shapes(
    shapes: Any, parts: dict[str, Structure], parameters: list[inspect.Parameter], arg_count: int
) -> list[Any]:
    """One entry for each tensor. As in torch.export, *args and **kwargs each count as one."""
    grouped: dict[str, Structure] = {}
    kinds = {parameter.kind: parameter.name for parameter in parameters}
    named = {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    for index, (name, part) in enumerate(parts.items()):
        is_positional = index < arg_count
        kind = inspect.Parameter.VAR_POSITIONAL if is_positional else inspect.Parameter.VAR_KEYWORD
        if name in named or kind not in kinds:
            grouped[name] = part
            continue
        group = grouped.get(kinds[kind], Structure(TUPLE if is_positional else DICT, []))
        grouped[kinds[kind]] = Structure(
            group.kind, [*group.context, name], (*group.children, part)
        )

    if isinstance(shapes, (tuple, list)):
        in_order = [p.name for p in parameters if p.name in grouped]
        if len(shapes) == len(in_order):
            shapes = dict(zip(in_order, shapes, strict=True))
        elif len(shapes) == len(parts):
            shapes = dict(zip(parts, shapes, strict=True))
    arguments = grouped if isinstance(shapes, Mapping) and set(shapes) <= set(grouped) else parts
    by_name = Structure(DICT, list(arguments), tuple(arguments.values()))
    return _spread(shapes, by_name, "dynamic_shapes")


def _spread(spec: Any, structure: Structure, path: str) -> list[Any]:
    if spec is None:
        return [None] * len(structure.paths(""))
    if structure.kind == NUMBER or (
        structure.kind is LEAF and isinstance(spec, (Mapping, tuple, list))
    ):
        return [spec]
    if structure.kind == CONSTANT:
        raise UnsupportedError(
            f"{path}: only sizes and integers can be dynamic; pass it as a tensor"
        )
    keys = structure.keys()
    if isinstance(spec, (tuple, list)) and len(spec) == len(keys):
        spec = dict(zip(keys, spec, strict=True))
    if structure.kind is LEAF or not isinstance(spec, Mapping) or not set(spec) <= set(keys):
        raise InvalidArgumentError(
            f"{path}: expected entries for {keys or 'its axes'}, got {_structure.show(spec)}"
        )
    return [
        entry
        for key, child in zip(keys, structure.children, strict=True)
        for entry in _spread(spec.get(key), child, f"{path}[{key!r}]")
    ]
