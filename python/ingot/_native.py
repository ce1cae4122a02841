"""The C interface of include/ingot, through ctypes."""

from __future__ import annotations

import atexit
import ctypes
import functools
import json
import logging
import os
import sys
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_size_t
from ctypes import c_void_p as Pointer
from pathlib import Path
from typing import Any

from ingot import errors

MAX_RANK = 12
UNBOUNDED = 2**63 - 1
CPU, CUDA = 0, 1
# In the order of ingot_dtype. NumPy and PyTorch use the same names.
DTYPES = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)
ITEM_SIZES = (1, 1, 1, 2, 4, 8, 2, 2, 4, 8)

logger = logging.getLogger("ingot")

Dims = c_int64 * MAX_RANK


class _Error(Structure):
    _fields_ = (("code", c_int), ("message", c_char_p))


class Device(Structure):
    _fields_ = (("kind", c_int32), ("index", c_int32))

    def __str__(self) -> str:
        return "cpu" if self.kind == CPU else f"cuda:{self.index}"


class Tensor(Structure):
    _fields_ = (
        ("data", Pointer),
        ("device", Device),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", Dims),
        ("strides", Dims),
    )

    def describe(self, dtype: str, shape: Sequence[int], strides: Sequence[int]) -> None:
        if dtype not in DTYPES:
            raise errors.BadInputError(f"dtype {dtype} is not one of {', '.join(DTYPES)}")
        if len(shape) > MAX_RANK:
            raise errors.BadInputError(f"rank {len(shape)} is above the limit of {MAX_RANK}")
        self.dtype, self.rank = DTYPES.index(dtype), len(shape)
        self.shape[: self.rank] = shape
        self.strides[: self.rank] = strides

    def layout(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return tuple(self.shape[: self.rank]), tuple(self.strides[: self.rank])

    def extent(self) -> tuple[int, int]:
        """The bytes that the tensor touches, as offsets from `data`: first, and one past last."""
        shape, strides = self.layout()
        if 0 in shape:
            return 0, 0
        item = ITEM_SIZES[self.dtype]
        reaches = [(size - 1) * stride * item for size, stride in zip(shape, strides, strict=True)]
        return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + item


class HostCall(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("arguments", c_char_p),
        ("inputs", POINTER(Tensor)),
        ("input_count", c_size_t),
        ("sizes", POINTER(c_int64)),
        ("size_count", c_size_t),
        ("output_count", c_size_t),
        ("stream", Pointer),
        ("deliver", CFUNCTYPE(Pointer, Pointer, Pointer)),
    )


Supports = CFUNCTYPE(c_int, Pointer, c_char_p)
RunOnHost = CFUNCTYPE(Pointer, Pointer, POINTER(HostCall))


class HostHandler(Structure):
    _fields_ = (("supports", Supports), ("run", RunOnHost), ("user", Pointer))


class LoadOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_char_p),
        ("threads", c_int32),
        ("never_rebuild", c_int32),
        ("allocator", Pointer),
        ("handlers", POINTER(HostHandler)),
        ("handler_count", c_size_t),
    )


class MethodInfo(Structure):
    _fields_ = (("name", c_char_p), ("input_count", c_size_t), ("output_count", c_size_t))


class TensorInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("min_shape", Dims),
        ("opt_shape", Dims),
        ("max_shape", Dims),
        ("is_mutated", c_int32),
        ("is_data_dependent", c_int32),
    )


class SessionOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("deferred_checks", c_int32),
        ("memory_limit", ctypes.c_uint64),
    )


class SessionStats(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("weight_bytes", ctypes.c_uint64),
        ("session_bytes", ctypes.c_uint64),
        ("hidden_copies", ctypes.c_uint64),
        ("allocations", ctypes.c_uint64),
        ("synchronizations", ctypes.c_uint64),
        ("graph_misses", ctypes.c_uint64),
    )


class MemoryInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("weight_bytes", ctypes.c_uint64),
        ("state_bytes", ctypes.c_uint64),
        ("arena_bytes", ctypes.c_uint64),
        ("output_bytes", ctypes.c_uint64),
        ("is_data_dependent", c_int32),
    )


