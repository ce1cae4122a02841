"""Real photos, sentences and Fashion-MNIST, from Debian's packages. None of it needs root."""

from __future__ import annotations

import gzip
import os
import re
import subprocess
import tempfile
from pathlib import Path

import skimage
import torch
from PIL import Image
from torch import Tensor

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot-benchmarks"

# No drawing or rendering, and no scene twice.
_NOT_PHOTOS = ("analogpattern", "greentock", "umang", "free_by")
_OPENCV_PHOTOS = (
    "aero1 aloeL apple baboon board building butterfly fruits home left leuvenA "
    "licenseplate_motion messi5 orange squirrel_cls stuff"
)
_SKIMAGE_PHOTOS = "astronaut.png chelsea.png coffee.png motorcycle_left.png rocket.jpg"
_LONGEST_SIDE = 800


def _shared_files(package: str) -> Path:
    """The package's usr/share, which is downloaded and unpacked the first time."""
    folder = CACHE / package
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            (archive,) = Path(scratch).glob("*.deb")
            subprocess.run(["dpkg-deb", "--extract", archive, f"{scratch}/files"], check=True)
            Path(scratch, "files").rename(folder)
    return folder / "usr/share"


def photo_files() -> list[Path]:
    wallpapers = _shared_files("lomiri-wallpapers-16.04").glob("backgrounds/*.jpg")
    opencv = _shared_files("opencv-doc") / "doc/opencv-doc/examples/data"
    files = [
        *(file for file in wallpapers if not file.name.startswith(_NOT_PHOTOS)),
        *_shared_files("mate-backgrounds").glob("backgrounds/mate/nature/*.jpg"),
        *_shared_files("palapeli-data").glob("palapeli/collection/*.jpg"),
        *(opencv / f"{name}.jpg" for name in _OPENCV_PHOTOS.split()),
        *(Path(skimage.__file__).parent / "data" / name for name in _SKIMAGE_PHOTOS.split()),
    ]
    return sorted(files, key=lambda file: file.name.lower())


def read_photo(file: Path) -> Image.Image:
    with Image.open(file) as photo:
        photo.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return photo.convert("RGB")


def sentences() -> list[str]:
    """Quotations from literature, riddles and proverbs."""
    folder = _shared_files("fortunes-min") / "games/fortunes"
    text = "%\n".join((folder / name).read_text() for name in ("fortunes", "literature", "riddles"))
    entries = (" ".join(entry.split("\t-- ")[0].split()) for entry in text.split("%\n"))
    found = (sentence for entry in entries for sentence in re.split(r"(?<=[.?!]) (?=[A-Z])", entry))
    return list(dict.fromkeys(sentence for sentence in found if len(sentence.split()) >= 4))


def fashion_mnist(part: str) -> tuple[Tensor, Tensor]:
    """The images, from -1 to 1, and the labels of "train" or "t10k"."""
    folder = _shared_files("dataset-fashion-mnist") / "datasets/fashion-mnist"

    def read(name: str, header_bytes: int) -> Tensor:
        data = bytearray(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 127.5 - 1, read("labels-idx1", 8).long()
