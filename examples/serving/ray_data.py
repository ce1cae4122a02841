"""Classifies a folder of images on Ray Data.

python ray_data.py resnet50.ingot photos/ results/
"""

import argparse
from typing import Any

import ingot
import numpy as np
import ray

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


class Classifier:
    """Ray makes one in each worker, where the model arrives pickled."""

    def __init__(self, model: ingot.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        pixels = (batch["image"].astype(np.float32) / 255 - MEAN) / STD
        scores = self.model(pixels.transpose(0, 3, 1, 2))
        return {"path": batch["path"], "label": scores.argmax(1), "score": scores.max(1)}


def classify(model: ingot.Model, folder: str, workers: int = 2) -> ray.data.Dataset:
    """`model` takes a batch of images whose size is dynamic from 1."""
    batch_size, _, height, width = model.inputs()[0].opt_shape
    images = ray.data.read_images(folder, size=(height, width), mode="RGB", include_paths=True)
    return images.map_batches(
        Classifier,
        fn_constructor_args=(model,),
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_gpus=0 if model.device == "cpu" else 1 / workers,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "folder", "results":
        parser.add_argument(name)
    arguments = parser.parse_args()
    # Ray gives each worker one core.
    classify(ingot.load(arguments.model, threads=1), arguments.folder).write_csv(arguments.results)
