"""Times Ingot beside its peers. docs/performance.md gives the method.

python benchmarks/run.py --device cuda --write
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path

import ceilings
import table
import torch
import zoo
from case import DTYPES, Case, Result
from measure import Bench, Turns, export_peers
from peers import PEERS

DEFAULT_MODELS = [name for name in zoo.MODELS if name != "resnet18"]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times Ingot beside its peers.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=DTYPES, help="default: fp32, or fp16 on a GPU")
    parser.add_argument("--models", nargs="+", choices=zoo.MODELS, default=DEFAULT_MODELS)
    parser.add_argument("--batch", nargs="+", type=int, help="default: 1, and 32 on a GPU")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all for the device")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=Case.rounds)
    parser.add_argument("--keep", type=Path, help="a folder for profiles and peers' files to reuse")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    return parser.parse_args()


def _measure(case: Case, peers: list[str], folder: Path, turns: Turns) -> Result:
    with torch.no_grad():
        return Bench(case, folder).run(peers, turns)


def _pool(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))


def _run_together(cases: list[Case], peers: list[str], folder: Path) -> list[Result]:
    """Builds all of the cases at once, each in its own process, and then times them in turn."""
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(multiprocessing.Manager())
        exported, ready = manager.Event(), manager.Barrier(len(cases))
        turns = Turns(manager.Lock(), exported.wait, ready.wait)
        exports = [
            stack.enter_context(_pool(1)).submit(export_peers, case, peers, folder)
            for case in cases
        ]
        if cases[0].device == "cpu":
            wait(exports)  # with few cores, building beside them would gain nothing

        def release_others_if_failed(future: Future[Result]) -> None:
            if future.exception() is not None:
                ready.abort()

        futures = [
            stack.enter_context(_pool(1)).submit(_measure, case, peers, folder, turns)
            for case in cases
        ]
        for future in futures:
            future.add_done_callback(release_others_if_failed)
        for export in exports:
            if export.exception() is not None:
                print(f"a peer's export failed: {export.exception()}", file=sys.stderr)
        exported.set()
        return [future.result() for future in futures]


def main() -> int:
    arguments = _arguments()
    on_gpu = arguments.device == "cuda"
    precision = arguments.precision or ("fp16" if on_gpu else "fp32")
    peers = arguments.peers
    if peers is None:
        peers = [
            name
            for name, peer in PEERS.items()
            if peer.device in ("any", arguments.device) and precision in peer.precisions
        ]
        for missing in [name for name in peers if not PEERS[name].is_installed]:
            print(f"{missing} is not installed, and is left out", file=sys.stderr)
            peers.remove(missing)
    threads = 1 if on_gpu else arguments.threads
    cases = [
        Case(model, batch, arguments.device, precision, threads, arguments.rounds)
        for batch in arguments.batch or ([1, 32] if on_gpu else [1])
        for model in arguments.models
    ]

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        groups = [cases] if on_gpu else [[case] for case in cases]
        results = [result for group in groups for result in _run_together(group, peers, folder)]

    limits = ceilings.of_gpu() if on_gpu else ceilings.of_cpu(arguments.threads)
    print(table.render(results, limits))
    failures = [
        f"{name} on {result.case.name}: {measurement.failure}"
        for result in results
        for name, measurement in result.contenders.items()
        if measurement.failure
    ]
    for failure in failures:
        print(failure, file=sys.stderr)
    if arguments.write and not failures:
        table.write(results, limits)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
