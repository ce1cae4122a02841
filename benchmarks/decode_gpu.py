"""Times a language model's decoding and prefill on a GPU, against the memory's bandwidth."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path
from typing import Any

import decoders
import gpu_timing
import ingot
import torch

STEPS = 128
ROUNDS = 5


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / gpu_timing.medians(lambda: target.copy_(source))[0]


def check(compiled: ingot.Model, name: str) -> None:
    model = decoders.random_llama(name, torch.bfloat16, "cuda")
    tokens = decoders.random_tokens(136)
    theirs = decoders.reference_logits(model, tokens)
    exact = decoders.reference_logits(model.float(), tokens)
    error = decoders.logit_error(compiled, tokens, exact)
    last = slice(-1 - decoders.CHECKED_STEPS, None)
    their_error = decoders.error(theirs[last], exact[last])
    print(f"error against FP32: {error:.3f}; transformers' in BF16: {their_error:.3f}")
    if not error < 2 * their_error:
        raise SystemExit("the logits are wrong")


def report(generator: ingot.Generator, prompts: list[int], ceiling: float) -> None:
    for prompt in prompts:
        rounds = [decoders.rates(generator, prompt, STEPS) for _ in range(1 + ROUNDS)][1:]
        prefill, decode = (statistics.median(side) for side in zip(*rounds, strict=True))
        print(
            f"prompt of {prompt:5}: prefill {prefill:7.0f} tokens/s, "
            f"decode {decode:5.0f} tokens/s ({decode / ceiling:.0%} of the ceiling)",
            flush=True,
        )


def weight_bytes(name: str) -> int:
    model: Any = decoders.random_llama(name, torch.bfloat16, "meta")
    return sum(parameter.nbytes for parameter in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=decoders.SIZES, default="llama-3.2-1b")
    parser.add_argument("--weights", choices=["int8", "int4"])
    parser.add_argument("--prompts", type=int, nargs="*", default=[128, 1024, 3840])
    parser.add_argument("--file", type=Path, help="keeps the compiled model between runs")
    args = parser.parse_args()

    if args.file and args.file.exists():
        compiled = ingot.load(args.file)
    else:
        model = decoders.random_llama(args.model, torch.bfloat16, "cuda")
        compiled = decoders.export(model, weights=args.weights)
        if args.file:
            compiled.save(args.file)
    print(f"{torch.cuda.get_device_name()}, {args.model}, {args.weights or 'bf16'}")
    check(compiled, args.model)

    bandwidth = copy_bandwidth()
    ceiling = bandwidth / weight_bytes(args.model)
    print(f"{bandwidth / 1e12:.2f} TB/s allows {ceiling:.0f} tokens/s in BF16")
    report(ingot.Generator(compiled), args.prompts, ceiling)


if __name__ == "__main__":
    main()
