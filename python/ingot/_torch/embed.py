"""Saves a compiled model as a TorchScript module that holds its engine."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ingot import _native
from ingot._files import replacing
from ingot._signature import Method
from ingot._structure import CONSTANT, DICT, LEAF, LIST, NUMBER, OBJECT, Structure, decode_constant
from ingot.errors import FileError, UnsupportedError


def load_integration() -> None:
    """Registers torch.classes.ingot.Engine."""
    path = Path(_native.library().path).with_name("libingot_torch.so")
    try:
        torch.ops.load_library(str(path))
    except OSError as error:
        raise UnsupportedError(
            f"TorchScript modules need {path}, which is built for one release of PyTorch: "
            f"see docs/libtorch.md ({error.__cause__ or error})"
        ) from None


def save(file: bytes, methods: list[Method], path: str | os.PathLike[str]) -> None:
    load_integration()
    holder: Any = torch.nn.Module()
    holder.engine = torch.classes.ingot.Engine(torch.frombuffer(bytearray(file), dtype=torch.uint8))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit")  # the caller chose TorchScript
        # A type of its own, since `define` adds methods to the type.
        recursive: Any = torch.jit._recursive
        module = recursive.create_script_module(holder.eval(), lambda _: [], share_types=False)
        for method in methods:
            module.define(_source(method))
        try:
            with replacing(path) as written:
                module.save(str(written))
        except RuntimeError as error:
            raise FileError(f"cannot write {os.fspath(path)}: {error}") from None


def _source(method: Method) -> str:
    """Arguments that were compiled as constants are left out."""
    if method.input_forms or set(method.output_forms.values()) - {"scalar"}:
        raise UnsupportedError(f"{method.name} takes a size, or has a dtype that the runtime lacks")
    varying = {name: part for name, part in method.parameters.items() if part.paths("")}
    parameters = "".join(f", {name}: {_type(part)}" for name, part in varying.items())
    leaves = ", ".join(leaf for name, part in varying.items() for leaf in _accesses(part, name))
    results = (
        f"results[{index}]{'.item()' if index in method.output_forms else ''}"
        for index in itertools.count()
    )
    return (
        f"def {method.name}(self{parameters}):\n"
        f"    results = self.engine.run({method.name!r}, [{leaves}])\n"
        f"    return {_construction(method.results, results)}\n"
    )


def _is_keyed(structure: Structure) -> bool:
    """An object travels as a dict of its fields, or as a tuple if it is one."""
    is_object = structure.kind == OBJECT and structure.context["form"] not in ("tuple", "sequence")
    return is_object or structure.kind == DICT


def _type(structure: Structure) -> str:
    if structure.kind is LEAF:
        return "Tensor"
    if structure.kind == CONSTANT:
        raise UnsupportedError("a TorchScript module cannot take a constant among its tensors")
    types = [*map(_type, structure.children)]
    if structure.kind != LIST and not _is_keyed(structure):
        return f"Tuple[{', '.join(types)}]"
    if len(set(types)) != 1:
        raise UnsupportedError(f"a TorchScript list or dict holds one type, got {types}")
    key = type(structure.keys()[0]).__name__
    return f"List[{types[0]}]" if structure.kind == LIST else f"Dict[{key}, {types[0]}]"


def _accesses(structure: Structure, value: str) -> list[str]:
    if structure.kind is LEAF:
        return [value]
    keys = structure.keys() if _is_keyed(structure) else range(len(structure.children))
    pairs = zip(structure.children, keys, strict=True)
    return [leaf for child, key in pairs for leaf in _accesses(child, f"{value}[{key!r}]")]


def _construction(structure: Structure, results: Iterator[str]) -> str:
    if structure.kind is LEAF:
        return next(results)
    if structure.kind == NUMBER:
        return f"int({next(results)})"
    if structure.kind == CONSTANT:
        value = decode_constant(structure.context, {})
        return f"float('{value}')" if isinstance(value, float) else repr(value)
    parts = [_construction(child, results) for child in structure.children]
    if _is_keyed(structure):
        pairs = zip(structure.keys(), parts, strict=True)
        return f"{{{', '.join(f'{key!r}: {part}' for key, part in pairs)}}}"
    items = "".join(f"{part}, " for part in parts)
    return f"[{items}]" if structure.kind == LIST else f"({items})"
