"""A model behind a service: threads, swaps, memory over time, and a session's limits."""

import gc
import multiprocessing
import os
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn, dynamic, error
from torch import nn

MOST_TOKENS = 300  # more shapes than a session keeps prepared calls for


def net(seed):
    torch.manual_seed(seed)
    layers = [nn.Embedding(50, 32), nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64)]
    return nn.Sequential(*layers, nn.Linear(64, 8), nn.Softmax(0)).requires_grad_(False)


def tokens(count):
    return np.arange(count) * 7 % 50


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    lengths = dynamic((1,), (16,), (MOST_TOKENS,), dtype=torch.int64)
    paths = [tmp_path_factory.mktemp("models") / "model.ingot" for _ in range(2)]
    model = ingot.compile(net(0), (lengths,), threads=2)
    model.save(paths[0])
    model.refit(net(1)).save(paths[1])
    return paths


def footprint():
    """Resident bytes, and counts of mappings, open files and threads."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    maps = Path("/proc/self/maps").read_text().count(".ingot")
    return resident, (maps, len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))


def test_threads_give_one_threads_bits(files):
    model = ingot.load(files[0])
    expected = {count: model(tokens(count)) for count in (1, 17, 64, MOST_TOKENS)}
    assert error(expected[17], net(0)(torch.from_numpy(tokens(17)))) < 1e-5

    def work(thread):
        call = model.session() if thread % 2 else model
        counts = random.Random(thread).choices(list(expected), k=100)
        return all(np.array_equal(call(tokens(count)), expected[count]) for count in counts)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_python_runs_during_a_call():
    """With switching on a timer put off, another thread runs only when a call releases the GIL."""
    model = ingot.compile(Fn(lambda x: x @ x), (torch.ones(256, 256),), threads=1)
    x, events = np.ones((256, 256), np.float32), []
    model(x)

    def work():
        while "seen" not in events and len(events) < 5000:
            events.append(model(x).shape)
        events.append("ended")

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (worker := threading.Thread(target=work)).start()
        events.append("seen")
        worker.join()
    finally:
        sys.setswitchinterval(usual)
    assert events.index("seen") < events.index("ended")


def test_changing_shapes_do_not_grow_memory(files, full):
    session, choices = ingot.load(files[0], threads=1).session(), random.Random(0)
    inputs = [tokens(count + 1) for count in range(MOST_TOKENS)]

    def call(count):
        for _ in range(count):
            session(choices.choice(inputs))
        return footprint()[0], session.stats

    session(inputs[-1])
    settled, stats = call(2000)
    resident, later_stats = call(100_000 if full else 4000)
    print(f"grew by {resident - settled} bytes")
    assert later_stats == stats
    assert resident - settled < 1 << 20


def test_loading_and_unloading_do_not_grow_memory(files, full):
    def cycle(count):
        for _ in range(count):
            ingot.load(files[0])(tokens(MOST_TOKENS))
        return footprint()

    settled, counts = cycle(50)
    resident, later_counts = cycle(1000 if full else 200)
    print(f"grew by {resident - settled} bytes")
    # Threads that earlier tests left behind may end meanwhile.
    assert all(later <= first for later, first in zip(later_counts, counts, strict=True))
    assert resident - settled < 1 << 20


def test_a_swap_fails_no_call(files, device):
    x, model = tokens(33), ingot.load(files[0], device=device)
    answers = [ingot.load(path, device=device)(x).tobytes() for path in files]
    is_done, seen = threading.Event(), []

    def work():
        while not is_done.is_set():
            seen.append(answers.index(model(x).tobytes()))

    earlier = model.session()
    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work) for _ in range(4)]
        try:
            for turn in range(1, 20):
                model.swap(files[turn % 2] if turn % 3 else files[turn % 2].read_bytes())
                assert model(x).tobytes() == answers[turn % 2]
                count = len(seen)
                while len(seen) < count + 8 and not any(worker.done() for worker in workers):
                    time.sleep(0.001)
        finally:
            is_done.set()
    assert [worker.result() for worker in workers] == [None] * 4
    assert set(seen) == {0, 1}
    assert earlier(x).tobytes() == answers[0]


def test_a_swap_that_fails_changes_nothing(files):
    model = ingot.load(files[0])
    expected = model(tokens(5))
    with pytest.raises(ingot.BadFileError):
        model.swap(files[1].read_bytes()[:-9])
    with pytest.raises(ingot.InvalidArgumentError, match=r"int64 of rank 1.*float32 of rank 2"):
        model.swap(ingot.compile(torch.exp, (torch.ones(2, 2),)))
    assert np.array_equal(model(tokens(5)), expected)


def test_a_swap_keeps_what_callers_rely_on():
    def compiled(function, most=8, width=3):
        return ingot.compile(function, (dynamic((1, width), (2, width), (most, width)),) * 2)

    model = compiled(lambda query, text: query - text)
    for other in (
        compiled(lambda text, query: query - text),
        compiled(lambda query, text: query > text),
        compiled(lambda query, text: {"score": query - text}),
        compiled(lambda query, text: query - text, width=5),
    ):
        with pytest.raises(ingot.InvalidArgumentError):
            model.swap(other)
    with pytest.warns(ingot.IngotWarning, match=r"took \(1, 3\) to \(8, 3\)"):
        model.swap(compiled(lambda query, text: query - text, most=4))


def test_state_starts_afresh_after_a_swap():
    module = nn.Module()
    module.register_buffer("total", torch.zeros(1))
    module.forward = lambda x: module.total.add_(x) * 1
    model, candidate = (ingot.compile(module, (torch.ones(1),)) for _ in range(2))
    candidate(torch.tensor([100.0]))
    assert model.swap(candidate)(torch.ones(1)) == 1


def test_a_refused_call_gives_back_what_it_took():
    module = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)).requires_grad_(False)
    model = ingot.compile(module, (dynamic((1, 64), (8, 64), (4000, 64)),))
    session, x = model.session(memory_limit=1 << 20), torch.randn(64, 4000).T
    for _ in range(2):
        with pytest.raises(ingot.OutOfMemoryError):
            session(x)
        assert error(session(x[:1000]), module(x[:1000])) < 1e-5


def test_a_warm_session_allocates_nothing(files):
    model = ingot.load(files[0])
    cold, warm = model.session(), model.session()
    warm.warmup([(1,), tokens(40), (MOST_TOKENS,)])
    reserved = warm.stats["session_bytes"]
    for count in 1, 40, 41, MOST_TOKENS:
        assert np.array_equal(warm(tokens(count)), cold(tokens(count)))
    assert cold.stats["allocations"] > 0
    assert (warm.stats["allocations"], warm.stats["session_bytes"]) == (0, reserved)
    warm(tokens(20)[::2])
    assert warm.stats["hidden_copies"] == 1
    with pytest.raises(ingot.BadInputError, match=str(MOST_TOKENS)):
        model.warmup((MOST_TOKENS + 1,), sessions=2)


def test_warming_up_leaves_state_and_inputs_alone(device):
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            return self.total.add_(x.add_(1)) * 1

    model, x = (
        ingot.compile(Sum().to(device), (torch.ones(3, device=device),)),
        torch.ones(3, device=device),
    )
    model(x.clone())
    model.warmup([x, None])
    assert x.tolist() == [1] * 3
    assert model(x).tolist() == [4] * 3


def test_memory_is_predicted_and_limited(device):
    def ranks(x):
        return (x[:, None] * x[None]).cumsum(0).amax(1)

    model = ingot.compile(ranks, (dynamic((2,), (64,), (4096,)),), device=device)
    x = torch.rand(1024, device=device)
    predicted, session = model.predict_memory(x.shape)["arena_bytes"], model.session()
    session(x)
    assert 4 << 20 <= predicted <= session.stats["session_bytes"] <= predicted + (1 << 20)

    limit = 2 << 20
    for limited in (
        model.session(memory_limit=limit),
        ingot.load(model.to_bytes(), memory_limit=limit),
    ):
        with pytest.raises(ingot.OutOfMemoryError, match="memory limit"):
            limited(x)
        assert error(limited(x[:64]), ranks(x[:64])) < 1e-5


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_other_processes_take_a_pickled_model(files, start):
    model, inputs = ingot.load(files[0]), [tokens(count) for count in (3, MOST_TOKENS)]
    expected = [*map(model, inputs)]
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        assert all(map(np.array_equal, pool.map(model, inputs, timeout=300), expected))
