"""What Ingot cannot compile runs in PyTorch, in a converter or in a plugin."""

import runpy
import shutil
import subprocess
from pathlib import Path

import ingot
import pytest
import torch
from helpers import assert_close, check, dynamic
from torch import nn, randn

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore::ingot.IngotWarning")

library = torch.library.Library("ingot_test", "FRAGMENT")


def define(schema, function, fake):
    name = library.define(schema)
    library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"ingot_test::{name}", fake, lib=library)
    return getattr(torch.ops.ingot_test, name)


def checked_root(x):
    if (x < 0).any():
        raise ArithmeticError("no root of a negative number")
    return x.sqrt()


def interrupt(x):
    raise KeyboardInterrupt


def fake_positives(x):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


def double_in_place(x):
    x.mul_(2)


root = define("root(Tensor x) -> Tensor", checked_root, lambda x: torch.empty_like(x))
stop = define("stop(Tensor x) -> Tensor", interrupt, lambda x: torch.empty_like(x))
positives = define("positives(Tensor x) -> Tensor", lambda x: x[x > 0], fake_positives)
double_ = define("double_(Tensor(a!) x) -> ()", double_in_place, lambda x: None)


class Rooted(nn.Module):
    def forward(self, x):
        return root(x)


def hybrid(program, calls, device, **options):
    model = check(program, calls, device, require_full_compilation=False, **options)
    assert not model.report.fully_compiled
    return model


def test_a_fallback_is_reported_and_survives_saving(device):
    module = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), Rooted(), nn.Linear(4, 2)).to(device)
    x = randn(3, 4, device=device)
    with pytest.warns(ingot.IngotWarning, match="PyTorch"):
        model = ingot.load(ingot.compile(module, (x,)).to_bytes())
    assert_close(model(x), module(x).detach())
    (fallback,) = model.report.fallbacks
    assert (fallback.operator, fallback.module) == ("ingot_test.root.default", "2")
    assert "test_host_calls.py:" in fallback.source
    assert fallback.reason
    assert ingot.analyze(module, (x,)).fallbacks == [fallback]
    with pytest.raises(ingot.UnsupportedError, match=r"ingot_test\.root"):
        ingot.compile(module, (x,), require_full_compilation=True)


def test_an_exception_in_an_operator_keeps_its_cause(device):
    x = torch.rand(3, device=device)
    model = ingot.compile(Rooted(), (x,))
    with pytest.raises(ingot.HostCallError, match=r"ingot_test\.root.*no root") as raised:
        model(-x)
    assert isinstance(raised.value.__cause__, ArithmeticError)
    assert_close(model(x), x.sqrt())
    with pytest.raises(KeyboardInterrupt):
        ingot.compile(lambda x: stop(x), (x,))(x)


def test_an_operator_that_defines_a_size(device):
    calls = [(randn(9),), (-torch.ones(4),), (randn(30),)]
    hybrid(lambda x: positives(x - 0.1) * 2, calls, device, inputs=(dynamic((2,), (9,), (30,)),))


def test_an_operator_that_writes_to_a_view(device):
    def function(x):
        y = x + 1
        double_(y[:, 1:])
        double_(x)
        return y

    hybrid(function, [(randn(3, 4),)], device)


def test_complex_numbers(device):
    def shifted(x):
        return torch.fft.irfft(torch.fft.rfft(x) * 2j)

    names = ["aten::fft_rfft", "aten::mul", "aten::fft_irfft"]
    hybrid(shifted, [(randn(2, 8),)], device, torch_executed_ops=names)
    calls = [(randn(8, dtype=torch.complex64),)]
    hybrid(lambda z: torch.fft.fft(z), calls, device, torch_executed_ops=["aten::fft_fft"])


@pytest.mark.parametrize("name", ["aten::add", torch.ops.aten.add, torch.ops.aten.add.Tensor])
def test_torch_executed_ops(name, device):
    calls = [(randn(3), randn(3))]
    model = hybrid(
        lambda a, b: (a * 2).add(b, alpha=3).relu(), calls, device, torch_executed_ops=[name]
    )
    assert [(f.operator, f.requested) for f in model.report.fallbacks] == [
        ("aten.add.Tensor", True)
    ]


