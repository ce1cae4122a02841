"""The handlers that run what a model leaves to its host: the user's plugins, then PyTorch."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

from ingot import _native
from ingot.errors import Error, FileError, InvalidArgumentError

Plugins = Sequence[str | os.PathLike[str]]


class _Failure(threading.local):
    """An exception cannot cross the C library, so it waits here for the call to return."""

    error: BaseException | None = None
    message: Any = None


_failure = _Failure()


def _supports(_device: int, name: bytes) -> bool:
    try:
        if sys.modules.get("torch") is None and importlib.util.find_spec("torch") is None:
            return False
        from ingot._torch import fallback

        fallback.find_operator(name.decode())
    except Exception:
        return False
    return True


def _run(device: int, call: Any) -> int | None:
    try:
        from ingot._torch import fallback

        fallback.run(call.contents, str(_native.Device.from_address(device)))
    except BaseException as error:
        message = f"{type(error).__name__}: {error}".encode(errors="replace")
        _failure.error, _failure.message = error, ctypes.create_string_buffer(message)
        return ctypes.addressof(_failure.message)
    return None


_PYTORCH = (_native.Supports(_supports), _native.RunOnHost(_run))


def raise_interruption() -> None:
    """After a call that reports its failures, rather than returns them."""
    cause, _failure.error = _failure.error, None
    if cause is not None and not isinstance(cause, Exception):
        raise cause


def raise_with_cause(status: int) -> None:
    cause, _failure.error = _failure.error, None
    if cause is not None and not isinstance(cause, Exception):
        raise cause  # Ctrl-C stays Ctrl-C
    try:
        _native.raise_status(status)
    except Error as error:
        raise error from cause


def handlers(plugins: Plugins, device: _native.Device) -> ctypes.Array[_native.HostHandler]:
    """`device` must hold the model's device by the first call, and outlive the model."""
    if isinstance(plugins, (str, os.PathLike)):
        plugins = [plugins]
    found = [*map(_open_plugin, plugins), _native.HostHandler(*_PYTORCH, ctypes.addressof(device))]
    return (_native.HostHandler * len(found))(*found)


def _open_plugin(path: str | os.PathLike[str]) -> _native.HostHandler:
    try:
        library = ctypes.CDLL(os.path.abspath(path))
    except OSError as error:
        raise FileError(f"cannot load the plugin: {error}") from None
    try:
        return _native.HostHandler.in_dll(library, "ingot_plugin")
    except ValueError:
        raise InvalidArgumentError(
            f"the plugin {os.fspath(path)} must define `const ingot_host_handler ingot_plugin`"
        ) from None
