"""At the higher optimisation levels, the CPU times a convolution's kernels."""

import logging

import ingot
import pytest
import torch
from helpers import error
from torch import nn


@pytest.fixture
def layers():
    convs = [nn.Conv2d(24, 24, 3, padding=1) for _ in range(2)] + [nn.Conv2d(24, 16, 3, stride=2)]
    return nn.Sequential(*convs, nn.ReLU()).eval().requires_grad_(False), torch.randn(1, 24, 20, 20)


def timed_tactics(caplog, build):
    """The model, and the tactics that were timed while it was built."""
    caplog.clear()
    with caplog.at_level(logging.DEBUG, logger="ingot"):
        model = build()
    return model, [message.split()[0] for message in caplog.messages if " us: conv" in message]


def labels(model, x):
    return [step.label for step in model.profile(x)]


def test_each_problem_is_timed_once_and_remembered(layers, caplog, tmp_path):
    module, x = layers

    def build():
        return ingot.compile(module, (x,), optimization_level=4, cache=tmp_path)

    model, timed = timed_tactics(caplog, build)
    assert timed == ["conv", "winograd2", "winograd4", "conv", "winograd4"]
    assert error(model(x), module(x)) < 1e-5

    again, timed = timed_tactics(caplog, build)
    assert timed == []
    assert labels(again, x) == labels(model, x)


@pytest.mark.parametrize("options", [{}, {"optimization_level": 5, "targets": ["arm64"]}])
def test_the_cost_model_chooses_by_default_and_for_another_machine(layers, caplog, options):
    module, x = layers
    _, timed = timed_tactics(caplog, lambda: ingot.compile(module, (x,), cache=False, **options))
    assert timed == []


def test_a_refit_keeps_the_kernels_and_times_nothing(layers, caplog):
    module, x = layers
    model = ingot.compile(module, (x,), optimization_level=4, cache=False)
    chosen = labels(model, x)
    module[0].weight.mul_(2)

    refitted, timed = timed_tactics(caplog, lambda: model.refit(module, cache=False))
    assert timed == []
    assert labels(refitted, x) == chosen
    assert error(refitted(x), module(x)) < 1e-5
