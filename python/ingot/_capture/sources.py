"""Turns what the user passed to `compile` into programs, and hands those to the compiler."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import nn

from ingot._capture import expand, key_order, program, state, torchscript, trace, variants
from ingot._capture.example import Example
from ingot._capture.program import Program
from ingot._capture.serialize import Writer
from ingot._capture.sizes import Point
from ingot._capture.weights import Weights
from ingot._compiler import Compiler
from ingot._report import Report
from ingot._structure import Known
from ingot.errors import CaptureError, InvalidArgumentError, warn

_DECOMPOSITION_DEPTH = 6


def weight_device(target: Any) -> torch.device | None:
    if isinstance(target, torch.export.ExportedProgram):
        values = (node.meta.get("val") for node in target.graph.nodes)
        return next((value.device for value in values if isinstance(value, torch.Tensor)), None)
    weight = state.first_tensor(target)
    return None if weight is None else weight.device


def capture(
    target: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    dynamic_shapes: Any,
    device: str,
    known: Known,
    announce: Callable[[], None],
) -> list[Program]:
    """One program for each variant that the sizes need. `announce` is called before each export."""
    if isinstance(target, Program):
        return [target]
    if isinstance(target, torch.export.ExportedProgram):
        return [program.from_exported(target, known)]
    target = getattr(target, "_orig_mod", target)  # what torch.compile wraps
    if isinstance(target, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
        target = torchscript.as_module(target)
    if not callable(target) or isinstance(target, type):
        raise InvalidArgumentError(
            "expected an nn.Module, an ExportedProgram, or the path of a .pt2 or .ts file, "
            f"got a {type(target).__qualname__}"
        )
    _warn_of_training(state.owner_of(target))
    weight = state.first_tensor(target, floating=True)
    float_dtype = torch.get_default_dtype() if weight is None else weight.dtype
    if hasattr(dynamic_shapes, "dynamic_shapes"):  # a ShapesCollection or AdditionalInputs
        dynamic_shapes = dynamic_shapes.dynamic_shapes(target, args, kwargs)
    function = target.forward if isinstance(target, nn.Module) else target

    def capture_on(place: torch.device) -> list[Program]:
        example = Example(function, args, kwargs, dynamic_shapes, float_dtype, known)

        def trace_at(point: Point, rotated: Collection[str] = ()) -> trace.Trace:
            announce()
            return trace.trace(target, example, point, place, rotated)

        found = variants.cover(example, trace_at)
        key_order.record(example, [variant.trace for variant in found], trace_at)
        return [program.from_variant(example, variant) for variant in found]

    # The graph does not depend on the device, so the module is traced where it is.
    if (place := weight_device(target)) is not None:
        return capture_on(place)
    if device != "cpu" and torch.cuda.is_available():
        # With no weights to go by, only a failure shows that its constants are on the CPU.
        with contextlib.suppress(CaptureError):
            return capture_on(torch.device(device))
    return capture_on(torch.device("cpu"))


def _warn_of_training(module: nn.Module | None) -> None:
    for name, child in module.named_modules() if module is not None else ():
        drops = isinstance(child, nn.modules.dropout._DropoutNd) and child.p > 0
        if child.training and (drops or getattr(child, "track_running_stats", False)):
            warn(
                f"{name or 'the module'} is in training mode, and is compiled so: call eval() first"
            )
            return


class Programs:
    """The captured variants of every method, in the order that calls try them."""

    def __init__(self, entries: list[tuple[str, Program]]) -> None:
        self._entries = entries
        self._weights = Weights()
        self._writers = [Writer(each, self._weights) for _, each in entries]

    def add(self, index: int, compiler: Compiler) -> None:
        writer = self._writers[index]
        weights = self._weights.describe_others(writer.all_weights)
        weights |= self._weights.describe(writer.weight_names)
        compiler.add_program(self._entries[index][0], writer.json, weights)

    def decompose(self, new_compiler: Callable[[], Compiler]) -> None:
        """Uses PyTorch's decomposition of an operator with no converter, if all of it compiles."""
        for index in range(len(self._entries)):
            self._decompose(index, new_compiler)

    def _decompose(self, index: int, new_compiler: Callable[[], Compiler]) -> None:
        expansions = self._entries[index][1].expansions
        from_converters, hopeless = set(expansions), set()
        for depth in range(_DECOMPOSITION_DEPTH + 1):
            before = dict(expansions)
            for chain in self._refused(index, new_compiler):
                root = next(node for node in chain if node not in from_converters)
                if root in hopeless:
                    continue
                expansion = expand.decompose(chain[-1]) if depth < _DECOMPOSITION_DEPTH else None
                if expansion is not None:
                    expansions[chain[-1]] = expansion
                else:
                    hopeless.add(root)
                    expansions.pop(root, None)
            if expansions == before:
                return
            self._writers[index] = Writer(self._entries[index][1], self._weights)

    def _refused(self, index: int, new_compiler: Callable[[], Compiler]) -> list[tuple[Any, ...]]:
        with new_compiler() as compiler:
            self.add(index, compiler)
            report = Report(compiler.analyze())
        calls = self._writers[index].calls
        return [calls[f.node] for f in report.fallbacks if not f.requested and f.node in calls]
