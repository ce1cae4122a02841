"""Times a language model on the CPU beside llama.cpp, at the same sizes, bit width and threads.

    python benchmarks/decode_cpu.py --llama-cpp PREFIX/bin --threads 2

Both sides have random weights; llama.cpp's file is written here with the `gguf` package. Each reads
a prompt, and then decodes after it. Rounds alternate between the two, and a figure is their median.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

import decoders
import ingot
import numpy as np

# For each width: Ingot's options, the largest error of its logits, and llama.cpp's types.
WIDTHS: dict[str, tuple[dict[str, str], float, list[str]]] = {
    "32": ({}, 1e-4, ["f32"]),
    "16": ({}, 0.01, ["f16"]),
    "8": ({"weights": "int8"}, 0.02, ["q8_0"]),
    "4": ({"weights": "int4"}, 0.1, ["q4_0", "q4_1"]),
}


def write_gguf(name: str, path: Path) -> None:
    import gguf

    sizes = decoders.SIZES[name]
    width, inner, heads = (
        sizes[key] for key in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    keys = width // heads * sizes["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(decoders.CONTEXT)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(sizes["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(sizes["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(sizes["vocab_size"])
    writer.add_tokenizer_model("none")

    numbers = np.random.default_rng(0).normal(0, 0.02, 1_000_003).astype(np.float16)
    matrices = {"attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    matrices |= {"attn_output": (width, width), "ffn_down": (width, inner)}
    matrices |= {"ffn_gate": (inner, width), "ffn_up": (inner, width)}
    writer.add_tensor("token_embd.weight", np.resize(numbers, (sizes["vocab_size"], width)))
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(sizes["num_hidden_layers"]):
        for part, shape in matrices.items():
            writer.add_tensor(f"blk.{layer}.{part}.weight", np.resize(numbers, shape))
        for part in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{part}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run(*command: object) -> str:
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stdout


def their_file(kind: str, args: argparse.Namespace) -> Path:
    path: Path = args.folder / f"{args.model}-{kind}.gguf"
    if not path.exists() and kind == "f16":
        write_gguf(args.model, path)
    elif not path.exists():
        run(args.llama_cpp / "llama-quantize", their_file("f16", args), path, kind)
    return path


def our_file(width: str, args: argparse.Namespace) -> Path:
    """It is kept only once its logits have been checked against transformers'."""
    path: Path = args.folder / f"{args.model}-{width}.ingot"
    if not path.exists():
        import torch

        options, largest_error, _ = WIDTHS[width]
        dtype = torch.float16 if width == "16" else torch.float32
        model = decoders.random_llama(args.model, dtype, "cpu")
        compiled = decoders.export(model, **options)
        tokens = decoders.random_tokens(24)
        expected = decoders.reference_logits(model.float(), tokens)
        error = decoders.logit_error(compiled, tokens, expected)
        print(f"{path.name}: error against FP32 {error:.1e}", flush=True)
        if not error < largest_error:
            raise SystemExit("the logits are wrong")
        compiled.save(path)
    return path


def their_rates(path: Path, args: argparse.Namespace) -> tuple[float, float]:
    """Each is the better of those with and without flash attention."""

    def rate(*test: object) -> float:
        flags = ["-m", path, "-t", args.threads, "-fa", "0,1", "-r", 1]
        results: Any = json.loads(run(args.llama_cpp / "llama-bench", *flags, "-o", "json", *test))
        return max(float(result["avg_ts"]) for result in results)

    return rate("-p", args.prompt, "-n", 0), rate("-p", 0, "-n", args.steps, "-d", args.prompt)


def compare(width: str, args: argparse.Namespace) -> None:
    ours = our_file(width, args)
    theirs = {kind: their_file(kind, args) for kind in WIDTHS[width][2]}
    if args.rounds == 0:
        return
    generator = ingot.Generator(ours, threads=args.threads)
    decoders.rates(generator, args.prompt, 2)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in ["Ingot", *theirs]}
    for _ in range(args.rounds):
        samples["Ingot"].append(decoders.rates(generator, args.prompt, args.steps))
        for kind, path in theirs.items():
            samples[kind].append(their_rates(path, args))
    medians = {
        name: [statistics.median(side) for side in zip(*rounds, strict=True)]
        for name, rounds in samples.items()
    }
    for kind in theirs:
        pairs = zip(medians["Ingot"], medians[kind], strict=True)
        cells = " | ".join(f"{a:.1f} | {b:.1f} | {a / b:.2f}" for a, b in pairs)
        print(f"| {width} | {kind} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--llama-cpp", type=Path, required=True, help="holds llama-bench")
    parser.add_argument("--model", choices=decoders.SIZES, default="smollm2-135m")
    parser.add_argument("--widths", nargs="+", choices=WIDTHS, default=[*WIDTHS])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the models")
    parser.add_argument("--folder", type=Path, default=Path("build/decode"), help="keeps models")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    print("| Bits | Their type | Prefill | Theirs | Ratio | Decode | Theirs | Ratio |")
    for width in args.widths:
        compare(width, args)


if __name__ == "__main__":
    main()
