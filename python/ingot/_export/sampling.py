"""Chooses a token in the graph. On a CPU, src/tasks/text/sampler.cpp makes the random draws."""

from __future__ import annotations

import torch
from torch import Tensor

# The bits of a threshold that each round of its search settles. They add up to a float's 31.
_ROUNDS = (6, 5, 5, 5, 5, 5)
_COLUMNS = 256


def best(scores: Tensor) -> Tensor:
    """The index of each row's highest score, or -1, which the runner refuses, if not finite."""
    index = scores.argmax(-1, keepdim=True)  # a NaN counts as the highest
    return torch.where(scores.gather(-1, index).isfinite(), index, -1)[..., 0]


def penalize(logits: Tensor, history: Tensor, length: Tensor, penalty: Tensor) -> Tensor:
    """Makes each of the first `length` tokens of `history` less likely."""
    size = logits.shape[0]
    is_token = (history >= 0) & (history < size)
    counts = (torch.arange(history.shape[0], device=history.device) < length) & is_token
    seen = logits.new_zeros(size + 1).index_fill(0, torch.where(counts, history, size), 1)[:size]
    return torch.where(
        seen > 0, torch.where(logits < 0, logits * penalty, logits / penalty), logits
    )


def draw(
    logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, noise: Tensor
) -> Tensor:
    """Keeps the `top_k` likeliest, then the fewest of those that hold `top_p` of their mass.

    Sorting a vocabulary takes longer than a small model's whole step. So each cut is a threshold,
    found a few bits at a time, and `noise` picks among what is left in the order of the ids.
    """
    gaps = logits.amax() - logits
    keys = gaps.view(torch.int32)  # floats that are not negative order as their bits do
    weights = torch.exp(-gaps / temperature.clamp(min=1e-30))
    weights = torch.where(keys <= _threshold(keys, torch.ones_like(gaps), top_k), weights, 0)
    weights = torch.where(keys <= _threshold(keys, weights, top_p * weights.sum()), weights, 0)

    table = torch.nn.functional.pad(weights, (0, -len(weights) % _COLUMNS)).view(-1, _COLUMNS)
    totals = table.sum(1)
    row, rest = _locate(totals, noise * totals.sum())
    column, _ = _locate(table[row][0], rest)
    return torch.where(temperature > 0, row * _COLUMNS + column, logits.argmax(0, keepdim=True))


def _threshold(keys: Tensor, weights: Tensor, wanted: Tensor) -> Tensor:
    """The least key such that those up to it weigh `wanted`, or the largest int32."""
    found, shift = keys.new_zeros(()), sum(_ROUNDS)
    for bits in _ROUNDS:
        shift -= bits
        steps = torch.arange(1, 1 << bits, dtype=torch.int32, device=keys.device) * (1 << shift)
        below = torch.where(keys < (found + steps)[:, None], weights, 0).sum(1)
        found = found + (below < wanted).sum(dtype=torch.int32) * (1 << shift)
    return found


def _locate(weights: Tensor, point: Tensor) -> tuple[Tensor, Tensor]:
    """The entry that `point` falls in, and how far into it. Rounding never picks an empty one."""
    starts = weights.cumsum(0) - weights
    indices = torch.arange(len(weights), device=weights.device)
    is_candidate = (weights > 0) & (starts <= point)
    index = torch.where(is_candidate, indices, 0).amax(0, keepdim=True)
    return index, (point - starts[index]).clamp(min=0)
