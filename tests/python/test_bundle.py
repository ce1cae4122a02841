"""`ingot bundle`."""

import os
import re
import shutil
import subprocess

import ingot
import numpy as np
import pytest
import torch
from builds import ROOT, build, classify, install, needs, run, save
from helpers import PROGRAM, Fn, error, run_program
from torch import nn

MODULE = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 8)).eval()
X = torch.randn(1, 8, 4, 4)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_docker_would(bundle):
    """The command that starts the image's entry point with nothing but the bundle in sight."""
    entering = ["unshare", "--map-root-user"] if os.geteuid() != 0 else []
    if not shutil.which("unshare") or subprocess.run([*entering, "true"]).returncode != 0:
        pytest.skip("needs root, or user namespaces")
    lines = dict(line.split(" ", 1) for line in (bundle / "Dockerfile").read_text().splitlines())
    assert (lines["FROM"], lines["COPY"]) == ("scratch", ". /")
    return (
        *("env", "-i", lines["ENV"], shutil.which("unshare"), *entering[1:]),
        *(f"--root={bundle}", f"--wd={lines['WORKDIR']}", lines["ENTRYPOINT"].strip('[]"')),
    )


def libraries(bundle):
    return {path.name.split(".")[0] for path in bundle.glob("ingot/lib/*")}


def test_a_cpu_bundle_runs_in_an_empty_root(tmp_path):
    run_program("bundle", save(MODULE, X, "m.ingot"), "-o", "bundle/")
    bundle = tmp_path / "bundle"
    assert libraries(bundle) == set()
    np.save(bundle / "x.npy", X.numpy())
    run(*as_docker_would(bundle), "run", "model.ingot", "--input", "/x.npy", "--output", "/y.npy")
    assert error(np.load(bundle / "y.npy"), MODULE(X)) < 1e-5


@needs("cc")
def test_a_bundle_of_the_users_program_has_the_libraries_that_it_links(tmp_path):
    prefix = install(build("runtime"), tmp_path / "prefix")
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", "-lingot_runtime")
    run("cc", ROOT / "examples/c/classify.c", *flags, "-o", "lost")
    failed = run_program(
        "bundle", save(MODULE, X, "m.ingot"), "-o", "b", "--program", "lost", status=1
    )
    assert "links libingot_runtime.so.0, which was not found" in failed.stderr

    run("cc", ROOT / "examples/c/classify.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "classify")
    run_program("bundle", "m.ingot", "-o", "bundle", "--program", "classify")
    assert libraries(tmp_path / "bundle") == {"libingot_runtime"}
    scores = classify(*as_docker_would(tmp_path / "bundle"), "model.ingot", x=X)
    assert error(scores, MODULE(X)) < 1e-5


@pytest.mark.skipif(not ingot.build_info()["cuda"], reason="needs the NVIDIA back end")
def test_a_driver_only_bundle_has_no_libraries(tmp_path):
    file = save(MODULE, X, "m.ingot", targets=["sm_80"], driver_only=True)
    run_program("bundle", file, "-o", "bundle")
    files = {path.name for path in (tmp_path / "bundle").rglob("*") if path.is_file()}
    assert files == {"Dockerfile", "ingot-run", "model.ingot"}
    failed = run_program("bundle", file, "-o", "other", "--device", "cpu", status=1)
    assert "has no cpu engine" in failed.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_cudnn_bundle_loads_no_nvidia_library_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_TACTIC", "cudnn")
    module, x = nn.Sequential(nn.Conv2d(256, 256, 3)).cuda().eval(), torch.randn(32, 256, 28, 28)
    print(
        run_program("bundle", save(module, x.cuda(), "m.ingot", cache=False), "-o", "bundle").stdout
    )
    assert {"libcudnn", "libcublasLt"} < libraries(tmp_path / "bundle")
    np.save("x.npy", x.numpy())
    command = ["bundle/ingot/bin/ingot-run", "run", "m.ingot", "--input", "x.npy", "-o", "y.npy"]
    finished = subprocess.run(command, capture_output=True, text=True, env={"LD_DEBUG": "libs"})
    assert finished.returncode == 0, finished.stderr[-2000:]
    loaded = re.findall(r"calling init: (\S*lib(?:cudnn|cublas|nvrtc)\S*)", finished.stderr)
    assert [path for path in loaded if not path.startswith(f"{tmp_path}/bundle/")] == []
    assert error(np.load("y.npy"), module(x.cuda())) < 1e-4


def test_what_cannot_be_bundled_leaves_nothing_behind(tmp_path):
    save(MODULE, X, "m.ingot")
    with pytest.warns(ingot.IngotWarning):
        hybrid = ingot.compile(Fn(torch.sin), (X,), torch_executed_ops=["aten.sin.default"])
    hybrid.save("hybrid.ingot")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes").write_text("mine")
    before = set(tmp_path.rglob("*"))
    for words, message in [
        (["hybrid.ingot", "-o", "new"], "leaves aten.sin.default to PyTorch"),
        (["m.ingot", "-o", "taken"], "is not an empty folder"),
        (["m.ingot", "-o", "m.ingot"], "is not an empty folder"),
        (["m.ingot", "-o", "taken/notes/new"], "Not a directory"),
        (["m.ingot", "-o", "new", "--device", "cuda"], "has no cuda engine"),
        (["m.ingot", "-o", "new", "--program", "taken"], "there is no program"),
        (["taken/notes", "-o", "new"], "not an .ingot file"),
    ]:
        assert message in run_program("bundle", *words, status=1).stderr
    assert set(tmp_path.rglob("*")) == before


def test_ingot_run_has_no_compiler():
    lean = PROGRAM.with_name("ingot-run")
    commands = re.findall(r"^  ([a-z-]+) ", run(lean, "--help"), re.M)
    assert {"run", "generate", "transcribe"} <= set(commands)
    assert "compile" not in commands
    assert b"aten.convolution.default" not in lean.read_bytes()


@pytest.mark.skipif(not ingot.build_info()["cuda"], reason="needs the NVIDIA back end")
def test_the_chosen_device_becomes_the_default(tmp_path):
    file = save(MODULE, X, "m.ingot", targets=["sm_80", "cpu"], optimization_level=0)
    run_program("bundle", file, "-o", "bundle", "--device", "cpu")
    model = ingot.load("bundle/ingot/model.ingot", rebuild="never")
    assert model.device == "cpu" and error(model(X), MODULE(X)) < 1e-5
