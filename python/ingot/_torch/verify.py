"""Compares a compiled model with eager PyTorch."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx._pytree import tree_flatten_spec
from torch.utils._pytree import tree_map

from ingot import _arrays, _structure
from ingot._model import Model
from ingot._report import table
from ingot._torch.comparison import compare
from ingot._torch.exact import exact_float32
from ingot._torch.layer_results import Probe, run_in_fp32
from ingot.errors import InvalidArgumentError

_TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 2e-2, "bf16": 1e-1, "int8": 2e-1, "int4": 5e-1}
_PRECISIONS = {torch.float16: "fp16", torch.bfloat16: "bf16"}


@dataclass(frozen=True)
class Comparison:
    """`error` is max|ours - eager| / max|eager|. `fault` is empty if that is within tolerance."""

    name: str
    error: float
    fault: str
    operator: str = ""
    module: str = ""
    source: str = ""


@dataclass(frozen=True)
class Verification:
    """True if every output is within `tolerance`."""

    outputs: list[Comparison]
    layers: list[Comparison]
    tolerance: float

    def __bool__(self) -> bool:
        return not any(output.fault for output in self.outputs)

    @property
    def error(self) -> float:
        return max((output.error for output in self.outputs), default=0.0)

    @property
    def first_divergence(self) -> Comparison | None:
        """The first layer that goes wrong, if an output does.

        Drift does not make NaN or infinity, so for those the first layer that has one is named.
        """
        faulty = [] if self else [layer for layer in self.layers if layer.fault]
        if math.isinf(self.error):
            faulty.sort(key=lambda layer: math.isfinite(layer.error))
        return faulty[0] if faulty else None

    def __str__(self) -> str:
        rows = [
            (f"{each.error:.1e}", each.operator or each.name, each.module, each.source, each.fault)
            for each in self.layers + self.outputs
        ]
        heading = ("error", "layer", "module", "source", "")
        return f"{table([heading, *rows], numeric_columns=1)}\n{self._verdict()}"

    def _verdict(self) -> str:
        if self:
            return f"every output is within {self.tolerance:g} of eager PyTorch"
        if (layer := self.first_divergence) is None:
            return (
                "an output differs, yet each layer matches when compiled apart: either the model "
                "was compiled from other weights, or a rewrite is at fault (see rewrite_limit)"
            )
        place = ", ".join(filter(None, (layer.module, layer.source)))
        return f"the first layer that {layer.fault} is {layer.operator} ({place})"


def verify(
    model: Model,
    module: Any,
    inputs: Sequence[Any],
    kwargs: dict[str, Any],
    method: str | None,
    tolerance: float | None,
) -> Verification:
    is_single = _is_tensor(inputs) or _arrays.is_numpy(inputs)
    call = _with_tensors(((inputs,) if is_single else tuple(inputs), kwargs))
    if not isinstance(model, Model):
        raise InvalidArgumentError(
            f"expected the compiled model and then the module, got {_structure.show(model)} first"
        )
    if tolerance is None:
        tolerance = _default_tolerance(model, module, call)
    if not isinstance(tolerance, (int, float)) or not tolerance >= 0:
        raise InvalidArgumentError(f"tolerance is a number, 0 or more, got {tolerance!r:.80}")

    session = model.session()
    args, keywords = _copied(call, model.device, widen=False)
    ours = session.run(method, *args, **keywords) if method else session(*args, **keywords)
    with exact_float32():
        got, want = _tensors(ours), _tensors(_eager(module, call, model.device))
        if len(got) != len(want):
            raise InvalidArgumentError(
                f"the model gives {len(got)} tensors, the module {len(want)}"
            )
        outputs = [
            Comparison(f"output {index}", *compare(a, b, tolerance))
            for index, (a, b) in enumerate(zip(got, want, strict=True))
        ]
        layers = _layers(model, method, module, call, tolerance)
        # Scores may overflow only because the probe stores them, where fused attention does not.
        if _are_finite(outputs) and not _are_finite(layers):
            layers = _layers(model, method, module, call, tolerance, skips_scores=True)
        return Verification(outputs, layers, tolerance)


def _are_finite(comparisons: list[Comparison]) -> bool:
    return all(math.isfinite(each.error) for each in comparisons)


def _half_dtypes(module: Any, call: Any) -> list[torch.dtype]:
    owner = getattr(module, "__self__", module)
    has_weights = isinstance(owner, (nn.Module, ExportedProgram))
    weights = (*owner.parameters(), *owner.buffers()) if has_weights else ()
    return [x.dtype for x in (*weights, *_tensors(call)) if x.dtype in _PRECISIONS]


def _default_tolerance(model: Model, module: Any, call: Any) -> float:
    """That of the least precise part of the model."""
    report = model.report
    used = [report.get("options", {}).get("precision")]
    if used[0] not in _TOLERANCES:
        used += (_PRECISIONS[dtype] for dtype in _half_dtypes(module, call))
    for layer in report.get("precision", {}).get("layers", ()):
        used += (layer.get("precision"), layer.get("weights"))
    return max(_TOLERANCES.get(name, _TOLERANCES["fp32"]) for name in used)


def _eager(module: Any, call: Any, device: str) -> Any:
    if isinstance(module, ExportedProgram):
        return run_in_fp32(module, _flat_inputs(module, call))
    args, kwargs = _copied(call, device)
    return _module_copy(module, device)(*args, **kwargs)


def _flat_inputs(module: Any, call: Any) -> list[Any]:
    if isinstance(module, ExportedProgram):
        return tree_flatten_spec(call, module.call_spec.in_spec)
    return _tensors(call)


def _layers(
    model: Model,
    method: str | None,
    module: Any,
    call: Any,
    tolerance: float,
    skips_scores: bool = False,
) -> list[Comparison]:
    """Compiles the module again, in the same way, with every operator's result as an output."""
    call = _copied(call, model.device, widen=False)
    probe = Probe(_module_copy(module, model.device, widen=False), call, model.device, skips_scores)
    if not probe.layers:
        return []
    want = probe.eager(_flat_inputs(module, call))
    got = probe.compiled_like(model, method, call)
    return [
        Comparison(layer.name, *compare(ours, theirs, tolerance), *layer[1:])
        for layer, ours, theirs in zip(probe.layers, got, want, strict=True)
    ]


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _tensors(value: Any) -> list[torch.Tensor]:
    leaves: list[torch.Tensor] = []
    _structure.describe(value, _is_tensor, leaves, {})
    return leaves


def _with_tensors(call: Any) -> Any:
    return tree_map(lambda x: torch.tensor(x.copy()) if _arrays.is_numpy(x) else x, call)


def _copied(call: Any, device: str, widen: bool = True) -> Any:
    leaves: list[torch.Tensor] = []
    known: _structure.Known = {}
    structure = _structure.describe(call, _is_tensor, leaves, known)
    copies = (
        x.detach().to(
            device, torch.float32 if widen and x.dtype in _PRECISIONS else None, copy=True
        )
        for x in leaves
    )
    return structure.unflatten(copies, known)


def _module_copy(module: Any, device: str, widen: bool = True) -> Any:
    """The user's module keeps its state."""
    original = getattr(module, "__self__", module)
    parts = original.modules() if isinstance(original, nn.Module) else ()
    # Such as what weight_norm has computed, which deepcopy refuses.
    computed = (x for part in parts for x in vars(part).values() if _is_tensor(x) and not x.is_leaf)
    module = copy.deepcopy(module, {id(x): x.detach().clone() for x in computed})
    owner = getattr(module, "__self__", module)
    if isinstance(owner, nn.Module):
        owner.to(device, torch.float32 if widen and _half_dtypes(module, ()) else None)
    return module
