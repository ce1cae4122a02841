"""Times a language model's decoding and prefill on a GPU, against the memory's bandwidth."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import ingot
import torch
from language_models import SIZES, Conversation, compile_decoder, logit_error, random_llama

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
STEPS = 128
ROUNDS = 5


def median_seconds(work: Callable[[], object], before: Callable[[], object] = tuple) -> float:
    times = []
    for _ in range(1 + ROUNDS):
        before()
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 20 * source.nbytes / median_seconds(lambda: [target.copy_(source) for _ in range(10)])


def step_seconds(conversation: Conversation, prompt: int) -> float:
    def decode() -> None:
        for _ in range(STEPS):
            conversation.decode()

    return median_seconds(decode, lambda: conversation.prefill(prompt)) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SIZES, default="llama-3.2-1b")
    parser.add_argument("--dtype", choices=DTYPES, default="bf16")
    parser.add_argument("--weights", choices=["int8", "int4"])
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--prompts", type=int, nargs="*", default=[128, 1024, 3840])
    parser.add_argument("--file", type=Path, help="keeps the compiled model between runs")
    args = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = False
    model = random_llama(SIZES[args.model], DTYPES[args.dtype], "cuda")
    if args.file and args.file.exists():
        compiled = ingot.load(args.file)
    else:
        options = {"weights": args.weights} if args.weights else {}
        compiled = compile_decoder(model, args.context, **options)
        if args.file:
            compiled.save(args.file)
    conversation = Conversation(compiled, "cuda")
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())

    tokens = conversation.history[None, :128]
    with torch.no_grad():
        theirs = model(tokens, logits_to_keep=8).logits.float()
        exact = model.float()(tokens, logits_to_keep=8).logits
    print(f"{torch.cuda.get_device_name()}, {args.model}, {args.weights or args.dtype}")
    print(f"error against transformers in FP32: {logit_error(conversation, model, 128):.1e}")
    print(f"transformers' own in {args.dtype}: {(theirs - exact).abs().max() / exact.abs().max():.1e}")

    bandwidth = copy_bandwidth()
    ceiling = bandwidth / weight_bytes
    print(f"{bandwidth / 1e12:.2f} TB/s allows {ceiling:.0f} tokens/s in {args.dtype}")
    for prompt in args.prompts:
        prefill = prompt / median_seconds(lambda count=prompt: conversation.prefill(count))  # type: ignore[misc]
        decode = 1 / step_seconds(conversation, prompt)
        print(
            f"prompt of {prompt:5}: prefill {prefill:7.0f} tokens/s, "
            f"decode {decode:5.0f} tokens/s ({decode / ceiling:.0%} of that)",
            flush=True,
        )


if __name__ == "__main__":
    main()
