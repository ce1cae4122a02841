"""Test cases in a file, and `ingot check`, which runs them before a rollout."""

import json
import threading
from pathlib import Path

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn, dynamic, run_program
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:the compiled model will need PyTorch")
CHECKS = ["engine", "outputs", "memory", "latency", "concurrency"]


def net(seed, device="cpu"):
    torch.manual_seed(seed)
    layers = [nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4)]
    return nn.Sequential(*layers).requires_grad_(False).to(device)


def build(device="cpu", **options):
    rows = dynamic((1, 16), (4, 16), (32, 16))
    return ingot.compile(net(0, device), (rows,), optimization_level=0, **options)


def gate(model, path, *flags):
    """Gives the exit status, and each check by its name."""
    if model is not None:
        model.save(path)
    result = run_program("check", path, "--json", *flags, status=None)
    report = json.loads(result.stdout)
    assert report["passed"] == (result.returncode == 0)
    return result.returncode, {check["name"]: check for check in report["checks"]}


def outcomes(checks):
    return {
        name: check["outcome"] for name, check in checks.items() if check["outcome"] != "passed"
    }


@pytest.fixture(scope="module")
def file():
    return build().to_bytes()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_sound_file_passes(device, precision, tmp_path):
    calls = [(torch.randn(rows, 16, device=device),) for rows in (1, 5, 32)]
    model = build(device, precision=precision).add_tests(net(0, device), calls)
    assert model.self_check().test_count == 3
    status, checks = gate(model, tmp_path / "m.ingot", "--atol", "0.01", "--max-p99-ms", "1e4")
    assert (status, list(checks), outcomes(checks)) == (0, CHECKS, {})
    assert 0 < checks["latency"]["figures"]["p50_ms"] <= checks["latency"]["figures"]["p99_ms"]
    memory = checks["memory"]["figures"]
    assert (memory["calls"], memory["session_growth"], memory["graph_misses"]) == (1000, 0, 0)
    assert 0 < checks["outputs"]["figures"]["absolute_error"] < 0.01


def test_each_fault_fails_its_own_check(file, tmp_path):
    path, x = tmp_path / "m.ingot", torch.randn(3, 16)
    assert outcomes(gate(ingot.load(file), path)[1]) == {"outputs": "skipped"}
    assert outcomes(gate(None, path, "--require-tests")[1]) == {"outputs": "failed"}

    off = ingot.load(file).add_tests(lambda x: net(0)(x) + 0.01, [(x,)])
    status, checks = gate(off, path)
    assert (status, outcomes(checks)) == (1, {"outputs": "failed"})
    assert checks["outputs"]["figures"]["absolute_error"] == pytest.approx(0.01, rel=1e-3)
    assert gate(None, path, "--atol", "0.011")[0] == 0
    slow = gate(None, path, "--atol", "1", "--max-p99-ms", "1e-7")
    assert (slow[0], outcomes(slow[1])) == (1, {"latency": "failed"})

    path.write_bytes(file[:-1])
    status, checks = gate(None, path)
    assert (status, checks["engine"]["figures"]) == (1, {"code": ingot.BadFileError.code})


def test_an_engine_is_not_built_to_pass(tmp_path):
    model = ingot.compile(net(0), (torch.ones(2, 16),), targets=["sm_80"], optimization_level=0)
    status, checks = gate(model, tmp_path / "m.ingot", "--device", "cpu")
    assert (status, outcomes(checks)) == (1, {"engine": "failed"})
    assert "sm_80" in checks["engine"]["summary"]


HOARD = []


@torch.library.custom_op("gate_test::hoard", mutates_args=())
def hoard(x: torch.Tensor) -> torch.Tensor:
    HOARD.append(b"x" * (1 << 20))
    return x + 1


@torch.library.custom_op("gate_test::by_thread", mutates_args=())
def by_thread(x: torch.Tensor) -> torch.Tensor:
    return x + (threading.current_thread() is threading.main_thread())


@pytest.mark.parametrize(("operator", "name"), [(hoard, "memory"), (by_thread, "concurrency")])
def test_a_leak_and_a_race_are_found(operator, name):
    operator.register_fake(torch.empty_like)
    checks = ingot.compile(Fn(operator), (torch.ones(4),)).check(calls=200, sessions=2)
    HOARD.clear()
    assert not checks
    assert checks[name].outcome == "failed"


