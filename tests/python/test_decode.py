"""The passes and kernels behind a language model's steps, on modules that users could write."""

import copy

import ingot
import pytest
import torch
from torch import nn

CONTEXT, HEADS, GROUPS, DEPTH = 300, 4, 2, 16
WIDTH = HEADS * DEPTH
SHOW_GRAPHS = {"dump_ir_after": "decompose", "cache": False}

MASKS = {
    "up to the position": lambda keys, at: keys <= at,
    "bounds": lambda keys, at: (keys >= at - 70) & (keys < at + 1),
    "reversed": lambda keys, at: (at >= keys) & (at - 5 < keys),
    "negated": lambda keys, at: ~(keys > at),
    "shifted": lambda keys, at: torch.arange(3, CONTEXT + 3, device=at.device) < at + 4,
}


class Layer(nn.Module):
    def __init__(self, mask):
        super().__init__()
        self.mask = mask
        self.norms = nn.ModuleList([nn.RMSNorm(WIDTH, eps=1e-5), nn.LayerNorm(WIDTH)])
        self.q, self.k, self.v = (nn.Linear(WIDTH, n * DEPTH) for n in (HEADS, GROUPS, GROUPS))
        self.out, self.down = nn.Linear(WIDTH, WIDTH), nn.Linear(96, WIDTH)
        self.gate, self.up = nn.Linear(WIDTH, 96), nn.Linear(WIDTH, 96)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, GROUPS, CONTEXT, DEPTH))

    def forward(self, x, positions):
        def rotated(heads):
            angles = positions[:, None] * torch.linspace(0.01, 1, DEPTH, device=x.device)
            turned = torch.cat([-heads[..., DEPTH // 2 :], heads[..., : DEPTH // 2]], -1)
            return heads * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)

        h = self.norms[0](x)
        q, k, v = (
            f(h).unflatten(-1, (-1, DEPTH)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        self.keys.index_copy_(2, positions, rotated(k))
        self.values.index_copy_(2, positions, v)
        mask = self.mask(torch.arange(CONTEXT, device=x.device), positions[:, None])
        attended = nn.functional.scaled_dot_product_attention(
            rotated(q), self.keys, self.values, mask, enable_gqa=True
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        h = self.norms[1](x)
        return x + self.down(nn.functional.silu(self.gate(h)) * self.up(h))


def call(rows, start, device, dtype=torch.float32):
    x = torch.randn(1, rows, WIDTH, device=device).to(dtype)
    return x, torch.arange(start, start + rows, device=device)


def worst_error(mask, device, dtype=torch.float32, **options):
    """Over two chunks and then single steps."""
    layer = Layer(mask).to(device, dtype).eval()
    reference = copy.deepcopy(layer).float()
    methods = {
        "chunk": (layer, call(130, 0, device, dtype)),
        "step": (layer, call(1, 0, device, dtype)),
    }
    session = ingot.compile(methods, optimization_level=0, **options).session()
    errors = []
    for rows, start in [(130, 0), (130, 130), (1, 260), (1, 261), (1, 7)]:
        x, positions = call(rows, start, device, dtype)
        with torch.no_grad():
            expected = reference(x.float(), positions)
        actual = session.run("step" if rows == 1 else "chunk", x, positions)
        errors.append((actual - expected).abs().max() / expected.abs().max())
    return torch.stack(errors).max()


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_of_ranges_is_recognised(mask, device, capfd):
    assert worst_error(MASKS[mask], device, **SHOW_GRAPHS) < 1e-5
    assert capfd.readouterr().err.count("= ranged_attention") == 2


def test_another_mask_is_left_alone(device, capfd):
    def every_other(keys, at):
        return (keys <= at) & (keys % 2 == 0)

    assert worst_error(every_other, device, **SHOW_GRAPHS) < 1e-5
    assert capfd.readouterr().err.count("= attention") == 2


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 2e-3), (torch.bfloat16, 2e-2)])
def test_half_types(dtype, bound, device):
    assert worst_error(MASKS["bounds"], device, dtype) < bound


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("weights", "bound"), [("int8", 2e-3), ("int4", 1e-2)])
def test_an_outlier_spoils_no_other_block_of_a_quantised_product(weights, bound, rows, device):
    """The weights suit both formats, and the outlier's own block multiplies zeros."""
    linear = nn.Linear(512, 40, bias=False).requires_grad_(False)
    weight = linear.weight.random_(16)
    weight[:, ::32], weight[:, 1::32] = 0, 15
    weight.sub_(7.5).div_(256)[:, :128] = 0
    x = torch.randn(rows, 512, device=device)
    x[:, 5] = 1e6
    expected = linear.to(device)(x)
    model = ingot.compile(linear, (x,), weights=weights, optimization_level=0)
    assert (model(x) - expected).abs().max() < bound * expected.abs().max()


def test_the_cache_is_not_copied(device):
    model = ingot.compile(Layer(MASKS["bounds"]).to(device), call(1, 0, device))
    session = model.session()
    session(*call(1, 0, device))
    cache_bytes = 4 * GROUPS * CONTEXT * DEPTH
    assert session.stats["session_bytes"] < 3 * cache_bytes  # the keys, the values, and little else


def test_a_position_past_the_cache_is_reported(device):
    model = ingot.compile(Layer(MASKS["bounds"]).to(device), call(1, 0, device))
    with pytest.raises(ingot.Error, match="out of range"):
        model(*call(1, CONTEXT, device))
