"""Binds a Python call to the flat tensors that a method takes, and nests its results."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ingot import _native, _structure
from ingot._structure import CONSTANT, DICT, LEAF, TUPLE, Known, Structure
from ingot.errors import BadFileError, BadInputError


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. In `max_shape`, None is a size with no bound."""

    name: str
    dtype: str
    min_shape: tuple[int, ...]
    opt_shape: tuple[int, ...]
    max_shape: tuple[int | None, ...]
    is_mutated: bool
    is_data_dependent: bool


def _tensor_info(query: Any, model: ctypes.c_void_p, method: int, index: int) -> TensorInfo:
    info = _native.TensorInfo()
    query(model, method, index, ctypes.byref(info))
    return TensorInfo(
        info.name.decode(),
        _native.DTYPES[info.dtype],
        tuple(info.min_shape[: info.rank]),
        tuple(info.opt_shape[: info.rank]),
        tuple(None if n == _native.UNBOUNDED else n for n in info.max_shape[: info.rank]),
        bool(info.is_mutated),
        bool(info.is_data_dependent),
    )


class Method:
    def __init__(self, model: ctypes.c_void_p, index: int) -> None:
        library, info = _native.library(), _native.MethodInfo()
        library.model_method_info(model, index, ctypes.byref(info))
        self.index = index
        self.name: str = info.name.decode()
        self.inputs = [
            _tensor_info(library.model_input_info, model, index, i) for i in range(info.input_count)
        ]
        self.outputs = [
            _tensor_info(library.model_output_info, model, index, i)
            for i in range(info.output_count)
        ]
        self.mutated = [i for i, tensor in enumerate(self.inputs) if tensor.is_mutated]

    def read_signature(self, asset: bytes | None, known: Known) -> None:
        try:
            self._read(json.loads(asset) if asset else self._flat_signature())
        except (ValueError, LookupError, TypeError, StopIteration) as error:
            raise BadFileError(f"the signature of method {self.name!r} is damaged") from error
        self._known = known

    def _flat_signature(self) -> dict[str, Any]:
        leaf = Structure(LEAF)
        positional = Structure(TUPLE, None, (leaf,) * len(self.inputs))
        results = Structure(TUPLE, None, (leaf,) * len(self.outputs))
        return {
            "in_spec": Structure(TUPLE, None, (positional, Structure(DICT, []))).dumps(),
            "out_spec": (leaf if len(self.outputs) == 1 else results).dumps(),
            "arg_names": [tensor.name for tensor in self.inputs],
            "inputs": [{"kind": "tensor"}] * len(self.inputs),
            "outputs": [{"kind": "tensor"}] * len(self.outputs),
        }

    def _read(self, signature: dict[str, Any]) -> None:
        def structure(spec: str, leaves: str) -> Structure:
            nodes = [
                Structure(CONSTANT, leaf["value"])
                if leaf["kind"] == "constant"
                else Structure(LEAF)
                for leaf in signature[leaves]
            ]
            return _structure.loads(signature[spec], nodes, signature.get("namedtuple_fields", {}))

        def forms(leaves: str) -> dict[int, str]:
            varying = (leaf for leaf in signature[leaves] if leaf["kind"] != "constant")
            found = {i: leaf.get("as") or leaf["kind"] for i, leaf in enumerate(varying)}
            return {i: form for i, form in found.items() if form != "tensor"}

        call = structure("in_spec", "inputs")
        self.results = structure("out_spec", "outputs")
        # What is not a plain tensor: "size", "scalar", or a dtype that is stored as another.
        self.input_forms, self.output_forms = forms("inputs"), forms("outputs")

        positional, keyword = call.children
        count = len(positional.children)
        names = list(signature.get("arg_names") or [])[:count]
        names += [f"arg{i}" for i in range(len(names), count)]
        names += keyword.keys()
        self.parameters = dict(zip(names, positional.children + keyword.children, strict=True))
        extras = call.context or {}
        self.input_forms |= dict.fromkeys(extras.get("sizes", ()), "size")
        self._positions: list[str] = extras.get("positions") or names
        self._defaults: dict[str, Any] = extras.get("defaults", {})
        # The mappings, and the names in **kwargs, whose order the model depends on.
        self._ordered = frozenset(extras.get("ordered", ()))
        self._ordered_keywords: list[str] = extras.get("ordered_keywords", [])

        is_flat = all(part.kind is LEAF for part in self.parameters.values())
        is_flat = is_flat and self._positions[: len(names)] == names and not self.input_forms
        is_flat = is_flat and not self._ordered_keywords
        # A call with this many positional arguments and no others needs no binding.
        self.flat_count = len(names) if is_flat else -1
        self.returns_one_tensor = self.results.kind is LEAF and not self.output_forms

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        if len(args) + len(kwargs) == self.flat_count:
            try:
                return [
                    *args,
                    *[kwargs[name] for name in self._positions[len(args) : self.flat_count]],
                ]
            except KeyError:
                pass  # the general way explains the mistake
        if len(args) > len(self._positions):
            raise BadInputError(f"{self._usage()}, got {len(args)} positional arguments")
        given = dict(zip(self._positions, args, strict=False))
        for name, value in kwargs.items():
            if name in given:
                raise BadInputError(f"{self._usage()}, got {name!r} twice")
            given[name] = value

        leaves: list[Any] = []
        for name, structure in self.parameters.items():
            if name in given:
                structure.flatten(given.pop(name), name, leaves, self._ordered)
            elif not self._is_default(name, structure):
                raise BadInputError(f"{self._usage()}, but {name!r} is missing")
        for name, value in given.items():
            if name not in self._defaults:
                raise BadInputError(f"{self._usage()}, got the unknown argument {name!r}")
            Structure(CONSTANT, self._defaults[name]).flatten(value, name, leaves)
        if expected := self._ordered_keywords:
            _structure.check_order("**kwargs", expected, [n for n in kwargs if n in expected])
        return leaves

    def _is_default(self, name: str, structure: Structure) -> bool:
        has_default = structure.kind == CONSTANT and name in self._defaults
        return has_default and repr(self._defaults[name]) == repr(structure.context)

    def _usage(self) -> str:
        count = len(self.parameters)
        plural = "" if count == 1 else "s"
        return f"{self.name}({', '.join(self.parameters)}) takes {count} argument{plural}"

    def outline(self) -> str:
        """What callers rely on, apart from sizes: the names, order and types of the tensors."""

        def listed(paths: list[str], tensors: list[TensorInfo]) -> str:
            pairs = zip(paths, tensors, strict=False)
            return ", ".join(f"{path}: {x.dtype} of rank {len(x.opt_shape)}" for path, x in pairs)

        given = [path for name, part in self.parameters.items() for path in part.paths(name)]
        results = listed(self.results.paths("result"), self.outputs)
        return f"{self.name}({listed(given, self.inputs)}) -> ({results})"

    def nest(self, results: list[Any]) -> Any:
        return self.results.unflatten(iter(results), self._known)
