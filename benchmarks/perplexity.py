"""The perplexity of a language model in transformers, and exported with each width of weights."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import ingot
import torch
import transformers

# On any Debian system. The model has probably read it, which lowers every figure alike.
TEXT = Path("/usr/share/common-licenses/GPL-3")


def reference_perplexity(name: str, tokens: list[int]) -> float:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    with torch.no_grad():
        batch = torch.tensor([tokens])
        return math.exp(model(batch, labels=batch).loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("--text", type=Path, default=TEXT)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--weights", nargs="+", default=["fp32", "int8", "int4"])
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    text = " ".join(arguments.text.read_text().split())
    tokens = tokenizer.encode(text)[: arguments.tokens]
    print(f"transformers: {reference_perplexity(arguments.model, tokens):.3f}", flush=True)
    for weights in arguments.weights:
        model = ingot.export(arguments.model, weights=None if weights == "fp32" else weights)
        perplexity = math.exp(-ingot.Generator(model).score(tokens).mean())
        print(f"{weights}: {perplexity:.3f}, {len(model.to_bytes()) / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
