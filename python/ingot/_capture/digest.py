"""Numbers the values of exported graphs, so that those computed in the same way are equal.

The order of the nodes does not matter, and nor does what no result needs.
"""

from __future__ import annotations

import functools
import operator
import zlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from ingot._capture.memory import layout_of, may_alias_operand, storage_of, written_by
from ingot._capture.walk import Values, walk

_BOUNDARY = "ingot: the next call"
_REGIONS = ("wrap_with_autocast", "wrap_with_set_grad_enabled")
# The position of an operand that gives an operator only its type and shape.
_TEMPLATES = {
    **dict.fromkeys(("new_empty", "new_full", "new_ones", "new_zeros"), 0),
    **dict.fromkeys(("empty_like", "full_like", "ones_like", "zeros_like"), 0),
    **dict.fromkeys(("expand_as", "reshape_as", "type_as", "view_as"), 1),
}


def mark_boundary() -> None:
    """Divides the graph that is being traced into calls, which each get inputs of their own."""
    torch.ops.aten._assert_async.msg(torch.ones(()), _BOUNDARY)


@dataclass(frozen=True)
class _Value:
    number: int
    storage: int | None = None
    is_input: bool = False


class Digest:
    """`results` has a number for each result, and `writes` what each call wrote to its arguments.

    Digests can be compared if they share `numbers`. `calls` names the inputs of each call.
    """

    def __init__(
        self, program: torch.export.ExportedProgram, numbers: dict[Any, int], calls: str = "a"
    ) -> None:
        self._numbers, self._calls = numbers, calls
        self._last_writes: dict[int | None, int] = {}
        self.writes: list[set[int]] = []
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        inputs = list(zip(placeholders, program.graph_signature.input_specs, strict=True))
        self._arguments = [
            _Value(self._number(_source(program, spec)), storage_of(node), spec.target is None)
            for node, spec in inputs
        ]
        self._constants = {
            storage_of(node) for node, spec in inputs if spec.kind.name == "CONSTANT_TENSOR"
        } - {None}
        self.results = [self._read(x) for x in self._run(program.graph_module, self._arguments)]
        self._end_call()

    def _number(self, *parts: Any) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def _end_call(self) -> None:
        last = (self._last_writes.pop(each.storage, None) for each in self._arguments)
        self.writes.append({number for number in last if number is not None})

    def _read(self, value: Any) -> int:
        if isinstance(value, _Value):
            call = value.is_input and self._calls[len(self.writes)]
            return self._number(value.number, call, self._last_writes.get(value.storage))
        if isinstance(value, (tuple, list)):
            return self._number("list", *map(self._read, value))
        if isinstance(value, fx.GraphModule):
            count = sum(node.op == "placeholder" for node in value.graph.nodes)
            return self._read(self._run(value, [f"operand {i}" for i in range(count)]))
        return self._number(repr(value))

    def _run(self, module: fx.GraphModule, inputs: Any) -> Any:
        return walk(module.graph, inputs, functools.partial(self._evaluate, module))

    def _evaluate(
        self, module: fx.GraphModule, node: Any, args: Any, kwargs: Any, values: Values
    ) -> Any:
        if node.op == "get_attr":
            return operator.attrgetter(node.target)(module)
        if getattr(node.target, "__name__", "") in _REGIONS:
            body = next(i for i, arg in enumerate(args) if isinstance(arg, fx.GraphModule))
            return self._run(args[body], args[body + 1 :])
        if node.target is operator.getitem and isinstance(args[0], (tuple, list)):
            return args[0][args[1]]
        if node.target is torch.ops.aten._assert_async.msg and args[1] == _BOUNDARY:
            return self._end_call()
        if _is_size(example := node.meta.get("val")):
            return str(example)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        draw = is_random and self._calls[len(self.writes)]
        operands = self._read((_without_template(node, args), sorted(kwargs.items())))
        number = self._number(node.target, operands, draw)
        written = [values[each] for each in written_by(node)]
        for each in written:
            self._last_writes[getattr(each, "storage", None)] = number

        # A node that returns its operand is the source of its later uses, the next call's too.
        operand = next(iter(written or args), None)
        storage = self._storage(node, operand)
        is_alias = isinstance(operand, _Value) and storage == operand.storage
        if is_alias and (written or _keeps_layout(node)):
            return operand
        return _Value(number, storage)

    def _storage(self, node: fx.Node, operand: Any) -> int | None:
        """Export gives a constant's placeholder other memory than it gave the constant's views."""
        origin = getattr(operand, "storage", None)
        is_alias = node.target is operator.getitem or may_alias_operand(node)  # as of a split
        return origin if is_alias and origin in self._constants else storage_of(node)


def _keeps_layout(node: fx.Node) -> bool:
    """Only ATen's operators are known to share memory just where their fake results do."""
    if getattr(node.target, "namespace", None) != "aten" or storage_of(node) is None:
        return False
    return layout_of(node) == layout_of(node.args[0])


def _without_template(node: fx.Node, args: Any) -> Any:
    """A cache that is made with `x.new_zeros` does not depend on the values in `x`."""
    namespace, _, name = getattr(getattr(node.target, "_schema", None), "name", "").partition("::")
    if namespace != "aten" or (index := _TEMPLATES.get(name, len(args))) >= len(args):
        return args
    template: Any = node.args[index]
    x = template.meta.get("val")
    if storage_of(x) is None or not all(isinstance(n, int) or _is_size(n) for n in x.shape):
        return args
    return (*args[:index], str((x.dtype, x.device, x.shape, x.stride())), *args[index + 1 :])


def _is_size(value: Any) -> bool:
    """A size that depends on data has another symbol each time that it is computed."""
    if not isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return False
    return all(symbol.name.startswith("s") for symbol in value.node.expr.free_symbols)


def _source(program: torch.export.ExportedProgram, spec: Any) -> Any:
    """A constant that the model makes is a new tensor, with a new name, each time."""
    tensor = program.constants.get(spec.target)
    if spec.kind.name != "CONSTANT_TENSOR" or not isinstance(tensor, torch.Tensor):
        return spec.target or spec.arg.name
    if storage_of(tensor) is None or tensor.is_meta or tensor.is_quantized:
        return spec.target
    contents = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    return tensor.dtype, tensor.shape, zlib.crc32(contents.view(torch.uint8).numpy().data)
