"""Files, state, methods, threads and reports."""

import copy
import gc
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import ingot
import pytest
import torch
from helpers import assert_close, check, dynamic
from torch import nn, randn


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        self.total += x
        return self.total.clone()

    def read(self):
        return self.linear(self.total)


class Holder(nn.Module):
    def __init__(self, counter):
        super().__init__()
        self.held = counter

    def forward(self, x):
        return self.held.linear(x + self.held.total)


def small_network():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()).eval()


def test_save_load_and_pickle(device, tmp_path):
    module, x = small_network().to(device), randn(2, 3, 8, 8, device=device)
    model = ingot.compile(module, (x,))
    path = tmp_path / "a modèl.ingot"
    model.save(path)
    copies = ingot.load(path), ingot.load(path.read_bytes()), pickle.loads(pickle.dumps(model))
    assert_close(model(x), module(x).detach())
    for other in *copies, copy.deepcopy(model):
        assert other.device == model.device == str(x.device)
        assert torch.equal(other(x), model(x))


def test_compiling_leaves_the_module_alone():
    module = Counter().train()
    before = copy.deepcopy(module.state_dict())
    model = ingot.compile(module, (dynamic((1,), (3,), (3,)),), precision="fp16")
    model(randn(3))
    assert module.training
    assert_close(module.state_dict(), before, tolerance=0)


def test_the_model_outlives_the_weights():
    module, x = nn.Linear(64, 64), randn(2, 64)
    want, model = module(x).detach(), ingot.compile(module, (x,))
    module.weight.data.zero_()
    session = model.session()
    del module, model
    gc.collect()
    assert_close(session(x), want)


def test_training_mode_warns():
    with pytest.warns(ingot.IngotWarning, match="training mode"):
        ingot.analyze(small_network().train(), (randn(2, 3, 8, 8),))


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_modes_do_not_reach_the_graph(mode):
    module, x = nn.Linear(8, 8), randn(2, 8)
    with mode():
        result = ingot.compile(module, (x,))(x)
    assert_close(result, module(x).detach())


def test_each_session_has_its_own_state(device):
    x = torch.ones(3, device=device)
    model = ingot.compile(Counter().to(device), (x,))
    first, second = model.session(), model.session()
    assert model.has_state
    assert [call(x)[0] for call in (first, first, second, model, model)] == [2, 3, 2, 2, 3]
    first.reset()
    assert [call(x)[0] for call in (first, second, model)] == [2, 3, 4]
    assert ingot.load(model.to_bytes())(x)[0] == 2
    model.reset()
    assert model(x)[0] == 2


class Delay(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(2))
        self.register_buffer("before", torch.zeros(2))

    def forward(self, x):
        result = self.before
        self.last, self.before = x, self.last
        return result


def test_a_buffer_that_is_assigned_is_state():
    delay = Delay()
    for source in delay, nn.Sequential(delay), lambda x: delay(x):
        model = ingot.compile(source, (randn(2),))
        assert [model(torch.full((2,), n))[0] for n in (1.0, 2.0, 3.0, 4.0)] == [0, 0, 1, 2]
        assert delay.last.tolist() == [0, 0]


