"""What OpInfo leaves out: dynamic sizes, mixed dtypes, special values and whole layers."""

import itertools

import ingot
import pytest
import torch
import torch.nn.functional as F
from exported import check_file
from helpers import check
from torch import nn

r = torch.randn
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16]
DTYPES += [torch.float32, torch.float64]
SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1.5, -2.5, 90.0, -90.0])


def _pooling(x):
    return (
        F.max_pool2d(x, 3, 2, 1, return_indices=True),
        F.avg_pool2d(x, 3, 2, 1),
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.adaptive_max_pool2d(x, (2, 3), return_indices=True),
        F.unfold(x, 2, stride=2),
    )


def _resizing(x):
    return (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, scale_factor=1.5, mode="nearest-exact"),
        F.interpolate(x, scale_factor=0.7, mode="bilinear"),
        F.interpolate(x, (7, 20), mode="bicubic", align_corners=True),
        F.interpolate(x, (5, 4), mode="bilinear", antialias=True),
        F.interpolate(x[..., ::2, ::2], x.shape[2:], mode="bilinear"),
    )


def _rearranging(x):
    return (
        F.pad(x, (2, 1, -1, 3), mode="reflect"),
        F.pad(x, (0, -x.shape[3] % 4, 0, -x.shape[2] % 4)),
        x.roll((1, -2), (2, 3)).flip(2),
        x[:, :, 1:-1:2, -3:].flatten(1),
        x.repeat(1, 1, 2, 1).repeat_interleave(2, 3),
        x.triu(1).chunk(2, 1),
        x.select(3, -1).sort(-1).values,
    )


def _reducing(x):
    return (
        x.var((2, 3)),
        x.logcumsumexp(3),
        *x.topk(3, 2),
        F.group_norm(x, 2),
        torch.einsum("nchw,ndhw->ncd", x, x) / x.shape[3] ** 0.5,
        torch.arange(0, x.shape[3], 2, device=x.device) * x.shape[2],
    )


def _selecting(x):
    changed = x.clone()
    changed[x < -1] = x[x < -1] * 2
    return x[x > 1], (x > 2).nonzero(), changed, x.round().unique(return_counts=True)


@pytest.mark.parametrize("program", [_pooling, _resizing, _rearranging, _reducing, _selecting])
def test_dynamic_images(program, tmp_path, device):
    calls = [(r(2, 4, 12, 14),), (r(3, 4, 18, 10),), (r(5, 4, 10, 22),)]
    check_file(program, calls, tmp_path, device, dynamic=[(0, 2, 3)])


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.ConvTranspose2d(4, 6, 4, 2, 1),
        lambda: nn.ConvTranspose2d(4, 6, (3, 2), (3, 2), (4, 0), (2, 1), groups=2, dilation=(2, 1)),
        lambda: nn.Conv2d(4, 6, (2, 4), padding="same", padding_mode="circular"),
    ],
)
def test_convolutions_of_any_size(layer, tmp_path, device):
    calls = [(r(2, 4, 6, 7),), (r(3, 4, 9, 5),)]
    check_file(layer(), calls, tmp_path, device, dynamic=[(0, 2, 3)])


def test_type_promotion(tmp_path, device):
    def program(*tensors):
        pairs = itertools.combinations(tensors, 2)
        mixed = [(a * b, a[1] + b, a < b) for a, b in pairs]
        return mixed, [(x + 200, x * 2.5, x / 2, x == 0.1, x.sum()) for x in tensors]

    tensors = tuple(torch.tensor([0.1, 3, 100]).to(dtype) for dtype in DTYPES)
    check_file(program, [tensors], tmp_path, device, tolerance=1e-6)


def test_special_values(tmp_path, device):
    names = "relu relu6 hardtanh leaky_relu elu selu softplus mish logsigmoid softshrink hardshrink"

    def program(x):
        table = x[:, None] * torch.ones_like(x)
        return (
            [getattr(F, name)(x) for name in names.split()],
            (x.sign(), x.nan_to_num(), x.signbit(), x.clamp(-1, 1), x.erfinv(), x.digamma()),
            (table.fmax(x), table.maximum(x), table.logaddexp(x), table.xlogy(x), table.isclose(x)),
            (*x.max(0), *x.cummax(0), x.median(), x.nanmedian(), table.logsumexp(1)),
        )

    check_file(program, [(SPECIAL,)], tmp_path, device)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_stacked_recurrent_layers(kind, tmp_path, device):
    layer = kind(5, 7, num_layers=2, bidirectional=True, batch_first=True, bias=kind is not nn.RNN)
    # PyTorch 2.9 exports such a layer only inside another module.
    check_file(nn.Sequential(layer), [(r(3, 6, 5),)], tmp_path, device)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_recurrent_cells(kind, tmp_path, device):
    check_file(kind(5, 7), [(r(3, 5),)], tmp_path, device)


