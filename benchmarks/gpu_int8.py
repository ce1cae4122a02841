"""Times INT8 beside FP16 on a GPU, both built by Ingot and given the same FP16 tensors.

python benchmarks/gpu_int8.py [MODEL...] [--batch 32] [--profile]
"""

from __future__ import annotations

import argparse
import sys

import ingot
import torch
import zoo
from case import Case, Subject, error
from gpu_timing import medians
from torch import Tensor

# With random weights this only shows that the output is right. It says nothing of accuracy.
LEAST_COSINE = 0.98


def _like(x: Tensor) -> Tensor:
    """Other values from the same distribution."""
    if x.is_floating_point():
        return torch.empty_like(x).copy_(x.flatten()[torch.randperm(x.numel())].view(x.shape))
    return x if x.max() <= 1 else torch.randint_like(x, int(x.min()), int(x.max()))


def _compare(name: str, batch: int, shows_profile: bool) -> bool:
    subject = Subject(Case(name, batch, "cuda", "fp16", 1))
    inputs, reference = subject.inputs, subject.reference()
    program = torch.export.export(subject.model, inputs)
    calibration = [tuple(map(_like, inputs))]
    fp16 = ingot.compile(program, require_full_compilation=True)
    int8 = ingot.compile(
        program,
        precision="int8",
        calibration=calibration,
        calibration_method="minmax",
        require_full_compilation=True,
    )

    output = int8(*inputs)
    cosine = float(torch.cosine_similarity(output.flatten().float(), reference.flatten(), dim=0))
    slow, fast = medians(lambda: fp16(*inputs), lambda: int8(*inputs))
    print(
        f"| {name} | {batch} | {slow * 1e3:.3f} | {fast * 1e3:.3f} | {slow / fast:.2f}"
        f" | {cosine:.4f} | {error(output, reference):.1e} |"
    )
    if shows_profile:
        print(fp16.profile(*inputs), int8.profile(*inputs), sep="\n")
    return cosine > LEAST_COSINE


def main() -> int:
    parser = argparse.ArgumentParser(description="Times INT8 beside FP16 on a GPU.")
    parser.add_argument("models", nargs="*", default=["resnet50", "bert_base"], metavar="MODEL")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--profile", action="store_true", help="also print each step's time")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(zoo.MODELS):
        parser.error(f"the models are {', '.join(zoo.MODELS)}, not {', '.join(unknown)}")

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Model | Batch | FP16, ms | INT8, ms | Speed-up | INT8's cosine | INT8's error |")
    print("| --- " * 7 + "|")
    with torch.no_grad():
        passed = [_compare(name, arguments.batch, arguments.profile) for name in arguments.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
