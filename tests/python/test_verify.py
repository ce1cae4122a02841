"""`verify` names the layer at fault."""

import ingot
import torch
from torch import nn, randn


class Squash(nn.Module):
    def forward(self, x):
        return x.tanh() + 1


def network():
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(True), nn.Linear(8, 8), Squash(), nn.Linear(8, 2))


def test_a_sound_model(device):
    module, x = network().to(device), randn(4, 8, device=device)
    result = ingot.verify(ingot.compile(module, (x,)), module, (x,))
    assert result
    assert result.error < 1e-5
    assert result.first_divergence is None
    assert [layer.module for layer in result.layers] == ["0", "1", "2", "3", "3", "4"]


def test_a_wrong_converter(device):
    module, x = network().to(device), randn(4, 8, device=device)
    model = ingot.compile(module, (x,), converters={"aten::tanh": torch.sigmoid})
    result = ingot.verify(model, module, (x,))
    layer = result.first_divergence
    assert not result
    assert (layer.operator, layer.module, layer.fault) == ("aten.tanh.default", "3", "diverges")
    assert "test_verify.py:" in layer.source
    assert "the first layer that diverges is aten.tanh" in str(result)


def test_an_fp16_overflow(device):
    module = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))).to(device)
    x = 1000 * randn(4, 8, device=device)
    module[1].weight.data *= 1000
    model = ingot.load(ingot.compile(module, (x,), precision="fp16").to_bytes())
    layer = ingot.verify(model, module, (x,)).first_divergence
    assert (layer.module, layer.fault) == ("1", "overflows")


def test_other_weights():
    x = randn(4, 8)
    result = ingot.verify(ingot.compile(network(), (x,)), network(), (x,))
    assert not result
    assert "other weights" in str(result)
