"""Reads a processor's own files, where its class needs packages that Ingot does not."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator

from ingot._export.request import Request
from ingot.errors import FileError


class _ByName:
    @staticmethod
    def from_pretrained(name: str) -> str:
        return name


@contextlib.contextmanager
def processor_source(request: Request) -> Iterator[str]:
    """A name or a folder for `from_pretrained`."""
    processor = request.load_processor(_ByName)
    try:
        if hasattr(processor, "save_pretrained"):
            with tempfile.TemporaryDirectory() as folder:
                processor.save_pretrained(folder)
                yield folder
        else:
            yield str(processor)
    except OSError as error:
        raise FileError(f"cannot load the processor of {request.name}: {error}") from error
