"""Opens .ingot files."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ingot import _host, _native
from ingot._structure import Known
from ingot.errors import InvalidArgumentError

if TYPE_CHECKING:
    from ingot._model import Model


@dataclass(frozen=True)
class LoadSettings:
    device: Any = None
    threads: int | None = None
    rebuild: str = "auto"
    check: str = "immediate"
    plugins: _host.Plugins = ()
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        choices = {"rebuild": ("auto", "never"), "check": ("immediate", "deferred")}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise InvalidArgumentError(f"{name} is one of {allowed}, got {value!r}")
        threads = 0 if self.threads is None else self.threads
        if not isinstance(threads, int) or not 0 <= threads < 2**31:
            raise InvalidArgumentError(f"threads is a count, got {threads!r}")
        limit = self.memory_limit
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**64):
            raise InvalidArgumentError(f"memory_limit is a number of bytes, got {limit!r}")


class NativeModel:
    """Owns a model's handle, and whatever must outlive it."""

    def __init__(
        self, settings: LoadSettings, create: Callable[[Any, Any], None], memory: Any = None
    ) -> None:
        _native.forward_logs()
        self.device = _native.Device()
        handlers = _host.handlers(settings.plugins, self.device)
        options = _native.LoadOptions(
            struct_size=ctypes.sizeof(_native.LoadOptions),
            device=None if settings.device is None else str(settings.device).encode(),
            threads=settings.threads or 0,
            never_rebuild=settings.rebuild == "never",
            handlers=handlers,
            handler_count=len(handlers),
        )
        self.settings = settings
        self.handle = ctypes.c_void_p()
        create(ctypes.byref(options), ctypes.byref(self.handle))
        weakref.finalize(self, _release, self.handle, memory).atexit = False
        device = _native.library().model_device(self.handle)
        self.device.kind, self.device.index = device.kind, device.index

    def settings_here(self) -> LoadSettings:
        """For another model that is to take this one's place."""
        return replace(self.settings, device=str(self.device))

    def asset_names(self) -> list[str]:
        library = _native.library()
        count = library.model_asset_count(self.handle)
        return [library.model_asset_name(self.handle, i).decode() for i in range(count)]

    def asset(self, name: str) -> bytes | None:
        size = ctypes.c_size_t()
        data = _native.library().model_asset(self.handle, name.encode(), ctypes.byref(size))
        return None if data is None else _copy(data, size.value)

    def to_bytes(self) -> bytes:
        size = ctypes.c_size_t()
        data = _native.library().model_bytes(self.handle, ctypes.byref(size))
        return _copy(data, size.value)


def _copy(address: int, size: int) -> bytes:
    return (ctypes.c_char * size).from_address(address).raw  # string_at stops at 2 GiB


def _release(model: ctypes.c_void_p, _memory: Any) -> None:
    _native.library().model_release(model)


def load(
    source: str | os.PathLike[str] | bytes,
    *,
    device: Any = None,
    threads: int | None = None,
    rebuild: str = "auto",
    check: str = "immediate",
    plugins: _host.Plugins = (),
    memory_limit: int | None = None,
) -> Model:
    """Loads an .ingot file from its path or its bytes.

    `device` and `threads` default to what the file was compiled for. A file with no engine for this
    host is built again from its graph, unless `rebuild` is "never". With `check="deferred"`, a GPU
    reports an index out of range at the next call, so that no call waits for it. `plugins` are
    shared libraries that run operators of your own. A call fails rather than take its session
    past `memory_limit` bytes.
    """
    return open_model(source, LoadSettings(device, threads, rebuild, check, plugins, memory_limit))


def open_model(source: str | os.PathLike[str] | bytes, settings: LoadSettings) -> Model:
    return wrap(open_native(source, settings), {})


def open_native(source: str | os.PathLike[str] | bytes, settings: LoadSettings) -> NativeModel:
    library = _native.library()
    if not isinstance(source, (bytes, bytearray, memoryview)):
        path = _native.encode_path(source)
        return NativeModel(settings, lambda *rest: library.model_load(path, *rest))

    # A private copy, aligned as a mapped file is.
    size = memoryview(source).nbytes
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
    memory.write(source)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return NativeModel(
        settings, lambda *rest: library.model_load_memory(address, size, *rest), memory
    )


def wrap(native: NativeModel, known: Known) -> Model:
    """Where PyTorch is in use, the model is also an nn.Module."""
    if sys.modules.get("torch") is not None:
        from ingot._torch.module import Module

        return Module(native, known)
    from ingot._model import Model

    return Model(native, known)
