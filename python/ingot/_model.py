"""A compiled model and its sessions."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from ingot import _native
from ingot._load import NativeModel, open_model
from ingot._profile import Profile
from ingot._report import Report
from ingot._session import NativeSession
from ingot._signature import Method, TensorInfo
from ingot._structure import Known
from ingot.errors import BadInputError, InvalidArgumentError

# Which assets `metadata=` stored as JSON or as text.
METADATA_FORMS = "ingot.python.metadata"
_PROFILED_CALLS = 7


class _Methods(dict[str, Method]):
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


class Model:
    """Call it as you would the module that it was compiled from. Any number of threads may."""

    def __init__(self, native: NativeModel, known: Known) -> None:
        super().__init__()
        library = _native.library()
        # As given to `compile`; None for a model that was loaded.
        self.compile_options: dict[str, Any] | None = None
        self._native = native
        self._methods = _Methods()
        for index in range(library.model_method_count(native.handle)):
            method = Method(native.handle, index)
            method.read_signature(native.asset(f"ingot.signature/{method.name}"), known)
            self._methods[method.name] = method
        self._default = self._methods.default()
        self._idle: list[NativeSession] = []
        self._state_lock = threading.Lock() if library.model_has_state(native.handle) else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._default or self._methods.find(None), args, kwargs)

    def run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a method by its name."""
        return self._run(self._methods[method], args, kwargs)

    def _run(self, method: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._state_lock is not None:
            with self._borrow() as session:
                return session.call(method, args, kwargs)
        # As `_borrow`, which would double the cost of a call.
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new_session()
        try:
            return session.call(method, args, kwargs)
        finally:
            self._idle.append(session)

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[NativeSession]:
        """Under the lock of a model with state, the pool never grows past one session."""
        with self._state_lock or contextlib.nullcontext():
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._new_session()
            try:
                yield session
            finally:
                self._idle.append(session)

    def _new_session(self, check: str | None = None) -> NativeSession:
        settings = self._native.settings
        if check is not None:
            settings = dataclasses.replace(settings, check=check)
        return NativeSession(self._native.handle, settings.check == "deferred", self._native)

    def session(self, *, check: str | None = None) -> Session:
        """A session with its own memory and its own copy of the state."""
        return Session(self._methods, self._new_session(check))

    def reset(self) -> None:
        """Gives the state that direct calls use its initial values again."""
        with self._borrow() as session:
            session.reset()

    def profile(self, /, *args: Any, method: str | None = None, **kwargs: Any) -> Profile:
        """Times each step over several calls, in a session of its own.

        A method that writes to its inputs or to state is called only once.
        """
        found, session = self._methods.find(method), self._new_session()
        repeatable = not self.has_state and not any(x.is_mutated for x in self.inputs(method))
        calls = _PROFILED_CALLS if repeatable else 1
        return Profile(session.trace(found, session.flatten(found, args, kwargs), calls))

    def save(self, path: str | os.PathLike[str], format: str = "ingot") -> None:
        """Writes the file, with any state at its initial values.

        The format "torchscript" wraps it in a module for `torch.jit.load` and `torch::jit::load`.
        """
        encoded = _native.encode_path(path)
        if format == "ingot":
            _native.library().model_save(self._native.handle, encoded)
        elif format == "torchscript":
            from ingot._torch import embed

            embed.save(self.to_bytes(), list(self._methods.values()), os.fsdecode(encoded))
        else:
            raise InvalidArgumentError(f"format is 'ingot' or 'torchscript', got {format!r}")

    def to_bytes(self) -> bytes:
        """What `save` would write, and `ingot.load` takes."""
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        settings = dataclasses.replace(self._native.settings, device=self.device)
        return open_model, (self.to_bytes(), settings)

    @property
    def device(self) -> str:
        return str(self._native.device)

    @property
    def methods(self) -> list[str]:
        return list(self._methods)

    @property
    def has_state(self) -> bool:
        return self._state_lock is not None

    def inputs(self, method: str | None = None) -> list[TensorInfo]:
        return list(self._methods.find(method).inputs)

    def outputs(self, method: str | None = None) -> list[TensorInfo]:
        return list(self._methods.find(method).outputs)

    @property
    def report(self) -> Report:
        """What compiled, what fell back and why, the kernels and the memory."""
        return Report(json.loads(self._native.asset("ingot.report") or b"{}"))

    @property
    def metadata(self) -> dict[str, Any]:
        """The file's assets as they were given to `metadata=`; any others as bytes."""
        forms = json.loads(self._native.asset(METADATA_FORMS) or b"{}")
        readers: dict[str, Any] = {"json": json.loads, "text": bytes.decode}
        return {
            name: readers.get(forms.get(name), bytes)(self._native.asset(name) or b"")
            for name in self._native.asset_names()
            if not name.startswith("ingot.")
        }

    def __repr__(self) -> str:
        return f"ingot.Model(methods={self.methods}, device={self.device!r})"


class Session:
    """One arena and one copy of a model's state. Calls from several threads take turns."""

    def __init__(self, methods: _Methods, native: NativeSession) -> None:
        self._methods = methods
        self._default = methods.default()
        self._native = native
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return self._native.call(self._default or self._methods.find(None), args, kwargs)

    def run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return self._native.call(self._methods[method], args, kwargs)

    def run_flat(self, method: str | None, arrays: Sequence[Any]) -> list[Any]:
        """Takes and gives the tensors that `Model.inputs` and `Model.outputs` list, not nested."""
        found = self._methods.find(method)
        if len(arrays) != len(found.inputs):
            names = [info.name for info in found.inputs]
            raise BadInputError(f"{found.name} takes the tensors {names}, got {len(arrays)}")
        with self._lock:
            return self._native.prepare(found, arrays)(arrays)

    def reset(self) -> None:
        """Gives the model's mutable buffers their initial values again."""
        with self._lock:
            self._native.reset()

    def profile(self, /, *args: Any, method: str | None = None, **kwargs: Any) -> Profile:
        """Makes one call, and times each of its steps."""
        found = self._methods.find(method)
        with self._lock:
            return Profile(self._native.trace(found, self._native.flatten(found, args, kwargs), 1))

    @property
    def stats(self) -> dict[str, int]:
        """`weight_bytes`, `session_bytes` and `hidden_copies`."""
        with self._lock:
            return self._native.stats()
