"""The short forms of `make fuzz` and `make test-threads`."""

import os
import subprocess
import sys
from pathlib import Path

import ingot
import pytest
import torch
from helpers import PROGRAM, compile_c, dynamic
from torch import nn

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS / "fuzz"))
import seed_models  # noqa: E402
import seeds  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::ingot.IngotWarning")


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_mutated_files_crash_no_parser(target, tmp_path, full):
    if not (program := PROGRAM.with_name(f"fuzz_{target}")).exists():
        pytest.skip("needs a build with the C++ tests")
    mutations = (10 if full else 1) * (20 if target == "pt2" else 200)
    files = seeds.write(target, tmp_path)
    finished = subprocess.run([program, str(mutations), *files], capture_output=True, timeout=900)
    assert finished.returncode == 0, finished.stderr[-2000:]
    assert finished.stdout.split()[0] == b"%d" % (len(files) * (mutations + 1))


def threaded_models():
    """Large enough for the pool to split their work, with calls of two sizes."""
    attention = seed_models.Function(
        seed_models.attend, qkv=nn.Linear(16, 48), norm=nn.LayerNorm(16)
    )
    convolutions = nn.Sequential(nn.Conv2d(8, 32, 3), nn.Conv2d(32, 32, 3), nn.MaxPool2d(2))
    yield attention, (200, 16), {}
    yield nn.Sequential(seed_models.bottleneck(), convolutions), (8, 32, 32), {}
    yield (
        seed_models.Function(
            lambda m, x: m.total.add_(x.sort(2)[0].sum(0)) * 1, total=torch.ones(256, 256)
        ),
        (256, 256),
        {},
    )
    int8 = {"precision": "int8", "calibration": [torch.randn(2, 8, 32, 32)]}
    yield convolutions, (8, 32, 32), int8
    yield nn.Sequential(nn.Linear(512, 1024)), (512,), {"weights": "int4"}


def test_threads_agree_while_the_model_is_swapped(tmp_path):
    """With INGOT_TSAN_LIBRARY, which `make test-threads` sets, it runs under ThreadSanitizer."""
    files = []
    for module, shape, options in threaded_models():
        batches = dynamic((1, *shape), (2, *shape), (3, *shape))
        model = ingot.compile(module.eval(), (batches,), require_full_compilation=True, **options)
        model.add_tests(module, [(torch.randn(size, *shape),) for size in (1, 3)])
        files.append(tmp_path / f"{len(files)}.ingot")
        model.save(files[-1])
    library = os.environ.get("INGOT_TSAN_LIBRARY")
    flags = ["-g", "-fsanitize=thread"] if library else []
    program = compile_c(
        TESTS / "stress/threads.c", tmp_path, "-O1", "-pthread", *flags, library=library
    )
    finished = subprocess.run([program, "4", *files], capture_output=True, text=True, timeout=3000)
    assert (finished.returncode, finished.stdout) == (0, f"{len(files)} files agree\n"), (
        finished.stderr
    )
