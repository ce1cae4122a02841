"""Times BERT built once for many shapes beside a static build, and times the builds.

python benchmarks/dynamic_bert.py
"""

from __future__ import annotations

import copy
import functools
import tempfile
import time
from collections.abc import Callable

import ingot
import torch
import zoo
from case import error
from gpu_timing import medians
from torch import Tensor

SMALLEST, OPTIMUM, LARGEST = (1, 16), (8, 128), (32, 512)
OTHER_SHAPES = [SMALLEST, (1, 128), (3, 77), (32, 128), LARGEST]


def _tokens(shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    ids = torch.randint(1000, 30000, shape, device="cuda")
    mask = torch.ones_like(ids)
    mask[:, -shape[1] // 16 :] = 0
    return ids, mask


def _timed_build(name: str, build: Callable[[], ingot.Model]) -> ingot.Model:
    started = time.perf_counter()
    model = build()
    print(f"{name}: {time.perf_counter() - started:.1f} s")
    return model


def _compare(cache: str) -> None:
    original = zoo.build("bert_base")[0].cuda()
    module = copy.deepcopy(original).half()
    inputs = _tokens(OPTIMUM)
    started = time.perf_counter()
    program = torch.export.export(module, inputs)
    print(f"capture: {time.perf_counter() - started:.1f} s")

    build_static = functools.partial(ingot.compile, program, cache=cache)
    static = _timed_build("static build, cold, after capture", build_static)
    _timed_build("static build, cached, after capture", build_static)
    ids = ingot.Input(
        min_shape=SMALLEST,
        opt_shape=OPTIMUM,
        max_shape=LARGEST,
        dtype=torch.int64,
        shared_dims={0: "batch", 1: "length"},
    )
    dynamic = _timed_build(
        "dynamic build, with capture", lambda: ingot.compile(module, (ids, ids), cache=cache)
    )

    fixed, flexible = medians(lambda: static(*inputs), lambda: dynamic(*inputs))
    print(
        f"at {OPTIMUM}: static {fixed * 1e3:.3f} ms, dynamic {flexible * 1e3:.3f} ms,"
        f" ratio {flexible / fixed:.3f}"
    )
    for shape in [OPTIMUM, *OTHER_SHAPES]:
        tokens = _tokens(shape)
        reference = original(*tokens)
        (seconds,) = medians(functools.partial(dynamic, *tokens))
        print(
            f"dynamic at {shape}: {seconds * 1e3:.3f} ms,"
            f" error {error(dynamic(*tokens), reference):.1e}"
            f" (eager FP16: {error(module(*tokens), reference):.1e})"
        )


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, BERT-base in FP16")
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        _compare(cache)


if __name__ == "__main__":
    main()
