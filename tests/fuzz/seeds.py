"""Sound inputs for each fuzz target to start from. They are the same on every machine."""

import functools
import io
import json
import struct
import wave
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

HERE = Path(__file__).parent


def _npy() -> Iterator[bytes]:
    numbers = np.arange(6).reshape(2, 3)
    arrays = [numbers.astype(">f8"), numbers.astype("f2").T, numbers > 2, np.float32(1)]
    for index, array in enumerate(arrays):
        np.lib.format.write_array(file := io.BytesIO(), np.asarray(array), (1 + index % 3, 0))
        yield file.getvalue()


def _sizes() -> Iterator[bytes]:
    s0, s1 = "Symbol('s0', integer=True, positive=True)", "Symbol('s1')"
    x0, x1 = "L['x'].size()[0]", "L['x'].size()[1]"
    texts = [
        f"Add(Mul(Integer(2), {s0}), FloorDiv(Add({s1}, Integer(-3)), Integer(2)))",
        f"Max(Mod({s0}, Integer(4)), Min(CeilDiv({s1}, {s0}), Pow({s0}, Integer(2))))",
        f"TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Abs({s1}))))",
        f"ceiling(Mul(Rational(1, 3), IntTrueDiv({s0}, PythonMod({s1}, Integer(5)))))",
        f"({x0} % 2) == 0 and not {x1} // 3 < 2 or True",
        f"torch.sym_max(1, -{x0} + {x1} ** 2) * min({x0}, 7) != 12",
    ]
    yield from map(str.encode, texts)


@functools.cache
def _programs() -> list[Any]:
    import seed_models

    return list(seed_models.programs().values())


def _without_paths(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields.items()
        if name not in ("stack_trace", "from_node", "torch_fn")
    }


def _archive(entries: dict[str, bytes], compression: int) -> bytes:
    """PyTorch may write zeros for checksums, and then the reader looks past a changed byte."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in entries.items():
            archive.writestr(entry := zipfile.ZipInfo(name), contents, compression)
            entry.CRC = 0
    return file.getvalue()


def _entries(program: Any) -> dict[str, bytes]:
    import torch

    torch.export.save(program, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if "/data/weights/" in n or n.endswith(".json")]
        entries = {name: archive.read(name) for name in names}
    for name in filter(lambda name: name.endswith(".json"), names):
        entries[name] = json.dumps(json.loads(entries[name], object_hook=_without_paths)).encode()
    return entries


def _pt2() -> Iterator[bytes]:
    for program in _programs():
        entries = _entries(program)
        yield next(entries[name] for name in entries if name.endswith("models/model.json"))
        if "total" in program.state_dict:
            yield _archive(entries, zipfile.ZIP_STORED)
            yield _archive(entries, zipfile.ZIP_DEFLATED)


def _file() -> Iterator[bytes]:
    import ingot

    for program in _programs():
        yield ingot.compile(program, device="cpu", refittable=False).to_bytes()
    yield from (path.read_bytes() for path in sorted(HERE.parent.glob("golden/*/*.ingot")))


def _recipe() -> Iterator[bytes]:
    import ingot

    for program in _programs():
        if "total" in program.state_dict:
            asset = ingot.compile(program, device="cpu")._native.asset("ingot.refit")
            yield zlib.decompress((asset or b"")[8:])


def _tokenizer() -> Iterator[bytes]:
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors
    from tokenizers import normalizers as before
    from tokenizers import pre_tokenizers as split

    pieces = [
        "<unk>",
        "<s>",
        "a",
        "b",
        "ab",
        "▁",
        "▁ab",
        "Ġ",
        "1",
        "é",
        "<0xE2>",
        "<0x82>",
        "<0xAC>",
    ]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    marked = [
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1),
    ]
    words = split.Split(Regex(r"\p{L}+|\s+(?!\S)"), "isolated")
    kinds = [
        (before.NFC(), split.ByteLevel(), decoders.ByteLevel()),
        (
            before.Lowercase(),
            split.Sequence([words, split.Digits(), split.ByteLevel(use_regex=False)]),
            decoders.ByteLevel(),
        ),
        (before.Sequence([before.Strip(), before.NFKC()]), split.Metaspace(), decoders.Metaspace()),
        (
            before.Sequence([before.Prepend("▁"), before.Replace(" ", "▁")]),
            None,
            decoders.Sequence(marked),
        ),
    ]
    for index, parts in enumerate(kinds):
        merges = [("a", "b"), ("▁", "ab")]
        tokenizer = Tokenizer(
            models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=index == 3)
        )
        tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = parts
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
        tokenizer.add_tokens(
            [AddedToken("<s>", lstrip=True, special=True), AddedToken("ba", single_word=True)]
        )
        yield f"{tokenizer.to_str()}\0\ufeffab ba <s>  Abé 11€\r\n".encode()


def _caches() -> Iterator[bytes]:
    yield b"00000000000000ff mma 128x128\n0123456789abcdef cublaslt 3\n1 x\n"
    budget = {"max_error": 0.01, "error": 0.005, "raised": ["linear"]}
    ranges = {"linear": {"low": [-1, 0.5], "high": [1e3, 2], "mean": [0, 1]}}
    yield json.dumps({"ingot_calibration": 1, "budget": budget, "ranges": ranges}).encode()


def _media() -> Iterator[bytes]:
    for width, channels in (1, 1), (2, 2), (3, 1), (4, 3):
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((channels, width, 16000, 0, "NONE", ""))
            writer.writeframes(bytes(range(72)))
        yield file.getvalue()
    picture = Image.fromarray(np.arange(17 * 9 * 3).astype(np.uint8).reshape(17, 9, 3))
    (exif := Image.Exif())[0x112] = 6
    for mode, subsampling in ("RGB", 2), ("RGB", 1), ("L", 0), ("CMYK", 0):
        options = {"subsampling": subsampling, "progressive": subsampling == 1, "optimize": True}
        picture.convert(mode).save(file := io.BytesIO(), "JPEG", exif=exif, **options)
        yield file.getvalue()
    for order, mark in ("<", b"II"), (">", b"MM"):
        yield mark + struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, 6, 0, 0)


TARGETS: dict[str, Callable[[], Iterator[bytes]]] = {
    "file": _file,
    "pt2": _pt2,
    "sizes": _sizes,
    "npy": _npy,
    "tokenizer": _tokenizer,
    "caches": _caches,
    "recipe": _recipe,
    "media": _media,
}


def write(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, contents in enumerate(TARGETS[target]()):
        paths.append(folder / f"seed{index}")
        paths[-1].write_bytes(contents)
    return paths
