"""One run of torch.export, at one point of the range of sizes."""

from __future__ import annotations

import contextlib
import itertools
import logging
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from ingot import _structure
from ingot._capture.example import Example, Leaf
from ingot._capture.sizes import Point
from ingot._capture.state import Assignments, owner_of
from ingot._structure import Structure
from ingot.errors import CaptureError, UnsupportedError

# What the user's module is called inside the one that is exported.
PREFIX = "model"

# torch.export changes PyTorch's global state while it runs.
_exporting = threading.RLock()


@dataclass
class Trace:
    program: torch.export.ExportedProgram
    point: Point
    results: Structure
    shapes: list[list[sympy.Expr]]  # of the inputs, in the export's own symbols
    guards: dict[sympy.Basic, str]  # what the export assumed about those, and where


def first_tensor(target: Any, floating: bool = False) -> torch.Tensor | None:
    owner = owner_of(target)
    tensors = [*owner.parameters(), *owner.buffers()] if owner is not None else []
    return next((t for t in tensors if t.is_floating_point() or not floating), None)


class _Root(torch.nn.Module):
    """Gives export flat tensors in and out, whatever the target takes and returns."""

    def __init__(self, target: Any, example: Example, outcome: dict[str, Any]) -> None:
        super().__init__()
        if (owner := owner_of(target)) is not None:
            self.add_module(PREFIX, owner)
        weight = first_tensor(target, floating=True)
        casts = _casts(example.leaves, weight.dtype) if weight is not None else {}
        is_owner = owner is target

        # A closure, because export copies, inspects and restores a module's attributes.
        def call(root: _Root, leaves: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
            inputs = [x.to(casts[i]) if i in casts else x for i, x in enumerate(leaves)]
            versions = [x._version for x in inputs]
            args, kwargs = example.structure.unflatten(iter(inputs), example.known)
            with Assignments(root) as assignments:
                returned = (getattr(root, PREFIX) if is_owner else target)(*args, **kwargs)
            _refuse_rebinding((args, kwargs), inputs)

            outcome["results"], results = _flatten_results(returned, example)
            results = assignments.commit(results)
            for index in casts:
                if inputs[index]._version != versions[index]:
                    leaves[index].copy_(inputs[index])
            if casts:
                index, inner = next(iter(casts.items()))
                outer = leaves[index].dtype
                results = [
                    x.to(outer) if getattr(x, "dtype", None) == inner else x for x in results
                ]
            return tuple(results)

        self._call = call

    def forward(self, *leaves: torch.Tensor) -> tuple[Any, ...]:
        return self._call(self, leaves)


def _casts(leaves: list[Leaf], own: torch.dtype) -> dict[int, torch.dtype]:
    """The Inputs that declare another floating-point dtype than the module computes in."""
    if own != torch.float32 and any(leaf.dtype == own for leaf in leaves):
        return {}  # a half model that also takes, say, FP32 time steps
    return {
        index: own
        for index, leaf in enumerate(leaves)
        if leaf.is_declared and leaf.dtype.is_floating_point and leaf.dtype != own
    }


def _is_result(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool))


def _flatten_results(returned: Any, example: Example) -> tuple[Structure, list[Any]]:
    """A size is returned as a tensor, also by an export in which it happens to be constant."""
    integers = itertools.count()

    def is_leaf(value: Any) -> bool:
        if type(value) not in (int, torch.SymInt):
            return _is_result(value)
        position = next(integers)
        if isinstance(value, torch.SymInt):
            example.size_results.add(position)
        return position in example.size_results

    results: list[Any] = []
    structure = _structure.describe(returned, is_leaf, results, example.known)
    for index, result in enumerate(results):
        if type(result) in (int, torch.SymInt):
            results[index] = torch.scalar_tensor(result, dtype=torch.int64)
    return structure, results


def _refuse_rebinding(arguments: Any, inputs: list[torch.Tensor]) -> None:
    after: list[Any] = []
    _structure.describe(arguments, _is_result, after, {})
    if list(map(id, after)) != list(map(id, inputs)):
        raise UnsupportedError(
            "the model adds, removes or replaces tensors in a list, dict or object that it is "
            "passed, which a compiled model cannot do for its caller: write to the tensors in "
            "place, or build the container inside forward and return it"
        )


