"""PyTorch's own samples for its operators. With --full, every sample of every entry."""

import random

import pytest
import torch

pytest.importorskip("expecttest")
import opinfo

QUICK_ENTRIES = 24
QUICK_SAMPLES = 4
OTHER_DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64".split()  # noqa: SIM905


def pytest_generate_tests(metafunc):
    if "name" not in metafunc.fixturenames:
        return
    is_full = metafunc.config.getoption("--full")
    chooser = random.Random(0)
    cases = []
    for dtype in ["float32", *OTHER_DTYPES]:
        names = sorted(opinfo.entries(getattr(torch, dtype), "cpu"))
        count = QUICK_ENTRIES if dtype == "float32" else 1
        cases += [(name, dtype) for name in (names if is_full else chooser.sample(names, count))]
    metafunc.parametrize(("name", "dtype"), cases)


def test_entry(name, dtype, device, full):
    dtype = getattr(torch, dtype)
    entry = opinfo.entries(dtype, device).get(name)
    if entry is None:
        pytest.skip(f"PyTorch has no {dtype} form of it on {device}")
    limit = None if full and dtype == torch.float32 else QUICK_SAMPLES
    outcome = opinfo.run(entry, dtype, device, limit)
    if outcome.kind not in (opinfo.NATIVE, opinfo.FALLBACK):
        pytest.skip(outcome.kind)
    assert outcome.samples > 0


def test_a_wrong_value_is_noticed(monkeypatch):
    compile_rightly = opinfo.ingot.compile

    def compile_wrongly(*args, **kwargs):
        model = compile_rightly(*args, **kwargs)
        return lambda inputs: [[x * 1.01 for x in results] for results in model(inputs)]

    monkeypatch.setattr(opinfo.ingot, "compile", compile_wrongly)
    with pytest.raises(AssertionError, match="exp on"):
        opinfo.run(opinfo.entries(torch.float32, "cpu")["exp"], torch.float32, "cpu")
