"""Whole networks against eager PyTorch, on small images unless --full is given."""

import copy
import functools

import ingot
import pytest
import torch
import zoo
from helpers import dynamic, error

NETWORKS = {"resnet18": 224, "mobilenet_v3": 224, "yolov8s": 640, "resnet50": 224}


def cases(*quick):
    """Runs a test on each network, though without --full only on those named."""
    params = [
        pytest.param(name, marks=[] if name in quick else pytest.mark.full) for name in NETWORKS
    ]
    return pytest.mark.parametrize("case", params, indirect=True)


@functools.cache
def network(name, side):
    return zoo.build(name, side=side)[0]


@pytest.fixture
def case(request, device, full):
    side = NETWORKS[request.param] if full else 64
    return copy.deepcopy(network(request.param, side)).to(device), (3, side, side)


@cases("resnet18")
@torch.no_grad()
def test_fp32_with_a_dynamic_batch(case, device, tmp_path):
    module, image = case
    inputs = (dynamic((1, *image), (1, *image), (4, *image)),)
    ingot.compile(module, inputs, require_full_compilation=True).save(tmp_path / "model.ingot")
    model = ingot.load(tmp_path / "model.ingot")
    assert len(model.report["methods"]) == 1
    for batch in (1, 3):
        x = torch.rand(batch, *image, device=device)
        assert error(model(x), module(x)) < 1e-4


@cases("resnet18", "mobilenet_v3", "yolov8s")
@torch.no_grad()
def test_static_fp32_and_fp16(case, device):
    module, image = case
    x = torch.rand(1, *image, device=device)
    want, exported = module(x), torch.export.export(module, (x,))
    assert error(ingot.compile(exported, require_full_compilation=True)(x), want) < 1e-4
    got = ingot.compile(exported, precision="fp16", require_full_compilation=True)(x)
    assert got.dtype == torch.float32
    assert error(got, want) < 2 * error(module.half()(x.half()), want)
