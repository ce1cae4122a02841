"""What a compile and a profile give back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Fallback:
    """A call that is left to PyTorch. `requested` means that an option asked for that."""

    method: str
    operator: str
    node: str
    reason: str
    module: str
    source: str
    requested: bool

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.module, self.source)))
        return f"{self.operator}{f' ({place})' if place else ''}: {self.reason}"


class Report(dict[str, Any]):
    """The compiler's JSON report. Printing it gives a summary."""

    @property
    def fallbacks(self) -> list[Fallback]:
        found = (
            Fallback(
                method["name"],
                *(entry.get(key, "") for key in ("operator", "node", "reason", "module", "source")),
                entry.get("requested", False),
            )
            for method in self.get("methods", ())
            for entry in method.get("fallbacks", ())
        )
        return list(dict.fromkeys(found))

    @property
    def fully_compiled(self) -> bool:
        return not self.fallbacks

    def __str__(self) -> str:
        lines = []
        for method in self.get("methods", ()):
            lines.append(
                f"{method['name']}: {method['compiled']} of {method['operators']} operators compiled"
            )
            for segment in method["segments"] if method["fallbacks"] else ():
                lines.append(
                    f"  {segment['executor']}: {segment['first']} to {segment['last']} "
                    f"({segment['operators']})"
                )
        lines += [f"left to PyTorch: {fallback}" for fallback in self.fallbacks]
        lines += [f"warning: {warning}" for warning in self.get("warnings", ())]
        for key, value in self.items():
            if key not in ("methods", "warnings"):
                lines += _outline(key, value, "")
        return "\n".join(lines)


def _outline(key: str, value: Any, indent: str) -> list[str]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        if len(value) > 8:
            return [f"{indent}{key}: {len(value)}"]
        return [line for item in value for line in _outline(key, item, indent)]
    if isinstance(value, dict):
        nested = (line for pair in value.items() for line in _outline(*pair, indent + "  "))
        return [f"{indent}{key}:", *nested]
    return [f"{indent}{key}: {value if isinstance(value, str) else json.dumps(value)}"]


@dataclass(frozen=True)
class Step:
    kernel: str
    label: str
    module: str
    seconds: float
    flops: int
    bytes: int


class Profile(list[Step]):
    """A call's steps in order. Printing it gives a table."""

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self)

    def __str__(self) -> str:
        rows = [("us", "%", "GFLOP/s", "GB/s", "step", "module")]
        for step in self:
            seconds = step.seconds or float("inf")
            rows.append(
                (
                    f"{step.seconds * 1e6:.1f}",
                    f"{100 * step.seconds / (self.seconds or 1):.1f}",
                    f"{step.flops / seconds / 1e9:.1f}",
                    f"{step.bytes / seconds / 1e9:.1f}",
                    step.label or step.kernel,
                    step.module,
                )
            )
        rows.append((f"{self.seconds * 1e6:.1f}", "", "", "", "total", ""))
        return table(rows, numeric_columns=4)


def table(rows: Sequence[Sequence[str]], numeric_columns: int) -> str:
    """Aligns the first columns to the right, and the others to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[i]) if i < numeric_columns else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
