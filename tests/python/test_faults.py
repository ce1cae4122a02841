"""Each fault gives a clear error, leaves any old file whole, and leaves the process usable."""

import fcntl
import os
import resource
import shlex
import signal
import subprocess
import time

import ingot
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import save
from helpers import PROGRAM, Fn, assert_close, dynamic, run_program
from ingot import _arrays
from test_pt2_files import editing, rezip
from torch import nn

ROOM = 1 << 16  # less than the model needs


class Files:
    def __init__(self, folder):
        self.module = nn.Sequential(*(nn.Linear(64, 64) for _ in range(12))).requires_grad_(False)
        self.x = torch.randn(2, 64)
        self.pt2, self.npy = save(self.module, (self.x,), folder), folder / "x.npy"
        np.save(self.npy, self.x.numpy())
        self.model = ingot.compile(self.pt2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def old(tmp_path):
    """A file that the test tries to replace, and that must come through."""
    (path := tmp_path / "model.ingot").write_text("precious")
    yield path
    assert path.read_text() == "precious"


def limiting(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_a_write_that_fails(files, old):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, usual[1]))
    try:
        with pytest.raises(ingot.FileError, match=r"model\.ingot.*too large"):
            files.model.save(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(old.parent.iterdir()) == [old]
    files.model.save(old.with_name("new.ingot"))
    assert_close(ingot.load(old.with_name("new.ingot"))(files.x), files.module(files.x))


def test_a_full_disk(files, tmp_path):
    in_own_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={ROOM} small {shlex.quote(str(tmp_path))}"
    if subprocess.run([*in_own_mounts, mount], capture_output=True).returncode != 0:
        pytest.skip("needs to mount a small disk of its own")
    compile = shlex.join(map(str, [PROGRAM, "compile", files.pt2, "-o", "m.ingot"]))
    enter = f"{mount}; cd {shlex.quote(str(tmp_path))}"
    script = f"{enter}; echo precious >m.ingot; {compile}; echo $?; cat *"
    finished = subprocess.run([*in_own_mounts, script], capture_output=True, text=True)
    assert finished.stdout.split() == ["1", "precious"]
    assert "No space left on device" in finished.stderr


def test_a_kill_during_a_save(files, old):
    """SIGXFSZ ends a process in the middle of a write, as a kill at the worst moment would."""
    limit = limiting(resource.RLIMIT_FSIZE, ROOM)
    run_program("compile", files.pt2, "-o", old, status=-signal.SIGXFSZ, preexec_fn=limit)


def test_a_kill_during_a_cache_write(files, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    foreign = tmp_path / "gpu.ingot"
    ingot.compile(files.pt2, targets=["sm_80"], optimization_level=0, cache=False).save(foreign)
    words = ("run", foreign, "--device", "cpu", "-i", files.npy, "-o", tmp_path / "y.npy")
    run_program(*words, status=-signal.SIGXFSZ, preexec_fn=limiting(resource.RLIMIT_FSIZE, ROOM))
    assert [path.suffix for path in (tmp_path / "ingot/engines").iterdir()] == [".tmp"]

    def run_builds():
        notes = run_program(*words).stderr
        assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), files.module(files.x))
        return "building one now" in notes

    assert [run_builds(), run_builds()] == [True, False]
    (entry,) = (tmp_path / "ingot/engines").glob("*.entry")
    entry.write_bytes(entry.read_bytes()[:ROOM])  # as after a power cut
    assert [run_builds(), run_builds()] == [True, False]


def test_ctrl_c_and_a_timeout_in_the_program(files, old):
    assert (
        "timeout" in run_program("compile", files.pt2, "-o", old, "--timeout=1e-6", status=1).stderr
    )
    # The build cannot end while what it prints fills the pipe.
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    words = [PROGRAM, "compile", files.pt2, "-o", old, "--dump-ir-after=all"]
    with (
        subprocess.Popen(words, stdout=writer, stderr=writer) as build,
        open(reader, "rb", 0) as pipe,
    ):
        os.close(writer)
        pipe.read(1)
        build.send_signal(signal.SIGINT)
        assert b"cancelled" in pipe.readall()
    assert build.returncode == 130
    assert list(old.parent.iterdir()) == [old]


