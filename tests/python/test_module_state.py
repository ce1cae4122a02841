"""What a call leaves in its module becomes state, is harmless, or is warned of."""

import collections
import copy
import types
import weakref

import ingot
import numpy as np
import pytest
import torch
from helpers import assert_close, check, dynamic
from torch import nn, randn, zeros

pytestmark = pytest.mark.filterwarnings("error::ingot.IngotWarning")


class Model(nn.Module):
    def __init__(self, step, buffers=(), **attributes):
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            (self.register_buffer if name in buffers else self.__setattr__)(name, value)

    def forward(self, x):
        return self.step(self, x)

    def read(self):
        return self.h - 2 * self.c


class Slotted:
    __slots__ = ("h",)

    def __init__(self, h):
        self.h = h


def calls():
    return [(randn(2),) for _ in range(4)]


def both(self, x):
    self.h, self.c = self.h + x, self.c - 2 * x
    return self.h * self.c


def one(self, x):
    self.h = self.h + x
    return self.h - self.c


@pytest.mark.parametrize("step", [both, one])
@pytest.mark.parametrize("buffers", ["", "c", "h", "hc"])
@pytest.mark.parametrize("alias", [lambda x: x, torch.detach], ids=["same", "view"])
def test_names_that_start_as_one_tensor(step, buffers, alias):
    start = randn(2)
    other = alias(start)
    module = Model(step, buffers, h=start, c=other)
    ingot.analyze(module, (randn(2),))
    assert module.h is start and module.c is other
    check(module, calls())


def test_methods_agree_on_names_that_start_as_one_tensor():
    start, x = zeros(2), randn(2)
    module = Model(both, h=start, c=start)
    model = ingot.compile({"read": (module.read, ()), "step": (module, (x,))})
    assert_close((model.run("step", x), model.run("read")), (module(x), module.read()))


@pytest.mark.parametrize("start", [zeros(2), 0])
def test_a_change_that_only_another_method_reads_warns(start):
    def step(self, x):
        self.h = x * 2
        return x + 1

    module = Model(step, h=start, c=randn(2))
    with pytest.warns(ingot.IngotWarning, match=r"Model\.h, but"):
        ingot.compile({"step": (module, (randn(2),)), "read": (module.read, ())})


def test_one_tensor_that_is_both_written_and_replaced_is_refused():
    def step(self, x):
        self.c.add_(x)
        return one(self, x)

    start = zeros(2)
    with pytest.raises(ingot.UnsupportedError, match=r"Model\.h, which starts in the same memory"):
        ingot.compile(Model(step, h=start, c=start), (randn(2),))


def in_a_dict(self, x):
    self.held["h"] = self.held["h"] + x
    return self.held["h"]


def in_an_object(self, x):
    self.held[0].h = self.held[0].h + x
    return self.held[0].h


def delayed(self, x):
    oldest = self.held[0]
    del self.held[0]
    self.held.append(x * 2)
    return oldest + x


