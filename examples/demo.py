"""Compiles a pretrained ResNet-50, classifies a photo, and compares the result with PyTorch's."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import skimage
import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

MODEL = "timm/resnet50.a1_in1k"
PHOTO = Path(skimage.__file__).parent / "data/chelsea.png"
FILE = Path("resnet50.ingot")


def metadata_for(config: dict[str, Any], labels: list[str]) -> dict[str, Any]:
    """What `ingot run` needs to take a photo and name what is in it."""
    side = config["input_size"][-1]
    sizes = {"resize": int(side / config["crop_pct"]), "crop": side}
    others = {key: config[key] for key in ("interpolation", "mean", "std")}
    return {"preprocess": sizes | others, "labels": labels}


def median_times(calls: list[Callable[[], Any]], on_gpu: bool) -> list[float]:
    """In milliseconds. The calls take turns, so that a busy machine slows them alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(5):
        for call, times in zip(calls, samples, strict=True):
            for repeat in range(7):
                start = time.perf_counter()
                call()
                if on_gpu:
                    torch.cuda.synchronize()
                if repeat > 0:  # the first warms the caches
                    times.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(times) for times in samples]


@torch.no_grad()
def main() -> None:
    torch.backends.cudnn.allow_tf32 = False  # so that PyTorch's answer is a true float32 one
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"

    print(f"Loading {MODEL} (100 MB from the Hugging Face hub, the first time)")
    module = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval().to(device)
    config = resolve_model_data_config(module)
    names = ImageNetInfo()
    labels = [names.index_to_description(index) for index in range(names.num_classes())]
    image = create_transform(**config)(Image.open(PHOTO).convert("RGB"))[None].to(device)

    start = time.perf_counter()
    ingot.compile(module, (image,), metadata=metadata_for(config, labels)).save(FILE)
    print(f"Compiled {FILE} for {device} in {time.perf_counter() - start:.1f} s, capture included")

    model = ingot.load(FILE)
    scores, expected = model(image), module(image)
    print(f"\n{PHOTO.name}:")
    top = scores[0].softmax(0).topk(5)
    for probability, index in zip(top.values.tolist(), top.indices.tolist(), strict=True):
        print(f"{100 * probability:7.2f}%  {labels[index]}")

    difference = (scores - expected).abs().max() / expected.abs().max()
    ours, theirs = median_times([lambda: model(image), lambda: module(image)], on_gpu)
    print(f"\nDifference from PyTorch: {difference:.1e} of the largest score")
    print(f"Ingot {ours:.2f} ms, eager PyTorch {theirs:.2f} ms (float32, batch 1, medians)")
    print(f"\nThe file also runs without Python:\n  ingot run {FILE} --input {PHOTO}")


if __name__ == "__main__":
    main()
