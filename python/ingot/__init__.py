"""Compiles a PyTorch model into one file, and runs it on a CPU or an NVIDIA GPU.

Importing this package and loading a file need no PyTorch.
"""

from ingot._check import Check, Checks, SelfCheck
from ingot._compile import analyze, compile, verify
from ingot._export import export
from ingot._generator import Chat, Generator, Reply
from ingot._input import Input
from ingot._load import load
from ingot._model import Model, Session
from ingot._native import build_info
from ingot._native import version as _version
from ingot._profile import Profile, Step
from ingot._report import Fallback, Report
from ingot._signature import TensorInfo
from ingot._tokenizer import Tokenizer
from ingot.errors import (
    BadFileError,
    BadInputError,
    CancelledError,
    CaptureError,
    DeviceError,
    Error,
    FileError,
    HostCallError,
    IndexOutOfRangeError,
    IngotWarning,
    InternalError,
    InvalidArgumentError,
    NoEngineError,
    OutOfMemoryError,
    TimeLimitError,
    UnsupportedError,
)

__all__ = [
    "BadFileError",
    "BadInputError",
    "CancelledError",
    "CaptureError",
    "Chat",
    "Check",
    "Checks",
    "DeviceError",
    "Error",
    "Fallback",
    "FileError",
    "Generator",
    "HostCallError",
    "IndexOutOfRangeError",
    "IngotWarning",
    "Input",
    "InternalError",
    "InvalidArgumentError",
    "Model",
    "NoEngineError",
    "OutOfMemoryError",
    "Profile",
    "Reply",
    "Report",
    "SelfCheck",
    "Session",
    "Step",
    "TensorInfo",
    "TimeLimitError",
    "Tokenizer",
    "UnsupportedError",
    "analyze",
    "build_info",
    "compile",
    "export",
    "load",
    "verify",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _version()
    raise AttributeError(f"module 'ingot' has no attribute {name!r}")