NESTED = {
    "dict": (in_a_dict, lambda: {"h": zeros(2)}),
    "object": (in_an_object, lambda: (types.SimpleNamespace(h=zeros(2)),)),
    "slots": (in_an_object, lambda: [Slotted(zeros(2))]),
    "list": (delayed, lambda: [zeros(2)] * 3),
    "deque": (delayed, lambda: collections.deque([randn(2), randn(2)])),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_tensor_in_a_container_is_state(name):
    step, make = NESTED[name]
    module = Model(step, held=(held := make()))
    ingot.analyze(module, (randn(2),))
    assert module.held is held
    check(module, calls())


def appends(self, x):
    self.held.append(x)
    return self.held[0] if len(self.held) > 3 else x


def new_name(self, x):
    previous, self.previous = getattr(self, "previous", x), x
    return x - previous


def new_buffer(self, x):
    if not hasattr(self, "total"):
        self.register_buffer("total", torch.zeros_like(x))
    self.total[:1] += x[:1]
    return self.total * 1


def new_parameter(self, x):
    self.held = nn.Parameter(self.held + x, requires_grad=False)
    return self.held * 1


def first_call(self, x):
    scale, self.held = (2 if self.held else 3), 1
    return x * scale


def first_input(self, x):
    if self.held is None:
        self.held = x.clone()
    return x - self.held


def late(self, x):
    result, middle = self.held or (zeros(2), zeros(2))
    self.held = (middle, x)
    return result + x


def counts(self, x):
    self.held["calls"] += 1
    return x * (2 if self.held["calls"] > 9 else 3)


def counts_in_numpy(self, x):
    self.held += 1
    return x * (2 if self.held > 9 else 3)


def counts_in_an_array(self, x):
    self.held[1] += 1
    return x * (2 if self.held[1] > 9 else 3)


LOST = {
    counts_in_numpy: np.int64(0),
    counts_in_an_array: np.zeros(3),
    appends: collections.deque(maxlen=5),
    new_name: None,
    new_buffer: None,
    new_parameter: nn.Parameter(zeros(2), requires_grad=False),
    first_call: None,
    first_input: None,
    late: None,
    counts: {"calls": 0},
}


@pytest.mark.parametrize("step", LOST)
def test_what_cannot_be_state_warns_and_is_undone(step):
    module, x = Model(step, held=copy.deepcopy(LOST[step])), randn(2)
    names = dir(module)
    with pytest.warns(ingot.IngotWarning, match="the model changes Model"):
        model = ingot.compile(module, (x,))
    assert (dir(module), repr(module.held)) == (names, repr(LOST[step]))
    assert_close(model(x), module(x))


def table_by_shape(self, x):
    if (key := str(x.shape)) not in self.tables:
        self.tables[key] = torch.arange(len(x)).cos() * torch.tensor(2.0)
    return x * self.tables[key]


def rotary(self, x):
    if len(x) > self.length:
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            table = zeros(len(x))
            table[::2] = 1
        self.length = len(x)
        self.register_buffer("table", table, persistent=False)
    return x * self.table[: len(x)]


def keeps_for_inspection(self, x):
    self.total.add_(x.sum())
    self.shape, self.attention = x.shape, x.softmax(0)
    return self.attention * self.total


def anchors_by_shape(self, x):
    if self.length != len(x):
        self.anchors = torch.arange(len(x)).type_as(x) + x.new_ones(1) + torch.ones_like(x)
        self.length = len(x)
    return x * self.anchors


def casts_to_the_same_type(self, x):
    self.last = x * 2
    return x + self.total.to(x.dtype)


def keeps_a_selection(self, x):
    self.positive = x[x > 0]
    return x + 1


CACHES = [table_by_shape, rotary, anchors_by_shape]
KEEPERS = [keeps_for_inspection, casts_to_the_same_type, keeps_a_selection]


@pytest.mark.parametrize("buffers", [["total"], []])
@pytest.mark.parametrize("step", CACHES + KEEPERS)
def test_a_cache_is_no_cause_for_a_warning(step, buffers):
    module = Model(step, buffers, tables={}, length=0, total=zeros(()))
    check(module, [(randn(n),) for n in (4, 7, 3)], inputs=(dynamic((3,), (4,), (8,)),))


def test_the_order_of_keys_shows_in_writes_through_a_view():
    def step(self, items):
        for item in items.values():
            self.h[:1].mul_(2).add_(item)
        return self.h * 1

    a, b = randn(1), randn(1)
    model = ingot.compile(Model(step, h=zeros(2)), ({"a": a, "b": b},))
    with pytest.raises(ingot.BadInputError, match="order of the keys"):
        model({"b": b, "a": a})


def test_a_helper_may_hold_what_cannot_be_read():
    gone = weakref.proxy(nn.Identity())
    helper = types.SimpleNamespace(gone=gone, lazy=nn.UninitializedBuffer())
    ingot.compile(Model(lambda _, x: x + 1, helper=helper), (randn(2),))


def test_setting_the_seed_warns():
    def function(x):
        torch.manual_seed(0)
        return x + 1

    with pytest.warns(ingot.IngotWarning, match="manual_seed"):
        ingot.compile(function, (randn(2),))
