"""What INT8 costs three trained models in accuracy, beside eager PyTorch in FP32.

python benchmarks/accuracy.py [resnet50] [minilm] [fashion] [--device cuda] [--method minmax ...]
"""

from __future__ import annotations

import argparse
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import accuracy_data
import ingot
import timm
import torch
import transformers
from torch import Tensor, nn
from torchvision import transforms

CONFIDENT_CROPS = 500
CALIBRATION_CROPS = 64
CALIBRATION_SENTENCES = 128
CALIBRATION_GARMENTS = 512

Call = tuple[Tensor, ...]


@dataclass
class Trial:
    """`score` measures a compiled model, and says whether that meets the target."""

    module: nn.Module
    inputs: tuple[Any, ...]
    calibration: list[Call]
    score: Callable[[Callable[..., Tensor]], tuple[str, bool]]


def _crops(files: list[Path]) -> Iterator[Tensor]:
    """From each photo in turn, without end."""
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(224, scale=(0.25, 1)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    return (crop(photo)[None] for photo in itertools.cycle(map(accuracy_data.read_photo, files)))


def confident_crops(module: nn.Module, files: list[Path]) -> list[tuple[Tensor, int]]:
    found: list[tuple[Tensor, int]] = []
    for crop in _crops(files):
        confidence, label = module(crop).softmax(1).max(1)
        if confidence > 0.5:
            found.append((crop, int(label)))
        if len(found) == CONFIDENT_CROPS:
            break
    return found


def resnet50() -> Trial:
    module = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    files = accuracy_data.photo_files()
    for_calibration = files[::4]
    calibration = [(x,) for x in itertools.islice(_crops(for_calibration), CALIBRATION_CROPS)]
    crops = confident_crops(module, [file for file in files if file not in for_calibration])

    def score(model: Callable[..., Tensor]) -> tuple[str, bool]:
        share = sum(int(model(crop).argmax()) == label for crop, label in crops) / len(crops)
        classes = len({label for _, label in crops})
        return (
            f"FP32's top-1 on {share:.1%} of {len(crops)} crops, {classes} classes",
            share >= 0.97,
        )

    return Trial(module, calibration[0], calibration, score)


class SentenceEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        tokens: Tensor = self.bert(ids, mask).last_hidden_state
        return nn.functional.normalize((tokens * mask[..., None]).sum(1))


def minilm() -> Trial:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    module, tokenizer = (
        SentenceEncoder(name).eval(),
        transformers.AutoTokenizer.from_pretrained(name),
    )

    def batches(sentences: list[str]) -> list[Call]:
        sentences = sorted(sentences, key=len)
        parts = (sentences[first : first + 16] for first in range(0, len(sentences), 16))
        padded = (tokenizer(part, padding=True, return_tensors="pt") for part in parts)
        return [(part["input_ids"], part["attention_mask"]) for part in padded]

    sentences = accuracy_data.sentences()
    random.Random(0).shuffle(sentences)
    calls = batches(sentences[CALIBRATION_SENTENCES:])
    expected = torch.cat([module(*call) for call in calls])

    def score(model: Callable[..., Tensor]) -> tuple[str, bool]:
        cosines = torch.cosine_similarity(torch.cat([model(*call) for call in calls]), expected)
        text = f"mean cosine {cosines.mean():.4f}, least {cosines.min():.4f}"
        return f"{text}, on {len(cosines)} sentences", bool(cosines.mean() >= 0.99)

    tokens = ingot.Input(min_shape=(2, 2), opt_shape=(16, 32), max_shape=(16, 512), dtype="int64")
    return Trial(module, (tokens, tokens), batches(sentences[:CALIBRATION_SENTENCES]), score)


def trained_cnn(images: Tensor, labels: Tensor) -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))

    head = nn.Sequential(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10))
    module = nn.Sequential(block(1, 16), block(16, 32), head)
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = torch.randperm(len(images)).split(128)
    optimizer = torch.optim.Adam(module.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=len(batches))
    with torch.enable_grad():
        for batch in batches:
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(module(images[batch]), labels[batch])
            )
            optimizer.step()
            schedule.step()
    return module.eval()


def fashion() -> Trial:
    training = accuracy_data.fashion_mnist("train")
    module = trained_cnn(*training)
    images, labels = accuracy_data.fashion_mnist("t10k")

    def percent_right(model: Callable[..., Tensor]) -> float:
        answers = torch.cat([model(batch).argmax(1) for batch in images.split(100)])
        return 100 * float((answers == labels).double().mean())

    before = percent_right(module)

    def score(model: Callable[..., Tensor]) -> tuple[str, bool]:
        after = percent_right(model)
        return f"{after:.2f}% of {len(labels)} right, FP32 {before:.2f}%", before - after < 0.5

    return Trial(module, (images[:100],), [(training[0][:CALIBRATION_GARMENTS],)], score)


TRIALS = {"resnet50": resnet50, "minilm": minilm, "fashion": fashion}


def measure(trial: Trial, device: str, **options: Any) -> tuple[str, bool]:
    model = ingot.compile(
        trial.module,
        trial.inputs,
        device=device,
        precision="int8",
        calibration=trial.calibration,
        require_full_compilation=True,
        **options,
    )
    text, is_met = trial.score(lambda *call: model(*(x.to(device) for x in call)).cpu())
    weighted = [layer for layer in model.report["precision"]["layers"] if "weights" in layer]
    in_int8 = sum(layer["precision"] == "int8" for layer in weighted)
    return f"{in_int8} of {len(weighted)} | {text}", is_met


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures what INT8 costs in accuracy.")
    parser.add_argument("models", nargs="*", default=[*TRIALS], metavar="MODEL")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--method", nargs="+", default=["minmax"], help="each calibration_method")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(TRIALS):
        parser.error(f"the models are {', '.join(TRIALS)}, not {', '.join(unknown)}")

    print("| Model | Method | Layers in INT8 | Result | Target |\n" + "| --- " * 5 + "|")
    are_all_met = True
    for name in arguments.models:
        torch.manual_seed(0)
        with torch.no_grad():
            trial = TRIALS[name]()
        for method in arguments.method:
            text, is_met = measure(trial, arguments.device, calibration_method=method)
            print(f"| {name} | {method} | {text} | {'met' if is_met else 'missed'} |", flush=True)
            are_all_met &= is_met
    return 0 if are_all_met else 1


if __name__ == "__main__":
    sys.exit(main())
