"""The time of a call from Python to a model of one operator.

python benchmarks/call_overhead.py
"""

from __future__ import annotations

import functools
import statistics
import timeit

import ingot
import torch

CALLS = 2000
ROUNDS = 15


def main() -> None:
    x = torch.randn(1, 8)
    model = ingot.compile(torch.nn.ReLU(), (x,))
    for kind, argument in (("a PyTorch tensor", x), ("a NumPy array", x.numpy())):
        torch.testing.assert_close(torch.as_tensor(model(argument)), x.relu())
        rounds = timeit.repeat(functools.partial(model, argument), number=CALLS, repeat=ROUNDS)
        print(f"With {kind}: {statistics.median(rounds) / CALLS * 1e6:.1f} µs a call")


if __name__ == "__main__":
    main()