def test_a_plain_attribute_that_is_carried_is_state():
    class Streaming(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.scratch = torch.zeros(2), torch.zeros(2)

        def forward(self, x):
            self.scratch = x * 2
            self.hidden = self.hidden + self.scratch
            return self.hidden

    check(Streaming(), [(randn(2),)] * 3)


def test_writes_through_data():
    linear = nn.Linear(2, 2)

    def function(x):
        linear.bias.data.add_(x.data)
        return linear(x)

    def assigning(x):
        linear.bias.data = x
        return linear(x)

    model, x = ingot.compile(function, (randn(2),)), randn(2)
    assert_close([model(x), model(x)], [function(x).detach(), function(x).detach()])
    with pytest.raises(ingot.UnsupportedError, match=r"assigns to a tensor's \.data"):
        ingot.compile(assigning, (x,))


def test_a_change_that_is_not_state_warns():
    class Growing(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0
            self.register_buffer("seen", torch.zeros(1))

        def forward(self, x):
            self.calls += 1
            self.seen = torch.cat([self.seen, x])
            return self.seen * self.calls

    module = Growing()
    with pytest.warns(ingot.IngotWarning) as caught:
        ingot.compile(module, (randn(2),))
    assert {str(each.message).split()[3] for each in caught} == {"Growing.calls,", "Growing.seen,"}
    assert (module.calls, len(module.seen)) == (0, 1)


def test_methods_share_weights_and_state(device):
    counter, x = Counter().to(device), randn(3, device=device)
    methods = {"add": (counter, (x,)), "read": (counter.read, ()), "peek": (Holder(counter), (x,))}
    model = ingot.load(ingot.compile(methods).to_bytes())
    session = model.session()
    assert model.methods == list(methods)
    with torch.no_grad():
        for name in ("read", "add", "add", "read", "peek"):
            module, args = methods[name]
            assert_close(session.run(name, *args), module(*args))
    with pytest.raises(ingot.InvalidArgumentError, match="add, read, peek"):
        model(x)
    with pytest.raises(ingot.InvalidArgumentError, match="no method 'sub'"):
        session.run("sub", x)


def test_a_shared_weight_is_stored_once():
    linear, x = nn.Linear(256, 256), randn(256)
    model = ingot.compile({"one": (linear, (x,)), "two": (nn.Sequential(linear, nn.Tanh()), (x,))})
    assert len(model.to_bytes()) < 1.2 * len(ingot.compile(linear, (x,)).to_bytes())


def test_buffers_of_one_name_in_two_modules_stay_apart():
    x = torch.ones(3)
    model = ingot.compile({"a": (Counter(), (x,)), "b": (Counter(), (x,))})
    assert [model.run(name, x)[0] for name in "aab"] == [2, 3, 2]


def test_threads_share_a_model(device):
    module = small_network().to(device)
    model = ingot.compile(module, (dynamic((1, 3, 8, 8), (2, 3, 8, 8), (8, 3, 8, 8)),))
    inputs = [randn(1 + index % 8, 3, 8, 8, device=device) for index in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, inputs))
    assert all(torch.equal(result, model(x)) for result, x in zip(results, inputs, strict=True))


def test_threads_take_turns_at_the_default_state():
    x = torch.ones(3)
    model = ingot.compile(Counter(), (x,))
    with ThreadPoolExecutor(4) as pool:
        totals = sorted(int(total[0]) for total in pool.map(model, [x] * 400))
    assert totals == list(range(2, 402))


def test_metadata():
    metadata = {
        "labels": ["cat", "dog"],
        "preprocess": {"size": 2},
        "note": "é",
        "blob": b"\0\xff",
        "none": b"",
    }
    model = ingot.compile(torch.relu, (randn(2),), metadata=metadata)
    assert ingot.load(model.to_bytes()).metadata == metadata


def test_inputs_and_outputs():
    model = ingot.compile(
        lambda x: (x.add_(1) > 0, x.nonzero()), (dynamic((2, 3), (4, 3), (8, 3)),)
    )
    assert model.inputs() == [ingot.TensorInfo("x", "float32", (2, 3), (4, 3), (8, 3), True, False)]
    outputs = [(info.dtype, info.is_data_dependent) for info in model.outputs()]
    assert outputs == [("bool", False), ("int64", True)]


def test_report_and_profile(device):
    module, x = small_network().to(device), randn(2, 3, 8, 8, device=device)
    model = ingot.compile(module, (x,))
    assert model.report.fully_compiled
    assert "4 of 4 operators compiled" in str(model.report)
    assert "arena" in str(model.report)
    assert ingot.analyze(module, (x,))["methods"] == model.report["methods"]
    profile = model.profile(x)
    assert profile.seconds > 0
    assert max(step.flops for step in profile) >= 2 * (2 * 8 * 6 * 6) * 27
    assert "total" in str(profile)
    assert model.session().stats["weight_bytes"] > 0


def test_exported_programs_and_their_files(device, tmp_path):
    class Scale(nn.Module):
        def forward(self, x, *, scale, flip):
            return {"y": x * scale, "n": None}

    module, x, scale = Scale(), randn(4, 3), randn(3)
    shapes = {"x": {0: torch.export.Dim("batch", min=2, max=64)}, "scale": None, "flip": None}
    exported = torch.export.export(
        module, (x,), {"scale": scale, "flip": False}, dynamic_shapes=shapes
    )
    torch.export.save(exported, tmp_path / "model.pt2")
    x, scale = randn(7, 3, device=device), scale.to(device)
    for source in exported, tmp_path / "model.pt2":
        model = ingot.compile(source, device=device)
        assert_close(model(x, flip=False, scale=scale), {"y": x * scale, "n": None})
        with pytest.raises(ingot.BadInputError, match="flip"):
            model(x, flip=True, scale=scale)
        narrow = ingot.compile(source, (dynamic((2, 3), (4, 3), (6, 3)),), {"scale": scale})
        assert narrow.inputs()[0].max_shape == (6, 3)
        with pytest.raises(ingot.InvalidArgumentError, match="takes float32"):
            ingot.compile(source, (ingot.Input((4, 3), dtype=torch.half),), {"scale": scale})


def test_a_functional_program_keeps_its_mutations():
    x = torch.ones(3)
    model = ingot.compile(torch.export.export(Counter(), (x,)).run_decompositions())
    assert [model(x)[0] for _ in range(2)] == [2, 3]


def test_an_ingot_file_compiles_again(tmp_path):
    module, x = nn.Linear(4, 4), randn(4)
    ingot.compile(module, (x,), metadata={"note": "kept"}).save(tmp_path / "old.ingot")
    model = ingot.compile(tmp_path / "old.ingot")
    assert model.metadata == {"note": "kept"}
    assert_close(model(x), module(x).detach())


def test_logs_go_to_logging(caplog, monkeypatch):
    monkeypatch.setenv("INGOT_THREADS", "many")
    with caplog.at_level(logging.ERROR, "ingot"):
        ingot.compile(torch.relu, (randn(4),))
    assert "INGOT_THREADS" not in caplog.text
    ingot.compile(torch.relu, (randn(4),))
    found = {(name, level) for name, level, text in caplog.record_tuples if "INGOT_THREADS" in text}
    assert found == {("ingot", logging.WARNING)}
