"""The limits on size, each on a program that is shown to work. KB and MB are 1000 and 1000000."""

import subprocess

import ingot
import pytest
import torch
from builds import (
    build,
    classify,
    install,
    mobilenet_v3,
    needs,
    run,
    save,
    selecting,
    stripped_size,
)
from helpers import Fn, error

pytestmark = needs("strip")


def test_the_core_is_at_most_45_kb(tmp_path):
    core = build("smallest", name="core", targets=["core"]) / "bin/core"
    flip = Fn(lambda x: x.flip(0))
    with pytest.warns(ingot.IngotWarning):
        model = ingot.compile(flip, (torch.ones(3),), torch_executed_ops=["aten.flip.default"])
    model.save(tmp_path / "flip.ingot")
    file = (tmp_path / "flip.ingot").read_bytes()
    assert run(core, input=file) == "3 2 1\n"

    damaged = subprocess.run([core], input=file[:-9] + b"?" + file[-8:], capture_output=True)
    assert damaged.returncode == 1
    assert b"damaged" in damaged.stdout
    assert stripped_size(core, tmp_path) <= 45_000


def test_a_selective_mobilenet_v3_classifier_is_at_most_400_kb(tmp_path):
    module, x = mobilenet_v3("large"), torch.randn(1, 3, 224, 224)
    file = save(module, x, tmp_path / "mobilenet.ingot")
    program = build("smallest", *selecting(file), targets=["classify"]) / "bin/classify"
    assert error(classify(program, file, x=x), module(x)) < 1e-4
    assert stripped_size(program, tmp_path) <= 400_000

    other = save(Fn(lambda x: x.sort().values), torch.ones(1, 5), tmp_path / "other.ingot")
    refused = subprocess.run([program, other], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "leaves out the CPU kernel 'sort'" in refused.stderr


def test_the_full_cpu_runtime_is_at_most_4_mb(tmp_path):
    library = install(build("runtime"), tmp_path) / "lib/libingot_runtime.so.0"
    assert library.stat().st_size <= 4_000_000
