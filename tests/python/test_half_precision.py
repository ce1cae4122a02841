"""FP16 and BF16 stay right where a plain cast would not, and pins override them."""

import ingot
import pytest
import torch
from helpers import Fn, error, precisions
from torch import nn, randn
from torch.nn import functional as F

LOWEST = torch.finfo(torch.float32).min


def half_error(module, inputs, device, precision="fp16", **options):
    """Against eager on the CPU: PyTorch's GPU attention differs from it on the lowest mask."""
    options |= {"device": device, "precision": precision, "optimization_level": 0}
    model = ingot.compile(module.eval(), inputs, **options)
    with torch.no_grad():
        return error(model(*(x.to(device) for x in inputs)), module(*inputs)), precisions(model)


def scaled_linear(inputs, outputs, factor):
    layer = nn.Linear(inputs, outputs, bias=False)
    layer.weight.data *= factor
    return layer


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_products_accumulate_in_fp32(precision, device):
    """A half sum of ones would stop at 2048, or at 256."""
    layer = nn.Linear(8192, 16, bias=False)
    nn.init.ones_(layer.weight)
    found, layers = half_error(layer, (torch.ones(4, 8192),), device, precision)
    assert (found, [*layers.values()]) == (0, [precision])


NORMS = {
    "layer_norm": lambda x: F.layer_norm(x, (64,)),
    "rms": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
    "variance": lambda x: (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt(),
    "length": lambda x: x / (x * x).sum((0, 1), keepdim=True).sqrt(),
    "normalize": F.normalize,
    "softmax": lambda x: (x / 1000).exp() / (x / 1000).exp().sum(-1, keepdim=True),
}


@pytest.mark.parametrize("name", NORMS)
def test_statistics_do_not_overflow(name, device):
    module = nn.Sequential(scaled_linear(64, 64, 8000), Fn(NORMS[name]), nn.Linear(64, 8))
    found, layers = half_error(module, (randn(4, 64),), device)
    assert found < 1e-2
    assert layers == {"0": "fp16", "2": "fp16"}


class Attention(nn.Module):
    def __init__(self, form, to_mask):
        super().__init__()
        self.query, self.key, self.value = (scaled_linear(32, 32, 3) for _ in range(3))
        self.form, self.to_mask = form, to_mask

    def forward(self, x, mask):
        layers = (self.query, self.key, self.value)
        q, k, v = (layer(x).unflatten(2, (2, 16)).transpose(1, 2) for layer in layers)
        mask = self.to_mask(mask)[:, None, None]
        if self.form == "fused":
            return F.scaled_dot_product_attention(q, k, v, mask)
        weights = (q @ k.mT / 4 + mask).softmax(-1)
        return (weights @ v, weights) if self.form == "with_weights" else weights @ v


@pytest.mark.parametrize("form", ["fused", "spelt_out", "with_weights"])
@pytest.mark.parametrize("fill", [LOWEST, -1e9, -1e5])
@pytest.mark.parametrize("is_passed_in", [False, True])
def test_a_mask_that_hides_a_whole_sequence(form, fill, is_passed_in, device):
    hidden = torch.zeros(3, 8)
    hidden[1, 5:] = hidden[2] = 1
    module = Attention(form, (lambda mask: mask) if is_passed_in else lambda mask: mask * fill)
    inputs = (randn(3, 8, 32), hidden * fill if is_passed_in else hidden)
    found, layers = half_error(module, inputs, device)
    assert found < 1e-2
    assert set(layers.values()) == {"fp16"}


MASKINGS = {
    "clamped": lambda scores, mask: (scores + mask).clamp(min=LOWEST),
    "viewed": lambda scores, mask: (scores + mask).view(24, 8).view(3, 8, 8),
    "biased": lambda scores, mask: scores + mask + torch.arange(8.0),
    "with_learnt_bias": lambda scores, mask: scores + (mask + scores.mT / 2),
    "scaled": lambda scores, mask: (scores + mask) / 2,
    "subtracted": lambda scores, mask: scores - mask.abs(),
}


@pytest.mark.parametrize("name", MASKINGS)
@pytest.mark.parametrize("gives_weights", [False, True])
@pytest.mark.parametrize(
    ("precision", "fill", "bound"), [("fp16", -1e9, 1e-2), ("bf16", LOWEST, 5e-2)]
)
def test_a_mask_that_is_not_next_to_the_softmax(
    name, gives_weights, precision, fill, bound, device
):
    def attend(x, mask):
        weights = MASKINGS[name](x @ x.flip(1).mT / 8, mask).softmax(-1)
        return (weights @ x, weights) if gives_weights else weights @ x

    mask = torch.zeros(3, 1, 8)
    mask[1, :, 5:] = mask[2] = fill
    assert half_error(Fn(attend), (randn(3, 8, 32), mask), device, precision)[0] < bound


def test_a_mask_with_two_depths(device):
    mask = torch.tensor([[-1e9] * 4 + [-2e9] * 4])
    assert (
        half_error(Attention("fused", lambda mask: mask), (randn(1, 8, 32), mask), device)[0] < 1e-2
    )


class Scale(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.gamma = nn.Parameter((torch.rand(64) + 0.5) * size)

    def forward(self, x):
        return x * self.gamma


TINY = {
    "layer_scale": lambda: [nn.Linear(64, 64), Scale(1e-6)],
    "after_activation": lambda: [nn.Linear(64, 64), nn.GELU(), Scale(1e-7)],
    "number": lambda: [nn.Linear(64, 64), Fn(lambda x: x * 1e-7), scaled_linear(64, 64, 1)],
    "weights": lambda: [scaled_linear(64, 64, 1e-6), nn.ReLU(), scaled_linear(64, 64, 1)],
}


@pytest.mark.parametrize("name", TINY)
def test_tiny_values_that_a_norm_amplifies(name, device):
    module = nn.Sequential(*TINY[name](), nn.LayerNorm(64, eps=1e-20), nn.Linear(64, 8))
    found, layers = half_error(module, (randn(4, 64),), device)
    assert found < 3e-3
    assert [*layers.values()][-1] == "fp16"


def test_a_tiny_branch_leaves_its_stream_in_fp16(device):
    class Block(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    module = nn.Sequential(
        nn.Linear(64, 64), Block(nn.Linear(64, 64), Scale(1e-6)), nn.Linear(64, 8)
    )
    found, layers = half_error(module, (randn(4, 64),), device)
    assert found < 3e-3
    assert set(layers.values()) == {"fp16"}


def overflowing():
    """Its second layer gives results beyond FP16's range, which the norm brings back."""
    middle = nn.Sequential(scaled_linear(32, 32, 1e3), nn.LayerNorm(32))
    return nn.Sequential(scaled_linear(32, 32, 1e3), middle, nn.Linear(32, 8))


@pytest.mark.parametrize(("name", "pin"), [("1", "fp32"), ("1.0", torch.float32), ("*.0", "bf16")])
def test_a_pin_on_a_module_cures_an_overflow(name, pin, device):
    module, inputs = overflowing(), (randn(4, 32),)
    assert half_error(module, inputs, device)[0] > 1
    found, layers = half_error(module, inputs, device, precision_pins={name: pin})
    assert found < 2e-2
    assert layers == {"0": "fp16", "1.0": "bf16" if pin == "bf16" else "fp32", "2": "fp16"}


@pytest.mark.parametrize("name", ["conv1d", "aten::conv1d", torch.ops.aten.conv1d.default])
def test_a_pin_on_an_operator(name, device):
    module = nn.Sequential(nn.Conv1d(8, 8, 1), nn.Linear(16, 16))
    _, layers = half_error(module, (randn(2, 8, 16),), device, precision_pins={name: "fp32"})
    assert layers == {"0": "fp32", "1": "fp16"}


def test_the_last_pin_wins_and_may_lower(device):
    module = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3)))
    pins = {"*": "fp16", "1": "fp32"}
    _, layers = half_error(module, (randn(2, 16),), device, None, precision_pins=pins)
    assert layers == {"0": "fp16", "1": "fp32", "2": "fp16"}