def test_fused_transformer_layers(tmp_path, device):
    def program(x, hidden, *weights):
        qkv, qkv_bias, square, vector = weights
        attention = (8, 2, qkv, qkv_bias, square, vector)
        rest = (1e-5, vector, vector, vector, vector, square, vector, square, vector, hidden, 1)
        return (
            torch._native_multi_head_attention(x, x, x, *attention, hidden, True, True, 1),
            # On a GPU, eager's fused layer takes cuBLASLt's tanh GELU, 5e-4 from the exact one.
            torch._transformer_encoder_layer_fwd(x, *attention, not x.is_cuda, False, *rest),
            torch._transformer_encoder_layer_fwd(x, *attention, False, True, *rest),
        )

    hidden = torch.tensor([[False, False, True], [False, True, False]])
    call = (r(2, 3, 8), hidden, r(24, 8) / 3, r(24), r(8, 8) / 3, r(8))
    check_file(program, [call], tmp_path, device)


def test_a_histogram_of_integers(tmp_path, device):
    if device == "cpu":
        pytest.skip("eager has it only on a GPU")

    def program(x):
        return x.histc(8, 0, 7), x.histc(3), x.long().histc(4, -1.5, 5.5)

    check_file(program, [(torch.randint(-2, 10, (50,), dtype=torch.int32),)], tmp_path, device)


def test_detection_operators(tmp_path, device):
    ops = pytest.importorskip("torchvision.ops")

    def program(image, boxes, scores):
        kept = boxes[ops.nms(boxes, scores, 0.3)]
        regions = F.pad(kept, (1, 0))
        return (
            kept,
            torch.ops.torchvision.roi_align(image, regions, 0.5, 3, 2, 2, False),
            torch.ops.torchvision.roi_align(image, regions, 0.5, 2, 3, -1, True),
        )

    def call(count):
        corners = torch.rand(count, 2) * 20 - 2
        return (
            r(1, 3, 12, 10),
            torch.cat([corners, corners + torch.rand(count, 2) * 12], 1),
            r(count),
        )

    check_file(program, [call(30), call(7)], tmp_path, device, dynamic=[(), (0,), (0,)])


def test_numbers_read_from_tensors(tmp_path, device):
    def program(x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= x.shape[0])
        return x[:n] * x.max().item(), x.new_ones(n + 1), n * 2

    calls = [(r(6), torch.tensor(n)) for n in (3, 1, 6)]
    model = check_file(program, calls, tmp_path, device)
    for bad in (0, 7):
        with pytest.raises(ingot.Error):
            model(r(6, device=device), torch.tensor(bad, device=device))


def test_autocast_and_no_grad_regions(tmp_path, device):
    def program(x, weight):
        with torch.no_grad():
            x = x + 1
        with torch.autocast(x.device.type, dtype=torch.bfloat16):
            return F.linear(x, weight) * 2, x @ weight

    check_file(program, [(r(3, 4), r(4, 4))], tmp_path, device, tolerance=2e-2)


def test_branches_that_differ_in_shape(tmp_path, device):
    def program(x):
        return torch.cond(x.sum() > 0, lambda x: x[:2] + 1, lambda x: x.repeat(2, 1), (x,)) * 3

    check_file(program, [(torch.rand(3, 4),), (-torch.rand(3, 4),)], tmp_path, device)


def test_a_loop_that_carries_an_integer(device):
    def program(x):
        step = lambda i, total: (i + 1, total * 2 + i)  # noqa: E731
        return torch.while_loop(lambda i, total: total.sum() < 100, step, (0, x))

    check(program, [(torch.rand(3),), (torch.rand(3) + 50,)], device)  # a .pt2 cannot hold it


def test_the_last_state_of_an_lstm_feeds_a_layer(tmp_path, device):
    """The export records one axis too many for it, and for all that follows."""

    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(5, 7), nn.Linear(7, 2)

        def forward(self, x):
            return self.head(self.lstm(x)[1][0][-1]).softmax(-1)

    check_file(Classifier(), [(r(4, 3, 5),)], tmp_path, device)


