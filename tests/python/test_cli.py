"""The native `ingot` program."""

import json
from pathlib import Path

import ingot
import numpy as np
import pytest
import torch
from helpers import Fn, assert_close, error, needs_torchscript, run_program
from PIL import Image, ImageOps
from skimage import data
from torch import nn, randn
from torchvision import transforms


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*words):
    return run_program(*words, status=None)


def succeed(*words):
    return run_program(*words).stdout


def fail(*words, status=1):
    return run_program(*words, status=status).stderr


class Files:
    """A small classifier with a dynamic batch, and a model that gives back its image."""

    def __init__(self, folder):
        torch.manual_seed(0)
        self.module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(48, 7)).eval()
        shapes = ({0: torch.export.Dim("batch", max=16)},)
        program = torch.export.export(self.module, (randn(2, 3, 5, 6),), dynamic_shapes=shapes)
        self.pt2, self.model = folder / "net.pt2", folder / "net.ingot"
        torch.export.save(program, self.pt2)
        succeed("compile", self.pt2, "--input", "input=1x3x5x6:4x3x5x6:8x3x5x6")

        self.identity = folder / "identity.ingot"
        sizes = ingot.Input(
            min_shape=(1, 3, 2, 2), opt_shape=(1, 3, 8, 9), max_shape=(1, 3, 999, 999)
        )
        ingot.compile(Fn(lambda x: x * 255), (sizes,)).save(self.identity)

    def pixels(self, photo, **settings):
        Path("meta.json").write_text(json.dumps({"preprocess": settings}))
        succeed(
            "run", self.identity, "--input", photo, "--metadata", "meta.json", "--output", "y.npy"
        )
        return np.load("y.npy")[0].transpose(1, 2, 0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("модели и файлы"))


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype("f8")]
)
def test_run_matches_eager_for_any_npy(files, form):
    x = randn(3, 3, 5, 6)
    np.save("x.npy", form(x.numpy()))
    assert "float32 [3, 7]" in succeed("run", files.model, "--input", "x.npy", "--output", "y.npy")
    assert_close(torch.from_numpy(np.load("y.npy")), files.module(x).detach())


def test_several_tensors_by_name_and_in_order():
    example = (torch.arange(3), torch.tensor(2.0))
    model = ingot.compile(Fn(lambda a, b: (a > 0, a * b, b.bfloat16())), example)
    model.save("m.ingot")
    np.save("a.npy", np.arange(3))
    np.save("b.npy", np.float32(2))
    second = model.inputs()[1].name
    succeed(
        "run",
        "m.ingot",
        "-i",
        f"{second}=b.npy",
        "-i",
        "a.npy",
        "-o",
        "0.npy",
        "-o",
        "1.npy",
        "-o",
        "2.npy",
    )
    assert [np.load(f"{i}.npy").tolist() for i in range(3)] == [[False, True, True], [0, 2, 4], 2]


