"""Gathers a model's methods, from modules and from files, for the native compiler."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ingot import _native, _structure
from ingot._compiler import Compiler, Progress
from ingot._input import Input, is_tensor_like
from ingot._model import Model
from ingot._structure import Known
from ingot.errors import BadFileError, InvalidArgumentError, UnsupportedError

if TYPE_CHECKING:
    from ingot._capture.program import Program
    from ingot._capture.sources import Programs


@dataclass
class Request:
    """One method at one profile."""

    method: str
    target: Any
    args: tuple[Any, ...] | None
    kwargs: dict[str, Any]
    dynamic_shapes: Any = None

    @property
    def is_file(self) -> bool:
        return isinstance(self.target, (str, os.PathLike))

    @property
    def is_exported(self) -> bool:
        return self.is_file or type(self.target).__name__ == "ExportedProgram"

    def tensors(self) -> list[Any]:
        leaves: list[Any] = []
        _structure.describe((self.args, self.kwargs), is_tensor_like, leaves, {})
        return leaves


def requests(
    module: Any, inputs: Any, kwarg_inputs: Any, dynamic_shapes: Any, profiles: Any
) -> list[Request]:
    if not isinstance(module, Mapping):
        calls = [inputs] if inputs is not None or not profiles else []
        calls += list(profiles or ())
        return [_request("forward", module, call, kwarg_inputs, dynamic_shapes) for call in calls]

    if any(map(is_tensor_like, module.values())):
        raise InvalidArgumentError("got a state_dict: load it into its module, and compile that")
    if any(given is not None for given in (inputs, kwarg_inputs, dynamic_shapes, profiles)):
        raise InvalidArgumentError(
            "with several methods, give each its own (module, inputs, kwarg_inputs, dynamic_shapes)"
        )
    found = []
    for name, entry in module.items():
        parts = entry if isinstance(entry, tuple) else (entry,)
        if not isinstance(name, str) or not 1 <= len(parts) <= 4:
            raise InvalidArgumentError(f"method {name!r}: expected a name and (module, inputs)")
        found.append(_request(name, *parts))
    if not found:
        raise InvalidArgumentError("expected at least one method")
    return found


def _request(
    method: str, target: Any, inputs: Any = None, kwargs: Any = None, dynamic_shapes: Any = None
) -> Request:
    if is_tensor_like(inputs):
        inputs = (inputs,)
    if not isinstance(inputs, (tuple, list, type(None))):
        raise InvalidArgumentError(
            f"inputs is a tuple of example arguments, got {_structure.show(inputs)}; "
            "keyword arguments go in kwarg_inputs"
        )
    if not isinstance(kwargs, (Mapping, type(None))):
        raise InvalidArgumentError(f"kwarg_inputs is a dict, got {_structure.show(kwargs)}")
    if isinstance(target, (str, os.PathLike)) and is_torchscript_file(target):
        target = load_torchscript(target)

    args = None if inputs is None else tuple(inputs)
    request = Request(method, target, args, dict(kwargs or {}), dynamic_shapes)
    if request.is_exported and dynamic_shapes is not None:
        raise InvalidArgumentError(
            "an exported program has its dynamic shapes: narrow them by Input"
        )
    if not request.is_exported and args is None and not kwargs and callable(target):
        raise InvalidArgumentError(
            "expected example inputs, as in compile(module, (x,)) or --input 1x3x224x224"
        )
    return request


def is_torchscript_file(path: Any) -> bool:
    """Whatever is wrong with a file, the compiler will say."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def load_torchscript(path: Any) -> Any:
    torch = _import_torch("a TorchScript file")
    # Recent releases have withdrawn torch.jit.load, but still hold the function behind it.
    load = getattr(getattr(torch.jit, "_serialization", None), "load", None)
    if load is None:
        raise UnsupportedError(
            f"{path} is TorchScript, which PyTorch {torch.__version__} no longer opens: "
            "compile it under a release that has torch.jit.load"
        )
    try:
        return load(path, map_location="cpu")
    except (RuntimeError, ValueError) as error:
        raise BadFileError(f"PyTorch cannot load {path}: {error}") from error


def _is_ingot_file(path: Any) -> bool:
    return os.fsdecode(path).endswith(".ingot")


def _import_torch(purpose: str) -> Any:
    if sys.modules.get("torch") is None and importlib.util.find_spec("torch") is None:
        raise UnsupportedError(f"compiling {purpose} needs PyTorch, which is not installed")
    return importlib.import_module("torch")


