"""What earlier releases wrote, and what was written against them, goes on working.

If one of these fails, mend the code: the golden files never change.
"""

import json
import lzma
import runpy
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import ingot
import numpy as np
import pytest
import torch
from helpers import compile_c, error
from ingot import speech
from recordings import tokens_of
from torch.utils._pytree import tree_leaves

GOLDEN = Path(__file__).parents[1] / "golden"
FILES = sorted(GOLDEN.glob("v*/*.ingot"))
ASKED = SimpleNamespace(**runpy.run_path(str(GOLDEN / "runner_inputs.py")))
BOUNDS = {"fp16": 5e-3, "int8": 5e-2, "int4": 0.2}

pytestmark = pytest.mark.filterwarnings("ignore:the compiled model will need PyTorch")


def stored(path):
    arrays = {name: torch.from_numpy(x) for name, x in np.load(path.with_suffix(".npz")).items()}
    return arrays, [array for name, array in arrays.items() if name.startswith("y")]


def test_the_current_format_has_golden_files():
    (version,) = struct.unpack_from("<I", ingot.compile(torch.exp, (torch.ones(1),)).to_bytes(), 8)
    assert GOLDEN / f"v{version}" in {path.parent for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_golden_file_gives_its_answers(path, device):
    arrays, answers = stored(path)
    from_graph = ingot.compile(path, device=device, optimization_level=0)
    for model in ingot.load(path, device=device), from_graph:
        assert error(tree_leaves(model(arrays["x"].to(device))), answers) < BOUNDS.get(
            path.stem, 1e-5
        )
        assert model.self_check()
    assert path.stem not in BOUNDS or model.metadata == {"labels": [*"abcdefgh"]}


@pytest.mark.parametrize(
    "path", sorted(GOLDEN.glob("v*/convolutions.ingot")), ids=lambda p: p.parent.name
)
def test_a_golden_file_can_be_refitted(path):
    arrays, (answer,) = stored(path)
    weights = {name.removeprefix("weight/"): x for name, x in arrays.items() if "/" in name}
    weights["7.bias"] += 1
    assert error(ingot.load(path).refit(weights)(arrays["x"]), answer + 1) < 1e-5


def golden_runners(*names):
    paths = [path for name in names for path in sorted(GOLDEN.glob(f"v*/runners/{name}.json"))]
    assert {path.stem for path in paths} == set(names)
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parts[-3]}/{p.stem}")


def runner_and_answer(path):
    model = ingot.load(lzma.decompress(path.with_suffix(".ingot.xz").read_bytes()))
    return model, json.loads(path.read_text())


@golden_runners("text", "images", "audio")
def test_a_golden_language_model_gives_its_reply(path):
    model, answer = runner_and_answer(path)
    media = {"images": ASKED.picture(), "audio": (ASKED.buzz(), ASKED.RATE)}
    reply = ingot.Generator(model).generate(
        ASKED.QUESTION,
        max_new_tokens=ASKED.REPLY_TOKENS,
        temperature=0,
        ignore_end=True,
        **{name: value for name, value in media.items() if name == path.stem},
    )
    assert reply.tokens == answer


@golden_runners("whisper", "ctc", "transducer", "live")
def test_a_golden_transcriber_gives_its_tokens(path):
    model, answer = runner_and_answer(path)
    if path.stem == "whisper":
        result = speech.transcribe(model, ASKED.chirp(), language="en", timestamps=False)
    else:
        result = speech.transcribe(model, ASKED.buzz())
    assert tokens_of(result) == answer


@golden_runners("detector", "diarizer")
def test_a_golden_listener_gives_its_probabilities(path):
    model, answer = runner_and_answer(path)
    listen = speech.detect if path.stem == "detector" else speech.diarize
    probabilities = listen(model, ASKED.buzz()).probabilities
    assert error(probabilities[: len(answer)], torch.tensor(answer)) < 1e-4


@pytest.mark.parametrize("headers", ["its own", "today's"])
@pytest.mark.parametrize("source", sorted(GOLDEN.glob("v*/client.c")), ids=lambda p: p.parent.name)
def test_an_old_c_program_still_works(source, headers, tmp_path):
    flags = [f"-I{source.parent}"] if headers == "its own" else []
    program = compile_c(source, tmp_path, "-Werror", *flags)
    printed = subprocess.run([program, source.parent], stdout=subprocess.PIPE, check=True).stdout
    _, (answer,) = stored(source.with_name("convolutions"))
    assert error(torch.tensor([*map(float, printed.split())]), answer.flatten()) < 1e-5


def test_error_codes_are_stable():
    names = "InvalidArgument BadInput IndexOutOfRange File BadFile NoEngine Unsupported Device"
    names += " OutOfMemory HostCall TimeLimit Cancelled Internal"
    assert [getattr(ingot, f"{name}Error").code for name in names.split()] == [*range(1, 14)]


@pytest.mark.parametrize("release", ["2.9", "2.14"])
def test_a_pt2_from_another_pytorch(release):
    module = runpy.run_path(str(GOLDEN / "pt2/write.py"))["Net"]().eval()
    model = ingot.compile(GOLDEN / f"pt2/torch-{release}.pt2", require_full_compilation=True)
    assert error(model(x := torch.randn(5, 2, 5, 5)), module(x)) < 1e-5


def test_a_pt2_with_pickled_weights_is_told_what_to_do():
    with pytest.raises(ingot.BadFileError, match=r"never unpickles.*PyTorch 2\.9 or later"):
        ingot.compile(GOLDEN / "pt2/torch-2.8.pt2")
