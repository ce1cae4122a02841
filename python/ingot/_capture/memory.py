"""Which memory the nodes of an exported graph use and write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx


def storage_of(value: Any) -> int | None:
    """Equal for tensors, or nodes, that are views of one another."""
    if isinstance(value, fx.Node):
        value = value.meta.get("val")
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
        return None
    return int(value.untyped_storage()._cdata)


def may_alias_operand(node: fx.Node) -> bool:
    """Whether the result can share memory with the first argument, going by the schema."""
    schema = getattr(node.target, "_schema", None)
    if schema is None or not schema.returns or not schema.returns[0].alias_info:
        return False
    given = dict(zip((formal.name for formal in schema.arguments), node.args, strict=False))
    if not schema.arguments[0].alias_info or (given | dict(node.kwargs)).get("copy"):
        return False
    return schema.name != "aten::to" or layout_of(node) == layout_of(node.args[0])


def layout_of(node: Any) -> str | None:
    """As text, since comparing symbolic sizes would add guards."""
    if storage_of(node) is None:
        return None
    x = node.meta["val"]
    place = (x.device, x.shape, x.stride(), x.storage_offset())
    return str((x.dtype, *place, x.is_conj(), x.is_neg()))


def written_by(node: fx.Node) -> list[fx.Node]:
    written: list[fx.Node] = []
    formals = getattr(getattr(node.target, "_schema", None), "arguments", ())
    for index, formal in enumerate(formals):
        if formal.alias_info and formal.alias_info.is_write:
            given = node.args[index] if index < len(node.args) else node.kwargs.get(formal.name)
            fx.node.map_arg(given, written.append)
    return written


def visible_copies(module: fx.GraphModule) -> set[fx.Node]:
    """The calls such as reshape that copied, where a later write would tell that from a view."""
    copies: set[fx.Node] = set()
    written_later: set[int | None] = set()
    for node in reversed([*_nodes(module)]):
        if getattr(node.target, "is_view", False):
            both = {storage_of(node), storage_of(node.args[0])} - {None}
            if len(both) == 2 and both & written_later:
                copies.add(node)
        written_later.update(map(storage_of, written_by(node)))
    return copies


def _nodes(module: fx.GraphModule) -> Iterator[fx.Node]:
    for node in module.graph.nodes:
        body = getattr(module, str(node.target), None) if node.op == "get_attr" else None
        yield from _nodes(body) if isinstance(body, fx.GraphModule) else (node,)
