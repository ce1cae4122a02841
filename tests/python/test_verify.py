"""`verify` names the layer at fault."""

import re

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn
from ingot.__main__ import main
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


def test_an_overflow_in_a_module_that_is_half_as_written(device):
    module = nn.Sequential(nn.Linear(8, 8), Fn(lambda x: x / (x * x).sum()), nn.Linear(8, 8))
    module, x = module.half().to(device), 1000 * randn(4, 8, device=device).half()
    nn.init.zeros_(module[2].bias)
    result = ingot.verify(ingot.compile(module, (x,)), module, (x,))
    assert not result
    layer = next(layer for layer in result.layers if layer.fault)
    assert (layer.operator, layer.module, layer.fault) == ("aten.mul.Tensor", "1", "overflows")


def test_a_converter_that_gives_nan(device):
    module, x = network().to(device), randn(4, 8, device=device)
    model = ingot.compile(module, (x,), converters={"aten::tanh": torch.log})
    layer = ingot.verify(model, module, (x,)).first_divergence
    assert (layer.module, layer.fault) == ("3", "gives NaN")


def test_the_layers_keep_their_pins(device):
    module = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.LayerNorm(8), Squash()).to(device)
    x = 1000 * randn(4, 8, device=device)
    module[1].weight.data *= 1000
    options = {"precision": "fp16", "precision_pins": {"1": "fp32"}}
    model = ingot.compile(module, (x,), converters={"aten::tanh": torch.sigmoid}, **options)
    assert ingot.verify(model, module, (x,)).first_divergence.module == "3"


def test_int8_is_judged_by_its_own_calibration(device):
    module = nn.Sequential(*(nn.Linear(32, 32, bias=False) for _ in range(4))).to(device)
    x = randn(64, 32, device=device)
    options = {"precision": "int8", "calibration": [x], "smoothing": 0}
    sound = ingot.verify(ingot.compile(module, (x,), **options), module, (x,))
    assert sound
    assert all(1e-3 < layer.error < 0.1 for layer in sound.layers)

    module[1].weight.data[0] *= 1000
    module[2].weight.data[:, 0] /= 1000
    model = ingot.load(ingot.compile(module, (x,), **options).to_bytes())
    assert ingot.verify(model, module, (x,)).first_divergence.module == "2"


def test_state_and_inputs_are_left_as_they_were():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x, *, step):
            return {"sum": self.total.add_(x.mul_(step)) * 2}

    module, x = Counter(), torch.ones(3)
    model = ingot.compile(module, (x,), {"step": 3})
    result = ingot.verify(model, module, (x,), {"step": 3})
    assert result
    assert [layer.error for layer in result.layers] == [0, 0, 0]
    assert (module.total.sum(), x.sum()) == (0, 3)
    assert model(x, step=3)["sum"].tolist() == [6, 6, 6]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_program_names_the_module_and_line_from_a_pt2(dtype, tmp_path, capsys):
    class Scaled(nn.Module):
        def forward(self, x):
            return x.float().to(x.dtype) * 300

    module = nn.Sequential(nn.Linear(8, 8), Scaled(), nn.Linear(8, 8)).to(dtype)
    x = 1000 * randn(4, 8, dtype=dtype)
    rows = ({0: torch.export.Dim("rows", max=9)},)
    files = [str(tmp_path / name) for name in ("m.ingot", "m.pt2", "x.npy")]
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=rows), files[1])
    ingot.compile(files[1], precision="fp16").save(files[0])

    np.save(files[2], x[:3].numpy() / 1000)
    assert main(["verify", *files[:2], "--input", files[2]]) == 0
    assert main(["verify", *files[:2]]) == 1
    verdict = capsys.readouterr().out.splitlines()[-1]
    layer = r"aten.mul.Tensor \(1" if dtype == torch.float16 else r"aten.linear.default \(2"
    assert re.match(rf"the first layer that (overflows|gives NaN) is {layer}", verdict)
    assert dtype == torch.float32 or "test_verify.py:" in verdict


def test_bad_arguments():
    module, x = network(), randn(4, 8)
    model = ingot.compile(module, (x,))
    with pytest.raises(ingot.InvalidArgumentError, match="the compiled model and then the module"):
        ingot.verify(module, model, (x,))
    with pytest.raises(ingot.InvalidArgumentError, match="tolerance"):
        ingot.verify(model, module, (x,), tolerance=float("nan"))


def test_a_masks_fill_does_not_hide_a_difference():
    def masked():
        return network().append(Fn(lambda x: x.masked_fill(torch.arange(2) == 0, -1e9)))

    module, x = masked(), randn(4, 8)
    model = ingot.compile(module, (x,))
    assert ingot.verify(model, module, (x,)) and not ingot.verify(model, masked(), (x,))
    assert model.add_tests(module, x).self_check() and not model.add_tests(masked(), x).self_check()


@pytest.mark.parametrize("size", [1, 300])
def test_an_attention_is_not_blamed_for_a_later_fault(size):
    """At 300, the scores overflow if they are stored."""

    def attend(x):
        mask = torch.where(x[..., :1].mT > size, -1e9, 0)
        return (x @ x.mT + mask).softmax(-1) @ x / size

    module, x = nn.Sequential(Fn(attend), nn.Linear(32, 32), Squash()), size * torch.eye(32)[None]
    model = ingot.compile(module, (x,), precision="fp16", converters={"aten::tanh": torch.sigmoid})
    assert ingot.verify(model, module, (x,)).first_divergence.module == "2"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arrays_weight_norm_and_autocast():
    module, x = nn.utils.weight_norm(nn.Linear(8, 8)), randn(4, 8)
    model = ingot.compile(module, (x,))
    with torch.autocast("cpu"):
        assert ingot.verify(model, module, (x.numpy(),))


@pytest.mark.parametrize("interface", ["older", "newer"])
def test_pytorchs_precision_is_left_as_it_was(interface):
    module, x = network(), randn(4, 8)
    model, matmul = ingot.compile(module, (x,)), torch.backends.cuda.matmul
    try:
        if interface == "older":
            torch.set_float32_matmul_precision("medium")
        else:
            matmul.fp32_precision = "tf32"
        assert ingot.verify(model, module, (x,))
        assert matmul.fp32_precision == "tf32"
        assert interface == "newer" or torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
