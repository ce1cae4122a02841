"""Small programs that PyTorch compilers tend to get wrong."""

import pytest
import torch
import torch.nn.functional as F
from helpers import check, dynamic
from torch import nn, randn


def copy_then_mutate(target, source):
    target[:] = source[:]
    return source.add_(1)


def one_result_twice(x):
    square = x * x
    return square, square.reshape(x.shape), x


class RunningTotal(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([[3.0, 5.0]]))

    def forward(self, x):
        self.total[0, 1] += x.sum()
        return self.total * 2


# A function, and what makes its arguments.
FUNCTIONS = {
    "ceil_mode_window_starts_outside": (
        lambda x: F.max_pool2d(x, 1, 2, ceil_mode=True),
        lambda: [randn(1, 1, 6, 7)],
    ),
    "ceil_mode_even_size": (
        lambda x: F.avg_pool2d(x, 2, 2, ceil_mode=True),
        lambda: [randn(1, 4, 4, 4)],
    ),
    "negative_padding_crops": (lambda x: F.pad(x, (-6, -6, -6, -6)), lambda: [randn(1, 1, 32, 32)]),
    "grid_sample_border": (
        lambda x, grid: F.grid_sample(x, grid, padding_mode="border", align_corners=True),
        lambda: [torch.rand(1, 3, 32, 52), randn(1, 32, 52, 2)],
    ),
    "slice_bounds_clamp": (lambda x: (x[:, -100:] + 1, x[:, :-100] + 1), lambda: [randn(2, 5)]),
    "masked_scatter_broadcast_mask": (
        lambda x, mask, source: x.masked_scatter(mask, source),
        lambda: [torch.zeros(1, 8, 8), (torch.arange(8) < 4).reshape(1, 8, 1), randn(4, 8)],
    ),
    "cat_skips_rank_one_empty": (
        lambda a, b: torch.cat([a, b], -2),
        lambda: [torch.empty(0), randn(1, 8, 3, 78)],
    ),
    "integer_true_division": (
        lambda a, b: a / b,
        lambda: [torch.tensor([7, -7]).int(), torch.tensor([2, 2]).int()],
    ),
    "add_alpha": (lambda a, b: torch.add(a, b, alpha=10), lambda: [randn(10), randn(10)]),
    "copy_then_mutate_source": (copy_then_mutate, lambda: [torch.zeros(3, 4), randn(3, 4)]),
    "outputs_alias_each_other_and_input": (one_result_twice, lambda: [randn(3, 4)]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name, device):
    function, arguments = FUNCTIONS[name]
    check(function, [tuple(arguments())], device)


def test_transposed_conv1d_padding(device):
    check(nn.ConvTranspose1d(3, 6, 3, padding=1), [(randn(1, 3, 10),)], device)


def test_int64_stays_64_bits(device):
    check(
        lambda k: torch.arange(11, device=k.device) * k,
        [(torch.tensor([10**9]),)],
        device,
        tolerance=0,
    )


def test_buffer_keeps_its_initial_value_and_its_state(device):
    check(RunningTotal(), [(randn(3, 5),), (randn(3, 5),)], device)


def test_called_with_other_strides(device):
    x = randn(1, 3, 2, 2)
    check(lambda x: x * 2, [(x,), (x.contiguous(memory_format=torch.channels_last),)], device)


def test_attention_row_fully_masked(device):
    mask = torch.ones(2, 4, 8, 8, dtype=torch.bool)
    mask[0, 0, 0] = False
    calls = [(randn(2, 4, 8, 16), mask)]
    check(lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask), calls, device)


def test_hand_written_fp16_norm_does_not_overflow(device):
    def norm(x, residual):
        h = x + residual
        return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)

    x = randn(1, 4, 1024)
    x[..., 7] = 10000.0
    check(norm, [(x, randn(1, 4, 1024))], device, precision="fp16", tolerance=1e-2)


def test_dynamic_batch_whose_optimum_is_one(device):
    calls = [(randn(batch, 3, 16, 16),) for batch in (1, 2, 128)]
    inputs = (dynamic((1, 3, 16, 16), (1, 3, 16, 16), (128, 3, 16, 16)),)
    check(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()), calls, device, inputs=inputs)


def test_python_branch_on_size_one(device):
    calls = [(randn(batch, 4),) for batch in (2, 1, 8)]
    inputs = (dynamic((1, 4), (2, 4), (8, 4)),)
    check(lambda x: x * 2 if x.shape[0] == 1 else x + 1, calls, device, inputs=inputs)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layer_of_dynamic_length(layer, device):
    calls = [(randn(1, length, 320),) for length in (100, 6, 333)]
    inputs = (dynamic((1, 6, 320), (1, 100, 320), (1, 100000, 320)),)
    check(layer(320, 64, batch_first=True), calls, device, inputs=inputs)


def test_bool_keyword_argument(device):
    check(
        lambda x, double: x * 2 if double else x + 1, [(randn(1),)], device, kwargs={"double": True}
    )
