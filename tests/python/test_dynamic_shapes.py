"""One compile serves a range of sizes, whatever Python does with them."""

import ingot
import pytest
import torch
from helpers import assert_close, check, dynamic
from torch import nn, randn
from torch.export import Dim


def variant_count(model):
    return len(model.report["methods"])


def rows(*counts):
    return [(randn(count, 4),) for count in counts]


ONE_TO_NINE = (dynamic((1, 4), (6, 4), (9, 4)),)
BRANCHES = {
    "none": (lambda x: x.T.contiguous()[:, :20].reshape(-1).softmax(0), 1),
    "len": (lambda x: x.view(len(x), 2, 2) / len(x), 1),
    "threshold": (lambda x: x * 2 if x.shape[0] > 4 else x + 1, 2),
    "optimum_only": (lambda x: x * 2 if x.shape[0] == 6 else x + 1, 2),
    "parity": (lambda x: x * 2 if x.shape[0] % 2 else x + 1, 2),
    "nested": (lambda x: x * 2 if x.shape[0] > 4 else (x + 1 if x.shape[0] != 3 else -x), 3),
    "squeeze": (lambda x: x.squeeze().softmax(0), 2),
    "constant_differs": (lambda x: x * torch.tensor(2.0 if x.shape[0] > 1 else 3.0), 2),
    "isinstance": (lambda x: x * (2 if isinstance(x.size(0), int) else 3), 1),
    "reshape_is_a_view_at_one": (lambda x: ((y := x * 2).t().reshape(-1).mul_(3), y), 2),
    "contiguous_is_a_view_at_one": (lambda x: ((y := x * 2).t().contiguous().mul_(3), y), 2),
    "flatten_is_a_view_at_one": (lambda x: ((y := x * 2).t().flatten(), y.mul_(3)), 2),
    "copy_on_request": (lambda x: ((y := x * 2).to(x.dtype, copy=bool(len(x) > 4)).mul_(3), y), 2),
    "written_before_the_copy": (lambda x: (x * 2).relu_().t().contiguous() + 1, 1),
    "loop": (lambda x: sum(x[i] * i for i in range(x.shape[0])), 9),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_python_branches_on_a_size(name):
    function, variants = BRANCHES[name]
    model = check(function, rows(*range(1, 10)), inputs=ONE_TO_NINE)
    assert variant_count(model) == variants


def test_sizes_that_matter_only_together(device):
    def function(x):
        return x * 2 if x.shape[0] == 1 and x.shape[1] == 1 else x + 1

    calls = [(randn(a, b),) for a in (1, 3) for b in (1, 5)]
    check(function, calls, device, inputs=(dynamic((1, 1), (2, 4), (8, 8)),))


def test_a_range_from_zero(device):
    inputs = (dynamic((0, 4), (3, 4), (5, 4)),)
    check(lambda x: x.sum(0) if x.shape[0] else x.new_ones(4), rows(0, 1, 5), device, inputs=inputs)


def test_outside_the_range_the_error_gives_it():
    model = ingot.compile(torch.relu, (dynamic((2, 4), (3, 4), (8, 4)),))
    for count in (1, 9):
        with pytest.raises(ingot.BadInputError, match=rf"(?s)2.*8.*{count}"):
            model(randn(count, 4))


def test_sizes_at_which_the_model_fails_are_refused():
    model = check(
        lambda x: x.view(-1, 8) + 1, rows(2, 4, 8), inputs=(dynamic((2, 4), (6, 4), (8, 4)),)
    )
    with pytest.raises(ingot.BadInputError):
        model(randn(5, 4))
    with pytest.warns(ingot.IngotWarning, match=r"x.shape\[0\] = 1 will be refused"):
        ingot.compile(lambda x: x[1], ONE_TO_NINE)


def test_a_size_that_cannot_vary_is_named():
    with pytest.raises(ingot.CaptureError, match=r"x.shape\[0\] .* only where it is 6"):
        ingot.compile(lambda x: x.view(6, 2, 2), ONE_TO_NINE)
    with pytest.raises(ingot.CaptureError, match=r"each value of x.shape\[0\]"):
        ingot.compile(lambda x: x * int(x.shape[0]), (dynamic((1, 4), (6, 4), (99, 4)),))


def test_image_size(device):
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1), nn.MaxPool2d(3, 2, 1), nn.Upsample(scale_factor=2)
    )
    calls = [(randn(1, 3, *size),) for size in ((16, 16), (9, 30), (33, 8))]
    inputs = (dynamic((1, 3, 8, 8), (1, 3, 16, 16), (1, 3, 40, 40)),)
    assert variant_count(check(module, calls, device, inputs=inputs)) == 1


