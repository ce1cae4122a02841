"""Compares a compiled model with eager PyTorch."""

from __future__ import annotations

import contextlib
import copy
import math
import operator
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

from ingot import _structure
from ingot._capture import sources
from ingot._capture.program import Program
from ingot._compile import compile as compile_module
from ingot._model import Model
from ingot._report import table
from ingot.errors import IngotWarning, InvalidArgumentError

_TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 2e-2, "bf16": 1e-1}
_PRECISIONS = {torch.float16: "fp16", torch.bfloat16: "bf16"}
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]))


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
        """The first layer that goes wrong, if an output does."""
        return None if self else next((layer for layer in self.layers if layer.fault), None)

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
    call = ((inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs), kwargs)
    if isinstance(module, torch.export.ExportedProgram):
        module = module.module()
    precision = _precision(model, module, call)
    tolerance = _TOLERANCES[precision] if tolerance is None else tolerance

    session = model.session()
    args, keywords = _copied(call, model.device, widen=False)
    ours = session.run(method, *args, **keywords) if method else session(*args, **keywords)
    with _exact():
        args, keywords = _copied(call, model.device)
        theirs = _reference(module, model.device)(*args, **keywords)
        got, want = _tensors(ours), _tensors(theirs)
        if len(got) != len(want):
            raise InvalidArgumentError(
                f"the model gives {len(got)} tensors, the module {len(want)}"
            )
        outputs = [
            Comparison(f"output {index}", *_compare(a, b, tolerance))
            for index, (a, b) in enumerate(zip(got, want, strict=True))
        ]
        return Verification(outputs, _layers(model, module, call, precision, tolerance), tolerance)


def _precision(model: Model, module: Any, call: Any) -> str:
    if (chosen := model.report.get("options", {}).get("precision")) in _TOLERANCES:
        return str(chosen)
    owner = getattr(module, "__self__", module)
    tensors = [*(owner.parameters() if isinstance(owner, nn.Module) else ()), *_tensors(call)]
    return next((_PRECISIONS[x.dtype] for x in tensors if x.dtype in _PRECISIONS), "fp32")


def _layers(
    model: Model, module: Any, call: Any, precision: str, tolerance: float
) -> list[Comparison]:
    """Compiles the module again with the result of every operator as an output."""
    args, kwargs = _copied(call, model.device)
    reference = _reference(module, model.device)
    (program,) = sources.capture(reference, args, kwargs, None, model.device, {}, lambda: None)
    recorder = _Recorder(program)
    if not recorder.nodes:
        return []
    options: dict[str, Any] = dict(model.compile_options or {})
    options |= {"precision": precision, "device": model.device}
    options |= {"enabled_precisions": None, "torch_executed_modules": (), "optimization_level": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IngotWarning)
        compiled = compile_module(recorder, _tensors(call := (args, kwargs)), **options)
    got = compiled(*_tensors(_copied(call, model.device)))
    want = recorder(*_tensors(call))
    return [
        Comparison(node.name, *_compare(a, b, tolerance), *_origin(node, program.prefix))
        for node, a, b in zip(recorder.nodes, got, want, strict=True)
    ]


class _Recorder(nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        exported = program.exported
        weights = exported.state_dict | exported.constants
        targets = [spec.target for spec in exported.graph_signature.input_specs if spec.target]
        for index, target in enumerate(targets):
            self.register_buffer(f"weight_{index}", weights[target].detach())
        self.nodes = [node for node in exported.graph.nodes if _is_layer(node)]
        self._interpreter: Any = lambda: _Copier(exported.graph_module, self.nodes)

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        interpreter = self._interpreter()
        interpreter.run(*self._buffers.values(), *inputs)
        return list(interpreter.copies)


class _Copier(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, nodes: list[fx.Node]) -> None:
        super().__init__(module)
        self._wanted = set(nodes)
        self.copies: list[torch.Tensor] = []

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if node in self._wanted:
            self.copies.append(result.clone())
        return result


def _producer(node: Any) -> Any:
    return _producer(node.args[0]) if node.target is operator.getitem else node


def _is_layer(node: fx.Node) -> bool:
    if node.op != "call_function" or not isinstance(node.meta.get("val"), torch.Tensor):
        return False
    target = _producer(node).target
    return not getattr(target, "is_view", False) and "empty" not in str(target)


def _origin(node: fx.Node, prefix: str) -> tuple[str, str, str]:
    node = _producer(node)
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    frames = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [f"{file}:{line}" for file, line in frames if not file.startswith(_LIBRARIES)]
    module = paths[-1].removeprefix(prefix).removeprefix(".") if paths else ""
    return str(node.target), module, own[-1] if own else ""


def _compare(ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> tuple[float, str]:
    if ours.shape != theirs.shape:
        return math.inf, f"has the shape {list(ours.shape)} for {list(theirs.shape)}"
    wide = torch.complex128 if theirs.is_complex() else torch.float64
    ours, theirs = ours.cpu().to(wide), theirs.cpu().to(wide)
    differs = (ours != theirs) & ~(ours.isnan() & theirs.isnan())
    if not differs.any():
        return 0.0, ""
    if ours[differs].isnan().any():
        return math.inf, "gives NaN"
    if ours[differs].isinf().any():
        return math.inf, "overflows"
    scale = theirs.abs().nan_to_num(0, 0).max()
    error = float((ours - theirs)[differs].abs().nan_to_num(math.inf, math.inf).max() / scale)
    return error, "" if error <= tolerance else "diverges"


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _tensors(value: Any) -> list[torch.Tensor]:
    leaves: list[torch.Tensor] = []
    _structure.describe(value, _is_tensor, leaves, {})
    return leaves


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


def _reference(module: Any, device: str) -> Any:
    """A copy in FP32, so that the user's module keeps its state."""
    module = copy.deepcopy(module)
    owner = getattr(module, "__self__", module)
    if isinstance(owner, nn.Module):
        is_narrow = any(x.dtype in _PRECISIONS for x in (*owner.parameters(), *owner.buffers()))
        owner.to(device, torch.float32 if is_narrow else None)
    return module


@contextlib.contextmanager
def _exact() -> Iterator[None]:
    backends: Any = torch.backends
    before = backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32
    backends.cudnn.allow_tf32 = backends.cuda.matmul.allow_tf32 = False
    try:
        with torch.no_grad():
            yield
    finally:
        backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32 = before
