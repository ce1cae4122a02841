"""INT8 from calibration data."""

import json

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn, dynamic, error, precisions
from torch import nn, randn
from torch.utils.data import DataLoader, TensorDataset

pytestmark = pytest.mark.usefixtures("no_gradients")


def int8(module, inputs, calibration=None, device="cpu", **options):
    options = {"precision": "int8", "optimization_level": 0} | options
    return ingot.compile(module, inputs, calibration=calibration, device=device, **options)


def run(model, *inputs):
    return model(*(x.to(model.device) for x in inputs))


def ranges(path):
    return json.loads(path.read_text())["ranges"]


def mlp(width=32):
    return nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 16))


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv2d(16, 16, 1), nn.Conv2d(16, 32, 3, padding=2, dilation=2)
        self.last = nn.Conv2d(48, 16, 3, padding=1)

    def forward(self, x):
        return self.last(torch.cat([self.left(x).relu(), 3 * self.right(x)], 1))


def resnet():
    stem = [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*stem, Residual(32, 32, 1), Residual(32, 64, 2), nn.Conv2d(64, 16, 1))


NETWORKS = {
    "mlp": (mlp, (8, 32)),
    "odd_sizes": (
        lambda: nn.Sequential(nn.Linear(19, 37), nn.Tanh(), nn.Linear(37, 3)),
        (2, 5, 19),
    ),
    "resnet": (resnet, (2, 16, 12, 12)),
    "branches": (Branches, (2, 16, 7, 9)),
    "conv1d": (lambda: nn.Sequential(nn.Conv1d(16, 32, 5, 2, 2), nn.Conv1d(32, 8, 3)), (2, 16, 21)),
    "conv3d": (lambda: nn.Conv3d(16, 8, 3, padding=1), (1, 16, 4, 5, 6)),
    "encoder": (lambda: nn.TransformerEncoderLayer(64, 2, 128, batch_first=True), (2, 16, 64)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_is_int8_and_close_on_new_data(name, device):
    make, shape = NETWORKS[name]
    module, x = make().eval(), randn(shape)
    model = int8(module, (x,), [randn(shape) for _ in range(16)], device)
    assert set(precisions(model).values()) == {"int8"}
    assert 1e-4 < error(run(model, x), module(x)) < 5e-2
    assert torch.equal(run(ingot.load(model.to_bytes()), x), run(model, x))


def test_tensors_stay_int8_between_layers():
    x = randn(2, 16, 12, 12)
    steps = int8(resnet().eval(), (x,), [x]).report["engines"][0]["methods"][0]["steps"]
    kernels = [step["kernel"] for step in steps]
    first = kernels.index("integer_conv")
    assert [kernel for kernel in kernels[first:] if kernel != "integer_conv"][:1] == ["pool"]
    assert [step["precision"] for step in steps[first : first + 8]] == ["int8"] * 8


def test_weights_have_a_scale_for_each_channel(device):
    layer, x = nn.Linear(64, 16, bias=False), randn(64, 64)
    layer.weight.data *= torch.logspace(-2, 2, 16)[:, None]
    got, want = run(int8(layer, (x,), [x], device), x), layer(x)
    assert max(error(got[:, n], want[:, n]) for n in range(16)) < 4e-2


def test_what_gains_nothing_stays_in_float():
    module = nn.Sequential(
        nn.Conv2d(3, 16, 1), nn.Conv2d(16, 16, 3, groups=16), nn.Conv2d(16, 8, 1)
    )
    x = randn(1, 3, 8, 8)
    assert precisions(int8(module, (x,), [x])) == {"0": "fp32", "1": "fp32", "2": "int8"}


def test_dynamic_shapes_and_a_half_module(device):
    module = mlp().half().to(device)
    calibration = [randn(rows, 32).half() for rows in (1, 9, 40, 100)]
    model = int8(module, (dynamic((1, 32), (8, 32), (40, 32)),), calibration, device)
    for rows in (1, 7, 40):
        x = randn(rows, 32).clamp(-2.5, 2.5).half().to(device)
        assert model(x).dtype == torch.float16
        assert error(model(x), module(x)) < 6e-2


def test_the_methods_clip_a_heavy_tail_each_in_their_way(tmp_path):
    x = randn(4096, 32)
    x[0, 0] = 60
    highs = {}
    for method in ("minmax", "percentile", "entropy"):
        options = {"calibration_method": method, "calibration_file": tmp_path / method}
        int8(mlp(), (x,), [x], smoothing=0, calibration_percentile=99.99, **options)
        (highs[method],) = ranges(tmp_path / method)["0"]["high"]
    assert highs["minmax"] == 60
    assert highs["percentile"] == pytest.approx(float(x.quantile(0.9999)), abs=0.1)
    assert 3 < highs["entropy"] < 10


def test_smoothing_tames_outlier_channels(device):
    norm, layer, x = nn.LayerNorm(128), nn.Linear(128, 64), randn(256, 128)
    norm.weight.data[:3] = 80
    layer.weight.data[:, :3] /= 80
    module = nn.Sequential(norm, layer)
    plain, smooth = (
        error(run(int8(module, (x,), [x], device, smoothing=strength), x), module(x))
        for strength in (0, None)
    )
    assert smooth < plain / 4


def test_smoothing_in_convolutions_and_their_residual_stream(device):
    """Two channels of the stream are large, and their readers take that back."""
    module, x = resnet().eval(), randn(16, 16, 32, 32)
    stem, first, second = module[0], module[3].body, module[4]
    for writer in (stem, first[3]):
        writer.weight[:2] *= 100
    for reader in (first[0], second.body[0], second.shortcut):
        reader.weight[:, :2] /= 100
    plain, smooth = (
        error(run(int8(module, (x,), [x], device, smoothing=strength), x), module(x))
        for strength in (0, None)
    )
    assert smooth < plain / 4


def test_a_tensor_whose_readers_take_different_axes_as_channels(device):
    conv, linear, x = nn.Conv2d(16, 16, 3, padding=1), nn.Linear(16, 16), randn(64, 16, 16, 16)
    x[:, :2] *= 10
    for module in (Fn(lambda x: (conv(x), linear(x))), Fn(lambda x: (linear(x), conv(x)))):
        module.layers = nn.ModuleList([conv, linear])
        assert error(run(int8(module, (x,), [x], device), x), module(x)) < 5e-2


def test_rounding_errors_cancel_over_a_window():
    """On a flat image only the sum of a window's weights counts."""
    layer = nn.Conv2d(16, 64, 7, bias=False)
    levels = torch.randint(256, (64, 16, 1, 1)).float()
    levels[0], levels[1] = 0, 255
    x = levels.expand(64, 16, 7, 7)
    steps = layer.weight.abs().amax((1, 2, 3), keepdim=True) / 127
    plain = nn.functional.conv2d(
        x - x.mean(), (layer.weight / steps).round() * steps - layer.weight
    )
    assert (int8(layer, (x,), [x], int8_run=0)(x) - layer(x)).norm() < 0.7 * plain.norm()


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(32, 16)

    def forward(self, x, mask, scale=2):
        return self.layer(x * mask) * scale


def test_calibration_takes_every_usual_form(tmp_path):
    module, x, mask, labels = Masked(), randn(12, 32), torch.rand(12, 32), torch.arange(12)
    parts = list(zip(x.split(4), mask.split(4), strict=True))
    forms = {
        "tuples": parts,
        "generator": iter(parts),
        "numpy": [(a.numpy(), b.numpy()) for a, b in parts],
        "dicts": [{"x": a, "mask": b, "labels": labels} for a, b in parts],
        "loader": DataLoader(TensorDataset(x, mask, labels), batch_size=5),
        "one_big_batch": [(x, mask)],
        "by_method": {"forward": parts},
        "strided": [(a.T.contiguous().T, b) for a, b in parts],
    }
    program = torch.export.export(module, parts[0])
    for name, calibration in forms.items():
        int8(program, None, calibration, calibration_file=tmp_path / name)
        got, want = ranges(tmp_path / name)["layer"], ranges(tmp_path / "tuples")["layer"]
        assert (got["low"], got["high"]) == (want["low"], want["high"]), name


def test_a_calibration_file_gives_the_same_model_again(tmp_path, device):
    module, x, file = resnet().eval(), randn(2, 16, 12, 12), tmp_path / "calibration.json"
    first = int8(module, (x,), [x], device, calibration_file=file)
    assert torch.equal(
        run(int8(module, (x,), None, device, calibration_file=file), x), run(first, x)
    )
    larger = randn(3, 16, 20, 20)
    again = int8(module, (larger,), None, device, calibration_file=file)
    assert error(run(again, larger), module(larger)) < 0.2


def test_a_calibration_serves_a_build_that_merges_nothing(tmp_path):
    class Functional(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList(randn(32, 32) for _ in range(4))

        def forward(self, x):
            a, b, c, d = self.weights
            scores = (x @ a.T) @ (x @ b.T).T
            return (scores @ c.T).tanh() @ d.T

    module, x = Functional(), randn(32, 32) / 10
    result = ingot.verify(int8(module, (x,), [x], calibration_file=tmp_path / "file"), module, (x,))
    assert len(ranges(tmp_path / "file")) == 3
    assert all(1e-3 < layer.error < 0.1 for layer in result.layers[:4])


def test_methods_share_a_calibration_and_their_weights():
    module, one, many = nn.Linear(256, 256), randn(1, 256), randn(64, 256)
    methods = {"one": (module, (one,)), "many": (module, (many,))}
    model = int8(methods, None, {"many": [many]})
    assert error(model.run("one", many[:1]), module(many[:1])) < 5e-2
    assert len(model.to_bytes()) < 2 * 256 * 256


@pytest.mark.filterwarnings("ignore:the compiled model will need PyTorch")
def test_calibration_runs_through_what_is_left_to_pytorch(device):
    module, x = mlp(), randn(64, 32)
    model = int8(module, (x,), [x], device, torch_executed_ops=["aten::relu"])
    assert precisions(model) == {"0": "int8", "2": "int8"}
    assert error(run(model, x), module(x)) < 5e-2


def test_pins_in_and_out_of_int8(device):
    module, x = mlp(), randn(64, 32)
    out = int8(module, (x,), [x], device, precision_pins={"2": "fp32"})
    into = int8(module, (x,), [x], device, precision="fp32", precision_pins={"0": "int8"})
    assert precisions(out) == precisions(into) == {"0": "int8", "2": "fp32"}
    assert error(run(out, x), run(into, x)) < 2e-3


def test_constant_data_and_inputs_beyond_the_range(device):
    module, x = mlp(), randn(8, 32)
    silent = int8(module, (x,), [torch.zeros(8, 32)], device)
    assert error(run(silent, 0 * x), module(0 * x)) < 5e-2
    assert run(int8(module, (x,), [x], device), 1e30 * x).isfinite().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "int8 needs calibration"),
        ({"calibration": []}, "calibration is empty"),
        ({"calibration": "ranges.json"}, "goes in calibration_file"),
        ({"calibration": [randn(8, 31)]}, "sample 0.*31"),
        ({"calibration": [randn(8, 32), randn(8, 32).double()]}, "sample 1.*float64"),
        ({"calibration": [np.full((8, 32), np.nan, np.float32)]}, "NaN or infinity at 0"),
        ({"calibration": [("text",)]}, "sample 0.*tensor"),
        ({"calibration": [randn(8, 32)], "precision": "fp16"}, "only for precision int8"),
        ({"calibration": [randn(8, 32)], "weights": "int4"}, "give only one"),
        ({"calibration_method": "kl"}, "percentile, entropy or minmax"),
        ({"smoothing": 2}, "from 0 to 1"),
        ({"calibration_file": "absent.json"}, "absent.json"),
    ],
)
def test_bad_calibration(options, message):
    with pytest.raises(ingot.Error, match=message):
        int8(mlp(), (randn(8, 32),), **options)