def test_complex_arithmetic(tmp_path, device):
    def program(x, angles):
        z = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        turns = torch.polar(torch.ones_like(angles), angles)
        turned = z * turns[: z.shape[0]].view(z.shape[0], 1, -1)
        mixed = torch.cat([turned.conj() / (z + 2j), (z * 0.5).exp()]).transpose(0, 2)
        mixed[1:].mul_(3)
        return torch.view_as_real(turned).flatten(2), mixed.abs(), mixed.sum(0).imag, z.angle()

    calls = [(r(n, 2, 6), r(9, 3)) for n in (4, 7)]
    check_file(program, calls, tmp_path, device, dynamic=[(0,), ()])


def test_fourier_transforms(tmp_path, device):
    def program(x, signal):
        fft, window = torch.fft, torch.hann_window(20, device=x.device)
        spectra = [
            fft.fft(x, 8, 1, "ortho"),
            fft.ifft2(fft.fftn(x, norm="forward")),
            fft.rfft2(x),
            torch.stft(signal, 32, 10, 20, window, return_complex=True),
        ]
        back = fft.irfft2(spectra[2] * 2j), fft.irfft(spectra[0], 9, 1)
        return [torch.view_as_real(z) for z in spectra], back

    calls = [(r(2, 5, 6), r(2, 90))]
    check_file(program, calls, tmp_path, device)
    check_file(program, calls, tmp_path, device, functional=True)


def test_numbers_at_the_edge_of_a_dtype(tmp_path, device):
    def program(small, wide, row):
        return (
            (small < 300, small == -156, small // 7 * 99, small.to(torch.int8) - 100),
            (wide + (2**62 + 1), wide * 3 % 2**40, wide.clamp(max=2**61 + 1), wide >> 3),
            F.interpolate(row, scale_factor=41),
        )

    call = (torch.tensor([1, 100, 255], dtype=torch.uint8), torch.tensor([-5, 2**62]), r(1, 1, 9))
    check_file(program, [call], tmp_path, device, tolerance=0)


@pytest.mark.parametrize("fill", [-torch.inf, -1e9])
def test_a_filled_score_is_replaced_whatever_it_was(fill, device):
    def program(q, k, v, padding, distances):
        k = k / k.norm(dim=-1, keepdim=True)
        near = (q @ v.mT + 1 / distances).masked_fill(distances == 0, fill)
        return (q @ k.mT).masked_fill(padding, fill).softmax(-1) @ v, near.softmax(-1) @ v

    padding, points = torch.arange(37) >= torch.tensor([3, 30])[:, None, None, None], r(37, 3)
    k = r(2, 2, 37, 8).masked_fill(padding.mT, 0)
    distances = (points[:, None] - points).norm(dim=-1)
    check(program, [(r(2, 2, 37, 8), k, r(2, 2, 37, 8), padding, distances)], device)


def test_arithmetic_after_a_layer_keeps_its_infinities_and_roundings(device):
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(8, 4), nn.Linear(8, 4)
            self.register_buffer("scale", torch.tensor([1.0, 0, 2, 0]))

        def forward(self, x):
            return self.first(x) / self.scale, self.second(x * 4) + 12582912.0 - 12582912.0

    check(Layers(), [(r(5, 8),)], device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equal_products_cancel(dtype, device):
    x = r(1024, dtype=dtype)
    check(lambda x, y: (x * x - y * y).sqrt(), [(x, x.clone())], device, tolerance=0)


def test_indexing_at_the_highest_rank(device):
    x, index = r([2] * 8), torch.randint(2, [2] * 8)
    check(lambda x, i: (x.gather(3, i), x.scatter_add(5, i, x)), [(x, index)], device)


def test_evenly_spaced_points_round_as_eagers_do(device):
    def program(x):
        spaces = [(4, -3, 50), (1, 51, 22), (0, 299, 14)]
        return [
            torch.linspace(*space, dtype=dtype, device=x.device) * x
            for space in spaces
            for dtype in (torch.float32, torch.int64)
        ]

    check(program, [(torch.tensor(1),)], device, tolerance=0)


@pytest.mark.filterwarnings("ignore:.*will need PyTorch")
def test_runs_along_the_last_axis_are_counted(device):
    def program(x):
        return torch.unique_consecutive(x, return_counts=True, dim=-1)

    calls = [(torch.zeros(2, 3, 4),), (r(2, 3, 4),)]
    check(program, calls, device, require_full_compilation=False)
