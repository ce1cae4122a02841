"""The C++ examples, built outside the tree against an installed Ingot."""

import runpy
import subprocess
import sys
from pathlib import Path

import ingot
import numpy as np
import torch
from helpers import assert_close
from ingot import _native
from PIL import Image
from skimage import data
from torch import nn

EXAMPLES = Path(__file__).parents[2] / "examples/cpp"
BUILD = Path(_native.library().path).parents[1]


def run(*words):
    finished = subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def check_compile_and_run(programs, folder, device):
    module = nn.Sequential(nn.Linear(5, 4), nn.GELU()).eval()
    torch.export.save(torch.export.export(module, (torch.ones(2, 5),)), folder / "m.pt2")
    run(programs / "compile_model", folder / "m.pt2", folder / "m.ingot", device)
    printed = run(programs / "run_model", folder / "m.ingot").split()[1:]
    assert_close(torch.tensor([*map(float, printed)]), module(torch.ones(2, 5)).flatten().detach())


class BrightPatches(nn.Module):
    """A detector with an anchor on each patch, whose classes are the three colours."""

    def forward(self, image):
        scores = nn.functional.avg_pool2d(image, 8).flatten(2)
        cells = torch.arange(64)
        boxes = torch.stack([cells % 8 * 8 + 4, cells // 8 * 8 + 4, cells * 0 + 24, cells * 0 + 26])
        return torch.cat([boxes[None].float(), scores], dim=1)


def check_detect(programs, folder, device):
    Image.fromarray(data.astronaut()[:256]).save(folder / "photo.jpg", subsampling=0)
    pixels = torch.tensor(np.asarray(Image.open(folder / "photo.jpg"))).permute(2, 0, 1)[None]
    image = torch.full((1, 3, 64, 64), 114 / 255)
    image[..., 16:48, :] = nn.functional.interpolate(pixels / 255, (32, 64), mode="bilinear")

    detector = runpy.run_path(str(EXAMPLES / "add_nms.py"))["WithNms"](BrightPatches(), 0.5).eval()
    model = ingot.compile(detector, (image,), device=device, require_full_compilation=True)
    model.save(folder / "detector.ingot")
    lines = run(programs / "detect", folder / "detector.ingot", folder / "photo.jpg").splitlines()
    found = torch.tensor([[*map(float, line.split())] for line in lines[1:]])

    boxes, scores, classes = detector(image)
    boxes = (boxes - torch.tensor([0, 16, 0, 16])) * 8
    assert len(scores) > 3
    assert found[:, 0].tolist() == classes.tolist()
    assert_close(found[:, 1], scores, tolerance=2e-3)  # JPEG decoders differ a little
    assert_close(found[:, 2:], boxes.clamp(min=0).minimum(torch.tensor([512, 256, 512, 256])))


# One test, so that parallel workers do not each build the examples.
def test_examples(tmp_path, device):
    prefix = sys.prefix
    if (BUILD / "CMakeCache.txt").exists():
        prefix = tmp_path / "prefix"
        run("cmake", "--install", BUILD, "--prefix", prefix)
    run("cmake", "-S", EXAMPLES, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "out")
    check_compile_and_run(tmp_path / "out", tmp_path, device)
    check_detect(tmp_path / "out", tmp_path, device)


def test_the_library_exports_only_the_c_interface_and_needs_only_the_system():
    library = _native.library().path
    names = [line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()]
    assert "ingot_session_run" in names
    assert [name for name in names if not name.startswith("ingot_")] == []

    needed = [
        line.split()[-1] for line in run("objdump", "-p", library).splitlines() if "NEEDED" in line
    ]
    system = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libdl.", "libpthread.", "ld-linux")
    assert [name for name in needed if not name.startswith(system)] == []
