"""The libtorch integration, where it has been built (cmake -DINGOT_LIBTORCH=...)."""

import subprocess
from pathlib import Path

import ingot
import pytest
import torch
from helpers import assert_close, dynamic, needs_torchscript
from ingot import _native
from test_torchscript import Network
from torch import nn, randn

EXAMPLE = Path(_native.library().path).parents[1] / "bin/ingot_torch_example"
pytestmark = [
    needs_torchscript,
    pytest.mark.skipif(not EXAMPLE.exists(), reason="needs a build with INGOT_LIBTORCH"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::ingot.IngotWarning"),
]


def from_cpp(*arguments):
    return subprocess.run(
        [EXAMPLE, *map(str, arguments)], capture_output=True, text=True, timeout=60
    )


def check_in_cpp(path, reference, shape):
    finished = from_cpp("run", path, *shape)
    assert finished.returncode == 0, finished.stderr
    x = torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)
    assert_close(
        torch.tensor([*map(float, finished.stdout.split())]), reference(x)[0].flatten().detach()
    )


@pytest.mark.parametrize("how", ["trace", "script"])
def test_compiled_saved_and_loaded_in_cpp(how, tmp_path):
    module, shape = Network().eval(), (2, 3, 8, 8)
    script = (
        torch.jit.trace(module, (randn(shape),)) if how == "trace" else torch.jit.script(module)
    )
    script.save(tmp_path / "model.ts")
    finished = from_cpp("compile", tmp_path / "model.ts", tmp_path / "compiled.ts", *shape)
    assert finished.returncode == 0, finished.stderr
    check_in_cpp(tmp_path / "compiled.ts", module, shape)


class Branching(nn.Module):
    def forward(self, x):
        return x + 1 if bool(x.sum() > 0) else x - 1


def test_a_branch_on_data_is_refused_in_cpp(tmp_path):
    torch.jit.script(Branching()).save(tmp_path / "model.ts")
    finished = from_cpp("compile", tmp_path / "model.ts", tmp_path / "compiled.ts", 3)
    assert finished.returncode == 1
    assert "aten::Bool" in finished.stderr


def test_a_hybrid_model_from_python_runs_in_cpp(tmp_path):
    def function(x):
        spectrum = torch.fft.rfft(x.relu() + 2, norm="ortho").abs()
        ones = torch.full((x.shape[0], 1), 0.5, dtype=torch.float32)
        return (torch.cat([spectrum, ones], 1).sort(1).values * 3,)

    names = ["aten::add", "aten::full", "aten::cat", "aten::sort", "aten::fft_rfft"]
    model = ingot.compile(function, (dynamic((2, 8), (2, 8), (5, 8)),), torch_executed_ops=names)
    model.save(tmp_path / "hybrid.ts", format="torchscript")
    check_in_cpp(tmp_path / "hybrid.ts", function, (3, 8))


def test_nesting_and_state_in_torchscript(device, tmp_path):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, pair, named):
            self.total += pair[0] * pair[1]
            return {"total": self.total + named["x"]}, [self.total[self.total > 0]], None

    module, x = Total().to(device), randn(3, device=device)
    model = ingot.compile(module, ((x, x), {"x": x}), torch_executed_ops=["aten::mul"])
    model.save(tmp_path / "model.ts", format="torchscript")
    script = torch.jit.load(tmp_path / "model.ts")
    for _ in range(2):
        assert_close(script((x, x), {"x": -x}), module((x, x), {"x": -x}))
