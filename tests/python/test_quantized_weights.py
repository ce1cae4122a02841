"""`weights="int8"` and `weights="int4"`."""

import ingot
import pytest
import torch
from helpers import dynamic, error, precisions
from torch import nn, randn

pytestmark = pytest.mark.usefixtures("no_gradients")


def stored_weight(layer, device="cpu", **options):
    """What the compiled layer multiplies by, read back through an identity matrix."""
    eye = torch.eye(layer.in_features, device=device)
    model = ingot.compile(layer, (eye,), device=device, optimization_level=0, **options)
    return model(eye).T.cpu(), model


def plainly_rounded(weight, bits, group):
    groups = weight.unflatten(1, (-1, group))
    low, high = groups.aminmax(dim=2, keepdim=True)
    step = (high - low) / (2**bits - 1)
    return (((groups - low) / step).round() * step + low).flatten(1)


@pytest.mark.parametrize(("bits", "group"), [(8, 128), (4, 32), (4, 128)])
def test_rounding_is_no_worse_than_plain_and_the_file_shrinks(bits, group, device):
    layer = nn.Linear(512, 512, bias=False)
    weight = layer.weight.normal_(0, 0.05)
    stored, model = stored_weight(layer, device, weights=f"int{bits}", weight_group_size=group)
    plain = (plainly_rounded(weight, bits, group) - weight).norm()
    assert plain / 2 < (stored - weight).norm() < plain * (1.05 if bits == 8 else 0.97)
    assert (
        model.report["engines"][0]["methods"][0]["weight_bytes"] < weight.numel() * (bits + 2.5) / 8
    )


@pytest.mark.parametrize(("weights", "limit"), [("int8", 2e-2), ("int4", 0.2)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_any_number_of_rows(weights, limit, dtype, device):
    module = nn.Sequential(nn.RMSNorm(96), nn.Linear(96, 160), nn.SiLU(), nn.Linear(160, 17))
    module.to(device, dtype)
    rows = dynamic((1, 96), (1, 96), (70, 96), dtype=dtype)
    model = ingot.compile(module, (rows,), weights=weights, optimization_level=0)
    assert precisions(model, "weights") == {"1": weights, "3": weights}
    for count in (1, 3, 70):
        x = randn(count, 96).to(device, dtype)
        assert error(model(x), module(x)) < limit


@pytest.mark.parametrize("size", [0, 1e-12, 1e12])
def test_weights_of_any_size(size):
    layer = nn.Linear(64, 32, bias=False)
    layer.weight.mul_(size)
    assert error(stored_weight(layer, weights="int8")[0], layer.weight) < 1e-2


def test_what_cannot_be_rounded_is_left_alone():
    module = nn.Sequential(
        nn.Linear(40, 64), nn.Linear(64, 64), nn.Linear(64, 64), nn.Linear(64, 4)
    )
    module[2].weight[0, 0] = torch.inf
    found = precisions(ingot.compile(module, (randn(2, 40),), weights="int4"), "weights")
    assert found == {"0": "fp32", "1": "int4", "2": "fp32", "3": "fp32"}


def test_a_warning_where_nothing_qualifies():
    layer, x = nn.Linear(4, 4), randn(2, 4)
    with pytest.warns(ingot.IngotWarning, match="no weights are quantised"):
        ingot.compile(layer, (x,), weights="int8")
    with pytest.warns(ingot.IngotWarning, match="no layer is in int8"):
        ingot.compile(layer, (x,), precision="int8", calibration=[x])


def test_pins_choose_each_layers_weights():
    module = nn.Sequential(*(nn.Linear(64, 64) for _ in range(3)))
    pins = {"1": "int8", "2": "fp32"}
    model = ingot.compile(module, (randn(2, 64),), weights="int4", precision_pins=pins)
    assert precisions(model, "weights") == {"0": "int4", "1": "int8", "2": "fp32"}


@pytest.mark.parametrize(("bits", "limit"), [(8, 1e-2), (4, 0.1)])
def test_a_tied_embedding_is_stored_once(bits, limit, device):
    module = nn.Sequential(nn.Embedding(1024, 256), nn.Linear(256, 1024, bias=False)).to(device)
    module[1].weight = module[0].weight
    ids = torch.tensor([[0, 5, 1023]], device=device)
    model = ingot.compile(module, (ids,), weights=f"int{bits}", optimization_level=0)
    assert error(model(ids), module(ids)) < limit
    assert precisions(model, "weights") == dict.fromkeys("01", f"int{bits}")
    if device == "cpu":
        assert len(model.to_bytes()) < 1024 * 256 * (bits + 3) / 8
    with pytest.raises(ingot.IndexOutOfRangeError):
        model(ids + 1)


def test_an_fp32_file_can_be_rounded_but_not_twice(tmp_path):
    layer, x, path = nn.Linear(64, 64), randn(2, 64), tmp_path / "layer.ingot"
    ingot.compile(layer, (x,)).save(path)
    rounded = ingot.compile(path, weights="int8")
    assert 0 < error(rounded(x), layer(x)) < 2e-2
    rounded.save(path)
    with pytest.raises(ingot.InvalidArgumentError, match="rounded already"):
        ingot.compile(path, weights="int4")
