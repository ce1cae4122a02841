"""A cache for attention with a sliding window, which a stream of any length never fills."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ingot._export.cache import KeyValueCache, _attention, _Hooks


class RingCache(KeyValueCache):
    """Serves calls on up to `rows` rows, each of which sees the last `window` positions.

    One row sees the whole ring, in whatever order. Several see different parts of it, so then the
    ring is kept twice over, which makes each part one range of slots.
    """

    position: Tensor

    def __init__(self, model: Any, window: int, rows: int, probe: Callable[[], Any]) -> None:
        period = window + rows - 1
        super().__init__(model, period if rows == 1 else 2 * period, probe)
        self.window, self.period = window, period
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64, device=model.device))

    @contextlib.contextmanager
    def advance(self, rows: int) -> Iterator[Tensor]:
        """For one call of the model, at the positions that this gives."""
        positions = self.position + torch.arange(rows, device=self.position.device)
        slots, seen = [positions % self.period], (positions + 1).clamp(max=self.window)
        end = seen
        if self.context > self.period:
            slots.append(slots[0] + self.period)
            end = slots[1] + 1
        every = torch.arange(self.context, device=positions.device)
        mask = ((every >= (end - seen)[None, :, None]) & (every < end[None, :, None]))[:, None]
        layers: Iterator[Any] = iter(self.layers)

        def attend(query: Tensor, key: Tensor, value: Tensor, _: Any, **options: Any) -> Tensor:
            layer = next(layers)
            for places in slots:
                layer.keys.index_copy_(2, places, key)
                layer.values.index_copy_(2, places, value)
            return _attention(query, layer.keys, layer.values, mask, **options)

        with self._hooked(_Hooks(attend)):
            yield positions
        self.position.add_(rows)
