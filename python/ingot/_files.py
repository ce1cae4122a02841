"""Writes a file so that a failure leaves the old one whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ingot.errors import FileError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` if the block ends well."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as a pipe
            yield Path(path)
            return
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(dir=target.parent, suffix=".tmp") as folder:
            yield (written := Path(folder) / target.name)
            if target.exists():
                shutil.copymode(target, written)
            os.replace(written, target)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
