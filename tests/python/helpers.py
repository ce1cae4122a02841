"""What the Python tests share. Eager PyTorch is always the reference."""

import copy
import math
import os
import subprocess
import sys
from pathlib import Path

import ingot
import pytest
import torch
from ingot import _native
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

_BUILT = Path(_native.library().path).parents[1] / "bin/ingot"
PROGRAM = _BUILT if _BUILT.exists() else Path(sys.executable).with_name("ingot")


def run_program(*words, status=0, **options):
    """Runs `ingot`, which must exit with `status` unless that is None."""
    options |= {"env": os.environ | {"INGOT_PYTHON": sys.executable}, "timeout": 300}
    finished = subprocess.run(
        [PROGRAM, *map(str, words)], capture_output=True, text=True, **options
    )
    assert status in (None, finished.returncode), finished.stdout + finished.stderr
    return finished


def compile_c(source, folder, *flags, library=None):
    """Builds a C program on Ingot's library. A -I among `flags` comes before today's headers."""
    library, program = Path(library or _native.library().path), folder / source.stem
    flags += (f"-I{Path(__file__).parents[2] / 'include'}", f"-Wl,-rpath,{library.parent}")
    subprocess.run(["cc", "-std=c99", "-Wall", source, *flags, library, "-o", program], check=True)
    return program


class Fn(nn.Module):
    """A function as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def fresh(tree, device):
    """A copy on `device` that a call is free to write to."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), copy.deepcopy(tree))


def error(ours, reference):
    """The largest, over the outputs, of max|ours - reference| / max|reference|.

    Infinities and NaNs must be in the same places, and shapes must be equal.
    """
    worst = 0.0
    for got, want in zip(tree_leaves(ours), tree_leaves(reference), strict=True):
        if want is None and got is None:
            continue
        got, want = (torch.as_tensor(x).detach().cpu().double() for x in (got, want))
        assert got.shape == want.shape
        is_same = (got == want) | (got.isnan() & want.isnan())
        if is_same.all():
            continue
        gap = (got - want)[~is_same].abs().nan_to_num(math.inf, math.inf).max()
        worst = max(worst, float(gap / want.nan_to_num(0, 0, 0).abs().max()))
    return worst


def check(program, calls, device="cpu", *, inputs=None, kwargs=None, tolerance=1e-4, **options):
    """Compiles a module or function whole, and compares each call in turn with eager.

    `calls` is a list of argument tuples, of which the first is the example unless `inputs` is
    given. Outputs, and inputs after the call, must match in value, shape and dtype.
    """
    eager = (program if isinstance(program, nn.Module) else Fn(program)).eval().to(device)
    options.setdefault("require_full_compilation", True)
    kwargs = kwargs or {}
    example = fresh(calls[0], device) if inputs is None else inputs
    model = ingot.compile(eager, example, fresh(kwargs, device), device=device, **options)
    for call in calls:
        ours, theirs = fresh((call, kwargs), device), fresh((call, kwargs), device)
        with torch.no_grad():
            got, want = model(*ours[0], **ours[1]), eager(*theirs[0], **theirs[1])
        assert_close((got, ours), (want, theirs), tolerance)
    return model


def assert_close(got, want, tolerance=1e-4):
    for ours, theirs in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if isinstance(theirs, str):
            assert ours == theirs
        else:
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def dynamic(low, best, high, **options):
    return ingot.Input(min_shape=low, opt_shape=best, max_shape=high, **options)


needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this release of PyTorch has no TorchScript"
)


def precisions(model, key="precision"):
    """By module, for the layers that have weights."""
    layers = (layer for layer in model.report["precision"]["layers"] if "weights" in layer)
    return {module: layer[key] for layer in layers for module in layer["modules"]}