def test_running_out_of_memory_in_a_call():
    def ranks(x):
        return (x[:, None] * x[None]).cumsum(0).amax(1)

    model = ingot.compile(ranks, (dynamic((2,), (64,), (1 << 24,)),))
    with pytest.raises(ingot.OutOfMemoryError):
        model(torch.empty(1 << 24))  # its square takes more than an address space
    assert_close(model(x := torch.rand(64)), ranks(x))


def test_running_out_of_memory_in_a_build(old, tmp_path):
    module = nn.Sequential(nn.Conv2d(1024, 1024, 2), nn.BatchNorm2d(1024)).eval()
    pt2, statuses = save(module, (torch.ones(1, 1024, 2, 2),), tmp_path), []
    for megabytes in range(32, 1024, 8):
        limit = limiting(resource.RLIMIT_AS, megabytes << 20)
        finished = run_program("compile", pt2, "-o", old, status=None, preexec_fn=limit)
        statuses.append(finished.returncode)
        if finished.returncode == 0 or old.stat().st_size > ROOM:
            break
        assert finished.returncode == 1 and "memory" in finished.stderr, finished.stderr
    assert len(statuses) > 1
    assert ingot.load(old).methods == ["forward"]
    old.write_text("precious")


INDEXING = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i],
    "gather": lambda x, i: x.gather(0, i[:, None].expand(-1, 4)),
    "scatter_add": lambda x, i: x.scatter_add(0, i[:, None].expand(-1, 4), x[:2]),
    "index_put": lambda x, i: x.index_put((i,), x[:2] * 2),
    "cross_entropy": lambda x, i: F.cross_entropy(x.T[:2], i),
}


@pytest.mark.parametrize("name", INDEXING)
def test_a_bad_index(name, device):
    x, good = torch.randn(5, 4, device=device), torch.tensor([1, 4], device=device)
    model = ingot.compile(INDEXING[name], (x, good), require_full_compilation=True)
    for bad in 5, -6, 2**32 + 1, 2**63 - 1, -(2**63):
        with pytest.raises(ingot.IndexOutOfRangeError):
            model(x, torch.tensor([1, bad], device=device))
        assert_close(model(x, good), INDEXING[name](x, good))


def test_two_outputs_in_one_buffer_are_refused():
    x, memory = np.ones(8, np.float32), np.zeros(16, np.float32)
    model = ingot.compile(Fn(lambda x: (x + 1, x * 3)), (torch.ones(8),))
    session, method = model.session()._native, model._loaded.methods["forward"]
    with _arrays.Borrowed(session, method, [x]) as inputs:
        outputs = session.output_layouts(method, inputs)
        outputs[0].data, outputs[1].data = memory.ctypes.data, memory[7:].ctypes.data
        with pytest.raises(ingot.BadInputError, match="overlaps"):
            session.runner(method, inputs, outputs)(None)
        outputs[1].data = memory[8:].ctypes.data
        session.runner(method, inputs, outputs)(None)
    assert memory.tolist() == [2] * 8 + [3] * 8


def _first_size(sizes):
    def edit(program):
        tensor = program["graph_module"]["graph"]["tensor_values"]["input"]
        tensor["sizes"][:1], tensor["strides"][:1] = sizes, [{"as_int": 64}] * len(sizes)

    return editing("models/model.json", edit)


DEEP = "Add(Integer(1), " * 100_000 + "Integer(1)" + ")" * 100_000
BEYOND_LIMITS = {
    "axes.* 12": _first_size([{"as_int": 1}] * 12),
    "more than 200 deep": lambda name, data: (
        b"[" * 10**6 + b"]" * 10**6 if name.endswith("model.json") else data
    ),
    "4611686018427387904": _first_size([{"as_int": 2**62}]),
    "where an integer belongs": _first_size([{"as_int": 1e300}]),
    "cannot check": _first_size([{"as_expr": {"expr_str": DEEP, "hint": {"as_int": 2}}}]),
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
def test_a_file_beyond_a_limit_is_refused_quickly(limit, files, tmp_path):
    path = rezip(files.pt2, tmp_path / "odd.pt2", BEYOND_LIMITS[limit])
    start = time.process_time()
    with pytest.raises(ingot.Error, match=limit) as refusal:
        ingot.compile(path, require_full_compilation=True)
    assert time.process_time() - start < 5
    assert not isinstance(refusal.value, ingot.InternalError)
    assert len(str(refusal.value)) < 2000
