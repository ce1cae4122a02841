"""One exception class for each code of the C interface."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path


class Error(Exception):
    """The base of everything that Ingot raises. `code` is an `ingot_code`, and is stable."""

    code = 13


class InvalidArgumentError(Error, ValueError):
    """An option, a count or a name is wrong."""

    code = 1


class BadInputError(Error, ValueError):
    """An argument of a call is not what the model was compiled for."""

    code = 2


class IndexOutOfRangeError(Error, IndexError):
    """A value in a tensor was used as an index and does not fit."""

    code = 3


class FileError(Error, OSError):
    """A file could not be read or written."""

    code = 4


class BadFileError(Error):
    """A file is foreign, truncated or damaged."""

    code = 5


class NoEngineError(Error):
    """A file is sound, but nothing in it runs here."""

    code = 6


class UnsupportedError(Error):
    """The model uses something that Ingot cannot compile."""

    code = 7


class CaptureError(UnsupportedError):
    """PyTorch could not turn the model into a graph."""


class DeviceError(Error):
    """The device is missing, or it failed."""

    code = 8


class OutOfMemoryError(Error, MemoryError):
    code = 9


class HostCallError(Error):
    """An operator that was left to PyTorch or to a plugin failed."""

    code = 10


class TimeLimitError(Error, TimeoutError):
    """A build ran past its `timeout`."""

    code = 11


class CancelledError(Error):
    code = 12


class InternalError(Error):
    """A fault in Ingot itself."""

    code = 13


class IngotWarning(UserWarning):
    pass


def from_code(code: int, message: str) -> Error:
    for kind in Error.__subclasses__():
        if kind.code == code:
            return kind(message)
    return Error(message)


def warn(message: str) -> None:
    """Warns from the first line of the caller's that is outside this package."""
    package = str(Path(__file__).parent)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IngotWarning, stacklevel=level)