def default_device(found: list[Request]) -> str | None:
    """Where the inputs are, else the module. A file decides for itself."""
    for request in found:
        for tensor in request.tensors():
            if not isinstance(tensor, Input) and "meta" not in str(getattr(tensor, "device", "")):
                kind, index = tensor.__dlpack_device__()
                return f"cuda:{index}" if kind == 2 else "cpu"
    for request in found:
        if not request.is_file:
            _import_torch("a module")
            from ingot._capture import sources

            if (device := sources.weight_device(request.target)) is not None:
                return str(device)
    return None


class Build:
    def __init__(
        self, found: list[Request], options: dict[str, Any], converters: Any, progress: Progress
    ) -> None:
        self.known: Known = {}
        self._options, self._progress = options, progress
        # Each variant's request, and its place among `_programs` unless it is a file.
        self._variants: list[tuple[Request, int | None]] = []
        self._programs: Programs | None = None
        with Compiler(options, progress):
            pass  # refuses a bad option before the slow part
        if all(request.is_file for request in found) and not converters:
            self._variants = [(request, None) for request in found]
        else:
            self._capture(found, converters)

    def _capture(self, found: list[Request], converters: Any) -> None:
        _import_torch("a module")
        from ingot._capture import expand, sources, state

        def announce() -> None:
            self._progress.time_left()
            self._progress.show("capturing")

        device = self._options.get("device") or "cpu"

        def capture(request: Request) -> list[Program]:
            if request.is_file:
                return []
            call = (request.target, request.args or (), request.kwargs, request.dynamic_shapes)
            return sources.capture(*call, device, self.known, announce)

        captured = state.untying(lambda: [capture(request) for request in found])
        entries: list[tuple[str, Program]] = []
        for request, programs in zip(found, captured, strict=True):
            if request.is_file:
                self._variants.append((request, None))
            for program in programs:
                self._variants.append((request, len(entries)))
                entries.append((request.method, program))
        state.warn_between_methods(
            [(method, each.dropped, each.exported.constants) for method, each in entries]
        )
        expand.apply_converters([program for _, program in entries], converters or {})
        self._programs = sources.Programs(entries)
        lenient = self._options | {"require_full_compilation": False}
        self._programs.decompose(lambda: Compiler(lenient, self._progress))

    def compiler(self) -> Compiler:
        compiler = Compiler(self._options, self._progress)
        try:
            for request, index in self._variants:
                if index is not None and self._programs is not None:
                    self._programs.add(index, compiler)
                elif _is_ingot_file(request.target):
                    compiler.add_ingot(request.target)
                else:
                    compiler.add_pt2(request.method, request.target)
                if request.is_exported:
                    _narrow(compiler, request)
        except BaseException:
            compiler.__exit__()
            raise
        return compiler


def _narrow(compiler: Compiler, request: Request) -> None:
    """Applies the Inputs that came with a program that was already exported."""
    given = request.tensors()
    if not any(isinstance(tensor, Input) for tensor in given):
        return
    names = _tensor_input_names(request.target)
    if len(given) != len(names):
        raise InvalidArgumentError(f"the program takes the tensors {names}, got {len(given)}")
    by_keyword = {name: value for name, value in request.kwargs.items() if name in names}
    in_order = (tensor for tensor in given if all(tensor is not x for x in by_keyword.values()))
    for name in names:
        declared = by_keyword[name] if name in by_keyword else next(in_order, None)
        if isinstance(declared, Input):
            compiler.set_input_range(name, declared)


def check_dtypes(found: list[Request], model: Model) -> None:
    """An Input can give a module a cast, but not a program that was already exported."""
    for request in found:
        if not request.is_exported or request.method not in model.methods:
            continue
        actual = {info.dtype for info in model.inputs(request.method)}
        for declared in request.tensors():
            dtype = declared.dtype if isinstance(declared, Input) else None
            if dtype is not None and _native.dtype_name(dtype) not in actual:
                raise InvalidArgumentError(
                    f"the exported program takes {' and '.join(sorted(actual))}, got {declared}"
                )


def _tensor_input_names(target: Any) -> list[str]:
    if not isinstance(target, (str, os.PathLike)):
        specs = target.graph_signature.input_specs
        given = (spec.arg for spec in specs if spec.kind.name == "USER_INPUT")
        return [arg.name for arg in given if type(arg).__name__ == "TensorArgument"]
    try:
        with zipfile.ZipFile(target) as archive:
            name = next(n for n in archive.namelist() if "models/" in n and n.endswith(".json"))
            specs = json.loads(archive.read(name))["graph_module"]["signature"]["input_specs"]
    except (StopIteration, KeyError, ValueError, zipfile.BadZipFile):
        raise BadFileError(f"an Input can only narrow a .pt2, which {target} is not") from None
    arguments = (spec["user_input"]["arg"] for spec in specs if "user_input" in spec)
    return [argument["as_tensor"]["name"] for argument in arguments if "as_tensor" in argument]
