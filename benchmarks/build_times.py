"""Times cold FP16 builds at batch 1 on a GPU, capture and the first call included.

    python benchmarks/build_times.py [MODEL...]

Ingot's builds take turns, as each uses every core. torch.compile's then run side by side.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

import ingot
import torch
import zoo
from case import Case, Subject
from peers import PEERS


def _report(name: str, build_and_call: Callable[[], object]) -> None:
    started = time.perf_counter()
    build_and_call()
    torch.cuda.synchronize()
    print(f"{name}: {time.perf_counter() - started:.1f} s", flush=True)


def _build(model: str, together: Barrier, alone: Lock) -> None:
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache
        subject = Subject(Case(model, 1, "cuda", "fp16", 1))
        module, inputs = subject.model, subject.inputs
        together.wait()
        with alone:
            _report(f"{model}, Ingot", lambda: ingot.compile(module, inputs, cache=cache)(*inputs))
        together.wait()
        peer = PEERS["torch.compile"]
        _report(f"{model}, torch.compile", lambda: peer.load(subject, Path(cache))())


def main() -> None:
    models = sys.argv[1:] or [name for name in zoo.MODELS if name != "resnet18"]
    context = multiprocessing.get_context("fork")
    turns = (context.Barrier(len(models), timeout=600), context.Lock())
    workers = [context.Process(target=_build, args=(model, *turns)) for model in models]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