def test_every_kind_of_argument_reaches_pytorch(device):
    def function(x):
        ones = torch.full((x.shape[0], 1), -torch.inf, dtype=torch.float64, device=x.device)
        picked = x[:, torch.arange(2, device=x.device)]
        return torch.cat([ones, picked], 1), torch.div(x, 0.3, rounding_mode="floor"), x.max(1)

    names = ["aten::full", "aten::index", "aten::cat", "aten::div", "aten::max"]
    calls, inputs = [(randn(3, 4),), (randn(5, 4),)], (dynamic((2, 4), (3, 4), (5, 4)),)
    model = hybrid(function, calls, device, inputs=inputs, torch_executed_ops=names)
    assert len(model.report.fallbacks) == len(names)


def test_a_name_that_matches_nothing_warns():
    with pytest.warns(ingot.IngotWarning, match="aten::rellu"):
        ingot.compile(torch.relu, (randn(2),), torch_executed_ops=["aten::rellu"])


@pytest.mark.parametrize("name", ["1", nn.Tanh, "torch.nn.modules.activation.Tanh"])
def test_torch_executed_modules(name):
    module = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.ReLU())
    model = hybrid(module, [(randn(2),)], "cpu", torch_executed_modules=[name])
    assert [fallback.module for fallback in model.report.fallbacks] == ["1"]


library.define("composite(Tensor x) -> Tensor")
library.impl("composite", lambda x: x.sin() * x.shape[0], "CompositeImplicitAutograd")
library.define("stubborn(Tensor x) -> Tensor")
library.impl("stubborn", lambda x: root(x.abs()) + 1, "CompositeImplicitAutograd")


def test_a_decomposition_is_used_if_all_of_it_compiles(device):
    calls, inputs = [(randn(3),), (randn(1),)], (dynamic((1,), (3,), (5,)),)
    check(lambda x: torch.ops.ingot_test.composite(x), calls, device, inputs=inputs)
    model = hybrid(lambda x: torch.ops.ingot_test.stubborn(x), calls[:1], device)
    assert [f.operator for f in model.report.fallbacks] == ["ingot_test.stubborn.default"]


def test_bad_converters():
    x = torch.rand(3)
    with pytest.raises(ingot.CaptureError, match=r"expected torch.float32 \[3\], got .* \[2\]"):
        ingot.compile(Rooted(), (x,), converters={root: lambda x: x[1:]})
    with pytest.warns(ingot.IngotWarning, match="aten.tan matches nothing"):
        ingot.compile(torch.relu, (x,), converters={"aten::tan": torch.sin})


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples/extending/converter.py"), run_name="__main__")


def test_the_converter_example(example, device):
    converters = {torch.ops.example.soft_shrink: example["convert_soft_shrink"]}
    calls, inputs = [(randn(4, 8),), (randn(1, 8),)], (dynamic((1, 8), (4, 8), (6, 8)),)
    check(example["denoise"], calls, device, inputs=inputs, converters=converters)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_plugin_example(example, tmp_path):
    plugin, source = tmp_path / "plugin.so", ROOT / "examples/extending/plugin.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", plugin], check=True
    )
    x = randn(4, 8)
    saved = ingot.compile(example["denoise"], (x,)).to_bytes()
    assert_close(ingot.load(saved, plugins=[plugin])(x), example["denoise"](x))
    with pytest.raises(ingot.HostCallError, match="takes float32"):
        ingot.compile(example["denoise"], (x.double(),), plugins=[plugin])(x.double())
    with pytest.raises(ingot.FileError, match=r"missing\.so"):
        ingot.load(saved, plugins=[tmp_path / "missing.so"])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA compiler")
def test_the_cuda_plugin_example(example, device, tmp_path):
    plugin, source = tmp_path / "plugin.so", ROOT / "examples/extending/plugin.cu"
    flags = ["-shared", "-Xcompiler", "-fPIC", "-I", ROOT / "include"]
    subprocess.run(["nvcc", *flags, source, "-o", plugin], check=True)
    x = randn(40, 8).to(device)
    model = ingot.compile(example["denoise"], (x,), plugins=[plugin])
    if device == "cuda":
        assert_close(model(x), example["denoise"](x))
    else:
        with pytest.raises(ingot.HostCallError, match="on a GPU"):
            model(x)
