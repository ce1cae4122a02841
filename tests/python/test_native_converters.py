"""Converters written in C or C++."""

import ctypes as c
import json
import runpy
import shutil
import subprocess
from pathlib import Path

import ingot
import pytest
import torch
from helpers import assert_close
from ingot import _native
from torch import nn

ROOT = Path(__file__).parents[2]
TENSOR, INT, FLOAT, DTYPE, LIST = 1, 4, 5, 6, 8
LIBRARY = Path(_native.library().path)


class Value(c.Structure):
    _fields_ = (
        ("kind", c.c_int32),
        ("integer", c.c_int64),
        ("real", c.c_double),
        ("text", c.c_char_p),
        ("items", c.c_void_p),
        ("count", c.c_size_t),
    )


class Argument(c.Structure):
    _fields_ = (("name", c.c_char_p), ("value", Value))


Converter = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_void_p, c.POINTER(Argument), c.c_size_t)
native = c.CDLL(str(LIBRARY))
REFUSAL = c.create_string_buffer(b"not on a Tuesday")


class Shrink(nn.Module):
    def __init__(self, threshold):
        super().__init__()
        self.threshold = threshold

    def forward(self, x):
        return torch.ops.example.soft_shrink(x * 2, self.threshold) + 1


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not hasattr(torch.ops.example, "soft_shrink"):
        runpy.run_path(str(ROOT / "examples/extending/converter.py"))
    folder = tmp_path_factory.mktemp("programs")
    shapes = ({0: torch.export.Dim("batch", max=9)},)
    for name, threshold in (("good", 0.5), ("negative", -0.5)):
        program = torch.export.export(
            Shrink(threshold), (torch.randn(4, 8),), dynamic_shapes=shapes
        )
        torch.export.save(program, folder / f"{name}.pt2")
    return folder


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_example(programs, tmp_path):
    program, model = tmp_path / "converter", tmp_path / "model.ingot"
    source = ROOT / "examples/extending/converter.cpp"
    flags = ["-std=c++17", "-I", ROOT / "include", f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run(["c++", *flags, source, LIBRARY, "-o", program], check=True)
    subprocess.run([program, programs / "good.pt2", model], check=True)
    for x in (torch.randn(4, 8), torch.randn(7, 8)):
        assert_close(ingot.load(model)(x), Shrink(0.5)(x))
    refused = subprocess.run(
        [program, programs / "negative.pt2", model], capture_output=True, text=True, check=False
    )
    assert refused.returncode == 1
    assert "threshold of at least zero" in refused.stderr


def emit(call, name, **arguments):
    array = (Argument * len(arguments))(*((k.encode(), v) for k, v in arguments.items()))
    result = Value()
    native.ingot_call_emit(call, name.encode(), array, c.c_size_t(len(array)), c.byref(result))
    return result


def analyze(programs, body, name=b"example::soft_shrink"):
    """The report, with `body` as the converter; None if that is not accepted."""

    @Converter
    def convert(_user, call, arguments, _count):
        call = c.c_void_p(call)
        results = body(call, arguments[0].value)
        if results is None:
            return c.addressof(REFUSAL)
        for result in results:
            native.ingot_call_add_result(call, c.byref(result))
        return None

    compiler, report = c.c_void_p(), c.c_char_p()
    assert not native.ingot_compiler_create(c.byref(compiler))
    try:
        if native.ingot_compiler_add_converter(compiler, name, convert, None):
            return None
        assert not native.ingot_compiler_add_pt2(compiler, b"forward", bytes(programs / "good.pt2"))
        assert not native.ingot_compiler_analyze(compiler, c.byref(report))
        return json.dumps(json.loads(report.value))
    finally:
        native.ingot_compiler_release(compiler)


def reshape_and_reduce(call, x):
    rows = emit(call, "sym_size", self=x, dim=Value(INT, 0))
    sizes = (Value * 3)(rows, Value(INT, 8), Value(INT, 1))
    x = emit(call, "reshape", self=x, shape=Value(LIST, items=c.addressof(sizes), count=3))
    return [emit(call, "sum", self=x, dim=Value(INT, 2))]


def test_dynamic_sizes_and_lists(programs):
    assert "soft_shrink" not in analyze(programs, reshape_and_reduce)


def test_a_converter_can_ask_for_a_tensors_type(programs):
    described = _native.Tensor()

    def describe(call, x):
        result = emit(call, "to", self=x, dtype=Value(DTYPE, 4))
        assert not native.ingot_call_describe(call, c.byref(result), c.byref(described))
        return [x]

    analyze(programs, describe)
    assert (described.dtype, described.shape[: described.rank]) == (4, [-1, 8])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda call, x: None, "not on a Tuesday"),
        (lambda call, x: [], "gives 0 results"),
        (lambda call, x: [Value(TENSOR, 99)], "a handle that this call did not give"),
        (lambda call, x: [Value(FLOAT)], "non-tensor"),
        (lambda call, x: [emit(call, "nothing", self=x)], "aten.nothing, but that is not among"),
        (lambda call, x: [emit(call, "relu_", self=x)], "works in place"),
        (lambda call, x: [emit(call, "relu", self=x, slope=x)], "take the argument 'slope'"),
        (lambda call, x: [emit(call, "unbind", self=x)], "recorded its results"),
        (lambda call, x: [emit(call, "sum", self=x)], "gives 0 axes"),
        (lambda call, x: [emit(call, "to", self=x, dtype=Value(DTYPE, 4))], "gives int32"),
    ],
)
def test_a_faulty_converter_falls_back_with_the_reason(programs, body, reason):
    assert reason in analyze(programs, body)


def test_a_built_in_converter_is_not_replaced(programs):
    assert analyze(programs, reshape_and_reduce, b"aten::add.Tensor") is None
