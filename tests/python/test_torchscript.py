"""TorchScript as a source."""

import enum
from typing import Any, NamedTuple

import ingot
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_close, check, dynamic, needs_torchscript
from torch import Tensor, nn, randn

pytestmark = [
    needs_torchscript,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning"),
]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)
        )
        self.recurrent = nn.LSTM(8, 6, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(), nn.LayerNorm(6), nn.Linear(6, 4))

    def forward(self, x):
        x = F.interpolate(self.features(x), scale_factor=2.0)
        x = x.reshape(x.size(0), 8, x.size(2) * x.size(3)).transpose(1, 2)
        x, _ = self.recurrent(x + torch.ones(x.size(0), 1, 1, device=x.device))
        return self.head(x[:, -1]).softmax(-1), x.to(torch.float64).mean(1) / x.size(0)


@pytest.mark.parametrize("how", ["trace", "script", "freeze"])
@torch.no_grad()
def test_module_and_file(how, device, tmp_path):
    module, x = Network().eval(), randn(2, 3, 8, 8)
    script = torch.jit.trace(module, (x,)) if how == "trace" else torch.jit.script(module)
    script = torch.jit.freeze(script) if how == "freeze" else script
    script.save(tmp_path / "model.ts")
    static = ingot.compile(script, (x,), device=device, require_full_compilation=True)
    inputs = (dynamic((1, 3, 8, 8), (2, 3, 8, 8), (5, 3, 8, 8)),)
    ranged = ingot.compile(
        tmp_path / "model.ts", inputs, device=device, require_full_compilation=True
    )
    module.to(device)
    for model, batch in (static, 2), (ranged, 1), (ranged, 5):
        x = randn(batch, 3, 8, 8, device=device)
        assert_close(model(x), module(x))


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x: torch.Tensor, steps: int = 2, bias: torch.Tensor | None = None):
        self.calls += 1
        parts: list[torch.Tensor] = []
        for step in range(steps):
            parts.append(x * step if x.size(0) > 2 else x - step)
        total = torch.stack(parts).sum(0) + self.calls
        return {"total": total if bias is None else total + bias}


def test_control_flow_containers_and_state():
    module = Scripted()
    model = ingot.compile(torch.jit.script(Scripted()), (dynamic((1,), (3,), (4,)), 3))
    for size in (1, 2, 4):
        x = randn(size)
        assert_close(model(x, steps=3), module(x, 3))


def test_inside_an_ordinary_module():
    module = nn.Sequential(torch.jit.script(nn.Linear(3, 3)), nn.ReLU())
    check(module, [(randn(2, 3),)])
    assert isinstance(module[0], torch.jit.ScriptModule)


def test_function():
    x = randn(3)
    assert_close(ingot.compile(torch.jit.trace(lambda x: x * 2 + 0.5, (x,)), (x,))(x), x * 2 + 0.5)


def test_an_attribute_that_changes_is_refused():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.raises(ingot.UnsupportedError, match="'calls'"):
        ingot.compile(torch.jit.script(Counting()), (randn(2),))


def check_script(function, *args, eager=True):
    """Against the script, and against the Python function unless TorchScript departs from it."""
    script = torch.jit.script(function)
    model = ingot.compile(script, (dynamic((1, 3), (2, 3), (4, 3)), *args))
    for rows in (1, 2, 4):
        x = randn(rows, 3)
        got = model(x, *args)
        for reference in [script, function] if eager else [script]:
            want = reference(x, *args)
            assert_close(got, want)
            assert not isinstance(want, dict) or list(got) == list(want)
    return got


def formatted_keys(x):
    results: dict[str, Tensor] = {}
    for i in range(2):
        results[f"f{i}"] = x + i
        results["m{}_{}".format(i, i > 0)] = x * i  # noqa: UP032
        results["p%d%%%s" % (i, "s")] = x - i  # noqa: UP031
        results["s" + str(i) + str([i, x.size(1)])] = x / (i + 1)
    return results


def size_in_a_condition(x):
    return x * 2 if f"{x.size(0)}" == "2" else x


def size_as_a_key(x):
    return x * {2: 5.0}.get(x.size(0), 1.0)


