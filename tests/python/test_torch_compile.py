"""torch.compile(backend="ingot")."""

import importlib.metadata
import warnings

import ingot
import pytest
import torch
from helpers import assert_close
from ingot._torch import backend
from torch import nn, randn

pytestmark = pytest.mark.filterwarnings("error::ingot.IngotWarning")


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """The models that the back end has built."""
    models = []

    def counted(*args, **kwargs):
        models.append(ingot.compile(*args, **kwargs))
        return models[-1]

    monkeypatch.setattr(backend, "compile_module", counted)
    torch.compiler.reset()
    with torch.no_grad():
        yield models


def compiled(function, **options):
    """By name where the package is installed, as only that declares the entry point."""
    is_installed = importlib.metadata.entry_points(group="torch_dynamo_backends", name="ingot")
    return torch.compile(function, backend="ingot" if is_installed else backend.backend, **options)


def test_weights_are_constants_until_they_change(builds, device):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval().to(device)
    fast, x = compiled(module), randn(2, 3, 8, 8, device=device)
    assert_close((fast(x), fast(-x)), (module(x), module(-x)))
    assert [len(model.inputs()) for model in builds] == [1]
    for _ in range(5):
        module[1].running_mean.add_(0.1)
        assert_close(fast(x), module(x))
    assert len(builds) == 4


def test_writes_that_pytorch_does_not_count_are_seen(builds, device):
    layer, x = nn.Linear(4, 4).to(device), randn(4, device=device)
    first, second = compiled(lambda x: layer(x).relu()), compiled(lambda x: layer(x).sin())
    first(x), second(x)
    layer.weight.data_ptr()  # looks like a write, but changes nothing
    first(x), second(x)
    assert len(builds) == 2
    layer.weight.data.mul_(2)
    assert_close((first(x), second(x)), (layer(x).relu(), layer(x).sin()))


def test_one_graph_for_several_modules():
    apply, x = compiled(lambda layer, x: layer(x).relu()), randn(4)
    layers = [nn.Linear(4, 4) for _ in range(2)]
    for layer in layers * 2:
        assert_close(apply(layer, x), layer(x).relu())


def test_graph_breaks(builds, device):
    def function(x):
        y = x.sin()
        return y * 2 if y.sum() > 0 else y - 1

    fast, x = compiled(function), torch.rand(5, device=device)
    assert_close((fast(x), fast(-x)), (function(x), function(-x)))
    assert len(builds) == 3


def test_views_stay_views_across_a_graph_break(device):
    def function(x):
        row, y = x[1], x * 2
        column = y[:, 0]
        torch._dynamo.graph_break()
        row.add_(1)
        column.zero_()
        return x + y

    x = randn(3, 4, device=device)
    ours, theirs = x.clone(), x.clone()
    with pytest.warns(ingot.IngotWarning, match="overlaps"):  # so the second graph stays eager
        assert_close((compiled(function)(ours), ours), (function(theirs), theirs))


def test_dynamic_shapes(builds, device):
    linear = nn.Linear(4, 3).to(device)

    def function(x):
        return linear(x).reshape(x.shape[0] * 3) / x.shape[0]

    fast = compiled(function, dynamic=True)
    for count in (5, 2, 70):
        x = randn(count, 4, device=device)
        assert_close(fast(x), function(x))
    assert len(builds) == 1


def test_numbers_that_change(device):
    fast, x = compiled(lambda x, n, scale: x[:n] * scale), randn(9, device=device)
    for n, scale in (2, 0.5), (3, 1.5), (4, 2.5), (-3, 1.5), (3, 1.5):
        assert_close(fast(x, n, scale), x[:n] * scale)


def test_a_counter_needs_no_more_builds(builds):
    fast, x = compiled(lambda x, position: x + position), randn(3)
    for position in range(2, 20):
        assert_close(fast(x, position), x + position)
    assert len(builds) == 2


def test_the_modules_own_buffers_are_updated():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    module = Total()
    fast = compiled(module)
    assert [fast(torch.ones(2))[0] for _ in range(2)] == [2, 4]
    assert module.total.tolist() == [2, 2]


def test_options(builds):
    compiled(nn.Linear(4, 4), options={"precision": "fp16"})(randn(4))
    assert builds[0].report["options"]["precision"] == "fp16"


def test_backward_is_refused():
    with torch.enable_grad():
        loss = compiled(nn.Linear(4, 4))(randn(4)).sum()
        with pytest.raises(ingot.UnsupportedError, match="inference"):
            loss.backward()


def test_a_compiled_model_inside_a_compiled_function():
    x = randn(3)
    inner = ingot.compile(torch.sin, (x,))
    assert_close(compiled(lambda x: inner(x + 1) * 2)(x), (x + 1).sin() * 2)


def test_autocast_regions_in_the_graph(device):
    linear, x = nn.Linear(3, 3).to(device), randn(2, 3, device=device)
    positions = torch.arange(2000.0, device=device)[:, None]

    def enabling(x):
        with torch.autocast(device, torch.bfloat16):
            y = linear(x)
        return y, linear(x)

    def rotary(x):
        with torch.autocast(device, enabled=False):
            return (positions @ x[:1]).cos()

    (low, full), want = compiled(enabling)(x), enabling(x)
    assert_close(low, want[0], 2e-2)
    assert_close(full, want[1])
    with torch.autocast(device, torch.bfloat16):
        assert_close(compiled(rotary)(x), rotary(x))
    assert not torch.is_autocast_enabled(device)


def test_the_gradient_mode_that_a_graph_sets():
    linear = nn.Linear(2, 2)

    def function(x):
        torch.set_grad_enabled(False)
        return linear(x)

    fast = compiled(function)
    for _ in range(2):
        with torch.enable_grad():
            assert not fast(randn(2)).requires_grad
            assert not torch.is_grad_enabled()


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_strides(dynamic, device):
    conv = nn.Conv2d(3, 4, 1).to(device)

    def function(x):
        return conv(x), x.mT + 1, (x * 2)[..., ::2], x.sum(0).expand(2, -1, -1, -1), x[:1].mT * 2

    fast = compiled(function, dynamic=dynamic)
    for size in 5, 7:
        x = randn(2, 3, size, 6, device=device).to(memory_format=torch.channels_last)
        got, want = fast(x), function(x)
        assert_close(got, want)
        assert [y.stride() for y in got] == [y.stride() for y in want]


@pytest.mark.parametrize("make", [lambda x: x.t() + 1, lambda x: (x + 1)[:, :2]])
def test_contiguous_still_copies_after_a_graph_break(make):
    def function(x):
        y = make(x)
        torch._dynamo.graph_break()
        y.contiguous().add_(1)
        return y

    x = randn(2, 3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not dense")  # a slice's second graph stays eager
        assert_close(compiled(function)(x), function(x))


def test_weights_in_shared_memory():
    layer, x = nn.Linear(3, 3), randn(3)
    fast = compiled(layer)
    fast(x)
    layer.share_memory()
    for _ in range(2):
        layer.weight.data.mul_(2)
        assert_close(fast(x), layer(x))
