"""The checks that a model passes before it is rolled out."""

from __future__ import annotations

import ctypes
import dataclasses
import json
from typing import Any

from ingot import _host, _native
from ingot._load import NativeModel
from ingot.errors import InvalidArgumentError


class _SelfCheck(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("passed", ctypes.c_int32),
        ("test_count", ctypes.c_size_t),
        ("absolute_error", ctypes.c_double),
        ("relative_error", ctypes.c_double),
        ("failure", ctypes.c_char * 256),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("atol", ctypes.POINTER(ctypes.c_double)),
        ("require_tests", ctypes.c_int32),
        ("calls", ctypes.c_int32),
        ("sessions", ctypes.c_int32),
        ("max_p99_ms", ctypes.c_double),
    )


_Report = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_char_p * 4))


@dataclasses.dataclass(frozen=True)
class SelfCheck:
    """True if the file's test cases gave their outputs."""

    passed: bool
    test_count: int
    absolute_error: float
    relative_error: float
    failure: str

    def __bool__(self) -> bool:
        return self.passed


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    outcome: str  # "passed", "failed" or "skipped"
    summary: str
    figures: dict[str, Any]


class Checks(dict[str, Check]):
    """Each check by its name. True if none failed."""

    def __bool__(self) -> bool:
        return all(check.outcome != "failed" for check in self.values())

    def __str__(self) -> str:
        return "\n".join(f"{c.outcome:8} {c.name:12} {c.summary}" for c in self.values())

    def to_json(self) -> str:
        return json.dumps(
            {"passed": bool(self), "checks": [*map(dataclasses.asdict, self.values())]}
        )


def _check_atol(atol: float | None) -> None:
    if atol is not None and not atol >= 0:
        raise InvalidArgumentError(f"atol is 0 or more, got {atol!r}")


def self_check(model: NativeModel, atol: float | None) -> SelfCheck:
    _check_atol(atol)
    result = _SelfCheck(ctypes.sizeof(_SelfCheck))
    status = _native.library().model_self_check(
        model.handle, -1 if atol is None else atol, ctypes.byref(result)
    )
    if status:
        _host.raise_with_cause(status)
    errors = (result.absolute_error, result.relative_error)
    return SelfCheck(
        bool(result.passed), result.test_count, *errors, result.failure.decode(errors="replace")
    )


def check(
    model: NativeModel,
    atol: float | None,
    require_tests: bool,
    calls: int,
    sessions: int,
    max_p99_ms: float | None,
) -> Checks:
    _check_atol(atol)
    if not all(isinstance(count, int) and 0 < count < 2**31 for count in (calls, sessions)):
        raise InvalidArgumentError(f"calls and sessions are counts, got {calls!r} and {sessions!r}")
    checks = Checks()

    def record(_user: None, result: Any) -> None:
        name, outcome, summary, figures = (
            text.decode(errors="replace") for text in result.contents
        )
        checks[name] = Check(name, outcome, summary, json.loads(figures))

    options = _Options(
        ctypes.sizeof(_Options),
        None if atol is None else ctypes.pointer(ctypes.c_double(atol)),
        require_tests,
        calls,
        sessions,
        max_p99_ms or 0,
    )
    _native.library().model_check(model.handle, ctypes.byref(options), _Report(record), None)
    _host.raise_interruption()
    return checks
