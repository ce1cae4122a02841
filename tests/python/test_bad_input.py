"""Each mistake gets an error that names the thing, what was expected and what came."""

import io
import os
import signal
import sys

import ingot
import numpy as np
import pytest
import torch
from helpers import assert_close
from ingot import _compiler
from torch import nn, randn


@pytest.fixture(scope="module")
def linear():
    module = nn.Linear(4, 2)
    return module, ingot.compile(module, (randn(3, 4),))


BAD_CALLS = {
    "shape": ((randn(3, 5),), {}, r"'input'.*4.*5"),
    "rank": ((randn(4),), {}, r"'input'"),
    "dtype": ((randn(3, 4).double(),), {}, r"'input'.*float32.*float64"),
    "numpy_dtype": ((np.zeros((3, 4)),), {}, r"'input'.*float32.*float64"),
    "complex": ((randn(3, 4).cfloat(),), {}, r"'input'.*float32.*complex64"),
    "strings": ((np.array(["a"]),), {}, r"'input'.*float32.*str"),
    "huge_rank": ((torch.zeros([1] * 13),), {}, r"'input'.*rank 13"),
    "meta": ((randn(3, 4, device="meta"),), {}, r"'input'.*meta"),
    "sparse": ((randn(3, 4).to_sparse(),), {}, r"'input'.*dense.*sparse"),
    "list": (([1.0],), {}, r"'input'.*expected a tensor, got a list"),
    "none": ((None,), {}, r"'input'.*expected a tensor, got None"),
    "too_few": ((), {}, r"takes 1 argument, but 'input' is missing"),
    "too_many": ((randn(3, 4),) * 2, {}, r"takes 1 argument, got 2"),
    "unknown_keyword": ((randn(3, 4),), {"mask": 1}, r"unknown argument 'mask'"),
    "twice": ((randn(3, 4),), {"input": 1}, r"'input' twice"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_call(name, linear):
    (module, model), (args, kwargs, message) = linear, BAD_CALLS[name]
    x = randn(3, 4)
    model(x)
    with pytest.raises(ingot.BadInputError, match=message):
        model(*args, **kwargs)
    assert_close(model(x), module(x).detach())


def test_wrong_device(device):
    if device == "cpu":
        pytest.skip("needs two devices")
    for built, given in ("cpu", "cuda"), ("cuda", "cpu"):
        model = ingot.compile(torch.relu, (randn(2),), device=built)
        with pytest.raises(ingot.BadInputError, match=f"{built}.*{given}"):
            model(randn(2, device=given))


def test_wrong_nesting():
    x = randn(2)
    model = ingot.compile(lambda parts: parts["a"][0] + parts["a"][1], ({"a": [x, x]},))
    with pytest.raises(ingot.BadInputError, match=r"parts: expected the keys \['a'\], got .*'b'"):
        model({"b": [x, x]})
    with pytest.raises(ingot.BadInputError, match=r"parts\['a'\]: .* of 2, got a list of 1"):
        model({"a": [x]})


def test_a_mutated_input_that_overlaps_another():
    x = randn(4)
    model = ingot.compile(lambda a, b: a.add_(1) + b, (x, x))
    with pytest.raises(ingot.BadInputError, match=r"'a'.*'b'"):
        model(x, x)


@pytest.mark.parametrize("check", ["immediate", "deferred"])
def test_index_out_of_range(check, device):
    table, ids = nn.Embedding(5, 2).to(device), torch.tensor([1, 4], device=device)
    model = ingot.compile(table, (ids,), check=check)
    with pytest.raises(ingot.IndexOutOfRangeError):
        model(ids + 1).cpu()
        assert (check, device) == ("deferred", "cuda")
        model(ids)
    assert_close(model(ids), table(ids).detach())


def test_bad_files(linear, tmp_path):
    whole, path = linear[1].to_bytes(), tmp_path / "model.ingot"
    for missing in path, tmp_path:
        with pytest.raises(ingot.FileError, match=missing.name):
            ingot.load(missing)
    for contents in b"", b"hello" * 100, whole[:10], whole[: len(whole) // 2], whole[:-1]:
        path.write_bytes(contents)
        with pytest.raises(ingot.BadFileError, match=r"model\.ingot"):
            ingot.load(path)
        with pytest.raises(ingot.BadFileError):
            ingot.load(contents)
    with pytest.raises(ingot.FileError, match="nowhere"):
        linear[1].save(tmp_path / "nowhere" / "model.ingot")


def test_bad_sources(tmp_path):
    with pytest.raises(ingot.FileError, match=r"missing\.pt2"):
        ingot.compile(tmp_path / "missing.pt2")
    (tmp_path / "text.pt2").write_text("hello")
    with pytest.raises(ingot.BadFileError, match=r"text\.pt2"):
        ingot.compile(tmp_path / "text.pt2")
    weights = nn.Linear(2, 2).state_dict()
    torch.save(weights, tmp_path / "weights.pt")
    for source in weights, tmp_path / "weights.pt":
        with pytest.raises(ingot.Error, match="into its module"):
            ingot.compile(source, (randn(2),))
    with pytest.raises(ingot.InvalidArgumentError, match="got a int"):
        ingot.compile(3, (randn(2),))
    with pytest.raises(ingot.UnsupportedError, match=r"'weight'.*meta"):
        ingot.compile(nn.Linear(2, 2, device="meta"), (randn(2),))


def test_a_model_that_cannot_be_captured():
    with pytest.raises(ingot.CaptureError, match=r"input \[3\]") as raised:
        ingot.compile(nn.Linear(4, 2), (randn(3),))
    assert raised.value.__cause__ is not None
    with pytest.raises(ingot.CaptureError, match="data-dependent"):
        ingot.compile(lambda x: x if x.sum() > 0 else -x, (randn(3),))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_no_gpu(linear):
    with pytest.raises(ingot.DeviceError, match=r"CUDA|GPU"):
        ingot.compile(linear[0], (randn(3, 4),), device="cuda")
    with pytest.raises(ingot.DeviceError, match=r"CUDA|GPU"):
        ingot.load(linear[1].to_bytes(), device="cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp12"}, "precision.*fp12"),
        ({"precision": "fp16", "enabled_precisions": {torch.half}}, "not both"),
        ({"calibration": []}, "calibration"),
        ({"device": "tpu"}, "tpu"),
        ({"optimization_level": 9}, "optimization_level.*9"),
        ({"optimisation_level": 1}, "no option 'optimisation_level'"),
        ({"threads": -1}, "threads.*-1"),
        ({"timeout": "soon"}, "timeout.*soon"),
        ({"check": "later"}, "check.*later"),
        ({"torch_executed_ops": [torch.relu]}, "torch_executed_ops"),
        ({"metadata": {"ingot.report": ""}}, "ingot.report"),
        ({"metadata": {"labels": {1, 2}}}, "labels.*JSON"),
        ({"inputs": None}, "example inputs"),
        ({"inputs": {"input": randn(4)}}, "kwarg_inputs"),
        ({"dynamic_shapes": {"x": {0: torch.export.Dim.AUTO}}}, "'input'.*'x'"),
        ({"dynamic_shapes": ({2: torch.export.Dim.AUTO},)}, r"axes \[2\]"),
        ({"dynamic_shapes": ({0: torch.export.Dim("n", min=5)},)}, "n is 3 .* outside"),
    ],
)
def test_bad_options(options, message, linear):
    with pytest.raises(ingot.InvalidArgumentError, match=message):
        ingot.compile(linear[0], **{"inputs": (randn(3, 4),), **options})


