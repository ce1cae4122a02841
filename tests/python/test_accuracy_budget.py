"""`max_error` raises the layers that hurt, and no others."""

import ingot
import pytest
import torch
from helpers import Fn, error, precisions
from torch import nn, randn

pytestmark = pytest.mark.usefixtures("no_gradients")


def chain():
    module = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in range(5)))
    for layer in module:
        nn.init.orthogonal_(layer.weight)
    return module


def with_outlier(module, index):
    """One channel between two layers is far larger than the rest, to no effect in FP32."""
    module[index - 1].weight.data[0] *= 300
    module[index].weight.data[:, 0] /= 300
    return module


def compiled(module, x, device="cpu", **options):
    options = {"calibration": [x], "precision": "int8", "smoothing": 0} | options
    return ingot.compile(module, (x,), device=device, optimization_level=0, **options)


def test_int8_raises_the_sensitive_layer(device):
    module, x = with_outlier(chain(), 3), randn(64, 64)
    assert error(compiled(module, x, device)(x.to(device)), module(x)) > 0.2
    model = compiled(module, x, device, max_error=0.08)
    budget, found = model.report["budget"], error(model(x.to(device)), module(x))
    assert budget["raised"] == ["3"]
    assert [name for name, kind in precisions(model).items() if kind != "int8"] == ["3"]
    assert found <= 0.08
    assert budget["error"] == pytest.approx(found, rel=0.3)
    assert "raised: 3" in str(model.report)


def test_a_budget_that_holds_already_raises_nothing():
    assert compiled(chain(), randn(64, 64), max_error=0.2).report["budget"]["raised"] == []


def test_a_tighter_budget_raises_more():
    module, x = chain(), randn(64, 64)
    models = {limit: compiled(module, x, max_error=limit) for limit in (0.02, 1e-4)}
    assert all(error(model(x), module(x)) <= limit for limit, model in models.items())
    assert 0 < len(models[0.02].report["budget"]["raised"]) < 5
    assert set(precisions(models[1e-4]).values()) == {"fp32"}


def test_fp16_raises_the_layers_round_an_overflow(device):
    module, x = chain(), randn(64, 64) * 100
    module[2].weight.data *= 1000
    module[3].weight.data /= 1000
    model = compiled(module, x, device, precision="fp16", max_error=5e-3)
    # The CPU's kernel stores the large values in FP32 for their reader; a GPU's library may not.
    assert sorted(model.report["budget"]["raised"]) == (["3"] if device == "cpu" else ["2", "3"])
    assert error(model(x.to(device)), module(x)) <= 5e-3


def test_weights_are_raised_too():
    module, x = with_outlier(chain(), 3), randn(64, 64)
    model = compiled(module, x, precision=None, weights="int8", max_error=0.03)
    assert precisions(model, "weights") == {str(i): "fp32" if i == 3 else "int8" for i in range(5)}
    assert error(model(x), module(x)) <= 0.03


def test_a_calibration_file_keeps_what_was_raised(tmp_path):
    module, x, file = with_outlier(chain(), 3), randn(64, 64), tmp_path / "calibration.json"
    first = compiled(module, x, max_error=0.08, calibration_file=file)
    again = compiled(module, x, calibration=None, calibration_file=file)
    assert torch.equal(again(x), first(x))
    with pytest.raises(ingot.InvalidArgumentError, match="max_error needs calibration inputs"):
        compiled(module, x, calibration=None, calibration_file=file, max_error=1e-3)


def test_a_budget_that_pins_rule_out():
    with pytest.raises(ingot.UnsupportedError, match=r"max_error: 0\.08 cannot be met"):
        compiled(
            with_outlier(chain(), 3), randn(64, 64), max_error=0.08, precision_pins={"3": "int8"}
        )


def test_an_error_from_other_settings_or_weights_is_not_believed(tmp_path):
    module, x, file = chain(), randn(64, 64), tmp_path / "calibration.json"
    model = compiled(module, x, precision="fp16", max_error=0.01, calibration_file=file)
    again = {"calibration": None, "calibration_file": file, "max_error": 0.01}
    assert compiled(module, x, precision="fp16", **again).report["budget"]["error"] > 0
    with pytest.raises(ingot.InvalidArgumentError, match="max_error needs calibration inputs"):
        compiled(module, x, precision=None, weights="int4", **again)
    for _ in range(2):
        with pytest.warns(ingot.IngotWarning, match="calibration"):
            model.refit(chain())
        assert "error" not in model.report["budget"] and "not measured" in str(model.report)


def test_a_masks_fill_does_not_hide_the_error():
    module = chain().append(Fn(lambda x: x.masked_fill(torch.arange(64) == 0, -1e9)))
    model = compiled(module, x := randn(64, 64), max_error=0.02)
    assert error(model(x)[:, 1:], module(x)[:, 1:]) <= 0.02