def test_a_pin_holds_on_one_of_several_layers_that_would_merge(device):
    module, inputs = Attention("fused", lambda mask: mask), (randn(1, 8, 32), torch.zeros(1, 8))
    _, layers = half_error(module, inputs, device, precision_pins={"key": "fp32"})
    assert (layers["query"], layers["key"], layers["value"]) == ("fp16", "fp32", "fp16")


def test_a_pin_widens_part_of_a_half_module(device):
    module, x = overflowing().half().to(device), randn(4, 32).half().to(device)
    model = ingot.compile(module, (x,), precision_pins={"1": "fp32"}, optimization_level=0)
    assert error(model(x), module.float()(x.float())) < 1e-2


def test_a_pin_that_names_nothing():
    with pytest.warns(ingot.IngotWarning, match="names encoder, which matches nothing"):
        ingot.compile(nn.Linear(8, 8), (randn(8),), precision_pins={"encoder": "fp32"})


@pytest.mark.parametrize("pins", [{"0": "fp8"}, {"0": "tf32"}, {3: "fp32"}, ["0"]])
def test_bad_pins(pins):
    with pytest.raises(ingot.InvalidArgumentError, match="precision"):
        ingot.compile(overflowing(), (randn(4, 32),), precision_pins=pins)


def test_a_pin_inside_an_attention_is_not_passed_over_in_silence():
    module, inputs = Attention("spelt_out", lambda mask: mask), (randn(1, 8, 32), torch.zeros(1, 8))
    with pytest.warns(ingot.IngotWarning, match="names softmax, which has become part of"):
        half_error(module, inputs, "cpu", precision_pins={"softmax": "fp32"})


@pytest.mark.parametrize("activation", [nn.SiLU(), nn.GELU(), nn.GELU("tanh")], ids=repr)
def test_a_bfloat16_activation_on_a_cpu_is_off_by_little_more_than_its_rounding(activation):
    every = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16)
    x = every[(every >= -5) & (every.abs() > 1e-20) & every.isfinite()]
    x = F.pad(x, (0, -len(x) % 16)).view(-1, 16)
    copy = nn.Linear(16, 16, bias=False, dtype=torch.bfloat16)
    nn.init.eye_(copy.weight)
    got = ingot.compile(nn.Sequential(copy, activation).eval(), (x,), device="cpu")(x)
    exact = activation(x.double())
    # GELU's far tail has an absolute bound.
    bound = exact.abs() * (2**-8 + 3e-4) + 1e-8 * (x < -3.5)
    assert ((got.double() - exact).abs() <= bound).all()


@pytest.mark.parametrize(("first", "count", "pitch"), [(0, 10, 11), (1, 10, 12), (0, 9, 9)])
def test_a_bfloat16_bottleneck_takes_channels_that_are_not_in_pairs(first, count, pitch):
    class Block(nn.Sequential):
        def forward(self, pixels):
            return super().forward((pixels * 2)[..., first : first + count].permute(0, 3, 1, 2))

    layers = nn.Conv2d(count, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 3, groups=32)
    block, x = Block(*layers).eval().bfloat16(), randn(1, 70, 70, pitch).bfloat16()
    model = ingot.compile(block, (x,), device="cpu")
    assert "bottleneck" in {step.kernel for step in model.profile(x)}
    assert error(model(x), block.float()(x.float())) < 2**-8
