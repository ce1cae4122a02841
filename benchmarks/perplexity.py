"""The perplexity of an exported FP32 language model, and of it with 8-bit and 4-bit weights."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import ingot

# On any Debian system. The model has probably read it, which lowers every figure alike.
TEXT = Path("/usr/share/common-licenses/GPL-3")


def reference_perplexity(name: str, tokens: list[int]) -> float:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    with torch.no_grad():
        batch = torch.tensor([tokens])
        return math.exp(model(batch, labels=batch).loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="from `ingot export`")
    parser.add_argument("--reference", metavar="NAME", help="also score it with transformers")
    parser.add_argument("--text", type=Path, default=TEXT)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--weights", nargs="+", default=["fp32", "int8", "int4"])
    arguments = parser.parse_args()

    exported = ingot.load(arguments.file)
    text = " ".join(arguments.text.read_text().split())
    tokens = ingot.Generator(exported).tokenizer.encode(text)[: arguments.tokens]
    if arguments.reference is not None:
        print(f"transformers: {reference_perplexity(arguments.reference, tokens):.3f}", flush=True)
    for weights in arguments.weights:
        model = exported if weights == "fp32" else ingot.compile(arguments.file, weights=weights)
        perplexity = math.exp(-ingot.Generator(model).score(tokens).mean())
        print(f"{weights}: {perplexity:.3f}, {len(model.to_bytes()) / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
