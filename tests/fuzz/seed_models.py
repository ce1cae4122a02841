"""Tiny models that between them use every CPU kernel and every kind of step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any], **parts: nn.Module | torch.Tensor) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.register_buffer if torch.is_tensor(part) else self.add_module)(name, part)

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(self, x)


def _convolutions() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1, groups=16),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 4, 1, groups=2),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.ConvTranspose2d(4, 2, 2, stride=2),
    )


def bottleneck() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(8, 32, 1),
        nn.ReLU6(),
        nn.Conv2d(32, 32, 3, padding=1, groups=32),
        nn.ReLU6(),
        nn.Conv2d(32, 8, 1),
    )


def attend(m: Any, x: torch.Tensor) -> Any:
    q, k, v = m.qkv(m.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
    return F.gelu(F.scaled_dot_product_attention(q, k, v, is_causal=True)).softmax(-1)


def _indexing(m: Any, x: torch.Tensor) -> Any:
    rows = m.table(x)
    order = rows.sum(-1).argsort(-1)
    return rows.cumsum(1), rows.argmax(-1), torch.zeros_like(x).scatter_add(1, order, x)


def _shapes(_: Any, x: torch.Tensor) -> Any:
    padded = F.pad(x, (1, 2), mode="reflect")[:, ::2] + F.pad(x, (2, 1))[:, 1::2].amax()
    joined = torch.cat([padded, x.flip(0).roll(1, 1)], 1) * torch.arange(x.shape[0])[:, None]
    return joined.topk(2).values, joined.double() @ joined.double().T, x.triu().var(0)


def _branches(_: Any, x: torch.Tensor) -> Any:
    y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    return y[y > 0] * 2


def _state(m: Any, x: torch.Tensor) -> Any:
    return torch.special.bessel_j0(m.total.add_(x)).relu_()


def _images(_: Any, x: torch.Tensor) -> Any:
    larger = F.interpolate(x, scale_factor=2.0, mode="bilinear")
    tiles = F.unfold(F.adaptive_avg_pool2d(larger, 3), 2)
    return F.group_norm(larger, 2), torch.einsum("bij,bkj->bik", tiles, tiles).split(4, 1)


def programs() -> dict[str, torch.export.ExportedProgram]:
    torch.manual_seed(0)
    size = Dim("size", min=2, max=16)
    attention = Function(attend, qkv=nn.Linear(16, 48), norm=nn.LayerNorm(16))
    recurrent = Function(lambda m, x: m.lstm(x)[0], lstm=nn.LSTM(4, 4))
    cases = {
        "convolutions": (_convolutions(), torch.randn(2, 3, 12, 12), {0: size}),
        "bottleneck": (bottleneck(), torch.randn(1, 8, 12, 12), None),
        "winograd": (nn.Sequential(nn.Conv2d(32, 32, 3)), torch.randn(1, 32, 18, 18), None),
        "attention": (attention, torch.randn(1, 5, 16), {1: size}),
        "indexing": (Function(_indexing, table=nn.Embedding(9, 4)), torch.zeros(2, 3).long(), None),
        "shapes": (Function(_shapes), torch.randn(3, 5), {0: size}),
        "branches": (Function(_branches), torch.randn(6), None),
        "state": (Function(_state, total=torch.ones(4)), torch.randn(4), None),
        "recurrent": (recurrent, torch.randn(3, 2, 4), None),
        "images": (Function(_images), torch.randn(1, 2, 4, 4), None),
    }
    return {
        name: torch.export.export(module.eval(), (x,), dynamic_shapes=(axes,))
        for name, (module, x, axes) in cases.items()
    }
