"""A GPU that is shared, and a process that stays up: streams, contexts, memory and faults."""

import ctypes
import gc
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ingot
import numpy as np
import pytest
import torch
from helpers import dynamic, error
from test_under_load import footprint
from torch import nn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
MOST_TOKENS = 600  # more lengths than a session keeps graphs for


def build(seed, **options):
    torch.manual_seed(seed)
    layers = [nn.Embedding(100, 128), nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)]
    layers += [nn.ReLU(), nn.Linear(128, 64), nn.Softmax(1)]
    module = nn.Sequential(*layers).cuda().half().requires_grad_(False)
    lengths = dynamic((1,), (64,), (MOST_TOKENS,), dtype=torch.int64)
    model = ingot.compile(module, (lengths,), optimization_level=1, **options)
    assert error(model(tokens(77)), module(tokens(77))) < 5e-3
    return model


def tokens(count):
    return torch.arange(count, device="cuda") * 37 % 100


@pytest.fixture(scope="module")
def model():
    return build(0)


def used_megabytes():
    """By this process alone, as others may share the GPU."""
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
    used = dict(rows).get(str(os.getpid()), "")
    if not used.isdigit():
        pytest.skip("the driver does not report this process's memory")
    return int(used)


def assert_no_growth(work, settling, count):
    def after(times):
        work(times)
        return used_megabytes(), footprint()[0]

    gpu, host = after(settling)
    later_gpu, later_host = after(count)
    print(f"over {count}, the GPU's memory grew by {later_gpu - gpu} MB", end=" ")
    print(f"and the host's by {later_host - host} bytes")
    assert later_gpu <= gpu + 2  # the driver takes memory 2 MB at a time
    assert later_host <= host + (2 << 20)


def test_threads_and_models_share_a_gpu(model):
    models = [model, build(1)]
    inputs = [tokens(count) for count in (1, 17, 64, 333, MOST_TOKENS)]
    expected = [[each(x) for x in inputs] for each in models]
    torch.cuda.synchronize()

    def work(thread):
        session, choices = models[thread % 2].session(), random.Random(thread)
        with torch.cuda.stream(torch.cuda.Stream()):
            order = choices.choices(range(len(inputs)), k=300)
            results = [session(inputs[i]) for i in order]
            return all(map(torch.equal, results, (expected[thread % 2][i] for i in order)))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_processes_share_a_gpu(model, tmp_path):
    x = tokens(333)
    expected = model(x)
    model.save(tmp_path / "model.ingot")
    np.savez(tmp_path / "call.npz", x=x.cpu().numpy(), y=expected.cpu().numpy())
    program = (
        "import ingot, numpy as np; model = ingot.load('model.ingot', rebuild='never');"
        "x, y = np.load('call.npz').values();"
        "assert all(np.array_equal(model(x), y) for _ in range(200))"
    )
    others = [subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) for _ in range(2)]
    while any(other.poll() is None for other in others):
        assert torch.equal(model(x), expected)
    assert [other.returncode for other in others] == [0, 0]


@pytest.mark.parametrize("has_context", [False, True])
def test_the_callers_context_is_left_alone(model, has_context):
    driver = ctypes.CDLL("libcuda.so.1")
    data, x = model.to_bytes(), tokens(20).cpu().numpy()
    expected = model(x)

    def current():
        context = ctypes.c_void_p()
        assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    def work():
        own = ctypes.c_void_p()
        if has_context:
            assert driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
        loaded = ingot.load(data)
        assert current() == own.value
        for _ in range(3):
            assert np.array_equal(loaded(x), expected)
            assert current() == own.value
        with pytest.raises(ingot.IndexOutOfRangeError):
            loaded(x + 100)
        del loaded
        gc.collect()
        assert current() == own.value
        if has_context:
            assert driver.cuCtxDestroy_v2(own) == 0

    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(work).result()


def test_a_gpu_that_is_not_there_is_named(model):
    missing = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(ingot.Error, match=missing):
        ingot.load(model.to_bytes(), device=missing)


def test_changing_shapes_do_not_grow_memory(model, full):
    session, x, choices = model.session(), tokens(MOST_TOKENS), random.Random(0)

    def call(count):
        for _ in range(count):
            session(x[: choices.randint(1, MOST_TOKENS)])

    session(x)
    session_bytes = session.stats["session_bytes"]
    assert_no_growth(call, 3000, 100_000 if full else 3000)
    assert session.stats["session_bytes"] == session_bytes


def test_loading_and_unloading_do_not_grow_memory(model, full):
    data, x = model.to_bytes(), tokens(50)

    def cycle(count):
        for _ in range(count):
            loaded = ingot.load(data)
            for _ in range(3):
                loaded(x)

    assert_no_growth(cycle, 10, 1000 if full else 60)


def test_warm_up_captures_graphs(model):
    inputs = [tokens(count) for count in (5, 200, 64)]
    session = model.session()
    session.warmup([(x,) for x in inputs])
    for x in inputs:
        session(x)
    assert session.stats["graph_misses"] == session.stats["allocations"] == 0
    for misses in 1, 2, 2:  # kernel by kernel, recorded, replayed
        session(tokens(6))
        assert session.stats["graph_misses"] == misses


def test_synchronizations_are_counted(model):
    checked = model.session()
    unchecked = ingot.compile(torch.exp, (torch.ones(8, device="cuda"),)).session()
    for _ in range(5):
        checked(tokens(9))
        unchecked(torch.ones(8, device="cuda"))
    assert checked.stats["synchronizations"] == 5  # each waits for its embedding
    assert unchecked.stats["synchronizations"] == 0


def test_a_librarys_workspace_counts(monkeypatch):
    module = nn.Linear(64, 64, bias=False).cuda().requires_grad_(False)
    x = torch.randn(8, 64, device="cuda")
    monkeypatch.setenv("INGOT_CUDA_TACTIC", "cublaslt")
    session = ingot.compile(module, (x,), optimization_level=1).session()
    session(x)
    assert session.stats["session_bytes"] >= 1 << 20


def test_running_out_of_memory_fails_that_call_alone():
    def ranks(x):
        return (x[:, None] * x[None]).cumsum(0).amax(1)

    model = ingot.compile(ranks, (dynamic((2,), (64,), (1 << 20,)),), device="cuda")
    x = torch.rand(1 << 20, device="cuda")  # its square takes terabytes
    expected = model(x[:64])
    for _ in range(2):
        with pytest.raises(ingot.OutOfMemoryError, match="GPU memory"):
            model(x)
        for _ in range(3):
            assert torch.equal(model(x[:64]), expected)
    assert error(expected, ranks(x[:64])) < 1e-5


def test_bad_indices_leave_other_sessions_alone(model):
    x = tokens(64)
    expected = model(x)

    def fail():
        session = model.session()
        for bad in [100, -1, 2**40] * 30:
            with pytest.raises(ingot.IndexOutOfRangeError):
                session(torch.full_like(x, bad))

    with ThreadPoolExecutor(1) as pool:
        failing, session = pool.submit(fail), model.session()
        while not failing.done():
            assert torch.equal(session(x), expected)
        failing.result()
    assert torch.equal(model(x), expected)