def test_int8_with_no_samples_is_refused(linear):
    with pytest.raises(ingot.InvalidArgumentError, match="calibration is empty"):
        ingot.compile(linear[0], (randn(3, 4),), precision="int8", calibration=[])


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"shape": 3},
        {"shape": (-1, 3)},
        {"shape": (1,), "max_shape": (2,)},
        {"min_shape": (2,), "opt_shape": (1,), "max_shape": (3,)},
        {"min_shape": (1,), "opt_shape": (1, 1), "max_shape": (3,)},
        {"shape": (1,), "shared_dims": {1: "batch"}},
    ],
)
def test_bad_input_description(arguments):
    with pytest.raises(ingot.InvalidArgumentError):
        ingot.Input(**arguments)


def test_timeout(linear):
    with pytest.raises(ingot.TimeLimitError):
        ingot.compile(linear[0], (randn(3, 4),), timeout=1e-4)


class Terminal(io.StringIO):
    """Presses Ctrl-C when the progress line first shows a stage of the native build."""

    def isatty(self):
        return True

    def write(self, text):
        if "ingot:" in text and "capturing" not in text and "convert" not in text:
            os.kill(os.getpid(), signal.SIGINT)
        return super().write(text)


def test_progress_line_and_ctrl_c(linear, monkeypatch):
    handler, terminal = signal.getsignal(signal.SIGINT), Terminal()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "stderr", terminal)
        patch.setattr(_compiler, "_PROGRESS_DELAY", 0)
        patch.setattr(_compiler, "_PROGRESS_INTERVAL", 0)
        ingot.compile(linear[0], (randn(3, 4),))
    assert "ingot: capturing" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\033[K")
    assert signal.getsignal(signal.SIGINT) is handler
    assert ingot.compile(linear[0], (randn(3, 4),))(randn(3, 4)).shape == (3, 2)


def test_packed_sequences_are_refused_by_name():
    lstm = torch.nn.LSTM(3, 4)

    def function(x, lengths):
        return lstm(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))[1]

    with pytest.raises(ingot.CaptureError, match="pass the padded batch"):
        ingot.compile(function, (torch.randn(5, 2, 3), torch.tensor([5, 3])))
