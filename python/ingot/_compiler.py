"""The native compiler."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ingot import _native
from ingot._input import Input
from ingot._load import LoadSettings, NativeModel
from ingot.errors import CancelledError, InvalidArgumentError, TimeLimitError

_PROGRESS_DELAY = 1.0
_PROGRESS_INTERVAL = 0.1


class Progress:
    """A line on a terminal that says what a long build is doing."""

    def __init__(self, timeout: Any) -> None:
        self._start = time.monotonic()
        self._timeout = timeout
        self._next = self._start + _PROGRESS_DELAY
        self._is_shown = False
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()

    def show(self, stage: str, done: int = 0, total: int = 0) -> None:
        now = time.monotonic()
        if self._is_terminal and now >= self._next:
            self._next, self._is_shown = now + _PROGRESS_INTERVAL, True
            line = (
                f"ingot: {stage}{f' {done}/{total}' if total else ''} ({now - self._start:.0f} s)"
            )
            print(
                f"\r{line[: shutil.get_terminal_size().columns - 1]}\033[K", end="", file=sys.stderr
            )
            sys.stderr.flush()

    def clear(self) -> None:
        if self._is_shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
            self._is_shown = False

    def time_left(self) -> Any:
        """None where there is no limit. A bad limit is left for the library to refuse."""
        if not isinstance(self._timeout, (int, float)) or self._timeout <= 0:
            return self._timeout
        left = self._timeout - (time.monotonic() - self._start)
        if left <= 0:
            raise TimeLimitError(f"the build ran past its timeout of {self._timeout:g} s")
        return left


class Compiler:
    def __init__(self, options: Mapping[str, Any], progress: Progress) -> None:
        _native.forward_logs()
        self._library = _native.library()
        self._progress = progress
        self._handle = ctypes.c_void_p()
        self._library.compiler_create(ctypes.byref(self._handle))
        try:
            self._set_options({**options, "timeout": progress.time_left()})
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Compiler:
        return self

    def __exit__(self, *_: Any) -> None:
        self._library.compiler_release(self._handle)

    def _set_options(self, options: Mapping[str, Any]) -> None:
        known = {option.name.decode(): option.is_list for option in _native.options()}
        for name, value in options.items():
            if value is None and name in known:
                continue
            is_list = known.get(name) and isinstance(value, (list, tuple, set, frozenset))
            for item in value if is_list else [value]:
                text = json.dumps(item) if isinstance(item, bool) else str(item)
                self._library.compiler_set_option(self._handle, _text(name), _text(text))

    def add_asset(self, name: str, data: bytes) -> None:
        self._library.compiler_add_asset(self._handle, _text(name), data, len(data))

    def add_pt2(self, method: str, path: str | os.PathLike[str]) -> None:
        self._library.compiler_add_pt2(self._handle, _text(method), _native.encode_path(path))

    def add_ingot(self, path: str | os.PathLike[str]) -> None:
        self._library.compiler_add_ingot(self._handle, _native.encode_path(path))

    def add_program(self, method: str, text: str, weights: dict[str, _native.Tensor]) -> None:
        self._library.compiler_add_program(
            self._handle, _text(method), text.encode(), *_named(weights)
        )

    def add_refit(
        self, model: NativeModel, weights: dict[str, _native.Tensor], is_partial: bool
    ) -> None:
        self._library.compiler_add_refit(self._handle, model.handle, *_named(weights), is_partial)

    def set_input_range(self, name: str, declared: Input) -> None:
        shapes = (declared.min_shape, declared.opt_shape, declared.max_shape)
        self._library.compiler_set_input_range(
            self._handle, _text(name), len(shapes[0]), *(_native.Dims(*shape) for shape in shapes)
        )

    def signature(self, method: str) -> bytes:
        text = ctypes.c_char_p()
        with self._watched():
            self._library.compiler_signature(self._handle, _text(method), ctypes.byref(text))
        return text.value or b""

    def add_calibration(self, method: str, inputs: ctypes.Array[_native.Tensor]) -> None:
        self._library.compiler_add_calibration(self._handle, _text(method), inputs, len(inputs))

    def analyze(self) -> dict[str, Any]:
        report = ctypes.c_char_p()
        with self._watched():
            self._library.compiler_analyze(self._handle, ctypes.byref(report))
        return dict(json.loads(report.value or b"{}"))

    def build(self, settings: LoadSettings) -> NativeModel:
        with self._watched():
            return NativeModel(
                settings, lambda *rest: self._library.compiler_build(self._handle, *rest)
            )

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        """Shows progress, and turns Ctrl-C into a cancellation.

        An exception raised inside a callback would be lost, so the signal's handler runs later.
        """
        interrupts: list[Any] = []

        def report(_user: None, stage: bytes, done: int, total: int) -> bool:
            with contextlib.suppress(OSError, ValueError):
                self._progress.show(stage.decode(errors="replace"), done, total)
            return bool(interrupts)

        callback = _native.Progress(report)
        self._library.compiler_set_progress(self._handle, callback, None)
        is_main = threading.current_thread() is threading.main_thread()
        handler = signal.getsignal(signal.SIGINT) if is_main else None
        if callable(handler):
            signal.signal(signal.SIGINT, lambda _number, frame: interrupts.append(frame))
        cancellation = None
        try:
            yield
        except CancelledError as error:
            cancellation = error
        finally:
            self._library.compiler_set_progress(self._handle, _native.Progress(), None)
            if callable(handler):
                signal.signal(signal.SIGINT, handler)
                if interrupts:
                    handler(signal.SIGINT, interrupts[0])
        if cancellation is not None:
            raise cancellation


def _named(weights: dict[str, _native.Tensor]) -> tuple[Any, Any, int]:
    names = (ctypes.c_char_p * len(weights))(*map(_text, weights))
    return names, (_native.Tensor * len(weights))(*weights.values()), len(weights)


def _text(value: str) -> bytes:
    if not isinstance(value, str) or "\0" in value:
        raise InvalidArgumentError(f"expected a name, got {value!r:.80}")
    return value.encode()
