"""Checks and times every contender on one case, all in one process."""

from __future__ import annotations

import functools
import itertools
import platform
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ingot
import torch
from case import Call, Case, Measurement, Result, Subject, error
from peers import PEERS

BLOCK_SECONDS = 0.06
# Long enough for one contender's idle threads to stop spinning before the next is timed.
CPU_PAUSE_SECONDS = 0.25
INT8_ERROR = 0.1


@dataclass
class Turns:
    """How cases that are prepared side by side keep out of each other's timings."""

    alone: AbstractContextManager[object]  # held by one case at a time
    wait_for_exports: Callable[[], object]
    wait_for_all: Callable[[], object]


def export_peers(case: Case, peers: list[str], folder: Path) -> None:
    """Writes each peer's file in turn, unless an earlier run left it in the folder."""
    subject = functools.cache(lambda: Subject(case))
    for peer in peers:
        path = case.file(folder, peer)
        # The CPU's peers all export the float32 original.
        form = case.precision if case.device == "cuda" else "fp32"
        marker = Path(f"{path}.{case.device}-{form}.done")
        if (export := PEERS[peer].export) is None or marker.exists():
            continue
        for stale in folder.glob(f"{path.name}.*.done"):
            stale.unlink()
        try:
            with torch.no_grad():
                export(subject(), path)
        except Exception as failure:  # it then fails to load, which the table shows
            print(f"{peer} could not export {case.name}: {failure!r}", file=sys.stderr)
        else:
            marker.touch()


class Bench:
    def __init__(self, case: Case, folder: Path) -> None:
        torch.set_num_threads(case.threads)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        self.case = case
        self.folder = folder
        self.subject = Subject(case)
        self.calls: dict[str, Call] = {}
        self.measurements: dict[str, Measurement] = {}

    def run(self, peers: list[str], turns: Turns) -> Result:
        with turns.alone:  # cuDNN times its algorithms now, for every peer that calls it
            reference = self.subject.reference()
            eager_error = error(self.subject.model(*self.subject.inputs), reference)
        self._enter("Ingot", self._build_ingot)
        for peer in sorted(peers, key=lambda name: PEERS[name].export is not None):
            if PEERS[peer].export is not None:
                turns.wait_for_exports()
            self._enter_peer(peer)

        turns.wait_for_all()
        with turns.alone:
            self._check(reference, eager_error)
            self._time()
            return self._result(eager_error)

    def _build_ingot(self) -> Call:
        inputs = self.subject.inputs
        options: dict[str, Any] = {"require_full_compilation": True, "threads": self.case.threads}
        if self.case.precision == "int8":
            options |= {"precision": "int8", "calibration": [inputs]}
        model = self.compiled = ingot.compile(self.subject.model, inputs, **options)
        return lambda: model(*inputs)

    def _enter(self, name: str, build: Callable[[], Call]) -> None:
        try:
            call = build()
            call()
        except Exception as failure:  # one contender's failure should not lose the others' figures
            self.measurements[name] = Measurement(failure=f"{type(failure).__name__}: {failure}")
            return
        self.measurements[name] = Measurement()
        self.calls[name] = call

    def _enter_peer(self, peer: str) -> None:
        path = self.case.file(self.folder, peer)
        self._enter(peer, lambda: PEERS[peer].load(self.subject, path))

    def _check(self, reference: torch.Tensor, eager_error: float) -> None:
        for name, call in self.calls.items():
            for _ in range(3):  # a peer records its graph on a later call than the first
                output = call()
            self.measurements[name].error = error(output, reference)
        bound = 1e-4 if self.case.precision == "fp32" else 2 * eager_error
        if self.case.precision == "int8":
            peer = self.measurements.get("ORT static INT8", Measurement())
            bound = max(INT8_ERROR, peer.error)
        ours = self.measurements["Ingot"]
        if not ours.error < bound:
            ours.failure = f"error {ours.error:.1e} is not under {bound:.1e}"
            del self.calls["Ingot"]

    def _block(self, call: Call, count: int) -> float:
        """Seconds a call: back to back on a GPU, and the median of single calls on a CPU."""
        if self.case.device == "cuda":
            torch.cuda.synchronize()
            started = time.perf_counter()
            for _ in range(count):
                call()
            torch.cuda.synchronize()
            return (time.perf_counter() - started) / count
        time.sleep(CPU_PAUSE_SECONDS)
        call()
        marks = [time.perf_counter()]
        for _ in range(count):
            call()
            marks.append(time.perf_counter())
        return statistics.median(b - a for a, b in itertools.pairwise(marks))

    def _time(self) -> None:
        counts = {
            name: max(1, round(BLOCK_SECONDS / self._block(call, 1)))
            for name, call in self.calls.items()
        }
        samples: dict[str, list[float]] = {name: [] for name in self.calls}
        for _ in range(self.case.rounds):
            for name, call in self.calls.items():
                samples[name].append(self._block(call, counts[name]))
        for name, seconds in samples.items():
            self.measurements[name].seconds = statistics.median(seconds)

    def _result(self, eager_error: float) -> Result:
        result = Result(self.case, _hardware(self.case), eager_error, self.measurements)
        if hasattr(self, "compiled"):
            session = self.compiled.session()
            profile = session.profile(*self.subject.inputs)
            (self.folder / f"{self.case.name}.profile").write_text(str(profile))
            result.flops = sum(step.flops for step in profile)
            result.weight_bytes = session.stats["weight_bytes"]
            result.session_bytes = session.stats["session_bytes"]
        return result


def _hardware(case: Case) -> str:
    if case.device == "cuda":
        return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    isa = torch.backends.cpu.get_cpu_capability()
    name = next(names, platform.machine())
    return f"{name} ({isa}), {case.threads} threads, PyTorch {torch.__version__}"
