"""Compiles through a .pt2 file, so that the converters see the graph with no help from Python."""

import copy

import ingot
import torch
from helpers import Fn, assert_close, fresh
from torch import nn


def as_module(program):
    return (program if isinstance(program, nn.Module) else Fn(program)).eval()


def save(program, example, folder, dynamic=None, functional=False):
    """`dynamic` gives, for each argument, the axes that vary."""
    module = copy.deepcopy(as_module(program))
    shapes = None
    if dynamic is not None:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) or None for axes in dynamic)
        shapes = (shapes,) if isinstance(module, Fn) else shapes
    exported = torch.export.export(module, copy.deepcopy(example), dynamic_shapes=shapes)
    path = folder / "model.pt2"
    torch.export.save(exported.run_decompositions() if functional else exported, path)
    return path


def check_file(
    program,
    calls,
    folder,
    device="cpu",
    *,
    dynamic=None,
    functional=False,
    tolerance=1e-4,
    **options,
):
    """Outputs, and inputs after each call, must match eager's."""
    eager = copy.deepcopy(as_module(program)).to(device)
    path = save(eager, fresh(calls[0], device), folder, dynamic, functional)
    options.setdefault("require_full_compilation", True)
    model = ingot.compile(path, device=device, **options)
    for call in calls:
        ours, theirs = fresh(call, device), fresh(call, device)
        with torch.no_grad():
            assert_close((model(*ours), ours), (eager(*theirs), theirs), tolerance)
    return model
