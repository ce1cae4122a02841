"""Graphs that hold PT2E's quantise and dequantise nodes."""

import ingot
import pytest
import torch
import torch.ao.quantization.fx._decomposed
from helpers import check, error, precisions
from torch import nn, randn
from torch.nn import functional as F

pytestmark = pytest.mark.usefixtures("no_gradients")
ops = torch.ops.quantized_decomposed
LIMITS = {torch.uint8: (0, 255), torch.int8: (-128, 127)}


def round_trip(x, step, zero, dtype):
    grid = (step, zero, *LIMITS[dtype], dtype)
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *grid), *grid)


class Quantized(nn.Module):
    """A layer as `convert_pt2e` leaves it."""

    def __init__(self, function, shape, grid):
        super().__init__()
        self.function, self.grid = function, grid
        self.register_buffer("codes", torch.randint(-127, 128, shape, dtype=torch.int8))
        self.register_buffer("steps", (torch.rand(shape[0]) + 0.5) * 1e-3)
        self.register_buffer("zeros", torch.zeros(shape[0], dtype=torch.int64))
        self.register_buffer("bias", randn(shape[0]))

    def forward(self, x):
        grid = (self.steps, self.zeros, 0, -127, 127, torch.int8)
        weight = ops.dequantize_per_channel(self.codes, *grid)
        return self.function(round_trip(x, *self.grid), weight, self.bias)


def padded_conv(x, weight, bias):
    return F.conv2d(x, weight, bias, padding=1)


GRIDS = [(0.02, zero, torch.uint8) for zero in (0, 131)]
GRIDS += [(0.02, zero, torch.int8) for zero in (0, -128, 9)]


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_the_operators_are_exact(grid, device):
    x = torch.cat([randn(500) * 3, torch.arange(-20, 20) * 0.01])
    limits = (*LIMITS[grid[2]], grid[2])

    def both(x):
        return ops.quantize_per_tensor(x, *grid[:2], *limits), round_trip(x, *grid)

    check(both, [(x,)], device, tolerance=1e-6)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("kind", ["linear", "conv"])
def test_one_layer_becomes_an_exact_integer_product(kind, grid, device):
    is_conv = kind == "conv"
    layer = Quantized(*((padded_conv, (24, 16, 3, 3)) if is_conv else (F.linear, (24, 48))), grid)
    x = randn(2, 16, 6, 7) if is_conv else randn(2, 5, 48)
    model = check(layer, [(x,)], device, optimization_level=0)
    assert [*precisions(model).values()] == ["int8"]


def test_a_network_with_a_pool_and_a_view(device):
    grid = (0.03, 0, torch.uint8)
    module = nn.Sequential(
        Quantized(padded_conv, (32, 16, 3, 3), (0.03, 128, torch.uint8)),
        nn.ReLU(),
        Quantized(
            lambda x, *weights: padded_conv(F.max_pool2d(x, 2), *weights), (16, 32, 3, 3), grid
        ),
        nn.ReLU(),
        Quantized(lambda x, *weights: F.linear(x.flatten(1), *weights), (10, 256), grid),
    ).to(device)
    x = randn(2, 16, 8, 8, device=device)
    for precision in (None, "int8"):
        model = ingot.compile(module, (x,), precision=precision, optimization_level=0)
        assert precisions(model) == dict.fromkeys("024", "int8")
        assert error(model(x), module(x)) < 5e-3  # a code here and there may round the other way


def test_dynamic_quantisation(device):
    class Dynamic(Quantized):
        def forward(self, x):
            step, zero = ops.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
            self.grid = (step, zero, torch.int8)
            try:
                return super().forward(x)
            finally:
                self.grid = None

    module, x = Dynamic(F.linear, (24, 48), None).to(device), randn(5, 48, device=device)
    model = ingot.compile(module, (x,), require_full_compilation=True, optimization_level=0)
    assert [*precisions(model).values()] == ["int8"]
    assert all(error(model(x * size), module(x * size)) < 2e-3 for size in (1, 50))


def test_what_torchao_makes(tmp_path):
    flow = pytest.importorskip("torchao.quantization.pt2e.quantize_pt2e")
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86
    from torchvision.models.resnet import BasicBlock

    stem = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)]
    module = nn.Sequential(*stem, BasicBlock(16, 16), nn.Flatten(), nn.Linear(256, 10)).eval()
    x = randn(4, 3, 8, 8)
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    prepared = flow.prepare_pt2e(torch.export.export(module, (x,), strict=True).module(), quantizer)
    prepared(x)
    converted = flow.convert_pt2e(prepared)
    torch.export.save(torch.export.export(converted, (x,)), tmp_path / "model.pt2")
    for source, inputs in ((converted, (x,)), (tmp_path / "model.pt2", None)):
        model = ingot.compile(source, inputs, require_full_compilation=True)
        assert [layer["precision"] for layer in model.report["precision"]["layers"]] == ["int8"] * 4
        assert error(model(x), converted(x)) < 1e-2
