"""The processor's limits, which no contender's direct sums can pass."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path


def describe(threads: int) -> str:
    """Measures them with a small program, for which it needs a C++ compiler."""
    source = Path(__file__).with_suffix(".cpp")
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "ceilings"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        output = subprocess.check_output([program, str(threads)], text=True)
    flops, reading = (float(figure) / 1e9 for figure in output.split())
    return f"Ceilings: {flops:,.0f} GFLOP/s in FP32, and {reading:.0f} GB/s reading memory."
