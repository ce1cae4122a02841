"""Every operator's result in a module, from eager PyTorch and from Ingot."""

from __future__ import annotations

import json
import operator
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument

from ingot._capture import sources, state
from ingot._capture.program import Program
from ingot._compile import compile as compile_module
from ingot._model import Model
from ingot._structure import LEAF, TUPLE, Structure
from ingot.errors import IngotWarning

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]))
_PRODUCTS = ("aten.matmul.", "aten.mm.", "aten.bmm.", "aten.baddbmm.", "aten.einsum.")
# The options of a file that decide what its layers compute.
_NUMERIC_OPTIONS = (
    "precision",
    "precision_pins",
    "weights",
    "weight_group_size",
    "int8_run",
    "driver_only",
    "torch_executed_ops",
    "torch_executed_modules",
)


class Layer(NamedTuple):
    name: str
    operator: str
    module: str
    source: str


class Probe:
    """A module captured for one call, and changed to return the result of each layer."""

    def __init__(self, module: Any, call: Any, device: str, skips_scores: bool) -> None:
        """`module` is a copy that this may change, or such a copy of an ExportedProgram."""
        args, kwargs = call
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", IngotWarning)
            (self._program,) = state.untying(
                lambda: sources.capture(module, args, kwargs, None, device, {}, lambda: None)
            )
        graph = self._program.exported.graph
        skipped = _attention_scores(graph) if skips_scores else set()
        nodes = [node for node in graph.nodes if _is_layer(node) and node not in skipped]
        self.layers = [Layer(node.name, *_origin(node, self._program.prefix)) for node in nodes]
        _return_copies(self._program, nodes)

    def eager(self, inputs: list[Any]) -> list[torch.Tensor]:
        return run_in_fp32(self._program.exported, inputs)

    def compiled_like(self, model: Model, method: str | None, call: Any) -> list[torch.Tensor]:
        args, kwargs = call
        name = model._loaded.methods.find(method).name
        stored = model.report.get("options", {})
        options = {key: stored[key] for key in _NUMERIC_OPTIONS if key in stored}
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", IngotWarning)
            if calibration := model._native.asset("ingot.calibration"):
                options["calibration_file"] = Path(folder, "calibration.json")
                options["calibration_file"].write_text(_of_method(calibration, name))
            probed = compile_module(
                self._program,
                args,
                kwargs,
                device=model.device,
                converters=(model.compile_options or {}).get("converters"),
                plugins=model._native.settings.plugins,
                optimization_level=0,
                **options,
            )
        return list(probed(*args, **kwargs))


def _of_method(calibration: bytes, method: str) -> str:
    """With layers named as they are when that method is compiled alone."""

    def alone(name: str) -> str:
        owners, _, rest = name.partition("/")
        return rest if rest and method in owners.split("+") else name

    found = json.loads(calibration)
    found["ranges"] = {alone(name): value for name, value in found["ranges"].items()}
    if budget := found.get("budget"):
        budget["raised"] = [*map(alone, budget["raised"])]
    return json.dumps(found)


def run_in_fp32(exported: torch.export.ExportedProgram, inputs: list[Any]) -> list[Any]:
    """From the program's flat inputs to its flat results, where its weights are."""
    device = sources.weight_device(exported)
    tensors = exported.state_dict | exported.constants
    given = iter(inputs)
    values = []
    for spec in exported.graph_signature.input_specs:
        value = tensors[spec.target] if spec.target else next(given)
        if isinstance(value, torch.Tensor):
            place = value.device if spec.target else device
            may_change = spec.kind != InputKind.PARAMETER
            value = value.to(place, _widened(value.dtype), copy=may_change)
        values.append(value)
    results = _WideInterpreter(exported.graph_module).run(*values)
    pairs = zip(results, exported.graph_signature.output_specs, strict=True)
    return [result for result, spec in pairs if spec.kind == OutputKind.USER_OUTPUT]


def _widened(value: Any) -> Any:
    return torch.float32 if value is torch.float16 or value is torch.bfloat16 else value


class _WideInterpreter(fx.Interpreter):
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.aten._assert_tensor_metadata.default:
            return None
        return super().call_function(target, *fx.node.map_aggregate((args, kwargs), _widened))


def _return_copies(program: Program, nodes: list[fx.Node]) -> None:
    """Each is copied at once, since a later call may write to it."""
    graph = program.exported.graph
    copies = []
    for node in nodes:
        with graph.inserting_after(node):
            copies.append(graph.call_function(torch.ops.aten.clone.default, (node,)))
        copies[-1].meta = dict(node.meta)
    graph.output_node().args = (tuple(copies),)
    program.exported.graph_signature.output_specs[:] = [
        OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(copy.name), None) for copy in copies
    ]
    program.out_spec = Structure(TUPLE, None, (Structure(LEAF),) * len(copies)).dumps()


def _producer(node: Any) -> Any:
    return _producer(node.args[0]) if node.target is operator.getitem else node


def _is_layer(node: fx.Node) -> bool:
    if node.op != "call_function" or not isinstance(node.meta.get("val"), torch.Tensor):
        return False
    # A batch norm is folded into the layer before it, whose own result then never exists.
    if [user.target for user in node.users] == [torch.ops.aten.batch_norm.default]:
        return not str(node.target).startswith(("aten.conv", "aten.linear"))
    target = _producer(node).target
    is_cast = str(target).startswith("aten.to.")
    return (is_cast or not getattr(target, "is_view", False)) and "empty" not in str(target)


def _attention_scores(graph: fx.Graph) -> set[fx.Node]:
    """From each product that leads to a softmax, up to the product that reads the softmax."""

    def is_product(node: fx.Node) -> bool:
        return str(node.target).startswith(_PRODUCTS)

    def chain(node: fx.Node) -> list[fx.Node]:
        nodes = [node]
        while len(nodes[-1].users) == 1 and not is_product(user := next(iter(nodes[-1].users))):
            nodes.append(user)
        return nodes

    chains = (chain(node) for node in graph.nodes if is_product(node))
    return {x for nodes in chains if any("softmax" in str(x.target) for x in nodes) for x in nodes}


def _origin(node: fx.Node, prefix: str) -> tuple[str, str, str]:
    node = _producer(node)
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    frames = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [f"{file}:{line}" for file, line in frames if not file.startswith(_LIBRARIES)]
    module = paths[-1].removeprefix(prefix).removeprefix(".") if paths else ""
    return str(node.target), module, own[-1] if own else ""