def list_writes(x):
    outs = [x]
    alias = outs
    outs += [x * 2, x * 3]
    outs.reverse()
    del outs[0]
    outs.insert(1, x * 4)
    outs.extend([outs.pop(0)])
    outs[-1] = x * 5
    kept = outs.copy()
    outs.clear()
    outs.append(x * 6)
    kept *= 2
    return torch.cat(kept + outs + alias)


def integer_list_writes(x):
    shape = list(x.shape[:-1])
    shape += [1, 3]
    axes = [2, 0, 7, 1]
    axes.remove(7)
    axes.sort(reverse=True)
    sizes = [3, x.size(0)]
    sizes.sort()
    return x.view(shape).permute(axes) * sizes[0] + axes.index(0) + sorted(axes).count(1)


def dict_writes(x):
    table = {"a": x, "b": x * 2, "c": x * 3}
    table.update({"a": x * 4, "d": x * 5})
    table.setdefault("b", x * 6)
    table.setdefault("e", x * 7)
    del table["c"]
    results = table.copy()
    results["f"] = table.get("d", x) + table.get("z", x) + table.pop("a") + table.pop("z", x)
    table.clear()
    if table.get("b") is None and "b" in results:
        results["g"] = x
    return results


def literal_tensors(x):
    scaled = x * torch.tensor([1.0, 2.0, 3.0]) + torch.tensor(2.0) + torch.tensor(x.size(0))
    return (
        scaled,
        torch.tensor([[1, 2], [x.size(0), 4]], device=x.device),
        torch.as_tensor([1, 0], dtype=torch.float64),
        torch.tensor([True, False]),
        torch.as_tensor(x),
    )


def without_gradients(x):
    with torch.no_grad():
        return x * 2


def device_tests(x):
    if x.device == torch.device("cuda") or x.device == torch.device("cuda", x.size(1)):
        x = x * 2
    if x.device != torch.device("cpu") or torch.device("cuda").type == x.device.type:
        x = x + 1
    return x - 3 if x.is_cpu else x


@pytest.mark.parametrize(
    "function",
    [
        formatted_keys,
        size_in_a_condition,
        size_as_a_key,
        list_writes,
        integer_list_writes,
        dict_writes,
        literal_tensors,
        without_gradients,
        device_tests,
    ],
)
def test_ordinary_python(function):
    check_script(function)


def test_where_torchscript_departs_from_python():
    def function(x):
        key, first = {"a": x, "b": x * 2}.popitem()
        empty = torch.tensor(torch.jit.annotate(list[int], []))
        return {f"{key} {1.0} {0.1} {1e20} {[None]} {('a',)}": first, "empty": empty}

    check_script(function, eager=False)


def test_a_message_leaves_a_size_symbolic():
    def function(x):
        message = f"got {x.size(0)} rows of {x.shape}: " + str(x.size(0)) + f" {x}"
        assert x.size(1) == 3, message
        return x * 2

    model = ingot.compile(torch.jit.script(function), (dynamic((1, 3), (2, 3), (99, 3)),))
    assert_close(model(x := randn(77, 3)), function(x))
    with pytest.raises(ingot.CaptureError, match=r"got 2 rows of \[2, 4\]"):
        ingot.compile(torch.jit.script(function), (randn(2, 4),))


def test_a_recorded_device_gives_way_to_the_inputs():
    def function(x):
        return x.to("cuda") + torch.ones(3, device="cuda") + torch.tensor([2.0], device="cuda")

    assert_close(ingot.compile(torch.jit.script(function), (x := randn(3),))(x), x + 3)


class Pair(NamedTuple):
    first: Tensor
    second: Tensor


class Nested(NamedTuple):
    pair: Pair
    rest: tuple[Tensor, int]


def type_tests(x, y: Any):
    found = [
        torch.jit.isinstance(y, tuple[Tensor, Tensor]),
        torch.jit.isinstance(y, tuple[Tensor, int | None]),
        torch.jit.isinstance(y, dict[str, Tensor]),
        torch.jit.isinstance(y, dict[str, list[int]]),
        torch.jit.isinstance(y, list[int]),
        torch.jit.isinstance(y, list[list[int]]),
        torch.jit.isinstance(y, Pair),
        isinstance(y, (float, str)),
        isinstance(y, tuple),
        isinstance(y, list),
        isinstance(y, Tensor),
    ]
    return x[0, 0] * torch.tensor(found)