def test_options_metadata_and_labels(files, device):
    labels = [*"abcdefg"]
    metadata = {"preprocess": {"resize": [5, 6], "mean": 0.5, "std": 0.25}, "labels": labels}
    Path("meta.json").write_text(json.dumps(metadata))
    flags = [
        "--device",
        device,
        "--no-cache",
        "--optimization-level=0",
        "--require-full-compilation",
    ]
    succeed(
        "compile",
        files.pt2,
        "-o",
        "m.ingot",
        "--input=input=1x3x5x6",
        "--metadata",
        "meta.json",
        *flags,
    )
    assert ingot.load("m.ingot").metadata == metadata
    options = json.loads(succeed("inspect", "m.ingot", "--json"))["options"]
    assert (options["optimization_level"], options["require_full_compilation"]) == ("0", "true")

    photo = Image.fromarray(data.chelsea())
    photo.save("cat.png")
    x = (transforms.ToTensor()(photo.resize((6, 5), Image.BILINEAR)) - 0.5) / 0.25
    top = files.module(x[None])[0].softmax(0).topk(5)
    lines = [
        line.split("%") for line in succeed("run", "m.ingot", "-i", "cat.png").splitlines()[1:]
    ]
    assert [label.strip() for _, label in lines] == [labels[i] for i in top.indices]
    assert [float(share) for share, _ in lines] == pytest.approx(
        (100 * top.values).tolist(), abs=0.1
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("resize, crop", [(97, 64), (400, 333), (40, 45)])
def test_resize_and_crop_match_torchvision(files, interpolation, resize, crop):
    photo = Image.fromarray(data.chelsea())
    photo.save("cat.png")
    resized = transforms.Resize(resize, transforms.InterpolationMode(interpolation))(photo)
    expected = np.asarray(transforms.CenterCrop(crop)(resized))
    got = files.pixels("cat.png", resize=resize, crop=crop, interpolation=interpolation)
    assert np.abs(got - expected).max() <= 1.001  # Pillow's weights are in fixed point


def test_letterbox(files):
    Image.new("RGB", (200, 100), (1, 2, 3)).save("wide.png")
    expected = np.full((64, 64, 3), 114)
    expected[16:48] = (1, 2, 3)
    assert (files.pixels("wide.png", letterbox=64).round() == expected).all()


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "1", "I;16"])
def test_png_modes(files, mode):
    photo = Image.fromarray(data.chelsea()[100:120, 100:130])
    if mode == "I;16":
        Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257).save("cat.png")
    else:
        photo.convert(mode).save("cat.png")
    expected = photo.convert("L" if mode == "I;16" else mode).convert("RGB")
    assert (files.pixels("cat.png").round() == np.asarray(expected)).all()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_gives_the_pixels_of_pillow(files, mode):
    forms = [{"subsampling": ratio} for ratio in ("4:4:4", "4:2:2", "4:2:0")]
    forms += [{"progressive": True, "quality": 30}, {"keep_rgb": True, "subsampling": 0}]
    for form in forms:
        for height, width in ((37, 50), (32, 33), (5, 3)):
            photo = Image.fromarray(data.astronaut()[300 : 300 + height, 150 : 150 + width])
            photo.convert(mode).save("photo.jpg", **form)
            expected = np.asarray(Image.open("photo.jpg").convert("RGB"))
            assert (files.pixels("photo.jpg").round() == expected).all(), (form, height)


@pytest.mark.parametrize("name", ["cat.png", "cat.jpg"])
def test_exif_orientation(files, name):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        Image.fromarray(data.chelsea()[100:140, 100:160]).save(name, exif=exif, subsampling=0)
        expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
        assert (files.pixels(name).round() == expected).all()


def test_inspect_bench_and_profile(files):
    assert "input: float32 [1..8, 3, 5, 6]" in succeed("inspect", files.model, "--steps")
    assert "float32 [4, 3, 5, 6]" in succeed("bench", files.model, "--seconds", 0)
    result = json.loads(succeed("bench", files.model, "-i", "8x3x5x6", "--seconds=0.05", "--json"))
    assert 0 < result["p50_ms"] <= result["p99_ms"]
    assert result["peak_host_bytes"] > result["weight_bytes"] > 0
    assert "conv" in succeed("profile", files.model)


def test_an_ingot_file_compiles_again(files):
    succeed("compile", files.model, "-o", "again.ingot", "--precision", "bf16")
    x = randn(2, 3, 5, 6)
    assert_close(ingot.load("again.ingot")(x), files.module(x).detach(), tolerance=0.03)


def test_a_fallback_is_listed_and_run_by_python(files):
    finished = call("compile", files.pt2, "-o", "m.ingot", "--torch-executed-ops", "aten::linear")
    assert "will need PyTorch" in finished.stderr
    assert "fallback  aten.linear.default" in succeed("inspect", "m.ingot")
    assert "aten.linear" in fail("bench", "m.ingot")
    x = randn(2, 3, 5, 6)
    np.save("x.npy", x.numpy())
    succeed("run", "m.ingot", "--input", "x.npy", "--output", "y.npy")
    assert_close(torch.from_numpy(np.load("y.npy")), files.module(x).detach())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@needs_torchscript
