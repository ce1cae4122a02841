"""The back end for `torch.compile(backend="ingot")`.

Dynamo passes a graph its weights as arguments. They are compiled in as constants, since that is
where much of the speed comes from, and each call checks that they have not changed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from ingot._compile import compile as compile_module
from ingot._model import Model
from ingot._torch.aliases import Aliases
from ingot._torch.modes import Modes
from ingot._torch.weight_watch import WeightWatch, is_shared
from ingot.errors import BadInputError, UnsupportedError, warn

_REBUILDS_BEFORE_THAWING = 2
_SPECIALISATION_LIMIT = 8
_VIEW_OR_COPY = {"contiguous", "flatten", "ravel", "reshape", "reshape_as", "to"}


def backend(
    module: fx.GraphModule, _example_inputs: Any, options: Any = None, mode: str | None = None
) -> Callable[..., Any]:
    """`options` are those of `ingot.compile`. A graph is built at its first call."""
    options = dict(options or {})
    if mode is not None and mode.startswith("max-autotune"):
        options.setdefault("optimization_level", 5)
    return _Graph(module, options).call


@dataclass
class _Built:
    """The models for one set of weights, by the values of the arguments that became constants."""

    weights: WeightWatch
    models: dict[Any, list[Model]] = field(default_factory=dict)


class _Graph:
    def __init__(self, module: fx.GraphModule, options: dict[str, Any]) -> None:
        self._module, self._options = module, options
        nodes = [node for node in module.graph.nodes if node.op == "placeholder"]
        values = [node.meta.get("example_value") for node in nodes]
        self._aliases = Aliases(module, values)
        self._modes = Modes(module)
        tensors = {
            index: value
            for index, (node, value) in enumerate(zip(nodes, values, strict=True))
            if isinstance(value, torch.Tensor) and not _is_wrapped_number(node)
        }
        self._device = next((x.device for x in tensors.values() if x.is_cuda), torch.device("cpu"))
        tensors = {i: x for i, x in tensors.items() if x.ndim or x.device == self._device}
        self._dims = {index: _dynamic_dims(value) for index, value in tensors.items()}
        self._weights = [i for i in tensors if _is_weight(nodes[i]) and not self._dims[i]]
        self._inputs = [index for index in tensors if index not in self._weights]

        axes = {
            str(size): (i, axis) for i, x in tensors.items() for axis, size in enumerate(x.shape)
        }
        symbolic = {i: str(size) for i, size in enumerate(values) if isinstance(size, torch.SymInt)}
        self._sizes = {index: axes[size] for index, size in symbolic.items() if size in axes}
        counts = [i for i in symbolic if i not in self._sizes]
        self._dims |= dict.fromkeys(counts, torch.export.Dim.AUTO(min=0))
        self._inputs = sorted(self._inputs + counts)
        self._constants = [i for i in range(len(nodes)) if i not in tensors and i not in symbolic]

        self._built: dict[tuple[int, ...], _Built] = {}
        self._rebuilds = 0
        self._is_eager = False

    def call(self, *args: Any) -> Any:
        if not self._is_eager:
            try:
                needs_grad = torch.is_grad_enabled() and [x for x in args if _requires_grad(x)]
                results = self._run(args)
                if needs_grad:
                    pairs = zip(results, self._modes.has_gradient, strict=True)
                    results = [
                        _without_gradient(x, needs_grad[0]) if has else x for x, has in pairs
                    ]
                results = self._aliases.restore(args, results)
                self._modes.apply()
                return results
            except UnsupportedError as error:
                if self._options.get("require_full_compilation"):
                    raise
                warn(f"a graph runs in PyTorch, because {error}")
                self._is_eager = True
        return self._module(*args)

    def _run(self, args: Sequence[Any]) -> Any:
        if negative := [i for i in self._inputs if type(args[i]) is int and args[i] < 0]:
            self._constants += negative  # only an integer that could be a size can be an input
            self._inputs = [index for index in self._inputs if index not in negative]
            self._built.clear()
        models = self._models(args)
        for model in models:
            with contextlib.suppress(BadInputError):
                return model(*(args[index] for index in self._inputs))
        if len(models) == _SPECIALISATION_LIMIT:
            raise UnsupportedError("its inputs keep needing a new build")
        model = self._compile(args)
        if model.has_state:
            self._thaw(self._weights)  # the module's own buffers must see the writes
            return self._run(args)
        self._check_writes(model, args)
        models.append(model)
        try:
            return model(*(args[index] for index in self._inputs))
        except BadInputError as error:
            raise UnsupportedError(str(error)) from error

    def _models(self, args: Sequence[Any]) -> list[Model]:
        weights = [args[index] for index in self._weights]
        key = tuple(map(id, weights))
        built = self._built.get(key)
        if built is None or built.weights.has_changed(weights):
            self._rebuilds += built is not None
            if self._rebuilds > _REBUILDS_BEFORE_THAWING and self._weights:
                self._thaw(self._weights)
                return self._models(args)
            if shared := [index for index in self._weights if is_shared(args[index])]:
                self._thaw(shared)
                return self._models(args)
            self._built = {
                key: each for key, each in self._built.items() if each.weights.is_alive()
            }
            built = self._built[key] = _Built(WeightWatch(weights))
        constants = tuple(repr(_value_of(args[index])) for index in self._constants)
        if constants not in built.models and len(built.models) == _SPECIALISATION_LIMIT:
            raise UnsupportedError("one of its arguments is a number that keeps changing")
        return built.models.setdefault(constants, [])

    def _thaw(self, weights: list[int]) -> None:
        """Makes these weights ordinary inputs."""
        self._inputs = sorted(self._inputs + weights)
        self._weights = [index for index in self._weights if index not in weights]
        self._built.clear()

    def _check_writes(self, model: Model, args: Sequence[Any]) -> None:
        """Inputs are traced as dense, where `contiguous` and its like would not copy them."""
        pairs = zip(self._inputs, model.inputs(), strict=True)
        if any(info.is_mutated and not _is_dense(args[index]) for index, info in pairs):
            targets = (node.target for node in self._module.graph.nodes)
            if any(getattr(target, "__name__", target) in _VIEW_OR_COPY for target in targets):
                raise UnsupportedError("it may write to a copy of an input that is not dense")

    def _compile(self, args: Sequence[Any]) -> Model:
        self._aliases.check()
        holder = nn.Module()
        for index in self._weights:
            holder.register_buffer(f"weight_{index}", args[index].detach())
        constants = {index: (args[index], _value_of(args[index])) for index in self._constants}
        kind = self._device.type
        autocast = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)

        def forward(*inputs: torch.Tensor) -> Any:
            given: dict[int, Any] = dict(zip(self._inputs, inputs, strict=True))
            given |= {index: getattr(holder, f"weight_{index}") for index in self._weights}
            given |= {i: given[tensor].size(axis) for i, (tensor, axis) in self._sizes.items()}
            for index, (arg, value) in constants.items():
                is_tensor = isinstance(arg, torch.Tensor)
                given[index] = torch.tensor(value, dtype=arg.dtype) if is_tensor else value
            with torch.autocast(kind, autocast) if autocast else contextlib.nullcontext():
                return self._modes.trace(*(given[index] for index in range(len(given))))

        holder.forward = forward
        return compile_module(
            holder,
            tuple(args[index] for index in self._inputs),
            dynamic_shapes={"inputs": [self._dims[i] for i in self._inputs]}
            if self._inputs
            else None,
            **{"device": self._device, **self._options},
        )


def _is_weight(node: fx.Node) -> bool:
    is_static = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_static or isinstance(node.meta["example_value"], nn.Parameter)


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.permute(tensor.dim_order()).is_contiguous()


def _is_wrapped_number(node: fx.Node) -> bool:
    argument = node.meta.get("grapharg")
    is_wrapped = getattr(argument, "pass_arg_as_tensor", False)
    return bool(is_wrapped) and node.meta["example_value"].ndim == 0


def _value_of(argument: Any) -> Any:
    return argument.item() if isinstance(argument, torch.Tensor) else argument


def _requires_grad(argument: Any) -> bool:
    return isinstance(argument, torch.Tensor) and argument.requires_grad


def _dynamic_dims(tensor: torch.Tensor) -> dict[int, Any]:
    dims = {}
    for axis, size in enumerate(tensor.shape):
        node = getattr(size, "node", None)
        if node is not None and not node.expr.is_number:
            bounds = node.shape_env.bound_sympy(node.expr)
            high = int(bounds.upper) if bounds.upper.is_Integer else None
            dims[axis] = torch.export.Dim.AUTO(min=max(int(bounds.lower), 0), max=high)
    return dims


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, result: torch.Tensor, _source: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(result)
        return result

    @staticmethod
    def backward(_context: Any, *_gradients: Any) -> Any:
        raise UnsupportedError('backend="ingot" is for inference: it has no gradients')


def _without_gradient(result: Any, source: torch.Tensor) -> Any:
    """Makes a backward pass fail, where it would otherwise leave out this graph's part."""
    is_float = isinstance(result, torch.Tensor) and result.is_floating_point()
    attach: Any = _NoGradient.apply
    return attach(result, source) if is_float else result
