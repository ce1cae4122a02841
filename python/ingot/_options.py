"""Translates the options of `compile` for the native compiler."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ingot.errors import InvalidArgumentError

# Which assets `metadata=` stored as JSON or as text.
METADATA_FORMS = "ingot.python.metadata"
_PRECISIONS = {
    "float32": "fp32",
    "float": "fp32",
    "f32": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "f16": "fp16",
    "bfloat16": "bf16",
    "i8": "int8",
}
_NARROWEST_FIRST = ("int8", "fp16", "bf16", "tf32", "fp32")


def precision(wanted: Any, enabled: Any) -> str | None:
    """`enabled` is Torch-TensorRT's set of allowed dtypes, of which the narrowest is taken."""
    if enabled is not None:
        if wanted is not None:
            raise InvalidArgumentError("give precision or enabled_precisions, not both")
        wanted = min(
            map(_precision_name, listed(enabled)), key=_NARROWEST_FIRST.index, default=None
        )
    return wanted if wanted in (None, "as_written") else _precision_name(wanted)


def precision_pins(pins: Any) -> list[str]:
    """From a dict by module path or operator, or the NAME=PRECISION texts that a report has."""
    if not isinstance(pins, Mapping):
        return [*map(str, listed(pins))]
    for name in pins:
        if not isinstance(name, str) and not _is_operator(name):
            raise InvalidArgumentError(
                f"precision_pins takes module paths and operators, got {name!r:.80}"
            )
    return [f"{name}={_precision_name(value)}" for name, value in pins.items()]


def _precision_name(value: Any) -> str:
    name = str(value).rpartition(".")[2]
    name = _PRECISIONS.get(name, name)
    if name not in _NARROWEST_FIRST:
        raise InvalidArgumentError(f"precision is one of {_NARROWEST_FIRST[::-1]}, got {value!r}")
    return name


def listed(values: Any) -> list[Any]:
    is_one = isinstance(values, (str, type)) or callable(values) or not isinstance(values, Iterable)
    return [] if values is None else [values] if is_one else list(values)


def _is_operator(value: Any) -> bool:
    return type(value).__module__.startswith("torch._ops")


def operator_name(operator: Any) -> str:
    if not isinstance(operator, str) and not _is_operator(operator):
        raise InvalidArgumentError(
            f"torch_executed_ops takes names and torch.ops objects, got {operator!r:.80}"
        )
    return str(operator)


def module_name(module: Any) -> str:
    if isinstance(module, type):
        return f"{module.__module__}.{module.__qualname__}"
    if not isinstance(module, str):
        raise InvalidArgumentError(
            f"torch_executed_modules takes paths, classes and class names, got {module!r:.80}"
        )
    return module


def cache(value: Any) -> dict[str, Any]:
    """True, False, or the folder to use."""
    if isinstance(value, (str, os.PathLike)):
        return {"cache": True, "cache_folder": os.fspath(value)}
    return {"cache": value}


def assets(metadata: Any) -> dict[str, bytes]:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InvalidArgumentError(f"metadata is a dict of assets by name, got {metadata!r:.80}")
    stored: dict[str, bytes] = {}
    forms: dict[str, str] = {}
    for name, value in (metadata or {}).items():
        if not isinstance(name, str) or name.startswith("ingot."):
            raise InvalidArgumentError(
                f'the name of an asset is a string that does not begin "ingot.", got {name!r}'
            )
        if isinstance(value, (bytes, bytearray, memoryview)):
            stored[name] = bytes(value)
        elif isinstance(value, str):
            stored[name], forms[name] = value.encode(), "text"
        else:
            try:
                stored[name], forms[name] = json.dumps(value, allow_nan=False).encode(), "json"
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"metadata[{name!r}] is not JSON: {error}") from None
    return stored | {METADATA_FORMS: json.dumps(forms).encode()} if forms else stored
