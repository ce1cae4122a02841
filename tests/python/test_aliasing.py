"""Views and in-place writes: every alias must see each write, and no copy may."""

import random

import ingot
import pytest
import torch
from exported import check_file
from torch import nn

r = torch.randn


def _axis(x, pick):
    return pick % x.dim()


# Each keeps at least one axis and, whatever the sizes, at least one element.
VIEWS = [
    lambda x, p: x.transpose(0, _axis(x, p)),
    lambda x, p: x.movedim(_axis(x, p), -1)[..., ::2],
    lambda x, p: x.movedim(_axis(x, p), 0)[-2:],
    lambda x, p: x.select(_axis(x, p), -1) if x.dim() > 1 else x[None],
    lambda x, p: x.unsqueeze(_axis(x, p)) if x.dim() < 4 else x[0],
    lambda x, p: x.diagonal(0, 0, -1) if x.dim() > 1 else x.detach(),
    lambda x, p: x.flatten(_axis(x, p)),  # a view or a copy, depending on the strides
    lambda x, p: x.contiguous(),
    lambda x, p: x.to(torch.float32),
    lambda x, p: x[None].expand(3, *x.shape)[p % 3],
]
READS = [
    lambda x, p: x.sum(_axis(x, p), keepdim=True) / 8 - x,
    lambda x, p: x.amax(_axis(x, p), keepdim=True),
    lambda x, p: x.clone(),
    lambda x, p: torch.cat([x, x.tanh()], _axis(x, p)),
]
WRITES = [
    lambda x, other: x.add_(other.mean()),
    lambda x, other: x.mul_(x.mean(-1, keepdim=True).cos()),
    lambda x, other: x.copy_(x.sin() + other.amax()),
    lambda x, other: x.masked_fill_(torch.arange(x.shape[-1], device=x.device) % 2 == 0, 0.5),
    lambda x, other: x.relu_(),
]


class RandomProgram(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.register_buffer("memory", r(4, 6))

    def forward(self, x, y):
        chooser = random.Random(self.seed)
        tensors = [x, y, self.memory, x * 2]
        for _ in range(18):
            tensor, kind = chooser.choice(tensors), chooser.random()
            if kind < 0.35:
                chooser.choice(WRITES)(tensor, chooser.choice(tensors))
            else:
                step = chooser.choice(VIEWS if kind < 0.85 else READS)
                tensors.append(step(tensor, chooser.randrange(12)))
        return [tensor + 0 for tensor in tensors]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(200 if metafunc.config.getoption("--full") else 6))


def test_random_programs(seed, tmp_path, device):
    calls = [(r(n, 5, 6), r(7, m)) for n, m in ((9, 11), (13, 15), (9, 11))]
    dynamic = [(0,), (1,)] if seed % 2 else None
    check_file(
        RandomProgram(seed), calls[:: 1 if dynamic else 2], tmp_path, device, dynamic=dynamic
    )


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(5, 3))

    def forward(self, row, position):
        self.rows.index_copy_(0, position, row)
        row[:, 1:] *= 2
        return self.rows.sum(0)


@pytest.mark.parametrize("functional", [False, True])
def test_mutation_before_and_after_functionalisation(functional, tmp_path, device):
    calls = [(r(1, 3), torch.tensor([i])) for i in (0, 3, 0)]
    check_file(Cache(), calls, tmp_path, device, functional=functional)


def test_unusual_views(tmp_path, device):
    def program(x):
        y = x.clone()
        y.as_strided((2, 2), (5, 2), 1).neg_()
        y.view(torch.int32)[3].bitwise_and_(0x7FFFFFFF)
        y.unfold(1, 2, 2)[0, 1].zero_()
        z = y[1:].t_().unsqueeze_(0)
        torch.add(x[0], 1, out=y[2])
        return y, z

    check_file(program, [(r(4, 4),)], tmp_path, device)


def test_one_operand_may_give_a_view(tmp_path, device):
    def program(x):
        y = x * 2
        torch.einsum("ii->i", y).zero_()
        torch.einsum("...ji", y)[0].add_(1)
        torch.cartesian_prod(y[1]).neg_()
        return y, torch.einsum("ij->i", y).mul_(3), torch.einsum("ii", y).add_(1)

    check_file(program, [(r(4, 4),)], tmp_path, device)


def test_running_statistics_change_in_training_mode(tmp_path, device):
    class Training(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x):
            return self.norm.train()(x), self.norm.eval()(x)

    check_file(Training(), [(r(8, 3),), (r(8, 3) + 2,)], tmp_path, device)


def _write_through_views(x):
    y = x * 2
    y.t()[1:].sin_()
    return y


@pytest.mark.filterwarnings("ignore:.*will need PyTorch")
@pytest.mark.parametrize("name", ["aten::t", "aten::slice", "aten::sin"])
def test_what_pytorch_runs_still_aliases(name, tmp_path, device):
    options = {"torch_executed_ops": [name], "require_full_compilation": False}
    model = check_file(_write_through_views, [(r(3, 4),)], tmp_path, device, **options)
    assert len(model.report.fallbacks) == 1


def test_a_write_that_cannot_be_followed_is_refused(tmp_path):
    def program(x):
        y = x * 2
        y.view(torch.int16).zero_()
        return y

    with pytest.raises(ingot.Error, match="view which only PyTorch can run"):
        check_file(program, [(r(4),)], tmp_path, require_full_compilation=False)
