"""Runs entries of PyTorch's OpInfo database through Ingot, and compares them with eager.

All of an entry's samples go into one exported program, which is far quicker than one each.
"""

import contextlib
import io
import random
import warnings
from dataclasses import dataclass, field
from unittest import mock

import ingot
import torch
from torch import nn
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

LEFT_OUT = ("linalg.", "fft.", "special.", "signal.", "sparse.", "to_sparse", "jiterator")

# PyTorch leaves these results' values open, or for resizing those beyond the old size.
UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted"}
UNINITIALISED |= {"new_empty", "new_empty_strided"}
RESIZING = {"resize_", "resize_as_"}
# Any index of an equal value will do. The number is the position of `dim` among the arguments.
TIED = {"topk": 1, "sort": 0, "kthvalue": 1, "median": 0, "nanmedian": 0, "mode": 0}

NATIVE, FALLBACK, NOT_CAPTURED, LEFT_OUT_AS_RANDOM = "native", "fallback", "not captured", "random"


def entries(dtype, device):
    return {
        entry.full_name: entry
        for entry in database.op_db
        if dtype in entry.supported_dtypes(device) and not entry.name.startswith(LEFT_OUT)
    }


@dataclass
class Outcome:
    kind: str
    samples: int = 0
    fallbacks: list = field(default_factory=list)


