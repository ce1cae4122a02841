"""New weights go into a compiled model, and give what a fresh build would."""

import pickle

import ingot
import pytest
import torch
from helpers import dynamic, error
from torch import nn


class Net(nn.Module):
    """Has weights that are folded, merged, tied, outside the state_dict, and left as they are."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32)
        self.left, self.right, self.again = (nn.Linear(32, 32) for _ in range(3))
        self.again.weight = self.left.weight
        self.head = nn.Linear(32, 5)
        self.gain = nn.Parameter(torch.rand(()) + 1)
        self.register_buffer("steps", torch.arange(5.0), persistent=False)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.norm(self.conv(x)).relu().mean((2, 3))
        x = self.again(self.left(x) * self.right(x).sigmoid())
        return self.head(x.tanh()) * self.gain + self.steps.sqrt() / 10


def net(seed, device="cpu"):
    torch.manual_seed(seed)
    return Net().eval().requires_grad_(False).to(device)


def images(count, device="cpu"):
    return torch.randn(count, 3, 8, 8, device=device)


def kernels(model):
    methods = model.report["engines"][0]["methods"]
    return [step["label"] for method in methods for step in method["steps"]]


@pytest.fixture(scope="module")
def file():
    return ingot.compile(net(0), (images(2),), metadata={"labels": list("abcde")}).to_bytes()


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 1e-2)])
def test_a_loaded_file_takes_new_weights(device, precision, bound, tmp_path):
    batches = dynamic((1, 3, 8, 8), (4, 3, 8, 8), (8, 3, 8, 8))
    model = ingot.compile(net(0, device), (batches,), precision=precision, optimization_level=1)
    model.save(tmp_path / "old.ingot")
    loaded = ingot.load(tmp_path / "old.ingot")
    for seed in 1, 2:  # what a refit gives can be refitted
        loaded.refit(net(seed, device).state_dict())
        for x in images(1, device), images(7, device):
            assert error(loaded(x), net(seed, device)(x)) < bound
            assert error(model(x), net(seed, device)(x)) > 5 * bound
    assert kernels(loaded) == kernels(model)
    assert loaded.inputs() == model.inputs()
    assert loaded.report["options"] == model.report["options"]
    assert torch.equal(pickle.loads(pickle.dumps(loaded))(x), loaded(x))


def test_it_gives_the_bits_of_a_fresh_build(file):
    x, new = images(2), net(1)
    model = ingot.load(file).refit({k: v.numpy() for k, v in new.state_dict().items()})
    assert torch.equal(model(x), ingot.compile(new, (x,))(x))
    assert model.metadata == {"labels": list("abcde")}


@pytest.mark.parametrize("name", ["left.weight", "again.weight", "norm.num_batches_tracked"])
def test_a_tied_or_unused_weight_may_be_left_out(file, name):
    weights = net(1).state_dict()
    del weights[name]
    assert error(ingot.load(file).refit(weights)(x := images(2)), net(1)(x)) < 1e-5


def test_part_of_the_weights(file):
    with pytest.raises(ingot.InvalidArgumentError, match=r"'conv\.weight'.* folded"):
        ingot.load(file).refit({"head.weight": torch.randn(5, 32)}, strict=False)
    plain = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)).requires_grad_(False)
    model = ingot.compile(plain, (x := torch.randn(3, 4),))
    model.refit({"2.weight": plain[2].weight.normal_()}, strict=False)
    assert error(model(x), plain(x)) < 1e-5


@pytest.mark.parametrize(
    ("change", "strict", "message"),
    [
        (lambda w: w.pop("head.bias"), True, r"lack 'head\.bias'"),
        (lambda w: w.update({"head.bias": torch.ones(6)}), True, r"'head\.bias': expected .*5"),
        (lambda w: w.update({"head.bias": torch.ones(5).long()}), True, "int64"),
        (lambda w: w.update({"deeper.bias": torch.ones(5)}), True, r"no weights named 'deeper"),
        (lambda w: w.update({"again.weight": torch.ones(32, 32)}), True, "were one tensor"),
        (lambda w: w.update({"model": dict(w)}), False, "'model': expected a tensor"),
        (lambda w: w.update({"haed.bias": torch.ones(5)}), False, r"no weights named .*'haed"),
    ],
)
def test_wrong_weights_are_named_and_change_nothing(file, change, strict, message):
    model, weights, x = ingot.load(file), net(1).state_dict(), images(2)
    change(weights)
    with pytest.raises(ingot.InvalidArgumentError, match=message):
        model.refit(weights, strict=strict)
    assert error(model(x), net(0)(x)) < 1e-5


def test_a_pt2_compiled_twice_keeps_its_ranges_and_its_later_options(tmp_path):
    program = torch.export.export(
        net(0), (images(2),), dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )
    torch.export.save(program, tmp_path / "net.pt2")
    narrowed = dynamic((2, 3, 8, 8), (3, 3, 8, 8), (4, 3, 8, 8))
    ingot.compile(tmp_path / "net.pt2", (narrowed,)).save(tmp_path / "net.ingot")
    model = ingot.compile(tmp_path / "net.ingot", precision="bf16").refit(net(1))
    assert 1e-5 < error(model(x := images(4)), net(1)(x)) < 5e-2
    assert model.inputs()[0].max_shape[0] == 4
    untied = net(1).state_dict() | {"again.weight": torch.ones(32, 32)}
    with pytest.raises(ingot.InvalidArgumentError, match="were one tensor"):
        model.refit(untied)


def test_int8_is_calibrated_again():
    data, x = [images(2) for _ in range(16)], images(2)
    model = ingot.compile(net(0), (x,), precision="int8", calibration=data)
    with pytest.warns(ingot.IngotWarning, match="calibration"):
        model.refit(net(1))
    model.refit(net(1), calibration=data)
    fresh = ingot.compile(net(1), (x,), precision="int8", calibration=data)
    assert torch.equal(model(x), fresh(x))
    assert error(model(x), net(1)(x)) < 5e-2


def test_methods_go_on_sharing_state():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4).requires_grad_(False)
            self.register_buffer("total", torch.randn(4))

        def add(self, x):
            return self.total.add_(self.layer(x)) * 1

        def read(self, x):
            return self.layer(self.total) + x

    old, new, x = Running(), Running(), torch.randn(4)
    model = ingot.compile({"add": (old.add, (x,)), "read": (old.read, (x,))})
    model.run("add", x)
    model.refit(new.state_dict())
    for name in "add", "read", "add", "read":
        assert error(model.run(name, x), getattr(new, name)(x)) < 1e-5


def test_the_old_weights_test_cases_are_dropped(file):
    model = ingot.load(file).add_tests(net(0), [(images(2),)]).refit(net(1))
    with pytest.raises(ingot.InvalidArgumentError, match="no test cases"):
        model.self_check()


def test_a_file_can_leave_its_graph_out(file):
    model = ingot.compile(net(0), (images(2),), refittable=False)
    assert len(model.to_bytes()) < len(file)
    with pytest.raises(ingot.UnsupportedError, match="refittable"):
        model.refit(net(1))


def test_a_module_also_gives_its_plain_tensor_attributes():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 8)
            self.layer.shift = torch.rand(8)
            self.scale, self.unused = torch.rand(8), torch.rand(3)

        def forward(self, x):
            return self.layer(x) * self.scale + self.layer.shift

    x, new = torch.randn(2, 8), Scaled()
    model = ingot.compile(Scaled(), (x,))
    model.refit(new)
    assert error(model(x), new(x)) < 1e-5

    new.table = torch.ones([1] * 13)
    with pytest.warns(UserWarning, match="'table' stays as it was"):
        model.refit(new)
    assert error(model(x), new(x)) < 1e-5