def test_a_calibration_file_of_another_model(tmp_path):
    x, file = randn(8, 32), tmp_path / "calibration.json"
    int8(mlp(), (x,), [x], calibration_file=file)
    with pytest.raises(ingot.InvalidArgumentError, match="another model: 0 has 16 channels"):
        int8(mlp(16), (randn(8, 16),), calibration_file=file)
    with pytest.raises(ingot.InvalidArgumentError, match="another model: it lacks function"):
        int8(Fn(mlp()), (x,), calibration_file=file)
    with pytest.warns(ingot.IngotWarning, match="does not reach 3, left in floating point"):
        int8(mlp().append(nn.Linear(16, 16)), (x,), calibration_file=file)


@pytest.mark.parametrize(
    "text",
    [
        "my notes",
        '{"ingot_calibration": 2, "ranges": {}}',
        '{"ingot_calibration": 1, "ranges": {"0": {"low": [1], "high": [0]}}}',
        '{"ingot_calibration": 1, "ranges": {"0": 3}}',
        '{"ingot_calibration": 1, "ranges": {}, "budget": []}',
    ],
)
def test_another_kind_of_file_is_neither_read_nor_overwritten(text, tmp_path):
    x, file = randn(8, 32), tmp_path / "file"
    file.write_text(text)
    for calibration in (None, [x]):
        with pytest.raises(ingot.BadFileError, match="not a calibration file"):
            int8(mlp(), (x,), calibration, calibration_file=file)
    assert file.read_text() == text


