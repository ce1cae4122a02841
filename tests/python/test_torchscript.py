"""TorchScript as a source."""

import ingot
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_close, check, dynamic, needs_torchscript
from torch import nn, randn

pytestmark = [
    needs_torchscript,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning"),
]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)
        )
        self.recurrent = nn.LSTM(8, 6, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(), nn.LayerNorm(6), nn.Linear(6, 4))

    def forward(self, x):
        x = F.interpolate(self.features(x), scale_factor=2.0)
        x = x.reshape(x.size(0), 8, x.size(2) * x.size(3)).transpose(1, 2)
        x, _ = self.recurrent(x + torch.ones(x.size(0), 1, 1, device=x.device))
        return self.head(x[:, -1]).softmax(-1), x.to(torch.float64).mean(1) / x.size(0)


@pytest.mark.parametrize("how", ["trace", "script", "freeze"])
@torch.no_grad()
def test_module_and_file(how, device, tmp_path):
    module, x = Network().eval(), randn(2, 3, 8, 8)
    script = torch.jit.trace(module, (x,)) if how == "trace" else torch.jit.script(module)
    script = torch.jit.freeze(script) if how == "freeze" else script
    script.save(tmp_path / "model.ts")
    static = ingot.compile(script, (x,), device=device, require_full_compilation=True)
    inputs = (dynamic((1, 3, 8, 8), (2, 3, 8, 8), (5, 3, 8, 8)),)
    ranged = ingot.compile(
        tmp_path / "model.ts", inputs, device=device, require_full_compilation=True
    )
    module.to(device)
    for model, batch in (static, 2), (ranged, 1), (ranged, 5):
        x = randn(batch, 3, 8, 8, device=device)
        assert_close(model(x), module(x))


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x: torch.Tensor, steps: int = 2, bias: torch.Tensor | None = None):
        self.calls += 1
        parts: list[torch.Tensor] = []
        for step in range(steps):
            parts.append(x * step if x.size(0) > 2 else x - step)
        total = torch.stack(parts).sum(0) + self.calls
        return {"total": total if bias is None else total + bias}


def test_control_flow_containers_and_state():
    module = Scripted()
    model = ingot.compile(torch.jit.script(Scripted()), (dynamic((1,), (3,), (4,)), 3))
    for size in (1, 2, 4):
        x = randn(size)
        assert_close(model(x, steps=3), module(x, 3))


def test_inside_an_ordinary_module():
    module = nn.Sequential(torch.jit.script(nn.Linear(3, 3)), nn.ReLU())
    check(module, [(randn(2, 3),)])
    assert isinstance(module[0], torch.jit.ScriptModule)


def test_function():
    x = randn(3)
    assert_close(ingot.compile(torch.jit.trace(lambda x: x * 2 + 0.5, (x,)), (x,))(x), x * 2 + 0.5)


def test_an_attribute_that_changes_is_refused():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.raises(ingot.UnsupportedError, match="'calls'"):
        ingot.compile(torch.jit.script(Counting()), (randn(2),))