class OptionInfo(Structure):
    _fields_ = (("name", c_char_p), ("help", c_char_p), ("is_flag", c_int32), ("is_list", c_int32))


LogSink = CFUNCTYPE(None, Pointer, c_int, c_char_p)
Progress = CFUNCTYPE(c_int, Pointer, c_char_p, c_size_t, c_size_t)
TraceWriter = CFUNCTYPE(c_int, Pointer, Pointer, c_size_t)


def raise_status(status: int | None) -> None:
    if status:
        error = _Error.from_address(status)
        raise errors.from_code(error.code, error.message.decode(errors="replace"))


_STATUS = object()
_TENSORS = (Pointer, c_size_t)
# The result, then the arguments. A status is raised as an exception.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "build_info": (c_char_p,),
    "set_log_sink": (None, c_int, LogSink, Pointer),
    "model_load": (_STATUS, c_char_p, Pointer, Pointer),
    "model_load_memory": (_STATUS, Pointer, c_size_t, Pointer, Pointer),
    "model_release": (None, Pointer),
    "model_bytes": (Pointer, Pointer, Pointer),
    "model_save": (_STATUS, Pointer, c_char_p),
    "model_device": (Device, Pointer),
    "model_has_state": (c_int, Pointer),
    "model_asset_count": (c_size_t, Pointer),
    "model_asset_name": (c_char_p, Pointer, c_size_t),
    "model_asset": (Pointer, Pointer, c_char_p, Pointer),
    "model_method_count": (c_size_t, Pointer),
    "model_method_info": (_STATUS, Pointer, c_size_t, Pointer),
    "model_input_info": (_STATUS, Pointer, c_size_t, c_size_t, Pointer),
    "model_output_info": (_STATUS, Pointer, c_size_t, c_size_t, Pointer),
    "model_predict_memory": (_STATUS, Pointer, c_size_t, *_TENSORS, Pointer),
    "model_test_count": (c_size_t, Pointer),
    "model_add_tests": (_STATUS, Pointer, Pointer, c_size_t, c_int32, Pointer, Pointer),
    "model_self_check": (Pointer, Pointer, ctypes.c_double, Pointer),
    "model_check": (_STATUS, Pointer, Pointer, Pointer, Pointer),
    "session_warmup": (Pointer, Pointer, c_size_t, *_TENSORS, c_size_t, Pointer),
    "session_create": (_STATUS, Pointer, Pointer, Pointer),
    "session_release": (None, Pointer),
    "session_reset": (_STATUS, Pointer),
    "session_output_shapes": (_STATUS, Pointer, c_size_t, *_TENSORS, *_TENSORS),
    "session_trace": (
        _STATUS,
        Pointer,
        c_size_t,
        *_TENSORS,
        Pointer,
        c_int32,
        TraceWriter,
        Pointer,
    ),
    "session_get_stats": (None, Pointer, Pointer),
    "device_allocate": (_STATUS, Pointer, c_size_t, Pointer),
    "device_release": (None, Pointer, Pointer),
    "device_upload": (_STATUS, Pointer, Pointer, Pointer, c_size_t),
    "device_download": (_STATUS, Pointer, Pointer, Pointer, c_size_t),
    "device_synchronize": (_STATUS, Pointer),
    "audio_open": (_STATUS, c_char_p, Pointer, Pointer),
    "audio_read": (_STATUS, Pointer, Pointer, Pointer),
    "audio_release": (None, Pointer),
    "speech_create": (_STATUS, Pointer, Pointer, Pointer),
    "speech_release": (None, Pointer),
    "speech_model_rate": (c_int32, Pointer),
    "speech_push": (_STATUS, Pointer, Pointer, c_size_t, Pointer),
    "speech_finish": (_STATUS, Pointer, Pointer),
    "speech_reset": (None, Pointer),
    "speech_features": (_STATUS, Pointer, Pointer, c_size_t, Pointer),
    "compiler_create": (_STATUS, Pointer),
    "compiler_release": (None, Pointer),
    "compiler_operator": (c_char_p, c_size_t),
    "compiler_option": (POINTER(OptionInfo), c_size_t),
    "compiler_set_option": (_STATUS, Pointer, c_char_p, c_char_p),
    "compiler_add_asset": (_STATUS, Pointer, c_char_p, c_char_p, c_size_t),
    "compiler_add_pt2": (_STATUS, Pointer, c_char_p, c_char_p),
    "compiler_add_program": (_STATUS, Pointer, c_char_p, c_char_p, Pointer, *_TENSORS),
    "compiler_add_ingot": (_STATUS, Pointer, c_char_p),
    "compiler_add_refit": (_STATUS, Pointer, Pointer, Pointer, *_TENSORS, c_int32),
    "compiler_set_input_range": (_STATUS, Pointer, c_char_p, c_int32, Pointer, Pointer, Pointer),
    "compiler_add_calibration": (_STATUS, Pointer, c_char_p, *_TENSORS),
    "compiler_signature": (_STATUS, Pointer, c_char_p, Pointer),
    "compiler_set_progress": (None, Pointer, Progress, Pointer),
    "compiler_analyze": (_STATUS, Pointer, Pointer),
    "compiler_build": (_STATUS, Pointer, Pointer, Pointer),
}


