"""The package in a process with no PyTorch, and `python -m ingot`."""

import errno
import subprocess
import sys

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn, needs_torchscript
from ingot.__main__ import main
from torch import nn, randn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

WITHOUT_PYTORCH = """
import pickle, sys
sys.modules["torch"] = None  # any import of it now fails
import numpy as np
import ingot

x = np.arange(6, dtype=np.float32).reshape(2, 3)
for model in ingot.load("whole.ingot"), ingot.compile("model.pt2"):
    result = pickle.loads(pickle.dumps(model))(x)
    assert (result["sum"] == x + 1).all() and result["best"][1].tolist() == [2, 2]
try:
    ingot.load("hybrid.ingot")
except ingot.UnsupportedError as error:
    print(error)
"""


@pytest.mark.filterwarnings("ignore::ingot.IngotWarning")
def test_without_pytorch(tmp_path):
    module, x = Fn(lambda x: {"sum": x + 1, "best": tuple(x.max(1))}), randn(2, 3)
    ingot.compile(module, (x,)).save(tmp_path / "whole.ingot")
    ingot.compile(module, (x,), torch_executed_ops=["aten::add"]).save(tmp_path / "hybrid.ingot")
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "model.pt2")
    command = [sys.executable, "-c", f"import os; os.chdir({str(tmp_path)!r})\n{WITHOUT_PYTORCH}"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert finished.returncode == 0, finished.stderr
    assert "aten.add.Tensor" in finished.stdout


@needs_torchscript
def test_compile_run_and_verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module, x = nn.Sequential(nn.Linear(4, 2), nn.Tanh()), randn(3, 4)
    torch.jit.script(module).save("model.ts")
    np.save("x.npy", x.numpy())
    flags = "--input x=1x4:2x4:8x4 --torch-executed-ops aten::tanh --no-cache --threads 1"
    assert main(f"compile model.ts -o model.ingot {flags}".split()) == 0
    assert "aten.tanh" in capsys.readouterr().out
    assert main(["run", "model.ingot", "--input", "x.npy", "--output", "y.npy"]) == 0
    np.testing.assert_allclose(np.load("y.npy"), module(x).detach(), atol=1e-6)
    assert main(["verify", "model.ingot", "model.ts", "--input", "x.npy"]) == 0
    torch.export.save(torch.export.export(nn.Linear(4, 2), (x,)), "other.pt2")
    assert main(["verify", "model.ingot", "other.pt2"]) == 1


def test_errors_are_one_line(tmp_path, capsys):
    assert main(["run", str(tmp_path / "missing.ingot")]) == 1
    assert main(["compile", "torch.nn:Tanh", "-o", str(tmp_path / "x"), "--input", "3y4"]) == 1
    assert [line[:6] for line in capsys.readouterr().err.splitlines()] == ["error:"] * 2


def test_a_failed_write_leaves_the_old_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ingot.compile(nn.Tanh(), (x := randn(4),)).save("model.ingot")
    np.save("x.npy", x.numpy())
    (tmp_path / "y.npy").write_text("old")
    (tmp_path / "link.npy").symlink_to("y.npy")
    command = ["run", "model.ingot", "--input", "x.npy", "--output", "link.npy"]

    def fill_the_disk(file, _):
        file.write(b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "save", fill_the_disk)
        assert main(command) == 1
    assert "cannot write link.npy: No space left" in capsys.readouterr().err
    assert (tmp_path / "y.npy").read_text() == "old" and not list(tmp_path.glob("*.tmp"))

    assert main(command) == 0
    np.testing.assert_allclose(np.load("y.npy"), x.tanh(), atol=1e-6)
