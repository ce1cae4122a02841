"""Times cold FP16 builds at batch 1 on a GPU, capture and the first call included.

    python benchmarks/build_times.py [MODEL...]

Each build has a new process, empty caches and the machine to itself. Ingot's is then repeated with
the caches that it left.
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
from peers import PEERS

CONTEXT = multiprocessing.get_context("fork")


def _with_ingot(subject: Subject, cache: Path) -> Call:
    model = ingot.compile(subject.model, subject.inputs, cache=cache)
    return lambda: model(*subject.inputs)


BUILDERS: dict[str, Callable[[Subject, Path], Call]] = {
    "torch.compile": PEERS["torch.compile"].load,
    "Ingot": _with_ingot,
}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def _build(model: str, contender: str, ready: Barrier, start: Event) -> None:
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache
        subject = Subject(Case(model, 1, "cuda", "fp16", 1))

        def build_and_call() -> None:
            BUILDERS[contender](subject, Path(cache))()

        ready.wait()
        start.wait()
        text = f"{model}, {contender}: {_seconds(build_and_call):.1f} s"
        if contender == "Ingot":
            capture = _seconds(lambda: torch.export.export(subject.model, subject.inputs))
            text += f"; cached {_seconds(build_and_call):.1f} s, of which export {capture:.1f} s"
        print(text, flush=True)


def main() -> int:
    models = sys.argv[1:] or [name for name in zoo.MODELS if name != "resnet18"]
    if unknown := set(models) - set(zoo.MODELS):
        sys.exit(f"the models are {', '.join(zoo.MODELS)}, not {', '.join(unknown)}")
    starts = {(model, contender): CONTEXT.Event() for model in models for contender in BUILDERS}
    ready = CONTEXT.Barrier(1 + len(starts), timeout=600)
    workers = [
        CONTEXT.Process(target=_build, args=(*build, ready, start))
        for build, start in starts.items()
    ]
    for worker in workers:
        worker.start()
    ready.wait()
    for worker, start in zip(workers, starts.values(), strict=True):
        start.set()
        worker.join()
    return 0 if all(worker.exitcode == 0 for worker in workers) else 1


if __name__ == "__main__":
    sys.exit(main())
