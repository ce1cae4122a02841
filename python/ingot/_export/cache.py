"""Gives any transformers decoder a cache of keys and values that compiles to state.

The model runs with no cache of its own, and with this file's functions for its attention and masks.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export.request import transformers
from ingot.errors import UnsupportedError

_IMPLEMENTATION = "ingot_cached"


@dataclass
class _Hooks:
    attend: Callable[..., Tensor]
    describe_mask: Callable[[Any], Any] = lambda _rule: None


_hooks: contextvars.ContextVar[_Hooks] = contextvars.ContextVar("hooks")


class _Layer(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(
        self,
        key: Tensor,
        value: Tensor,
        context: int,
        window: int | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.window = window
        for name, like in (("keys", key), ("values", value)):
            shape = (1, like.shape[1], context, like.shape[3])
            self.register_buffer(name, like.new_zeros(shape, dtype=dtype))


class KeyValueCache(nn.Module):
    """The keys and values, [1, groups, context, width], of each causal attention in `model`.

    `probe` calls the model once, on any short input with `use_cache=False`, to show its layers and
    their windows. Keep the cache in the same module as the model, and call the model within `at`.
    Attention that is not causal, such as cross-attention, runs as usual and with no mask. The cache
    is of `dtype` where that is given and saves time.
    """

    def __init__(
        self,
        model: nn.Module,
        context: int,
        probe: Callable[[], Any],
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.context = context
        self.layers = nn.ModuleList()
        configs = (getattr(module, "config", None) for module in model.modules())
        self._configs = {id(c): c for c in configs if hasattr(c, "_attn_implementation")}

        def note(query: Tensor, key: Tensor, value: Tensor, window: Any, **options: Any) -> Tensor:
            # Attention that is spelt out would widen the whole cache on every step.
            is_whole = options["softcap"] is None and options["s_aux"] is None
            self.layers.append(_Layer(key, value, context, window, dtype if is_whole else None))
            return query.new_zeros(*query.shape[:-1], value.shape[-1])

        with self._hooked(_Hooks(note, lambda rule: _window_of(rule, context))), torch.no_grad():
            probe()
        if not self.layers:
            raise UnsupportedError(
                f"{type(model).__name__} has no causal attention that goes through transformers' "
                "attention interface"
            )

    def at(
        self, slots: Tensor, ends: Tensor | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """For one call of the model, on as many rows as there are `slots` (int64, [L]).

        Row i is kept in `slots[i]`. It sees the slots from the start of its layer's window to just
        before `ends[i]`, and by default up to its own.
        """
        layers: Iterator[Any] = iter(self.layers)
        end = (slots + 1 if ends is None else ends)[None]
        every = torch.arange(self.context, device=slots.device)
        masks: dict[int | None, Tensor] = {}

        def attend(query: Tensor, key: Tensor, value: Tensor, _: Any, **options: Any) -> Tensor:
            layer = next(layers)
            if (window := layer.window) not in masks:
                first = torch.zeros_like(end) if window is None else slots[None] - (window - 1)
                masks[window] = ((every >= first[..., None]) & (every < end[..., None]))[:, None]
            layer.keys.index_copy_(2, slots, key.to(layer.keys.dtype))
            layer.values.index_copy_(2, slots, value.to(layer.values.dtype))
            keys, values = layer.keys.to(key.dtype), layer.values.to(value.dtype)
            return _attention(query, keys, values, masks[window], **options)

        return self._hooked(_Hooks(attend))

    @contextlib.contextmanager
    def _hooked(self, hooks: _Hooks) -> Iterator[None]:
        transformers().AttentionInterface.register(_IMPLEMENTATION, _attention_hook)
        transformers().AttentionMaskInterface.register(_IMPLEMENTATION, _mask_hook)
        token = _hooks.set(hooks)
        try:
            with attention_set_to(_IMPLEMENTATION, list(self._configs.values())):
                yield
        finally:
            _hooks.reset(token)


@contextlib.contextmanager
def attention_set_to(implementation: str, configs: list[Any]) -> Iterator[None]:
    before = [config._attn_implementation for config in configs]
    try:
        for config in configs:
            config._attn_implementation_internal = implementation
        yield
    finally:
        for config, old in zip(configs, before, strict=True):
            config._attn_implementation_internal = old


def _mask_hook(*, mask_function: Any, **_: Any) -> Any:
    return _hooks.get().describe_mask(mask_function)


def _attention_hook(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **kwargs: Any
) -> tuple[Tensor, None]:
    if kwargs.get("position_bias") is not None or isinstance(attention_mask, Tensor):
        raise UnsupportedError(f"{type(module).__name__} adds a bias or a mask of its own")
    options = {name: kwargs.get(name) for name in ("scaling", "softcap", "s_aux")}
    is_causal = kwargs.get("is_causal")
    if getattr(module, "is_causal", True) if is_causal is None else is_causal:
        result = _hooks.get().attend(query, key, value, attention_mask, **options)
    else:
        result = _attention(query, key, value, None, **options)
    return result.transpose(1, 2).contiguous(), None


def _window_of(rule: Callable[..., Tensor], context: int) -> int | None:
    """How many keys a query sees, going by transformers' mask function. None for all before it."""
    zero, keys = torch.tensor(0), torch.arange(context)
    queries = torch.linspace(0, context - 1, 67).long()[:, None]
    seen = rule(zero, zero, queries, keys).expand(len(queries), context)
    window = int(seen[-1].sum())
    if seen.all():
        return None  # the mask of a cross-attention
    if not torch.equal(seen, (keys <= queries) & (keys > queries - window)):
        raise UnsupportedError("the model's attention mask is neither causal nor a sliding window")
    return window if window < context else None


def _attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scaling: float | None,
    softcap: float | None,
    s_aux: Tensor | None,
) -> Tensor:
    """`s_aux` is transformers' name for sinks: a score for each head that stands for no value."""
    if softcap is None and s_aux is None:
        return nn.functional.scaled_dot_product_attention(
            query, keys, values, mask, scale=scaling, enable_gqa=query.shape[1] != keys.shape[1]
        )
    grouped = query.unflatten(1, (keys.shape[1], -1))
    scores = (grouped @ keys[:, :, None].mT).flatten(1, 2).float()
    scores = scores * (query.shape[-1] ** -0.5 if scaling is None else scaling)
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    if s_aux is not None:
        sinks = s_aux.float().view(1, -1, 1, 1).expand(*scores.shape[:-1], 1)
        scores = torch.cat([scores, sinks], -1)
    weights = scores.softmax(-1)[..., : keys.shape[2]].to(values.dtype)
    mixed: Tensor = weights.unflatten(1, (keys.shape[1], -1)) @ values[:, :, None]
    return mixed.flatten(1, 2)
