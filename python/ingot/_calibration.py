"""Hands calibration data to the compiler, whatever form its batches come in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ingot import _arrays, _native
from ingot._compiler import Compiler, Progress
from ingot._shapes import is_array
from ingot._signature import Method
from ingot._structure import show
from ingot.errors import BadInputError, InvalidArgumentError


class _Signature(Method):
    """A method as it will be called, before there is a model."""

    def __init__(self, name: str, asset: bytes) -> None:
        self.name = name
        self.read_signature(asset, {})

    def tensors_of(self, batch: Any) -> list[Any]:
        """Leaves out what the method does not take, such as labels, and needs no constants."""
        needed = {name: part for name, part in self.parameters.items() if part.paths(name)}
        if isinstance(batch, Mapping) and needed.keys() <= batch.keys():
            given = dict(batch)
        elif isinstance(batch, (tuple, list)) and batch and _holds(batch[0], needed):
            given = dict(batch[0])
        else:
            args = batch if isinstance(batch, (tuple, list)) else (batch,)
            given = dict(zip(self._positions, args, strict=False))
            if not needed.keys() <= given.keys():
                given = dict(zip(needed, args, strict=False))
        if not needed.keys() <= given.keys():
            raise BadInputError(f"expected {', '.join(needed)}, got {show(batch)}")
        leaves: list[Any] = []
        for name, structure in needed.items():
            structure.flatten(given[name], name, leaves)
        for index, form in self.input_forms.items():
            leaves[index] = _arrays.to_stored(leaves[index], form, str(index), None)
        return leaves


def _holds(value: Any, names: Mapping[str, Any]) -> bool:
    return isinstance(value, Mapping) and names.keys() <= value.keys()


def add_samples(
    compiler: Compiler, calibration: Any, methods: list[str], progress: Progress
) -> None:
    for method, batches in _by_method(calibration, methods).items():
        signature = _Signature(method, compiler.signature(method))
        count = 0
        for count, batch in enumerate(batches, 1):
            progress.time_left()
            progress.show("reading calibration data", count)
            try:
                _add(compiler, method, signature.tensors_of(batch))
            except BadInputError as error:
                raise BadInputError(f"calibration sample {count - 1}: {error}") from None
        if count == 0:
            raise InvalidArgumentError("calibration is empty: expected at least one example call")


def _by_method(calibration: Any, methods: list[str]) -> dict[str, Iterable[Any]]:
    if isinstance(calibration, Mapping) and calibration and calibration.keys() <= set(methods):
        return {method: _batches(batches) for method, batches in calibration.items()}
    if len(methods) > 1:
        raise InvalidArgumentError(f"calibration is a dict of iterables, by method: {methods}")
    return {methods[0]: _batches(calibration)}


def _batches(calibration: Any) -> Iterable[Any]:
    if is_array(calibration) or isinstance(calibration, Mapping):
        return [calibration]
    if isinstance(calibration, (str, bytes)) or not (
        isinstance(calibration, Iterable) or hasattr(calibration, "__getitem__")
    ):
        raise InvalidArgumentError(
            f"calibration is an iterable of example calls, got {show(calibration)}; "
            "a file from an earlier build goes in calibration_file"
        )
    return calibration  # type: ignore[no-any-return]


def _add(compiler: Compiler, method: str, leaves: list[Any]) -> None:
    tensors = (_native.Tensor * len(leaves))()
    held = []
    for leaf, tensor in zip(leaves, tensors, strict=True):
        if not is_array(leaf):
            raise BadInputError(f"expected a tensor, got {show(leaf)}")
        held.append(_arrays.borrow_on_host(leaf, tensor))
    compiler.add_calibration(method, tensors)