class Sample:
    """One call, with its tensors set apart so that they become the program's inputs."""

    def __init__(self, entry, given, device):
        self.entry, self.given = entry, given
        self._leaves, self._spec = tree_flatten((given.input, given.args, given.kwargs))
        tensors = (x for x in self._leaves if isinstance(x, torch.Tensor))
        self.tensors = [x.detach().to(device, copy=True) for x in tensors]

    def __call__(self, tensors):
        fresh = iter(tensors)
        leaves = [next(fresh) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        first, args, kwargs = tree_unflatten(leaves, self._spec)
        return tree_leaves(self.entry(first, *args, **kwargs))

    def inputs(self):
        return [x.clone() for x in self.tensors]

    def __str__(self):
        return self.given.summary()


class Batch(nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def forward(self, inputs):
        return [sample(tensors) for sample, tensors in zip(self.samples, inputs, strict=True)]

    def inputs(self):
        return [sample.inputs() for sample in self.samples]


def run(entry, dtype, device, limit=None, **options):
    """Raises if any sample gives another result than eager's. `limit` picks a seeded few."""
    with _plain_calls():
        torch.manual_seed(0)
        given = list(entry.sample_inputs(device, dtype))
        if limit is not None and len(given) > limit:
            given = random.Random(0).sample(given, limit)
        samples = [Sample(entry, each, device) for each in given if _is_dense(each)]
        kinds = [_try_eager(sample, device) for sample in samples]
        usable = [sample for sample, kind in zip(samples, kinds, strict=True) if kind == NATIVE]
        outcome = Outcome(NOT_CAPTURED)
        for batch, program in _export(usable):
            _check(batch, program, outcome, device=device, **options)
        if LEFT_OUT_AS_RANDOM in kinds and outcome.kind != NATIVE:
            outcome.kind = LEFT_OUT_AS_RANDOM
        return outcome


def _check(batch, program, outcome, **options):
    model = ingot.compile(program, **options)
    try:
        _compare(batch, model)
    except ingot.Error:
        if _runs(program, batch) and not _divides_by_zero(batch):
            raise
        # One of these samples has no right value, or the export has not captured it.
        for sample in batch.samples if len(batch.samples) > 1 else ():
            for part in _export([sample]):
                _check(*part, outcome, **options)
        return
    outcome.samples += len(batch.samples)
    outcome.fallbacks += model.report.fallbacks
    outcome.kind = FALLBACK if outcome.fallbacks else NATIVE


def _runs(program, batch):
    try:
        program.module()(batch.inputs())
    except RuntimeError:
        return False
    return True


def _divides_by_zero(batch):
    """Eager raises for an integer on the CPU, as Ingot always does, but not on a GPU."""
    try:
        batch(tree_map_only(torch.Tensor, torch.Tensor.cpu, batch.inputs()))
    except RuntimeError as error:
        return "ZeroDivisionError" in str(error)
    return False


@contextlib.contextmanager
def _plain_calls():
    """Some entries reseed the generator round each call, which would hide that they draw."""
    unseeded = mock.patch.object(database, "wrapper_set_seed", lambda f, *a, **k: f(*a, **k))
    with unseeded, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        yield


def _is_dense(given):
    leaves = tree_leaves((given.input, given.args, given.kwargs))
    return all(x.layout == torch.strided for x in leaves if isinstance(x, torch.Tensor))


def _try_eager(sample, device):
    generators = [torch, torch.cuda] if device == "cuda" else [torch]
    before = [generator.get_rng_state() for generator in generators]
    try:
        sample(sample.inputs())
    except Exception:
        return NOT_CAPTURED
    after = [generator.get_rng_state() for generator in generators]
    return NATIVE if all(map(torch.equal, before, after)) else LEFT_OUT_AS_RANDOM


def _export(samples):
    """Halves a batch that torch.export cannot capture, to find the samples that it can."""
    if not samples:
        return []
    batch = Batch(samples)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            return [(batch, torch.export.export(batch, (batch.inputs(),), strict=False))]
    except Exception:
        middle = len(samples) // 2
        return _export(samples[:middle]) + _export(samples[middle:]) if middle else []


def _compare(batch, model):
    our_inputs = batch.inputs()
    for sample, ours, written in zip(batch.samples, model(our_inputs), our_inputs, strict=True):
        inputs = sample.inputs()
        theirs = sample(inputs)
        try:
            ours, theirs = _without_open_parts(sample, ours, theirs)
            for index, pair in enumerate(zip(ours, theirs, strict=True)):
                _assert_close(*pair, lambda s=sample, i=index: _in_float64(s)[i])
            for pair in zip(written, inputs, strict=True):
                _assert_close(*pair, None)
        except AssertionError as error:
            raise AssertionError(f"{sample.entry.full_name} on {sample}: {error}") from None


def _without_open_parts(sample, ours, theirs):
    name, given = sample.entry.name, sample.given
    if name in UNINITIALISED:
        return (tree_map_only(torch.Tensor, torch.zeros_like, x) for x in (ours, theirs))
    if name.endswith("_attention_forward") and name.startswith("torch.ops"):
        return ours[:1], theirs[:1]  # the rest, such as dropout's seed, may be uninitialised
    if name in RESIZING:
        assert ours[0].shape == theirs[0].shape
        return ([x[0].flatten()[: given.input.numel()]] for x in (ours, theirs))
    if name in TIED and len(theirs) == 2 and given.input.dim() > 0:
        dim = given.kwargs.get("dim", (*given.args, -1, -1)[TIED[name]])
        indices = ours[1] if ours[1].dim() == given.input.dim() else ours[1].unsqueeze(dim)
        picked = given.input.gather(dim, indices).reshape(ours[1].shape)
        if name == "mode":  # of equally common values, the CPU and the GPU pick different ones
            counts = [_counts(given.input, values, dim) for values in (ours[0], theirs[0])]
            return [picked, counts[0]], [ours[0], counts[1]]
        if not given.kwargs.get("stable"):
            return [ours[0], picked], [theirs[0], theirs[0]]
    return ours, theirs


def _counts(x, values, dim):
    return (
        (x == (values if values.dim() == x.dim() else values.unsqueeze(dim)))
        .sum(dim)
        .view_as(values)
    )


def _in_float64(sample):
    return sample([x.double() if x.is_floating_point() else x for x in sample.inputs()])


def _assert_close(ours, theirs, exact):
    """Beyond the tolerance, a result passes only if it is as near to float64's as eager's is."""
    if not isinstance(theirs, torch.Tensor):
        assert ours == theirs or (ours != ours and theirs != theirs)
        return
    is_inexact = theirs.is_floating_point() or theirs.is_complex()
    tolerance = max(1e-4, 4 * torch.finfo(theirs.dtype).eps) if is_inexact else 0
    close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True, "check_device": False}
    try:
        torch.testing.assert_close(ours, theirs, **close)
    except AssertionError as error:
        if exact is None or not is_inexact or not _is_as_accurate(ours, theirs, exact):
            raise error from None


def _is_as_accurate(ours, theirs, exact):
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    try:
        reference = exact()
    except RuntimeError:
        return False

    def error(x):
        x = x.to(reference.device)
        is_same = (x == reference.to(x.dtype)) | (x.isnan() & reference.isnan())
        return (x - reference).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0).max()

    return error(ours) <= 2 * error(theirs) and error(ours).isfinite()
