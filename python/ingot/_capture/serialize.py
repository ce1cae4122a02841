"""Writes a program as the JSON that a .pt2 holds (schema 8).

PyTorch's own serialiser is private, imports Inductor, and copies every weight.
"""

from __future__ import annotations

import functools
import json
import operator
import re
from pathlib import Path
from typing import Any

import sympy
import torch
from torch import fx

from ingot._capture import schema
from ingot._capture.program import Program
from ingot._capture.schema import Json, Name
from ingot._capture.trace import expression_of
from ingot._capture.walk import Values, walk
from ingot._capture.weights import Weights
from ingot.errors import UnsupportedError

_WEIGHT_SPECS = {"PARAMETER": "parameter", "BUFFER": "buffer", "CONSTANT_TENSOR": "tensor_constant"}
_MUTATION_SPECS = {
    "BUFFER_MUTATION": "buffer",
    "PARAMETER_MUTATION": "parameter",
    "USER_INPUT_MUTATION": "user_input",
}
_OWN_FRAME = re.compile(rf'\s*File "{re.escape(str(Path(__file__).parents[1]))}/.*\n.*')


class Writer:
    def __init__(self, program: Program, weights: Weights) -> None:
        self._program, self._weights = program, weights
        self._taken = set(program.input_names)
        self._expression = functools.cache(self._format_expression)
        self._effects: Json = {"writes": {}, "views": []}
        self.weight_names: list[str] = []
        self.all_weights: dict[str, Any] = {}  # with the unused, and every name of a tied one
        # For each node's name, its call after the calls that it was expanded from.
        self.calls: dict[str, tuple[fx.Node, ...]] = {}
        self.json = json.dumps(self._document())

    def _document(self) -> Json:
        program, exported = self._program, self._program.exported
        graph = _empty_graph()
        values, input_specs = self._inputs(graph)
        results = self._body(graph, exported.graph_module, values, ())
        graph["outputs"] = [self._argument(result) for result in results]
        specs = zip(exported.graph_signature.output_specs, graph["outputs"], strict=True)
        signature = {"input_specs": input_specs, "output_specs": [self._output(*s) for s in specs]}
        call = {
            "inputs": [],
            "outputs": [],
            "in_spec": program.in_spec,
            "out_spec": program.out_spec,
            "forward_arg_names": program.arg_names,
        }
        return {
            "graph_module": {
                "graph": graph,
                "signature": signature,
                "module_call_graph": [{"fqn": "", "signature": call}],
                "metadata": {},
                "treespec_namedtuple_fields": {},
            },
            "range_constraints": {
                name: {"min_val": low, "max_val": high}
                for name, (low, high) in program.ranges.items()
            },
            "schema_version": {"major": 8, "minor": 17},
            "torch_version": torch.__version__,
            "guards_code": [] if program.hints else list(getattr(exported, "_guards_code", ())),
            "ingot": program.hints | self._effects,
        }

    def _inputs(self, graph: Json) -> tuple[list[Any], list[Json]]:
        exported = self._program.exported
        tensors = exported.state_dict | exported.constants
        placeholders = [node for node in exported.graph.nodes if node.op == "placeholder"]
        names = iter(self._program.input_names)
        self._weight_names: dict[Any, str] = {}
        weights: dict[str, Name] = {}
        values: list[Any] = []
        specs: list[Json] = []
        for node, spec in zip(placeholders, exported.graph_signature.input_specs, strict=True):
            value, kind = node.meta.get("val"), _WEIGHT_SPECS.get(spec.kind.name)
            if spec.kind.name == "USER_INPUT":
                name = next(names, None) or self._fresh(node.name)
                value = self._define(graph, name, value, is_input=True)
                graph["inputs"].append(argument := self._argument(value))
                if isinstance(value, Name):
                    specs.append({"user_input": {"arg": argument}})
                else:
                    specs.append({"constant_input": {"name": name, "value": argument}})
            elif kind is None:
                raise UnsupportedError(f"the model uses {node.name}, a {spec.kind.name.lower()}")
            elif node.users or not self._program.prefix:
                name = self._weights.add(self._path(spec.target or ""), tensors[spec.target])
                self._weight_names[spec.target] = name
                if name not in weights:
                    weights[name] = self._define(graph, self._fresh(node.name), value)
                    graph["inputs"].append(self._argument(weights[name]))
                    fields = {"arg": weights[name].reference(), f"{kind}_name": name}
                    specs.append({kind: fields | {"persistent": bool(spec.persistent)}})
                value = weights[name]
            values.append(value)
        self.weight_names = list(weights)
        self.all_weights = {self._path(path): tensor for path, tensor in tensors.items()}
        return values, specs

    def _output(self, spec: Any, argument: Json) -> Json:
        if spec.kind.name == "USER_OUTPUT":
            return {"user_output": {"arg": argument}}
        if (kind := _MUTATION_SPECS.get(spec.kind.name)) is None:
            raise UnsupportedError(f"the program has an output of kind {spec.kind.name.lower()}")
        target = self._weight_names.get(spec.target, spec.target)
        return {f"{kind}_mutation": {"arg": argument["as_tensor"], f"{kind}_name": target}}

    def _body(
        self, graph: Json, module: fx.GraphModule, inputs: list[Any], parents: tuple[fx.Node, ...]
    ) -> Any:
        """Appends the nodes of `module`, and returns its results."""

        def evaluate(node: fx.Node, args: Any, kwargs: Any, values: Values) -> Any:
            chain = (*parents, node)
            if node.op == "get_attr":
                return self._attribute(graph, module, chain)
            if node.target is operator.getitem:
                return args[0][args[1]]
            if (expansion := self._program.expansions.get(node)) is not None:
                operands = [values[operand] for operand in node.all_input_nodes]
                return self._body(graph, expansion, operands, chain)
            return self._call(graph, chain, node.target, args, kwargs)

        return walk(module.graph, inputs, evaluate)

    def _attribute(self, graph: Json, module: fx.GraphModule, chain: tuple[fx.Node, ...]) -> Any:
        value = operator.attrgetter(str(chain[-1].target))(module)
        if not isinstance(value, torch.Tensor):
            return value
        # A literal of an expansion, which has one element.
        full = torch.ops.aten.full.default
        return self._call(
            graph, chain, full, ([*value.shape], value.item()), {"dtype": value.dtype}
        )

    def _call(
        self, graph: Json, chain: tuple[fx.Node, ...], target: Any, args: Any, kwargs: Any
    ) -> Any:
        name = self._fresh("_".join(node.name for node in chain))
        self.calls[name] = chain
        inputs = [
            {"name": formal, "arg": self._argument(value, kind), "kind": passing}
            for formal, kind, value, passing in schema.bind(target, args, kwargs)
        ]
        value = chain[-1].meta.get("val")
        result = self._define(graph, name, value)
        formals = getattr(target, "_schema", None)
        has_several = isinstance(result, list) and (formals is None or len(formals.returns) > 1)
        outputs = result if has_several else [result]
        if formals is not None:
            outputs = outputs if formals.returns else []
            self._note_effects(target)
        graph["nodes"].append(
            {
                "target": schema.operator_name(target),
                "name": name,
                "inputs": inputs,
                "outputs": [self._argument(output) for output in outputs],
                "metadata": self._origin(chain[0]),
                "is_hop_single_tensor_return": formals is None and isinstance(value, torch.Tensor),
            }
        )
        return result

    def _note_effects(self, target: Any) -> None:
        name, formals = str(target), target._schema
        if name in self._effects["writes"]:
            return
        writes = [a.name for a in formals.arguments if a.alias_info and a.alias_info.is_write]
        if target.namespace != "aten" or writes:
            self._effects["writes"][name] = writes
        if target.namespace != "aten" and target.is_view:
            self._effects["views"].append(name)

    def _origin(self, node: fx.Node) -> dict[str, str]:
        modules = [
            f"{key},{self._path(path)},{kind}"
            for key, (path, kind) in node.meta.get("nn_module_stack", {}).items()
            if path or not self._program.prefix
        ]
        stack = _OWN_FRAME.sub("", node.meta.get("stack_trace") or "").strip()
        origin = {"nn_module_stack": ";".join(modules), "stack_trace": stack}
        return {key: text for key, text in origin.items() if text}

    def _path(self, path: str) -> str:
        first, _, rest = path.partition(".")
        return rest if first == self._program.prefix else path

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _define(self, graph: Json, name: str, value: Any, is_input: bool = False) -> Any:
        """Records the type of a value, and returns what stands for it."""
        if isinstance(value, (tuple, list)):
            items = enumerate(value)
            return [self._define(graph, self._fresh(f"{name}_{i}"), item) for i, item in items]
        if isinstance(value, torch.Tensor):
            graph["tensor_values"][name] = self._tensor_type(name, value)
            return Name("tensor", name)
        for kind, symbolic in ((bool, torch.SymBool), (int, torch.SymInt), (float, torch.SymFloat)):
            if isinstance(value, symbolic) or (isinstance(value, kind) and not is_input):
                graph[f"sym_{kind.__name__}_values"][name] = self._number(value, kind)
                return Name(f"sym_{kind.__name__}", name)
        return value

    def _tensor_type(self, name: str, value: torch.Tensor) -> Json:
        if value.layout is not torch.strided or value.is_nested:
            raise UnsupportedError(f"{name} is a sparse or nested tensor")
        return {
            "dtype": schema.scalar_type(value.dtype),
            "sizes": [self._number(size, int) for size in value.shape],
            "strides": [self._number(stride, int) for stride in value.stride()],
            "storage_offset": self._number(value.storage_offset(), int),
            "requires_grad": False,
            "device": schema.device(value.device),
            "layout": schema.STRIDED,
        }

    def _number(self, value: Any, kind: type) -> Json:
        if isinstance(value, kind):
            return {f"as_{kind.__name__}": schema.literal(value)}
        hint = None if self._program.hints else value.node.hint
        return self._expression(expression_of(value), kind, hint)

    def _format_expression(self, expression: Any, kind: type, hint: Any) -> Json:
        expression = sympy.sympify(expression.xreplace(self._program.symbols))
        if not expression.free_symbols:
            return self._number(kind(expression), kind)
        known = None if hint is None else self._number(kind(hint), kind)
        return {"as_expr": {"expr_str": sympy.srepr(expression), "hint": known}}

    def _argument(self, value: Any, formal: Any = None) -> Json:
        if isinstance(value, Name):
            return {f"as_{value.kind}": value.reference()}
        if isinstance(value, (tuple, list)):
            return schema.list_argument(list(value), str(formal))
        if isinstance(value, fx.GraphModule):
            return {"as_graph": {"name": self._fresh("body"), "graph": self._subgraph(value)}}
        return schema.constant_argument(value)

    def _subgraph(self, module: fx.GraphModule) -> Json:
        graph = _empty_graph()
        inputs = [
            self._define(graph, self._fresh(node.name), node.meta.get("val"), is_input=True)
            for node in module.graph.nodes
            if node.op == "placeholder"
        ]
        results = self._body(graph, module, inputs, ())
        graph["is_single_tensor_return"] = isinstance(results, Name)
        graph["inputs"] = [self._argument(value) for value in inputs]
        listed = [results] if isinstance(results, Name) else results or ()
        graph["outputs"] = [self._argument(value) for value in listed]
        return graph


def _empty_graph() -> Json:
    tables = ("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values")
    return {"inputs": [], "outputs": [], "nodes": [], **{table: {} for table in tables}}
