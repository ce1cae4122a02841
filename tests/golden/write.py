"""Writes the golden files of a format version, with PyTorch's answers. Usage: write.py FOLDER

Run it once, when the version is released. What it wrote then never changes.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests/fuzz"))
import seed_models  # noqa: E402


def cases() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    programs = seed_models.programs()
    del programs["winograd"]  # its weights are large, and its graph is only a convolution
    for name, program in programs.items():
        yield name, program, {"refittable": name == "convolutions"}
    layers = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8))
    program = torch.export.export(layers, (torch.randn(2, 64),))
    variants: dict[str, dict[str, Any]] = {
        "fp16": {"precision": "fp16"},
        "int8": {"precision": "int8", "calibration": [torch.randn(64, 64)]},
        "int4": {"weights": "int4"},
        "gpu": {"targets": ["sm_80"], "optimization_level": 0, "driver_only": True},
    }
    for name, options in variants.items():
        yield name, program, options | {"refittable": False, "metadata": {"labels": [*"abcdefgh"]}}


def main(folder: Path) -> None:
    (folder / "ingot").mkdir(parents=True)
    for header in "runtime.h", "types.h":
        shutil.copy(ROOT / "include/ingot" / header, folder / "ingot")
    for name, program, options in cases():
        for module in program.graph_module.modules():
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # it holds paths on this machine
        model = ingot.compile(program, **options)
        (x,), _ = program.example_inputs
        x = x if x.is_floating_point() else torch.arange(x.numel()).view_as(x)
        weights = {f"weight/{key}": value.clone() for key, value in program.state_dict.items()}
        with torch.no_grad():
            answer = program.module()(x)
        model.add_tests(lambda _, answer=answer: answer, [(x,)]).save(folder / f"{name}.ingot")
        arrays = {"x": x} | {f"y{index}": y for index, y in enumerate(tree_leaves(answer))}
        arrays |= weights if options["refittable"] else {}
        np.savez(folder / name, **{key: value.detach().numpy() for key, value in arrays.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
