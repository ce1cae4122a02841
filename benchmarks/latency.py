"""The tail of latency under mixed shapes, with and without warming up.

A BERT encoder takes requests of random batch size and length. Each time is also divided by the
median for its own shape, which leaves out that larger requests take longer.
"""

import argparse
import itertools
import random
import time
from collections import defaultdict

import ingot
import numpy as np
import torch
import transformers

Shape = tuple[int, int]
SHAPES = list(itertools.product((1, 2, 4), range(8, 65, 8)))


class Encoder(torch.nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        config = transformers.BertConfig(
            vocab_size=1000,
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=width // 64,
            intermediate_size=4 * width,
        )
        self.bert = transformers.BertModel(config)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(ids).pooler_output


def measure(session: ingot.Session, inputs: dict[Shape, torch.Tensor], calls: int) -> str:
    times: dict[Shape, list[float]] = defaultdict(list)
    for shape in random.Random(0).choices(SHAPES, k=calls):
        start = time.perf_counter()
        if session(inputs[shape]).is_cuda:
            torch.cuda.synchronize()
        times[shape].append(1e3 * (time.perf_counter() - start))
    p50, p99 = np.percentile(np.concatenate([*times.values()]), [50, 99])
    slowdowns = np.concatenate([np.array(each) / np.median(each) for each in times.values()])
    counts = session.stats
    return (
        f"p50 {p50:.3f} ms, p99 {p99:.3f} ms; against a shape's own median, "
        f"p99 {np.percentile(slowdowns, 99):.2f} and worst {slowdowns.max():.2f}; "
        f"{counts['allocations']} allocations, {counts['graph_misses']} graph misses"
    )


def prepare(
    device: str, threads: int, layers: int, width: int
) -> tuple[ingot.Model, dict[Shape, torch.Tensor]]:
    module = Encoder(layers, width).eval().requires_grad_(False).to(device)
    ids = ingot.Input(min_shape=(1, 8), opt_shape=(2, 32), max_shape=(4, 64), dtype=torch.int64)
    precision = "fp32" if device == "cpu" else "fp16"
    model = ingot.compile(
        module, (ids,), precision=precision, threads=threads, optimization_level=1
    )
    inputs = {shape: torch.randint(1000, shape, device=device) for shape in SHAPES}
    if not (
        result := model.add_tests(module, [inputs[SHAPES[0]], inputs[SHAPES[-1]]]).self_check()
    ):
        raise SystemExit(result.failure)
    return model, inputs


def report(model: ingot.Model, inputs: dict[Shape, torch.Tensor], calls: int) -> None:
    print("cold:", measure(model.session(), inputs, calls), flush=True)
    session = model.session()
    session.warmup([*inputs.values()])
    print("warm:", measure(session, inputs, calls), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for name, default in {"threads": 1, "layers": 2, "width": 128, "calls": 2000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    report(*prepare(given.device, given.threads, given.layers, given.width), given.calls)