class Library:
    """Each C function as an attribute, without the "ingot_" of its name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._dll = ctypes.CDLL(path)
        # Its callers pass ready-made ctypes values and test the status, which saves a microsecond.
        self.session_run = self._dll.ingot_session_run
        self.session_run.restype = Pointer

    def __getattr__(self, name: str) -> Any:
        result, *arguments = _FUNCTIONS[name]
        function = getattr(self._dll, f"ingot_{name}", None)
        if function is None:
            raise errors.UnsupportedError(f"{self.path} has no ingot_{name}: it only runs models")
        function.argtypes = arguments
        function.restype = Pointer if result is _STATUS else result
        if result is _STATUS:
            function.errcheck = lambda status, *_: raise_status(status)
        setattr(self, name, function)
        return function


_LOG_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_LOG_NAMES = ("debug", "info", "warning", "error", "off")


def _log(_user: None, level: int, message: bytes) -> None:
    logger.log(_LOG_LEVELS[level], "%s", message.decode(errors="replace"))


_log_sink = LogSink(_log)


def _installed_library() -> Path:
    """An editable install keeps the built files in a folder apart from the sources."""
    paths = [Path(folder, "lib/libingot_compiler.so") for folder in sys.modules["ingot"].__path__]
    return next((path for path in paths if path.exists()), paths[0])


@functools.cache
def library() -> Library:
    path = os.environ.get("INGOT_LIBRARY") or _installed_library()
    try:
        loaded = Library(str(path))
    except (OSError, AttributeError) as error:
        raise errors.FileError(
            f"cannot load Ingot's library: {error}. Install the package, "
            "or set INGOT_LIBRARY to a built libingot_compiler.so"
        ) from error
    atexit.register(loaded.set_log_sink, _LOG_NAMES.index("off"), LogSink(), None)
    _apply_log_variable()
    return loaded


def _apply_log_variable() -> None:
    name = os.environ.get("INGOT_LOG")
    if name in _LOG_NAMES and logger.level == logging.NOTSET:
        logger.setLevel((*_LOG_LEVELS, logging.CRITICAL)[_LOG_NAMES.index(name)])
        if not logger.hasHandlers():
            logger.addHandler(logging.StreamHandler())


def forward_logs() -> None:
    """Has the library format only the messages that the logger now wants."""
    loaded = library()
    level = sum(not logger.isEnabledFor(level) for level in _LOG_LEVELS)
    loaded.set_log_sink(level, _log_sink, None)


def dtype_name(dtype: Any) -> str:
    """Of PyTorch's or NumPy's dtype, of a NumPy scalar type, or of a name."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def options() -> list[OptionInfo]:
    found: list[OptionInfo] = []
    while info := library().compiler_option(len(found)):
        found.append(info.contents)
    return found


def version() -> str:
    return str(library().version().decode())


def build_info() -> dict[str, Any]:
    """How the library was built: its version, toolchain and system, and each build option."""
    return dict(json.loads(library().build_info()))


def encode_path(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, (str, bytes, os.PathLike)) or b"\0" in os.fsencode(path):
        raise errors.InvalidArgumentError(f"expected a path, got {path!r:.80}")
    return os.fsencode(path)
