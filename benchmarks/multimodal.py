"""Times a whole request to LLaVA, Gemma 3 and Voxtral at their real sizes, beside transformers.

The weights are random, in BF16. A request runs from the pixels or samples to the last token. The
logits are compared first.
"""

from __future__ import annotations

import argparse
import copy
import functools
import statistics
import time
from collections.abc import Callable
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
    torch.backends.cudnn.allow_tf32 = False

    def logits_of(model: Any) -> Any:
        return model(**request.inputs(model), logits_to_keep=1).logits[0, -1].float().cpu()

    exact = logits_of(copy.deepcopy(model).float())
    ours = torch.from_numpy(generator.logits(QUESTION, **request.media))
    errors = [float((x - exact).abs().max() / exact.abs().max()) for x in (ours, logits_of(model))]
    print(f"error against FP32: Ingot {errors[0]:.4f}, transformers {errors[1]:.4f}", flush=True)
    if not errors[0] <= 2 * errors[1]:
        raise SystemExit("Ingot's logits are wrong")


def random_model(config: Any, device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        model = language_zoo.model_class(config).from_config(config, dtype=torch.bfloat16).eval()
    for weight in model.parameters():
        if weight.ndim > 1 and not weight.any():  # Gemma's projector, which would hide the image
            weight.detach().normal_(0, 0.02)
    return model


class Contest:
    """Both sides, checked and warm."""

    def __init__(self, family: str, device: str, is_real: bool, **options: Any) -> None:
        config, processor = language_zoo.FAMILIES[family](is_real)
        self.model, self.request = random_model(config, device), Request(processor)
        start = time.perf_counter()
        compiled = ingot.export(self.model, processor=processor, context=1024, **options)
        print(f"{family}: exported in {time.perf_counter() - start:.0f} s", flush=True)
        self.generator = ingot.Generator(compiled)
        report_errors(self.model, self.request, self.generator)
        for call in (self.ours, self.ours, self.theirs):
            call(4)

    def ours(self, count: int) -> Any:
        self.generator.reset()
        options = {"max_new_tokens": count, "ignore_end": True}
        return self.generator.generate(QUESTION, **options, **self.request.media)

    def theirs(self, count: int) -> Any:
        options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
        return self.model.generate(**self.request.inputs(self.model), **options).tolist()

    def report_times(self, tokens: int, repeats: int) -> None:
        for name, call in (("Ingot", self.ours), ("transformers", self.theirs)):
            first, whole = (
                median_milliseconds(functools.partial(call, count), repeats)
                for count in (1, tokens)
            )
            print(f"{name}: first token {first:.1f} ms, {tokens} in {whole:.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=("llava", "gemma3_vision", "voxtral"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="the tests' sizes")
    parser.add_argument("--tokens", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    contest = Contest(arguments.family, arguments.device, not arguments.small)
    contest.report_times(arguments.tokens, arguments.repeats)


if __name__ == "__main__":
    main()