def test_a_file_with_fallbacks_is_checked_by_python(tmp_path):
    x, function = torch.rand(4), Fn(lambda x: x.sin() * 2)
    model = ingot.compile(function, (x,), torch_executed_ops=["aten.sin"]).add_tests(function, x)
    status, checks = gate(model, tmp_path / "m.ingot", "--calls", "20")
    assert (status, list(checks), outcomes(checks)) == (0, CHECKS, {})


def test_cases_from_the_command_line(file, tmp_path):
    path, x = tmp_path / "m.ingot", torch.randn(3, 16)
    path.write_bytes(file)
    for name, array in {"x": x, "y": net(0)(x).double(), "other": net(1)(x), "wide": x.T}.items():
        np.save(tmp_path / name, array.numpy())

    def add(given, expected, *flags, status=0):
        files = ("--input", tmp_path / f"{given}.npy", "--expect", tmp_path / f"{expected}.npy")
        return run_program("add-test", path, *files, *flags, status=status)

    add("x", "y")
    assert ingot.load(path).self_check()
    assert "2 test cases" in add("x", "other").stdout
    assert "test case 1" in ingot.load(path).self_check().failure
    assert "1 test case" in add("x", "y", "--replace").stdout
    assert "expected float32" in add("wide", "y", status=1).stderr
    assert ingot.load(path).self_check().test_count == 1
    assert torch.equal(ingot.load(path)(x), ingot.load(file)(x))


def test_state_written_inputs_and_sizes_from_data(device):
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(6))

        def forward(self, x, *, scale):
            self.total += x.mul_(scale)
            return {"large": self.total[self.total > 1], "log": x.log(), "best": x.argmax()}

    calls = [
        {"x": torch.randn(6, device=device), "scale": torch.rand(1, device=device)} for _ in "abc"
    ]
    before = calls[0]["x"].clone()
    model = ingot.compile(Odd().to(device), (), calls[0]).add_tests(Odd().to(device), calls)
    assert torch.equal(calls[0]["x"], before)
    checks = model.check(calls=30, require_tests=True)
    assert all(check.outcome == "passed" for check in checks.values()), checks


def test_a_nan_or_another_shape_never_passes(file):
    for reference in lambda x: net(0)(x) * torch.nan, lambda x: net(0)(x)[:1]:
        model = ingot.load(file).add_tests(reference, [(torch.randn(2, 16),)])
        assert not model.self_check(atol=1e9)


def test_joined_files_keep_all_their_cases(tmp_path):
    x = torch.ones(3)
    for name, reference in ("a", torch.exp), ("b", torch.sin):
        model = ingot.compile({name: (torch.exp, (x,))}, metadata={"labels": [name]})
        model.add_tests(reference, x).save(tmp_path / f"{name}.ingot")
    joining = run_program("compile", "a.ingot", "b.ingot", "-o", "both.ingot", cwd=tmp_path)
    assert "its asset 'labels' is dropped" in joining.stderr
    assert gate(None, tmp_path / "both.ingot")[1]["outputs"]["outcome"] == "failed"


def test_large_integers_must_be_equal():
    model = ingot.compile(lambda x: x + 1, (x := torch.tensor([2**60]),))
    assert model.add_tests(lambda x: x + 1, x).self_check()
    assert not model.add_tests(lambda x: x + 2, x).self_check()


def test_saving_a_rebuilt_model_warns_of_the_engines_that_it_lacks(tmp_path, caplog):
    model = ingot.load(Path(__file__).parents[1] / "golden/v1/gpu.ingot", device="cpu")
    model.save(tmp_path / "m.ingot")
    assert "lacks the engines of its file" in caplog.text


def test_writing_keeps_links_permissions_and_the_model(file, tmp_path):
    (real := tmp_path / "v1.ingot").write_bytes(b"old")
    real.chmod(0o600)
    (link := tmp_path / "current.ingot").symlink_to(real.name)
    ingot.load(file).save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    np.save(tmp_path / "x.npy", np.ones((1, 16), np.float32))
    refusal = run_program("run", link, "-i", tmp_path / "x.npy", "-o", real, status=1)
    assert "would be lost" in refusal.stderr and real.read_bytes() == file
