"""Seeded random programs of views, in-place writes, broadcasts, reductions and small layers.

A program is Python source, which a failure prints. It grows a line at a time, and keeps a line
only if eager PyTorch runs it at every size.
"""

import random

import ingot
import pytest
import torch
import torch.nn.functional as F
from helpers import Fn, assert_close, dynamic, fresh

LINES = 30
QUICK_SEEDS = 16
FULL_SEEDS = 600
DYNAMIC_SIZES = (7, 5, 11)  # the first is the example
MAX_ELEMENTS = 20_000


def weight(*shape):
    count = torch.Size(shape).numel()
    return (torch.arange(count) * 7 % 5 - 2.0).reshape(shape) / 2


def may_overlap_itself(tensor):
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


class Generator:
    def __init__(self, seed, calls):
        self.random = random.Random(seed)
        self.weights = {}
        self.scopes = [{"a": a.clone(), "b": b.clone()} for a, b in calls]
        self.names = ["a", "b"]
        self.lines = []
        self.unread = set()

    def pick(self):
        recent = self.random.random() < 0.6
        return self.random.choice(self.names[-3:] if recent else self.names)

    def tensor(self, name):
        return self.scopes[0][name]

    def like(self, name):
        shape = self.tensor(name).shape
        return self.random.choice([n for n in self.names if self.tensor(n).shape == shape])

    def axis(self, name):
        return self.random.randrange(max(self.tensor(name).dim(), 1))

    def weight(self, *shape):
        name = "w" + "_".join(map(str, shape))
        self.weights[name] = weight(*shape)
        return name

    def view(self, x):
        d, e, rank = self.axis(x), self.axis(x), self.tensor(x).dim()
        before = ":, " * d
        return [
            f"{x}.transpose({d}, {e})",
            f"{x}.permute({self.random.sample(range(rank), rank)})",
            f"{x}[{before}{self.random.choice(['1:', ':-1', '::2', '1:3', '0', '-1', '2:2'])}]",
            f"{x}.flatten({min(d, e)}, {max(d, e)})",
            f"{x}.unflatten({d}, (2, -1))",
            f"{x}.unsqueeze({d})",
            f"{x}.unsqueeze(0).expand(2, *{x}.shape).movedim(0, {d})",
            f"{x}.unfold({d}, 2, {self.random.choice([1, 2])})",
            f"{x}.chunk(2, {d})[{self.random.randrange(2)}]",
            f"{x}.diagonal(0, {d}, {e})",
        ]

    def arithmetic(self, x):
        d, y = self.axis(x), self.random.choice([self.like(x), self.pick()])
        return [
            f"{x} + {y}",
            f"{x} * {y}.clamp(-1, 1)",
            f"torch.where({x} > {y}, {x}, 0.5)",
            f"({x} * 2 - 1).relu()",
            f"{x} - {x}.amax({d}, keepdim=True)",
            f"{x}.sum({d})",
            f"{x}.cumsum({d})",
            f"{x}.sort({d}).values",
            f"{x}.flip({d})",
            f"{x}.int().float()",
            f"{x}.clone()",
        ]

    def join(self, x):
        d, y, z = self.axis(x), self.like(x), self.pick()
        return [
            f"torch.cat([{x}, {y}], {d})",
            f"torch.cat([{x} + 1, {z}, {y}], {d})",
            f"torch.stack([{x}, {y} * 2], {d})",
            f"torch.cat([*{x}.chunk(2, {d}), -{x}], {d})",
            f"F.pad({x}, (1, 2))",
            f"{x}.repeat_interleave(2, {d})",
        ]

    def layer(self, x):
        shape = (1, 1, 1, *self.tensor(x).shape)
        return [
            f"F.linear({x}, {self.weight(8, shape[-1])}, {self.weight(8)})",
            f"{x} * {self.weight(shape[-1])}",
            f"{x}.clamp(-2, 2) @ {self.like(x)}.mT.clamp(-2, 2)",
            f"F.conv2d({x}, {self.weight(8, shape[-3], 3, 3)}, padding=1)",
            f"F.max_pool2d({x}, 3, 1, 1)",
        ]

    def write(self, x):
        if any(may_overlap_itself(scope[x]) for scope in self.scopes):
            return ["raise RuntimeError"]
        d, y = self.axis(x), self.like(x)
        before = ":, " * d
        return [
            f"{x}.add_({y}.clone())",
            f"{x}.mul_(-1)",
            f"{x}.copy_({self.pick()}.clone())",
            f"{x}[{before}1:] = {y}[{before}:-1].clone()",
            f"{x}[{before}0] = 3",
            f"{x}.index_copy_({d}, swap, {y}.narrow({d}, 0, 2).clone())",
            f"{x}.masked_fill_({y} > 0, -2)",
        ]

    def environment(self, device):
        constants = {"swap": torch.tensor([1, 0]), **self.weights}
        return {"torch": torch, "F": F, **fresh(constants, device)}

    def runs(self, line, name):
        # Deep copies keep views of one storage together, so a failed line leaves no trace.
        scopes, environment = fresh(self.scopes, "cpu"), self.environment("cpu")
        try:
            for scope in scopes:
                exec(line, environment, scope)
        except (RuntimeError, IndexError, ValueError):
            return False
        results = [scope[name] for scope in scopes]
        if any(x.numel() > MAX_ELEMENTS or x.dim() > 5 or (x.abs() > 512).any() for x in results):
            return False
        # Capture assumes that a size which varies is never 0 or 1.
        if any(
            len(set(sizes)) > 1 and min(sizes) < 2
            for sizes in zip(*(x.shape for x in results), strict=True)
        ):
            return False
        self.scopes = scopes
        return True

    def grow(self):
        kinds = [self.view, self.arithmetic, self.join, self.layer, self.write]
        kind = self.random.choices(kinds, [4, 3, 2, 2, 2])[0]
        x = self.pick()
        text = self.random.choice(kind(x))
        name = x if kind == self.write else f"v{len(self.names)}"
        line = text if kind == self.write else f"{name} = {text}"
        if self.runs(line, name):
            self.lines.append(line)
            if kind != self.write:
                self.names.append(name)
                self.unread = (self.unread - {x}) | {name}

    def source(self):
        while len(self.lines) < LINES:
            self.grow()
        results = sorted(self.unread | {self.random.choice(self.names)})
        return "\n    ".join(["def program(a, b):", *self.lines, f"return {', '.join(results)},"])


