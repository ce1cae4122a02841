"""A language model's perplexity in FP32 and with 8-bit and 4-bit weights, beside transformers'."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import ingot
import torch
import transformers

# On any Debian system. The model has probably read it, which lowers every figure alike.
TEXT = Path("/usr/share/common-licenses/GPL-3")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=TEXT)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", nargs="+", default=["fp32", "int8", "int4"])
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    reference = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    tokens = tokenizer.encode(" ".join(arguments.text.read_text().split()))[: arguments.tokens]
    with torch.no_grad():
        batch = torch.tensor([tokens])
        print(f"transformers: {math.exp(reference(batch, labels=batch).loss):.3f}", flush=True)
    for weights in arguments.weights:
        model = ingot.export(
            reference,
            processor=tokenizer,
            device=arguments.device,
            context=len(tokens) + 1,
            weights=None if weights == "fp32" else weights,
        )
        perplexity = math.exp(-ingot.Generator(model).score(tokens).mean())
        print(f"{weights}: {perplexity:.3f}, {len(model.to_bytes()) / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
