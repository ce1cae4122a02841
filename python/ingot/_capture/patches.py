"""Mends, for the length of an export, what torch.export would fix or lose."""

from __future__ import annotations

import contextlib
import inspect
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor

from ingot._capture import torchscript
from ingot.errors import UnsupportedError


@contextlib.contextmanager
def around_export(root: nn.Module) -> Iterator[None]:
    with _plain_inference(), _quiet(), _whole_recurrences(), _interpreted_scripts(root):
        yield


@contextlib.contextmanager
def around_call(root: nn.Module, target: Any, on_seed: Callable[[], None]) -> Iterator[None]:
    with _traced_data(), _symbolic_builtins(root, target), _noticed_seeds(on_seed):
        yield


@contextlib.contextmanager
def _interpreted_scripts(root: nn.Module) -> Iterator[None]:
    """Export cannot see into a ScriptModule that sits inside an ordinary one."""
    scripts = [
        (parent, name, child)
        for parent in root.modules()
        if not isinstance(parent, torch.jit.ScriptModule)
        for name, child in parent._modules.items()
        if isinstance(child, torch.jit.ScriptModule)
    ]
    try:
        for parent, name, child in scripts:
            parent._modules[name] = torchscript.as_module(child)
        yield
    finally:
        for parent, name, child in scripts:
            parent._modules[name] = child


@contextlib.contextmanager
def _traced_data() -> Iterator[None]:
    """Export loses track of `x.data`, and ignores an assignment to it."""

    def assign(tensor: torch.Tensor, value: torch.Tensor) -> None:
        def identity(x: torch.Tensor) -> Any:
            return (
                x.untyped_storage()._cdata,
                x.dtype,
                str((x.shape, x.stride(), x.storage_offset())),
            )

        if identity(value) != identity(tensor):
            raise UnsupportedError("the model assigns to a tensor's .data: use copy_() instead")

    kind: Any = FakeTensor
    kind.data = property(lambda tensor: tensor.detach(), assign)
    try:
        yield
    finally:
        del kind.data


def _length(value: Any) -> Any:
    is_traced = isinstance(value, torch.Tensor) and value.ndim > 0
    return value.size(0) if is_traced else len(value)


def _is_instance(value: Any, kinds: Any) -> bool:
    for symbolic, plain in ((torch.SymInt, 0), (torch.SymFloat, 0.0), (torch.SymBool, False)):
        if isinstance(value, symbolic) and isinstance(plain, kinds):
            return True
    return isinstance(value, kinds)


@contextlib.contextmanager
def _symbolic_builtins(root: nn.Module, target: Any) -> Iterator[None]:
    """len() fixes a size, and isinstance() denies that it is an int, so both are replaced."""
    functions = [target, *(each for module in root.modules() for each in vars(module).values())]
    names = {kind.__module__ for module in root.modules() for kind in type(module).__mro__}
    spaces = [vars(sys.modules[name]) for name in names if name in sys.modules]
    spaces += [function.__globals__ for function in functions if inspect.isfunction(function)]
    patched = []
    for space in spaces:
        package = space.get("__name__", "").partition(".")[0]
        for name, replacement in (("len", _length), ("isinstance", _is_instance)):
            if name not in space and package not in ("torch", "ingot", *sys.stdlib_module_names):
                space[name] = replacement
                patched.append((space, name))
    try:
        yield
    finally:
        for space, name in patched:
            del space[name]


@contextlib.contextmanager
def _noticed_seeds(on_seed: Callable[[], None]) -> Iterator[None]:
    """torch.manual_seed calls this function under any name, whether or not there is a GPU."""
    original, thread = torch.cuda.manual_seed_all, threading.get_ident()

    def noticed(seed: int) -> None:
        if threading.get_ident() == thread:
            on_seed()
        original(seed)

    torch.cuda.manual_seed_all = noticed
    try:
        yield
    finally:
        torch.cuda.manual_seed_all = original


@contextlib.contextmanager
def _plain_inference() -> Iterator[None]:
    """The caller's modes would change the graph's types without showing in its operators."""
    with contextlib.ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.no_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            modes.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Export logs each failure that it also raises, and warns of what `Assignments` handles."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tensor attributes? .* assigned during export")
            yield
    finally:
        logger.disabled = was_disabled


def _recurrent_results(
    x: torch.Tensor,
    state: Any,
    _weights: Any,
    _has_biases: bool,
    _layers: int,
    _dropout: float,
    _train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[torch.Tensor, ...]:
    states = list(state) if isinstance(state, (tuple, list)) else [state]
    length, batch = (x.size(1), x.size(0)) if batch_first else (x.size(0), x.size(1))
    output = x.new_empty((length, batch, states[0].size(2) * (2 if bidirectional else 1)))
    finals = (each.new_empty(each.shape) for each in states)
    return (output.transpose(0, 1) if batch_first else output, *finals)


@contextlib.contextmanager
def _whole_recurrences() -> Iterator[None]:
    """PyTorch finds a recurrent layer's shapes by unrolling it, which fixes the length."""
    aten, keys = torch.ops.aten, torch._C.DispatchKey
    operators = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
    saved = [dict(operator.py_kernels) for operator in operators]

    def for_fakes(original: Any) -> Any:
        def kernel(x: torch.Tensor, *rest: Any) -> Any:
            is_real = type(x) is torch.Tensor and not x.is_meta  # another thread's call
            return (original if is_real else _recurrent_results)(x, *rest)

        return kernel

    try:
        for operator in operators:
            for key in {keys.CompositeImplicitAutograd, keys.Autograd} & set(operator.py_kernels):
                operator.py_kernels[key] = for_fakes(operator.py_kernels[key])
            operator._dispatch_cache.clear()
        yield
    finally:
        for operator, kernels in zip(operators, saved, strict=True):
            operator.py_kernels.update(kernels)
            operator._dispatch_cache.clear()