def trace(target: Any, example: Example, point: Point, device: torch.device) -> Trace:
    """Every size that varies stays symbolic, unless it is 0 or 1 or the model fixes it."""
    with torch.inference_mode(False), FakeTensorMode():
        inputs = tuple(_empty(leaf, point, device) for leaf in example.leaves)
    auto: Any = torch.export.Dim.AUTO
    dynamic = tuple(
        {
            axis: auto
            for axis, size in enumerate(leaf.sizes)
            if x.shape[axis] > 1 and not size.is_Integer
        }
        for leaf, x in zip(example.leaves, inputs, strict=True)
    )
    outcome: dict[str, Any] = {}
    try:
        with _exporting, _plain_inference(), _quiet(), _whole_recurrences():
            program = torch.export.export(
                _Root(target, example, outcome),
                inputs,
                dynamic_shapes=(dynamic,) if any(dynamic) else None,
                strict=False,
            )
    except UnsupportedError:
        raise
    except Exception as error:
        shapes = ", ".join(f"{leaf.name} {leaf.shape(point)}" for leaf in example.leaves)
        raise CaptureError(
            f"torch.export could not capture the model for {shapes or 'no inputs'}: "
            f"{type(error).__name__}: {error}"
        ) from error

    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    values = [node.meta["val"] for node in placeholders[len(placeholders) - len(inputs) :]]
    sizes = [[expression_of(size) for size in value.shape] for value in values]
    return Trace(program, point, outcome["results"], sizes, _guards(values) if any(dynamic) else {})


def _empty(leaf: Leaf, point: Point, device: torch.device) -> torch.Tensor:
    shape, strides, step = leaf.shape(point), [0] * len(leaf.order), 1
    for axis in reversed(leaf.order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return torch.empty_strided(shape, strides, dtype=leaf.dtype, device=device)


def expression_of(value: Any) -> Any:
    return value.node.expr if hasattr(value, "node") else sympy.sympify(value)


def _guards(inputs: list[Any]) -> dict[sympy.Basic, str]:
    environment = inputs[0].fake_mode.shape_env
    guards: dict[sympy.Basic, str] = {}
    for guard in environment.guards:
        guards.setdefault(environment.replace(guard.expr), str(getattr(guard, "sloc", "")))
    # torch._check narrows a range and defers its test, leaving no guard.
    for check in environment.deferred_runtime_asserts.get(None, ()):
        guards.setdefault(environment.replace(check.expr), "")
    return guards


@contextlib.contextmanager
def _plain_inference() -> Iterator[None]:
    """The caller's modes would change the graph's types without showing in its operators."""
    with contextlib.ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.no_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            modes.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Export logs each failure that it also raises, and warns about nn.LSTM's own attributes."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights")
            yield
    finally:
        logger.disabled = was_disabled


def _recurrent_results(
    x: torch.Tensor,
    state: Any,
    _weights: Any,
    _has_biases: bool,
    _layers: int,
    _dropout: float,
    _train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[torch.Tensor, ...]:
    states = list(state) if isinstance(state, (tuple, list)) else [state]
    length, batch = (x.size(1), x.size(0)) if batch_first else (x.size(0), x.size(1))
    output = x.new_empty((length, batch, states[0].size(2) * (2 if bidirectional else 1)))
    finals = (each.new_empty(each.shape) for each in states)
    return (output.transpose(0, 1) if batch_first else output, *finals)


@contextlib.contextmanager
def _whole_recurrences() -> Iterator[None]:
    """PyTorch finds a recurrent layer's shapes by unrolling it, which fixes the length."""
    aten, keys = torch.ops.aten, torch._C.DispatchKey
    operators = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
    saved = [dict(operator.py_kernels) for operator in operators]

    def for_fakes(original: Any) -> Any:
        def kernel(x: torch.Tensor, *rest: Any) -> Any:
            is_real = type(x) is torch.Tensor and not x.is_meta  # another thread's call
            return (original if is_real else _recurrent_results)(x, *rest)

        return kernel

    try:
        for operator in operators:
            for key in {keys.CompositeImplicitAutograd, keys.Autograd} & set(operator.py_kernels):
                operator.py_kernels[key] = for_fakes(operator.py_kernels[key])
            operator._dispatch_cache.clear()
        yield
    finally:
        for operator, kernels in zip(operators, saved, strict=True):
            operator.py_kernels.update(kernels)
            operator._dispatch_cache.clear()
