"""Times calls on a GPU side by side."""

from __future__ import annotations

import statistics
import time

import torch
from case import Call

ROUNDS = 7
CALLS = 40


def _block(call: Call) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / CALLS


def medians(*calls: Call) -> list[float]:
    """Each one's seconds a call, over interleaved rounds of back-to-back calls."""
    rounds = [[_block(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]