def pytest_generate_tests(metafunc):
    count = FULL_SEEDS if metafunc.config.getoption("--full") else QUICK_SEEDS
    metafunc.parametrize("seed", range(count))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_random_program_matches_eager(seed, device):
    is_dynamic = seed % 2 == 1
    chooser = random.Random(seed)
    shape = [chooser.choice([2, 3, 4, 8]) for _ in range(chooser.choice([2, 3, 4]))]
    axis = chooser.randrange(len(shape))
    sizes = DYNAMIC_SIZES if is_dynamic else (chooser.choice([1, 4, 6]),) * 2
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    # Small whole numbers keep the arithmetic exact, so that no comparison hangs on a rounding.
    calls = [
        (torch.randint(-3, 4, s).float(), torch.randint(-3, 4, (4, 4)).float()) for s in shapes
    ]

    generator = Generator(seed, calls)
    source = generator.source()
    print(shapes, source, sep="\n")
    environment = generator.environment(device)
    exec(source, environment)
    eager = Fn(environment["program"])

    inputs = fresh(calls[0], device)
    if is_dynamic:
        inputs = (dynamic(shapes[1], shapes[0], shapes[2]), inputs[1])
    model = ingot.compile(eager, inputs, device=device, require_full_compilation=True)
    for call in calls:
        ours, theirs = fresh(call, device), fresh(call, device)
        assert_close((model(*ours), ours), (eager(*theirs), theirs))
