"""One run of torch.export, at one point of the range of sizes."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from ingot._capture import patches
from ingot._capture.example import Example, Leaf
from ingot._capture.root import Call, Root
from ingot._capture.sizes import Point
from ingot._structure import Structure
from ingot.errors import CaptureError, UnsupportedError

# torch.export changes PyTorch's global state while it runs.
_exporting = threading.RLock()


@dataclass
class Trace:
    program: torch.export.ExportedProgram
    point: Point
    results: Structure
    shapes: list[list[sympy.Expr]]  # of the inputs, in the export's own symbols
    guards: dict[sympy.Basic, str]  # what the export assumed about those, and where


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

    def export(call: Call) -> torch.export.ExportedProgram:
        root, shapes = Root(call), (dynamic,) if any(dynamic) else None
        with _exporting, patches.around_export(root):
            return torch.export.export(root, inputs, dynamic_shapes=shapes, strict=False)

    try:
        program = export(call := Call(target, example, set()))
        if stateful := call.assignments.carried_attributes(program):
            program = export(call := Call(target, example, stateful))
        call.assignments.warn_of_the_rest(program)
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
    return Trace(program, point, call.results, sizes, _guards(values) if any(dynamic) else {})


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