def test_sizes_that_the_model_ties(device):
    calls = [(randn(n, 4), randn(n + 1, 4)) for n in (3, 1, 7)]
    inputs = (dynamic((1, 4), (1, 4), (7, 4)), dynamic((2, 4), (2, 4), (8, 4)))
    model = check(lambda x, y: torch.cat([x, x[:1]]) * y, calls, device, inputs=inputs)
    with pytest.raises(ingot.BadInputError, match=r"'args_1'.*to agree with"):
        model(randn(3, 4, device=device), randn(3, 4, device=device))


def test_sizes_that_the_user_ties():
    declared = dynamic((1, 4), (2, 4), (8, 4), shared_dims={0: "batch"})
    calls = [(randn(n, 4), randn(n, 4)) for n in (1, 5)]
    model = check(lambda x, y: (x + 1, y * 2), calls, inputs=(declared, declared))
    with pytest.raises(ingot.BadInputError, match=r"'args_1'.*to agree with"):
        model(randn(2, 4), randn(3, 4))
    other = dynamic((1, 4), (2, 4), (9, 4), shared_dims={0: "batch"})
    with pytest.raises(ingot.InvalidArgumentError, match="shared size 'batch'"):
        ingot.compile(torch.add, (declared, other))


def test_equal_ranges_are_not_tied():
    calls = [(randn(a, 4), randn(b, 4)) for a, b in ((2, 2), (1, 7), (9, 3))]
    check(lambda x, y: x @ y.T, calls, inputs=ONE_TO_NINE * 2)


BATCH = Dim("batch", max=16)


@pytest.mark.parametrize(
    "shapes",
    [
        {"x": {0: BATCH}, "more": {"y": {0: 2 * BATCH}}},
        ((BATCH, None), {"y": [2 * BATCH, Dim.STATIC]}),
        {"x": {0: Dim.DYNAMIC}, "more": {"y": {0: Dim.DYNAMIC}}},
        ((Dim.AUTO, Dim.AUTO), {"y": (Dim.AUTO, Dim.AUTO)}),
    ],
)
def test_dynamic_shapes_with_an_example_of_size_one(shapes):
    def function(x, more):
        return (torch.cat([x, x]) + more["y"]) * torch.arange(4)

    model = ingot.compile(function, (randn(1, 4), {"y": randn(2, 4)}), dynamic_shapes=shapes)
    for count in (1, 2, 16):
        call = (randn(count, 4), {"y": randn(2 * count, 4)})
        assert_close(model(*call), function(*call))


def test_a_dynamic_integer(device):
    def function(x, count, scale):
        return x[:count] * scale + count

    x = randn(9, device=device)
    model = ingot.compile(function, (x, 3, 2), dynamic_shapes={"count": Dim("count", max=9)})
    for count in (1, 3, 9):
        assert_close(model(x, count, 2), function(x, count, 2))
    for count in (10, -1, 1.5):
        with pytest.raises(ingot.BadInputError, match="count"):
            model(x, count, 2)


def test_a_shapes_collection():
    x, shapes = randn(3), torch.export.ShapesCollection()
    shapes[x] = {0: Dim("length")}
    assert ingot.compile(nn.ReLU(), (x,), dynamic_shapes=shapes)(randn(50)).shape == (50,)


def test_profiles(device):
    module = nn.Linear(4, 2).to(device)
    profiles = [(ingot.Input((1, 4)),), (dynamic((8, 4), (16, 4), (32, 4)),)]
    model = ingot.compile(module, profiles=profiles)
    for count in (1, 8, 32, 1):
        x = randn(count, 4, device=device)
        assert_close(model(x), module(x).detach())
    with pytest.raises(ingot.BadInputError, match="32"):
        model(randn(4, 4, device=device))


def test_control_flow_on_data(device):
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x * 2, (x,))
        count = torch.zeros((), dtype=torch.int64, device=x.device)
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (count, y))

    model = ingot.compile(function, (dynamic((2, 4), (6, 4), (9, 4)),), device=device)
    x = torch.rand(3, 4, device=device)
    assert_close((model(x)[1], model(-x[:2])[1]), ((x + 1) * 8, -x[:2] * 16))
