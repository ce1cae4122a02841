"""Where a call's time goes."""

from __future__ import annotations

import dataclasses
import json
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ingot._report import table
from ingot.errors import BadFileError, FileError


@dataclass(frozen=True)
class Step:
    """`label` names the operation and its tactic, and `module` every module fused into it."""

    kernel: str
    label: str
    module: str
    seconds: float
    flops: int
    bytes: int

    @property
    def flops_per_second(self) -> float:
        return self.flops / self.seconds if self.seconds else 0.0


class Profile(list[Step]):
    """A call's steps in order, each with its median time in a trace. Printing it gives a table."""

    def __init__(self, trace: bytes) -> None:
        self._trace = trace
        recorded = json.loads(trace)
        self.method: str = recorded["otherData"]["method"]
        self.device: str = recorded["otherData"]["device"]
        events: dict[int, list[dict[str, Any]]] = {}
        for event in recorded["traceEvents"]:
            events.setdefault(event["args"]["step"], []).append(event)
        super().__init__(map(_summarize, events.values()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Reads a trace from `save`, `ingot profile --trace` or `ingot_session_trace`."""
        try:
            return cls(Path(path).read_bytes())
        except OSError as error:
            raise FileError(f"cannot read '{path}': {error.strerror}") from error
        except (ValueError, LookupError, TypeError) as error:
            raise BadFileError(f"'{path}' is not a trace that Ingot recorded") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the trace, which Perfetto opens."""
        try:
            Path(path).write_bytes(self._trace)
        except OSError as error:
            raise FileError(f"cannot write '{path}': {error.strerror}") from error

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self)

    def to_json(self) -> str:
        """What `ingot profile --json` prints."""
        steps = [dataclasses.asdict(s) | {"flops_per_second": s.flops_per_second} for s in self]
        whole = {"method": self.method, "device": self.device, "seconds": self.seconds}
        return json.dumps(whole | {"steps": steps}, indent=2)

    def __str__(self) -> str:
        total = self.seconds
        rows = [("us", "%", "GFLOP/s", "MB", "GB/s", "step", "modules")]
        for step in self:
            rows.append(
                (
                    f"{step.seconds * 1e6:.1f}",
                    f"{100 * step.seconds / (total or 1):.1f}",
                    f"{step.flops_per_second / 1e9:.1f}",
                    f"{step.bytes / 1e6:.2f}",
                    f"{step.bytes / (step.seconds or float('inf')) / 1e9:.1f}",
                    step.label or step.kernel,
                    step.module,
                )
            )
        rows.append((f"{total * 1e6:.1f}", "", "", "", "", "total", ""))
        return table(rows, numeric_columns=5)


def _summarize(events: list[dict[str, Any]]) -> Step:
    first, details = events[0], events[0]["args"]
    seconds = 1e-6 * statistics.median_low(event["dur"] for event in events)
    return Step(
        first["cat"], first["name"], details["modules"], seconds, details["flops"], details["bytes"]
    )
