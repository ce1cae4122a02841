"""Runs the operators that a model leaves to PyTorch."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import json
from collections.abc import Iterator
from typing import Any

import torch

from ingot import _native
from ingot._structure import decode_constant
from ingot._torch import tensors
from ingot.errors import HostCallError

# Libraries whose import registers the operators of a namespace.
_PROVIDERS = ("torchvision", "torchaudio")


@functools.cache
def find_operator(name: str) -> Any:
    namespace, operator, overload = name.split(".")
    if namespace in _PROVIDERS:
        importlib.import_module(namespace)
    return getattr(getattr(getattr(torch.ops, namespace), operator), overload)


@functools.lru_cache(maxsize=4096)
def _parse(name: bytes, arguments: bytes) -> tuple[Any, dict[str, Any]]:
    operator, call = find_operator(name.decode()), json.loads(arguments)
    positional = zip(operator._schema.arguments, call["args"], strict=False)
    given = {formal.name: value for formal, value in positional} | call["kwargs"]
    for formal in operator._schema.arguments:
        is_written = formal.alias_info is not None and formal.alias_info.is_write
        if is_written and not set(_tensor_indices(given.get(formal.name))) <= set(call["writes"]):
            raise HostCallError(
                f"it writes to its argument {formal.name!r}, which the compiler did not know: "
                "compile the module or the ExportedProgram from Python"
            )
    return operator, call


def _tensor_indices(value: Any) -> Iterator[int]:
    if isinstance(value, list):
        for item in value:
            yield from _tensor_indices(item)
    elif isinstance(value, dict) and "tensor" in value:
        yield value["tensor"]


def run(call: _native.HostCall, device_name: str) -> None:
    operator, arguments = _parse(call.name, call.arguments)
    device = torch.device(device_name)
    with (
        _on_stream(device, call.stream),
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        inputs = [tensors.view(call.inputs[i]).contiguous() for i in range(call.input_count)]
        for index in arguments["writes"]:
            inputs[index] = inputs[index].clone()

        decode = _Decoder(inputs, call.sizes[: call.size_count], device)
        keywords = {name: decode(value) for name, value in arguments["kwargs"].items()}
        results = list(_flatten(operator(*decode(arguments["args"]), **keywords), device))
        results += [inputs[index] for index in arguments["writes"]]
        if len(results) != call.output_count:
            raise HostCallError(f"expected {call.output_count} results, got {len(results)}")

        outputs = (_native.Tensor * len(results))()
        for result, output in zip(results, outputs, strict=True):
            tensors.describe(result, output)
        _native.raise_status(call.deliver(ctypes.addressof(call), outputs))


def _on_stream(device: torch.device, stream: int | None) -> Any:
    if device.type != "cuda" or torch.cuda.current_stream(device).cuda_stream == (stream or 0):
        return contextlib.nullcontext()
    if stream is None:
        return torch.cuda.stream(torch.cuda.default_stream(device))
    return torch.cuda.stream(torch.cuda.ExternalStream(stream, device))


class _Decoder:
    def __init__(self, inputs: list[torch.Tensor], sizes: list[int], device: torch.device) -> None:
        self._inputs, self._sizes, self._device = inputs, sizes, device

    def __call__(self, value: Any) -> Any:
        match value:
            case list():
                return [self(item) for item in value]
            case {"tensor": index, "as": dtype}:
                stored = self._inputs[index]
                if dtype.startswith("complex"):
                    return torch.view_as_complex(stored)
                return stored.view(getattr(torch, dtype))
            case {"tensor": index}:
                return self._inputs[index]
            case {"size": index}:
                return bool(self._sizes[index]) if "as" in value else self._sizes[index]
            case {"item": index}:
                return self._inputs[index].item()
            case {"device": _}:
                return self._device
            case {"dtype": name} | {"layout": name} | {"memory_format": name}:
                return getattr(torch, name)
        return decode_constant(value, {})


def _flatten(result: Any, device: torch.device) -> Iterator[torch.Tensor]:
    if isinstance(result, (tuple, list)):
        for item in result:
            yield from _flatten(item, device)
    elif isinstance(result, torch.Tensor):
        yield tensors.to_stored(result.to(device))
    elif result is not None:
        dtype = torch.float64 if isinstance(result, float) else None
        yield tensors.to_stored(torch.tensor(result, dtype=dtype, device=device))
