"""Times a whole request to LLaVA, Gemma 3 and Voxtral at their real sizes, beside transformers.

The weights are random, in BF16. A request runs from the pixels or samples to the last token. The
logits are compared first. With --pause FILE, the timing waits until that file exists.
"""

from __future__ import annotations

import argparse
import copy
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import language_zoo
import numpy as np
import torch
from PIL import Image

QUESTION = "Describe this in detail."


class Request:
    """One photo of 640 by 480 pixels, or 30 seconds of sound, and a question."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        noise = np.random.default_rng(0)
        self._samples = noise.normal(0, 0.1, 30 * 16000).astype(np.float32)
        self._photo = Image.fromarray(noise.integers(0, 256, (480, 640, 3), np.uint8))
        self._has_photo = hasattr(processor, "image_processor")
        self.media: dict[str, Any] = (
            {"images": self._photo} if self._has_photo else {"audio": (self._samples, 16000)}
        )

    def inputs(self, model: Any) -> Any:
        processor = self._processor
        if self._has_photo:
            parts = [{"type": "image", "image": self._photo}, {"type": "text", "text": QUESTION}]
            found = processor.apply_chat_template(
                [{"role": "user", "content": parts}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        else:
            text = f"<s>[INST][BEGIN_AUDIO]{'[AUDIO]' * 375}{QUESTION}[/INST]"
            found = processor.feature_extractor(
                self._samples, sampling_rate=16000, return_tensors="pt"
            )
            found["input_ids"] = processor.tokenizer.encode(text, return_tensors="pt")
        return found.to(model.device, model.dtype)


def median_milliseconds(call: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


@torch.no_grad()
def report_errors(model: Any, request: Request, generator: ingot.Generator) -> None:
    def logits_of(model: Any) -> Any:
        return model(**request.inputs(model), logits_to_keep=1).logits[0, -1].float().cpu()

    exact = logits_of(copy.deepcopy(model).float())
    ours = torch.from_numpy(generator.logits(QUESTION, **request.media))
    errors = [float((x - exact).abs().max() / exact.abs().max()) for x in (ours, logits_of(model))]
    print(f"error against FP32: Ingot {errors[0]:.4f}, transformers {errors[1]:.4f}", flush=True)
    if not errors[0] <= 2 * errors[1]:
        raise SystemExit("Ingot's logits are wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=("llava", "gemma3_vision", "voxtral"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="the tests' sizes")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--optimization-level", type=int)
    parser.add_argument("--pause", type=Path)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    config, processor = language_zoo.FAMILIES[arguments.family](not arguments.small)
    with torch.device(arguments.device):
        model = language_zoo.model_class(config).from_config(config, dtype=torch.bfloat16).eval()
    for weight in model.parameters():
        if weight.ndim > 1 and not weight.any():  # Gemma's projector, which would hide the image
            weight.detach().normal_(0, 0.02)
    start = time.perf_counter()
    compiled = ingot.export(
        model, processor=processor, context=1024, optimization_level=arguments.optimization_level
    )
    print(f"{arguments.family}: exported in {time.perf_counter() - start:.0f} s", flush=True)
    generator, request = ingot.Generator(compiled), Request(processor)
    report_errors(model, request, generator)

    def ours(count: int) -> Any:
        generator.reset()
        return generator.generate(QUESTION, max_new_tokens=count, ignore_end=True, **request.media)

    def theirs(count: int) -> Any:
        options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
        return model.generate(**request.inputs(model), **options).tolist()

    for call in (ours, ours, theirs):
        call(4)
    print("ready", flush=True)
    while arguments.pause is not None and not arguments.pause.exists():
        time.sleep(0.05)
    for name, call in (("Ingot", ours), ("transformers", theirs)):
        first, whole = (
            median_milliseconds(functools.partial(call, count), arguments.repeats)
            for count in (1, arguments.tokens)
        )
        print(f"{name}: first token {first:.1f} ms, {arguments.tokens} {whole:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
