"""A compiled model and its sessions."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ingot import _check, _native, _shapes, _update
from ingot._load import NativeModel, open_model, open_native
from ingot._loaded import Loaded, Methods
from ingot._options import METADATA_FORMS
from ingot._profile import Profile
from ingot._report import Report
from ingot._session import NativeSession
from ingot._signature import TensorInfo
from ingot._structure import Known
from ingot.errors import BadInputError, InvalidArgumentError

_PROFILED_CALLS = 7


class Model:
    """Call it as you would the module that it was compiled from. Any number of threads may."""

    def __init__(self, native: NativeModel, known: Known) -> None:
        super().__init__()
        # As given to `compile`; None for a model that was loaded.
        self.compile_options: dict[str, Any] | None = None
        self._loaded = Loaded(native, known)

    @property
    def _native(self) -> NativeModel:
        return self._loaded.native

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._loaded.call(None, args, kwargs)

    def run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a method by its name."""
        return self._loaded.call(method, args, kwargs)

    def session(self, *, check: str | None = None, memory_limit: int | None = None) -> Session:
        """A session with its own memory and its own copy of the state."""
        loaded = self._loaded
        return Session(loaded.methods, loaded.new_session(check=check, memory_limit=memory_limit))

    def reset(self) -> None:
        """Gives the state that direct calls use its initial values again."""
        with self._loaded.borrow() as session:
            session.reset()

    def warmup(self, shapes: Any = None, *, method: str | None = None, sessions: int = 1) -> None:
        """As `Session.warmup`, for direct calls from up to `sessions` threads at a time."""
        self._loaded.warm_up(shapes, method, sessions)

    def predict_memory(self, shapes: Any = None, *, method: str | None = None) -> dict[str, int]:
        """The bytes that one call would need, given as for `warmup`. Nothing is run."""
        loaded = self._loaded
        return _shapes.predict_memory(loaded.native.handle, loaded.methods.find(method), shapes)

    def swap(self, source: Model | str | os.PathLike[str] | bytes) -> Model:
        """Sends later calls to another file, or to a model that has been loaded and warmed up.

        Calls in flight, and sessions from before, finish on the old one. A failure changes nothing.
        """
        if isinstance(source, Model):
            loaded = source._loaded
            if loaded.has_state:  # which its own callers may have changed, and may go on changing
                loaded = Loaded(loaded.native, loaded.known)
        else:
            loaded = Loaded(open_native(source, self._native.settings_here()), self._loaded.known)
        loaded.check_can_replace(self._loaded)
        self._loaded, self.compile_options = loaded, getattr(source, "compile_options", None)
        return self

    def refit(
        self,
        state_dict: Any,
        *,
        strict: bool = True,
        calibration: Iterable[Any] | None = None,
        **options: Any,
    ) -> Model:
        """Takes new weights, from a state_dict or a module, and keeps the kernels that were chosen.

        Unless `strict`, a weight that is not given keeps its value. An int8 model should be given
        `calibration` again. Test cases are dropped, and calls go over as they do for `swap`.
        """
        self._loaded = _update.refit(self._loaded, state_dict, strict, calibration, options)
        return self

    def add_tests(
        self,
        reference: Callable[..., Any],
        calls: Iterable[Any],
        *,
        method: str | None = None,
        tolerance: float | None = None,
        replace: bool = False,
    ) -> Model:
        """Stores `calls`, each a tuple of arguments or a dict, with `reference`'s answers.

        `tolerance` bounds max|result - expected| / max|expected|, and defaults by the precision.
        """
        self._loaded = _update.add_tests(self._loaded, reference, calls, method, tolerance, replace)
        return self

    def self_check(self, atol: float | None = None) -> _check.SelfCheck:
        """Runs the stored test cases. `atol` bounds each element, in place of their tolerance."""
        return _check.self_check(self._native, atol)

    def check(
        self,
        *,
        atol: float | None = None,
        require_tests: bool = False,
        calls: int = 1000,
        sessions: int = 4,
        max_p99_ms: float | None = None,
    ) -> _check.Checks:
        """What `ingot check` does: outputs, memory, latency and concurrency."""
        return _check.check(self._native, atol, require_tests, calls, sessions, max_p99_ms)

    def profile(self, /, *args: Any, method: str | None = None, **kwargs: Any) -> Profile:
        """Times each step over several calls, in a session of its own.

        A method that writes to its inputs or to state is called only once.
        """
        loaded = self._loaded
        found, session = loaded.methods.find(method), loaded.new_session()
        repeatable = not self.has_state and not any(x.is_mutated for x in self.inputs(method))
        calls = _PROFILED_CALLS if repeatable else 1
        return Profile(session.trace(found, session.flatten(found, args, kwargs), calls))

    def save(self, path: str | os.PathLike[str], format: str = "ingot") -> None:
        """Writes the file, with any state at its initial values.

        The format "torchscript" wraps it in a module for `torch.jit.load` and `torch::jit::load`.
        """
        encoded = _native.encode_path(path)
        if format == "ingot":
            native = self._native  # held, in case another thread swaps it out
            _native.library().model_save(native.handle, encoded)
        elif format == "torchscript":
            from ingot._torch import embed

            embed.save(self.to_bytes(), list(self._loaded.methods.values()), os.fsdecode(encoded))
        else:
            raise InvalidArgumentError(f"format is 'ingot' or 'torchscript', got {format!r}")

    def to_bytes(self) -> bytes:
        """What `save` would write, and `ingot.load` takes."""
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_model, (self.to_bytes(), self._native.settings_here())

    @property
    def device(self) -> str:
        return str(self._native.device)

    @property
    def methods(self) -> list[str]:
        return list(self._loaded.methods)

    @property
    def has_state(self) -> bool:
        return self._loaded.has_state

    def inputs(self, method: str | None = None) -> list[TensorInfo]:
        return list(self._loaded.methods.find(method).inputs)

    def outputs(self, method: str | None = None) -> list[TensorInfo]:
        return list(self._loaded.methods.find(method).outputs)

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

    def __init__(self, methods: Methods, native: NativeSession) -> None:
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

    def warmup(self, shapes: Any = None, *, method: str | None = None) -> None:
        """Reserves memory and captures graphs, so that later calls with these shapes do neither.

        A call is a shape or a tensor for each input, in a tuple or by name in a dict; a list holds
        several calls. A shape stands for zeros, and the default is the typical shapes.
        """
        with self._lock:
            self._native.warm_up(self._methods.find(method), shapes)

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
        """The bytes held, and counts of hidden copies, allocations, waits and graph misses."""
        with self._lock:
            return self._native.stats()
