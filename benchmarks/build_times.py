"""Times cold FP16 builds at batch 1 on a GPU, capture and the first call included.

    python benchmarks/build_times.py [MODEL...]

Each build has a new process and empty caches. torch.compile's run side by side, as each mostly uses
one core. Ingot's then take turns, as each uses every core.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Event
from pathlib import Path

import ingot
import torch
import zoo
from case import Call, Case, Subject
from gpu_timing import medians
from peers import PEERS

CONTEXT = multiprocessing.get_context("fork")


def _with_ingot(subject: Subject, cache: Path) -> Call:
    model = ingot.compile(subject.model, subject.inputs, cache=cache)
    return lambda: model(*subject.inputs)


BUILDERS: dict[str, Callable[[Subject, Path], Call]] = {
    "torch.compile": PEERS["torch.compile"].load,
    "Ingot": _with_ingot,
}


def _build(model: str, contender: str, ready: Barrier, start: Event) -> None:
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache
        subject = Subject(Case(model, 1, "cuda", "fp16", 1))
        ready.wait()
        start.wait()
        started = time.perf_counter()
        call = BUILDERS[contender](subject, Path(cache))
        call()
        torch.cuda.synchronize()
        text = f"{model}, {contender}: {time.perf_counter() - started:.1f} s"
        if contender == "Ingot":  # it has the GPU to itself
            text += f", and then {medians(call)[0] * 1e3:.4f} ms a call"
        print(text, flush=True)


def run(rounds: list[list[tuple[str, str]]], when_ready: Callable[[], object]) -> bool:
    """A round is the models and contenders that build side by side."""
    ready = CONTEXT.Barrier(1 + sum(map(len, rounds)), timeout=600)
    starts = [CONTEXT.Event() for _ in rounds]
    groups = [
        [CONTEXT.Process(target=_build, args=(*build, ready, start)) for build in builds]
        for builds, start in zip(rounds, starts, strict=True)
    ]
    workers = [worker for group in groups for worker in group]
    for worker in workers:
        worker.start()
    ready.wait()
    when_ready()
    for group, start in zip(groups, starts, strict=True):
        start.set()
        for worker in group:
            worker.join()
    return all(worker.exitcode == 0 for worker in workers)


def main() -> int:
    models = sys.argv[1:] or [name for name in zoo.MODELS if name != "resnet18"]
    if unknown := set(models) - set(zoo.MODELS):
        sys.exit(f"the models are {', '.join(zoo.MODELS)}, not {', '.join(unknown)}")
    rounds = [[(model, "torch.compile") for model in models]]
    rounds += [[(model, "Ingot")] for model in models]
    return 0 if run(rounds, lambda: print("building", flush=True)) else 1


if __name__ == "__main__":
    sys.exit(main())