@pytest.mark.parametrize(
    "value",
    [
        *((randn(1), randn(1)), (randn(1), None), (randn(1), 1, 2), Pair(randn(1), randn(1))),
        *({"a": randn(1)}, {"a": [1]}, [1], [[1]], [1.5], 1.5, None, randn(1)),
    ],
)
def test_isinstance(value):
    script, x = torch.jit.script(type_tests), randn(1, 1)
    assert_close(ingot.compile(script, (x, value))(x, value), script(x, value))


def test_isinstance_of_a_named_tuple():
    def function(x):
        return type_tests(x, Pair(x, x)), type_tests(x, (x, x))

    check_script(function, eager=False)


def test_isinstance_of_an_empty_list():
    def function(x, y: int | list[int]):
        return x * 2 if torch.jit.isinstance(y, list[int]) else x

    assert_close(ingot.compile(torch.jit.script(function), (x := randn(2), []))(x, []), x * 2)


def test_named_tuples():
    def function(x, given: Pair):
        return [Nested(Pair(x, x * 2), (x * 3, 4)), Nested(given, (given.second, 5))]

    got = check_script(function, (randn(1), randn(1)), eager=False)
    assert [type(each).__name__ for each in (got[0], got[0].pair)] == ["Nested", "Pair"]
    assert got[0]._fields == Nested._fields
    assert got[0].pair._fields == got[1].pair._fields == Pair._fields
    assert type(got[0].rest) is tuple


def test_a_script_takes_a_copy_of_its_callers_list():
    class Inner(nn.Module):
        def forward(self, x, sizes: list[int]):
            sizes.append(1)
            return x * len(sizes)

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.jit.script(Inner())

        def forward(self, x):
            sizes = [2]
            return self.inner(x, sizes) + len(sizes)

    check(Outer(), [(randn(2),)])


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.history = [torch.zeros(3)]
        self.table = {"sizes": [2, 1]}


class SetsAnItem(Holder):
    def forward(self, x):
        self.history[0] = x + self.history[0]
        return self.history[0]


class SortsANestedList(Holder):
    def forward(self, x):
        for sizes in self.table.values():
            x = x * sizes[0]
            sizes.sort()
        return x


class WritesToATensor(Holder):
    def forward(self, x):
        self.history[0] += x
        return self.history[0] * 2


class OnlyReads(Holder):
    def forward(self, x):
        sizes = self.table["sizes"].copy()
        sizes.sort()
        return x * sizes[0] + self.history[0]


@pytest.mark.parametrize("kind", [OnlyReads, WritesToATensor])
def test_containers_in_attributes(kind):
    module, script = kind(), torch.jit.script(kind())
    model = ingot.compile(script, (randn(3),))
    assert not script.history[0].any()
    for x in randn(3, 3):
        assert_close(model(x), module(x))


class Colour(enum.Enum):
    RED = 1


def sorts_tensors(x):
    items = [x[0], x[1]]
    items.sort()
    return items[0]


def keyed_by_a_tensors_text(x):
    return {f"{x}": x}


def with_autocast(x):
    with torch.autocast("cpu"):
        return x @ x


def unknown_type(x):
    y: Any = x
    if x.size(0) > 1:
        y = 1
    return x * 2 if isinstance(y, Colour) else x


def empty_list_of_unknown_type(x):
    y: Any = x
    if x.size(0) > 1:
        y = torch.jit.annotate(list[float], [])
    return x * 2 if torch.jit.isinstance(y, list[int]) else x


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (SetsAnItem(), "list in 'history'"),
        (SortsANestedList(), "list in 'table'"),
        (sorts_tensors, "list of tensors"),
        (keyed_by_a_tensors_text, "text of a tensor"),
        (with_autocast, "autocast"),
        (unknown_type, "Colour"),
        (empty_list_of_unknown_type, "empty container"),
    ],
)
def test_refusals(source, reason):
    with pytest.raises(ingot.UnsupportedError, match=reason):
        ingot.compile(torch.jit.script(source), (randn(3),))
