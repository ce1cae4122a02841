"""One loaded file, with the sessions that direct calls borrow.

A call reads `Model._loaded` once, so it finishes on the file that it began with, whatever is
swapped in meanwhile.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator
from typing import Any

from ingot import _native
from ingot._load import NativeModel
from ingot._session import NativeSession
from ingot._signature import Method, TensorInfo
from ingot._structure import Known
from ingot.errors import InvalidArgumentError, warn


class Methods(dict[str, Method]):
    def __missing__(self, name: str) -> Method:
        raise InvalidArgumentError(f"the model has no method {name!r}; it has {', '.join(self)}")

    def default(self) -> Method | None:
        return next(iter(self.values())) if len(self) == 1 else self.get("forward")

    def find(self, name: str | None) -> Method:
        method = self.default() if name is None else self[name]
        if method is None:
            raise InvalidArgumentError(
                f"the model has the methods {', '.join(self)}: name one, as in run(name, ...)"
            )
        return method


class Loaded:
    def __init__(self, native: NativeModel, known: Known) -> None:
        library = _native.library()
        self.native, self.known = native, known
        self.methods = Methods()
        for index in range(library.model_method_count(native.handle)):
            method = Method(native.handle, index)
            method.read_signature(native.asset(f"ingot.signature/{method.name}"), known)
            self.methods[method.name] = method
        self.has_state = bool(library.model_has_state(native.handle))
        self._default = self.methods.default()
        self._idle: list[NativeSession] = []
        self._state_lock = threading.Lock() if self.has_state else contextlib.nullcontext()

    def call(self, name: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        method = (name is None and self._default) or self.methods.find(name)
        if self.has_state:
            with self.borrow() as session:
                return session.call(method, args, kwargs)
        # As `borrow`, which would double the cost of a call.
        try:
            session = self._idle.pop()
        except IndexError:
            session = self.new_session()
        try:
            return session.call(method, args, kwargs)
        finally:
            self._idle.append(session)

    @contextlib.contextmanager
    def borrow(self) -> Iterator[NativeSession]:
        """Under the lock of a model with state, the pool never grows past one session."""
        with self._state_lock:
            try:
                session = self._idle.pop()
            except IndexError:
                session = self.new_session()
            try:
                yield session
            finally:
                self._idle.append(session)

    def new_session(self, **overrides: Any) -> NativeSession:
        given = {name: value for name, value in overrides.items() if value is not None}
        settings = dataclasses.replace(self.native.settings, **given)
        return NativeSession(
            self.native.handle, settings.check == "deferred", settings.memory_limit, self.native
        )

    def warm_up(self, shapes: Any, name: str | None, sessions: int) -> None:
        if not isinstance(sessions, int) or sessions < 1:
            raise InvalidArgumentError(f"sessions is a count, got {sessions!r}")
        with contextlib.ExitStack() as held:
            for _ in range(1 if self.has_state else sessions):
                held.enter_context(self.borrow()).warm_up(self.methods.find(name), shapes)

    def check_can_replace(self, old: Loaded) -> None:
        """Refuses a file that the old one's callers could not go on calling."""
        if str(self.native.device) != str(old.native.device):
            raise InvalidArgumentError(
                f"expected a model on {old.native.device}, got one on {self.native.device}"
            )
        for name, method in old.methods.items():
            if name not in self.methods or self.methods[name].outline() != method.outline():
                found = " and ".join(other.outline() for other in self.methods.values())
                raise InvalidArgumentError(f"expected a model with {method.outline()}, got {found}")
            for before, now in zip(method.inputs, self.methods[name].inputs, strict=True):
                _compare_ranges(before, now)


def _compare_ranges(before: TensorInfo, now: TensorInfo) -> None:
    """Narrower ranges are allowed, since rolling back may need them."""

    def bounds(info: TensorInfo) -> list[tuple[int, float]]:
        highs = (math.inf if size is None else size for size in info.max_shape)
        return list(zip(info.min_shape, highs, strict=True))

    axes = list(zip(bounds(before), bounds(now), strict=True))
    change = (
        f"input {before.name!r} took {before.min_shape} to {before.max_shape}, "
        f"and the new model takes {now.min_shape} to {now.max_shape}"
    )
    if any(low > old_high or high < old_low for (old_low, old_high), (low, high) in axes):
        raise InvalidArgumentError(change)
    if any(low > old_low or high < old_high for (old_low, old_high), (low, high) in axes):
        warn(change)
