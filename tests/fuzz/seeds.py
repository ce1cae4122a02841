"""Sound inputs for each fuzz target to start from. They are the same on every machine."""

import functools
import io
import json
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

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
    return {name: value for name, value in fields.items() if name not in ("stack_trace", "from_node", "torch_fn")}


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
        yield ingot.compile(program, device="cpu").to_bytes()
    yield from (path.read_bytes() for path in sorted(HERE.parent.glob("golden/*/*.ingot")))


TARGETS: dict[str, Callable[[], Iterator[bytes]]] = {
    "file": _file,
    "pt2": _pt2,
    "sizes": _sizes,
    "npy": _npy,
}


def write(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, contents in enumerate(TARGETS[target]()):
        paths.append(folder / f"seed{index}")
        paths[-1].write_bytes(contents)
    return paths