def test_torchscript_and_verify_go_to_python(files):
    x = randn(2, 3, 5, 6)
    torch.jit.trace(files.module, (x,)).save("script.pt")
    succeed("compile", "script.pt", "--input", "2x3x5x6")
    assert_close(ingot.load("script.ingot")(x), files.module(x).detach())
    succeed("verify", files.model, files.pt2)


def test_int8_from_npy_files(files):
    x = randn(40, 3, 5, 6)
    np.save("a.npy", x[:30].numpy())
    np.save("b.npy", x[30:].numpy())
    Path("notes.txt").write_text("hello")
    int8 = ("compile", files.pt2, "--precision", "int8", "--calibration-file", "ranges.json")
    succeed(*int8, "-o", "first.ingot", "--calibration", "a.npy", "--calibration", "forward=b.npy")
    succeed(*int8, "-o", "again.ingot")
    got = ingot.load("first.ingot")(x[:4])
    assert 1e-4 < error(got, files.module(x[:4])) < 5e-2
    assert torch.equal(ingot.load("again.ingot")(x[:4]), got)
    assert "expected an .npy file" in fail(*int8, "-o", "x.ingot", "--calibration", "notes.txt")
    assert "sample 0" in fail(*int8, "-o", "x.ingot", "--calibration", "a.npy,b.npy")


def test_bad_inputs_are_named(files):
    np.save("big.npy", np.zeros((9, 3, 5, 6), np.float32))
    np.save("ints.npy", np.zeros((2, 3, 5, 6), np.int32))
    np.save("complex.npy", np.zeros(2, np.complex64))
    Path("cut.npy").write_bytes(Path("big.npy").read_bytes()[:200])
    Path("header.npy").write_bytes(Path("big.npy").read_bytes()[:40])
    Path("notes.txt").write_text("hello")
    Image.new("RGB", (6, 5)).save("photo.png")
    expected = {
        "big.npy": "expected float32 [1..8, 3, 5, 6], got float32 [9, 3, 5, 6]",
        "ints.npy": "got int32 [2, 3, 5, 6]",
        "complex.npy": "'<c8'",
        "cut.npy": "'cut.npy': it is truncated",
        "header.npy": "header is cut short",
        "notes.txt": "expected a .npy, JPEG or PNG file",
        "absent.npy": "No such file",
        "photo.png": "--metadata",
        "other=big.npy": "no input 'other'",
    }
    for name, message in expected.items():
        assert message in fail("run", files.model, "--input", name, "--output", "y.npy")
    assert not Path("y.npy").exists()
    assert "expected 1 --input flag (input), got 0" in fail("run", files.model)
    assert "ingot compile" in fail("run", files.pt2, "--input", "big.npy")


def test_bad_compilations_are_named_and_lose_nothing(files):
    Path("old.ingot").write_text("precious")
    Path("typo.json").write_text('{"preprocess": {"size": 224}}')
    Path("broken.json").write_text("{")
    expected = {
        "--precision=fp7": "got 'fp7'",
        "--input=input=1x3:2x3": "MIN:OPT:MAX",
        "--input=nothing=1x3x5x6": "nothing",
        "--metadata=typo.json": "got 'size'",
        "--metadata=broken.json": "not JSON",
    }
    for flag, message in expected.items():
        assert message in fail("compile", files.pt2, "-o", "old.ingot", flag)
    assert Path("old.ingot").read_text() == "precious"
    assert "would be lost" in fail("compile", files.pt2, "-o", files.pt2)
    assert "absent.pt2" in fail("compile", "absent.pt2")
    assert "--nonsense" in fail("compile", files.pt2, "--nonsense", status=2)
    assert "compile" in fail(status=2)


def test_a_jpeg_with_too_many_codes_is_refused(files):
    Path("meta.json").write_text('{"preprocess": {}}')
    Image.new("RGB", (6, 5)).save("photo.jpg")
    photo = Path("photo.jpg").read_bytes()
    counts = photo.index(b"\xff\xc4") + 5
    Path("photo.jpg").write_bytes(photo[:counts] + b"\xff" * 16 + photo[counts + 16 :])
    assert "Huffman table" in fail(
        "run", files.model, "--input", "photo.jpg", "--metadata", "meta.json"
    )
