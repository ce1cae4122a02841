"""The error of one tensor against eager PyTorch's."""

from __future__ import annotations

import math

import torch

# As in src/base/error_scale.h.
_SMALLEST_FILL = 1e4
_SMALLEST_LEAD = 100


def compare(ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> tuple[float, str]:
    """Gives the error, and the fault if that is beyond `tolerance`."""
    if ours.shape != theirs.shape:
        return math.inf, f"has the shape {list(ours.shape)} for {list(theirs.shape)}"
    wide = torch.complex128 if theirs.is_complex() else torch.float64
    ours, theirs = ours.cpu().to(wide), theirs.cpu().to(wide)
    differs = (ours != theirs) & ~(ours.isnan() & theirs.isnan())
    if not differs.any():
        return 0.0, ""
    if ours[differs].isnan().any():
        return math.inf, "gives NaN"
    if ours[differs].isinf().any():
        return math.inf, "overflows"
    gap = (ours - theirs)[differs].abs().nan_to_num(math.inf, math.inf).max()
    error = float(gap / _scale(theirs.abs().nan_to_num(0, 0), differs))
    return error, "" if error <= tolerance else "diverges"


def _scale(sizes: torch.Tensor, differs: torch.Tensor) -> torch.Tensor:
    """A mask's fill would hide every error, so it is left out where it is reproduced exactly."""
    largest = sizes.max()
    rest = sizes.masked_fill(sizes == largest, 0).max()
    stands_out = largest >= _SMALLEST_FILL and largest >= _SMALLEST_LEAD * rest > 0
    return rest if stands_out and not differs[sizes == largest].any() else largest