def test_ranges_follow_their_methods_in_any_order(tmp_path):
    file, small, large = tmp_path / "file", randn(8, 32), 50 * randn(8, 32)
    methods = {"a": (mlp(), (small,)), "b": (mlp(), (large,))}
    int8(methods, None, {"a": [small], "b": [large]}, calibration_file=file)
    assert ranges(file).keys() == {"a/0", "a/2", "b/0", "b/2"}
    model = int8(dict(reversed(methods.items())), None, calibration_file=file)
    for name, (module, inputs) in methods.items():
        assert error(model.run(name, *inputs), module(*inputs)) < 0.05
        layers = ingot.verify(model, module, inputs, method=name).layers
        assert all(1e-4 < layer.error < 0.05 for layer in layers)


def test_ranges_keep_to_their_layers_whatever_is_merged(tmp_path):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Parameter(randn(32, 32)), nn.Parameter(randn(32, 32))

        def forward(self, x, y):
            return nn.functional.linear(x, self.first), nn.functional.linear(y, self.second)

    class Siblings(nn.Module):
        def __init__(self):
            super().__init__()
            self.pair1, self.pair = nn.Linear(32, 32), Pair()

        def forward(self, x, y):
            other, (first, second) = self.pair1(x), self.pair(x, y)
            return other @ first.mT, second

    module, inputs, file = Siblings(), (100 * randn(8, 32), randn(8, 32)), tmp_path / "file"
    merged = int8(module, inputs, [inputs], calibration_file=file)
    assert merged.report["precision"]["layers"][0]["modules"] == ["pair1", "pair"]
    apart = int8(module, inputs, calibration_file=file, precision_pins={"pair1": "fp32"})
    assert error(apart(*inputs), module(*inputs)) < 0.05
