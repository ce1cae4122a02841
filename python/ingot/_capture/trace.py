"""One run of torch.export, at one point of the range of sizes."""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils.rnn import PackedSequence

from ingot._capture import patches
from ingot._capture.example import Example, Leaf
from ingot._capture.root import Call, Root
from ingot._capture.sizes import Point
from ingot._capture.snapshot import Change, restoring
from ingot._capture.state import warn_of_change
from ingot._capture.two_calls import TwoCalls
from ingot._structure import Structure
from ingot.errors import CaptureError, UnsupportedError, warn

# torch.export changes PyTorch's global state while it runs.
_exporting = threading.RLock()


@dataclass
class Trace:
    program: torch.export.ExportedProgram
    point: Point
    results: Structure
    shapes: list[list[sympy.Expr]]  # of the inputs, in the export's own symbols
    guards: dict[sympy.Basic, str]  # what the export assumed about those, and where
    dropped: list[Change]  # what the call left in the model, to no effect on its own next call


def trace(
    target: Any, example: Example, point: Point, device: torch.device, rotated: Collection[str] = ()
) -> Trace:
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
        try:
            # Export leaves a module with copies of its lists and dicts.
            with _exporting, patches.around_export(root), restoring(call.watched) as before:
                program = torch.export.export(root, inputs, dynamic_shapes=shapes, strict=False)
        except UnsupportedError:
            raise
        except Exception as error:
            given = ", ".join(f"{leaf.name} {leaf.shape(point)}" for leaf in example.leaves)
            raise CaptureError(
                f"torch.export could not capture the model for {given or 'no inputs'}: "
                f"{_reason(error)}"
            ) from error
        call.assignments.refuse_ties(before.tensors)
        return program

    stateful: set[Any] = set()
    program = export(call := Call(target, example, stateful, rotated))
    while carried := call.assignments.carried(program) - stateful:
        stateful = stateful | carried
        program = export(call := Call(target, example, stateful, rotated))
    dropped: list[Change] = []
    if not rotated:
        dropped = _warn_of_lost_effects(
            call, lambda: TwoCalls(target, example, stateful).agree(export)
        )

    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    values = [node.meta["val"] for node in placeholders[len(placeholders) - len(inputs) :]]
    sizes = [[expression_of(size) for size in value.shape] for value in values]
    guards = _guards(values) if any(dynamic) else {}
    return Trace(program, point, call.results, sizes, guards, dropped)


def _warn_of_lost_effects(call: Call, calls_agree: Callable[[], bool]) -> list[Change]:
    """Gives the changes that needed no warning."""
    if call.sets_seed:
        warn("the model calls torch.manual_seed, which a compiled call will not do: seed before it")
    labels = dict.fromkeys(change.label for change in call.assignments.doubtful())
    if not labels or calls_agree():
        return call.assignments.others()
    for label in labels:
        warn_of_change(label)
    return [change for change in call.assignments.others() if change.label not in labels]


def _reason(error: Exception) -> str:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        is_packing = frame.f_code.co_name in ("pack_padded_sequence", "pad_packed_sequence")
        if is_packing or any(type(x) is PackedSequence for x in frame.f_locals.values()):
            return (
                "packed sequences (pack_padded_sequence) are not supported, as their lengths "
                "decide which steps run: pass the padded batch, and mask or gather its results "
                "by length"
            )
    return f"{type(error).__name__}: {error}"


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
