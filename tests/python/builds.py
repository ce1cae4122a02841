"""Builds of the presets, for the tests of what they make."""

import fcntl
import functools
import os
import shutil
import subprocess
from pathlib import Path

import ingot
import pytest
import torch
import torchvision
from helpers import PROGRAM

ROOT = Path(__file__).parents[2]
# From before the tests are given a cache folder of their own, in which ccache would find nothing.
VARIABLES = dict(os.environ)


def needs(*programs):
    missing = [name for name in ("cmake", "ninja", *programs) if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def run(*words, **options):
    """Gives what a command that must succeed printed."""
    finished = subprocess.run([*map(str, words)], capture_output=True, timeout=3600, **options)
    assert finished.returncode == 0, (finished.stdout + finished.stderr).decode()[-6000:]
    return finished.stdout.decode()


def build(preset, *flags, name=None, targets=("all",)):
    """Gives the build folder, which is as deep as build/ so that the two share ccache's entries."""
    folder = ROOT / f"build-test-{name or preset}"
    # In turn, so that each build finds the last one's objects in the cache.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run("cmake", "--preset", preset, "-B", folder, *flags, cwd=ROOT)
        run("cmake", "--build", folder, "--target", *targets, env=VARIABLES)
    return folder


def selecting(*models):
    return f"-DINGOT_MODELS={';'.join(map(str, models))}", f"-DINGOT_PROGRAM={PROGRAM}"


def install(folder, prefix):
    run("cmake", "--install", folder, "--prefix", prefix, "--strip")
    return prefix


def stripped_size(path, scratch):
    run("strip", path, "-o", scratch / "stripped")
    return (scratch / "stripped").stat().st_size


@functools.cache
def mobilenet_v3(size):
    """With a batch's statistics, or its random weights would give every image the same scores."""
    module = torchvision.models.get_model(f"mobilenet_v3_{size}")
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        module(torch.randn(4, 3, 96, 96))
    return module.eval().requires_grad_(False)


def save(module, x, path, **options):
    ingot.compile(module, (x,), require_full_compilation=True, **options).save(path)
    return path


def classify(*command, x):
    """Runs examples/c/classify.c."""
    printed = run(*command, input=x.numpy().tobytes())
    return torch.tensor([[*map(float, printed.split())]])
