"""Compiles a model, or reports on what would compile."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ingot import _build, _calibration, _options
from ingot._compiler import Compiler, Progress
from ingot._host import Plugins
from ingot._load import LoadSettings, wrap
from ingot._model import Model
from ingot._report import Report
from ingot._structure import Known
from ingot.errors import warn

if TYPE_CHECKING:
    from ingot._torch.verify import Verification


def compile(
    module: Any,
    inputs: Sequence[Any] | None = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    device: Any = None,
    precision: Any = None,
    calibration: Iterable[Any] | None = None,
    require_full_compilation: bool = False,
    torch_executed_ops: Iterable[Any] = (),
    metadata: Mapping[str, Any] | None = None,
    *,
    profiles: Sequence[Sequence[Any]] | None = None,
    enabled_precisions: Iterable[Any] | None = None,
    precision_pins: Mapping[Any, Any] | None = None,
    weights: str | None = None,
    max_error: float | None = None,
    calibration_file: str | os.PathLike[str] | None = None,
    torch_executed_modules: Iterable[str | type] = (),
    min_block_size: int | None = None,
    converters: Mapping[Any, Callable[..., Any]] | None = None,
    plugins: Plugins = (),
    workspace_size: int | None = None,
    optimization_level: int | None = None,
    timeout: float | None = None,
    cache: bool | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    check: str = "immediate",
    **options: Any,
) -> Model:
    """Compiles `module` for `inputs`, leaving it unchanged.

    `module` is an nn.Module, one of its methods, a function, an ExportedProgram, a ScriptModule, or
    the path of a .pt2, .ts or .ingot file; or a dict from method names to `(module, inputs)`.
    `inputs` is a tuple of example arguments, in which any tensor may be an `Input`. Arguments that
    are not tensors become constants, which each call must repeat.

    `calibration` is an iterable of typical calls, such as a DataLoader, for `precision="int8"` and
    for `max_error`. docs/precision.md describes those, `precision_pins` and `weights`.

    Further `options` are those of `ingot compile`, such as `targets` and `driver_only`.
    docs/python.md describes them all.
    """
    assets = _options.assets(metadata)
    settings = LoadSettings(threads=threads, check=check, plugins=plugins)
    options |= {
        "device": device,
        "precision": precision,
        "precision_pins": precision_pins,
        "weights": weights,
        "max_error": max_error,
        "calibration_file": calibration_file,
        "enabled_precisions": enabled_precisions,
        "require_full_compilation": require_full_compilation,
        "torch_executed_ops": _options.listed(torch_executed_ops),
        "torch_executed_modules": _options.listed(torch_executed_modules),
        "min_block_size": min_block_size,
        "converters": converters,
        "workspace_size": workspace_size,
        "optimization_level": optimization_level,
        "cache": cache,
        "threads": threads,
    }
    requests = _build.requests(module, inputs, kwarg_inputs, dynamic_shapes, profiles)
    with _prepared(requests, timeout=timeout, calibration=calibration, **options) as (
        compiler,
        known,
    ):
        for name, data in assets.items():
            compiler.add_asset(name, data)
        model = wrap(compiler.build(settings), known)
    _build.check_dtypes(requests, model)
    model.compile_options = options
    for message in model.report.get("warnings", ()):
        warn(message)
    return model


def analyze(
    module: Any,
    inputs: Sequence[Any] | None = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    *,
    profiles: Sequence[Sequence[Any]] | None = None,
    **options: Any,
) -> Report:
    """What `compile` would compile and what it would leave to PyTorch, without building."""
    for name in ("metadata", "plugins", "check", "require_full_compilation", "calibration"):
        options.pop(name, None)
    requests = _build.requests(module, inputs, kwarg_inputs, dynamic_shapes, profiles)
    with _prepared(requests, **options) as (compiler, _):
        return Report(compiler.analyze())


@contextlib.contextmanager
def _prepared(
    requests: list[_build.Request],
    *,
    device: Any = None,
    precision: Any = None,
    enabled_precisions: Any = None,
    precision_pins: Any = None,
    calibration: Any = None,
    torch_executed_ops: Any = (),
    torch_executed_modules: Any = (),
    converters: Any = None,
    timeout: Any = None,
    cache: Any = None,
    **options: Any,
) -> Iterator[tuple[Compiler, Known]]:
    options |= _options.cache(cache) | {
        "device": _build.default_device(requests) if device is None else str(device),
        "precision": _options.precision(precision, enabled_precisions),
        "precision_pins": _options.precision_pins(precision_pins),
        "torch_executed_ops": [*map(_options.operator_name, _options.listed(torch_executed_ops))],
        "torch_executed_modules": [
            *map(_options.module_name, _options.listed(torch_executed_modules))
        ],
    }
    progress = Progress(timeout)
    try:
        build = _build.Build(requests, options, converters, progress)
        with build.compiler() as compiler:
            if calibration is not None:
                methods = list(dict.fromkeys(request.method for request in requests))
                _calibration.add_samples(compiler, calibration, methods, progress)
            yield compiler, build.known
    finally:
        progress.clear()


def verify(
    model: Model,
    module: Any,
    inputs: Sequence[Any],
    kwarg_inputs: Mapping[str, Any] | None = None,
    *,
    method: str | None = None,
    tolerance: float | None = None,
) -> Verification:
    """Compares `model` with eager PyTorch on `inputs`, output by output and layer by layer.

    The default `tolerance` follows from the precision that the model computes in.
    """
    from ingot._torch import verify

    return verify.verify(model, module, inputs, dict(kwarg_inputs or {}), method, tolerance)
