"""Replaces calls by simpler ones: the user's converters, and PyTorch's decompositions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils import _pytree

from ingot._capture.program import Program
from ingot._native import logger
from ingot.errors import CaptureError, InvalidArgumentError, UnsupportedError, warn

aten, prims = torch.ops.aten, torch.ops.prims

Converters = Mapping[Any, Callable[..., Any]]


def operator_key(operator: Any) -> str:
    """Such as "aten.add" or "aten.add.Tensor", from a name or a torch.ops object."""
    if not isinstance(operator, (str, torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        raise InvalidArgumentError(f"expected an operator or its name, got {operator!r:.80}")
    return str(operator).removeprefix("torch.ops.").replace("::", ".")


def apply_converters(programs: list[Program], converters: Converters) -> None:
    by_key = {operator_key(operator): function for operator, function in converters.items()}
    unused = set(by_key)
    for program in programs:
        for node in _calls(program.exported.graph_module):
            keys = (str(node.target), str(node.target.overloadpacket))
            if (key := next((key for key in keys if key in by_key), None)) is None:
                continue
            unused.discard(key)
            try:
                program.expansions[node] = _expand(node, by_key[key], keep_composites=True)
            except Exception as error:
                raise CaptureError(f"the converter for {key} failed: {error}") from error
    for key in sorted(unused):
        warn(f"the converter for {key} matches nothing in the model")


def _calls(root: fx.GraphModule) -> Iterator[Any]:
    for module in root.modules():
        if isinstance(module, fx.GraphModule):
            yield from (
                n for n in module.graph.nodes if isinstance(n.target, torch._ops.OpOverload)
            )


def decompose(node: Any) -> fx.GraphModule | None:
    target = node.target
    if not isinstance(target, torch._ops.OpOverload):
        return None
    if torch.Tag.nondeterministic_seeded in target.tags:
        return None  # it would draw other numbers than PyTorch's kernel does
    if "upsample" in str(target) and not node.meta["val"].is_floating_point():
        return None  # it would round otherwise than PyTorch's kernel does
    for function in (target.decompose, decomposition_table.get(target)):
        try:
            expansion = _expand(node, function, keep_composites=False) if function else None
        except Exception as error:
            logger.debug("no decomposition of %s: %s", target, error)
            continue
        if expansion and all(call.target is not target for call in _calls(expansion)):
            return expansion
    return None


def _expand(node: Any, function: Callable[..., Any], keep_composites: bool) -> fx.GraphModule:
    """Traces `function` on the node's arguments. The graph's inputs are `all_input_nodes`."""
    operands = node.all_input_nodes
    values = [operand.meta["val"] for operand in operands]

    def call(*inputs: Any) -> Any:
        given = dict(zip(operands, inputs, strict=True))
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), given.__getitem__)
        result = function(*_plain(args), **_plain(kwargs))
        _check_result(result, node.meta.get("val"))
        return list(result) if isinstance(result, tuple) else result

    mode: Any = detect_fake_mode(_pytree.tree_leaves((values, node.meta.get("val"))))
    tracer = make_fx(call, None if keep_composites else _PRIMITIVES, pre_dispatch=keep_composites)
    with mode, enable_python_dispatcher(), torch.no_grad(), _assuming_nothing(mode.shape_env):
        # Each operand needs a tensor object of its own, and an in-place call may reshape it.
        module = tracer(*(x.detach() if isinstance(x, torch.Tensor) else x for x in values))
    module.graph.eliminate_dead_code()
    for each in module.graph.nodes:
        if each.op == "get_attr" and getattr(module, each.target).numel() != 1:
            raise UnsupportedError("it may use only its arguments and scalars, not other tensors")
    return module


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (tuple, list)) else value


def _check_result(result: Any, expected: Any) -> None:
    if result is NotImplemented:
        raise UnsupportedError("it does not cover these arguments")
    for ours, theirs in zip(
        _pytree.tree_leaves(result), _pytree.tree_leaves(expected), strict=True
    ):
        if not isinstance(theirs, torch.Tensor):
            continue
        fits = isinstance(ours, torch.Tensor) and ours.dtype == theirs.dtype
        if not (fits and statically_known_true(sym_eq(ours.shape, theirs.shape))):
            got = f"{ours.dtype} {list(ours.shape)}" if isinstance(ours, torch.Tensor) else ours
            raise UnsupportedError(f"expected {theirs.dtype} {list(theirs.shape)}, got {got}")


@contextlib.contextmanager
def _assuming_nothing(environment: Any) -> Iterator[None]:
    """Refuses a test on a dynamic size before it can narrow the export's ranges."""
    if environment is None:
        yield
        return
    evaluate = environment.evaluate_sym_node

    def evaluate_if_known(node: Any, *args: Any, **kwargs: Any) -> Any:
        if node.expr.free_symbols and environment._maybe_evaluate_static(node.expr) is None:
            fallback = kwargs.get("fallback_value", args[1] if len(args) > 1 else None)
            if fallback is None:
                raise UnsupportedError(f"it tests {node.expr}, which varies between calls")
            return fallback
        return evaluate(node, *args, **kwargs)

    environment.evaluate_sym_node = evaluate_if_known
    try:
        yield
    finally:
        del environment.evaluate_sym_node


def _broadcast_in_dim(x: torch.Tensor, shape: list[int], dims: list[int]) -> torch.Tensor:
    for axis in range(len(shape)):
        x = x if axis in dims else x.unsqueeze(axis)
    return x.expand(shape)


def _iota(length: int, *, start: int, step: int, dtype: Any, device: Any, **_: Any) -> torch.Tensor:
    return torch.arange(length, dtype=dtype, device=device) * step + start


# Decompositions reach for these, which are not ATen's.
_PRIMITIVES: dict[Any, Callable[..., Any]] = {
    prims.convert_element_type.default: lambda x, dtype: aten._to_copy(x, dtype=dtype),
    prims.broadcast_in_dim.default: _broadcast_in_dim,
    prims.iota.default: _iota,
    prims.view_of.default: aten.alias.default,
    prims.where.default: aten.where.self,
}
