"""The hardware's limits, which no contender's direct sums can pass."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Ceilings:
    flops_per_second: float
    bytes_per_second: float
    precision: str

    def __str__(self) -> str:
        return (
            f"Ceilings: {self.flops_per_second / 1e9:,.0f} GFLOP/s in {self.precision},"
            f" and {self.bytes_per_second / 1e9:,.0f} GB/s of memory."
        )


def of_cpu(threads: int) -> Ceilings:
    """Measures them with a small program, for which it needs a C++ compiler."""
    source = Path(__file__).with_suffix(".cpp")
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "ceilings"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        output = subprocess.check_output([program, str(threads)], text=True)
    flops, reading = (float(figure) for figure in output.split())
    return Ceilings(flops, reading, "FP32")


def _best_gpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(10):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return min(times)


def of_gpu() -> Ceilings:
    """A large product of random numbers, and a large copy."""
    side = 8192
    matrix = torch.randn(side, side, device="cuda", dtype=torch.float16)
    source, target = torch.empty(2, 1 << 29, device="cuda", dtype=torch.uint8)
    product = _best_gpu_seconds(lambda: matrix @ matrix.T)
    copy = _best_gpu_seconds(lambda: target.copy_(source))
    return Ceilings(2 * side**3 / product, 2 * source.numel() / copy, "FP16")
