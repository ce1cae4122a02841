"""What a compile and a profile give back."""

from __future__ import annotations

import collections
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
                entry["operator"],
                entry["node"],
                entry["reason"],
                entry["module"],
                entry["source"],
                entry["requested"],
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
            lines.append("{name}: {compiled} of {operators} operators compiled".format_map(method))
            for segment in method["segments"] if method["fallbacks"] else ():
                lines.append(
                    f"  {segment['executor']}: {segment['first']} to {segment['last']} "
                    f"({segment['operators']})"
                )
        lines += [f"left to PyTorch: {fallback}" for fallback in self.fallbacks]
        lines += [f"warning: {warning}" for warning in self.get("warnings", ())]
        for engine in self.get("engines", ()):
            lines += (_describe_plan(engine["target"], plan) for plan in engine["methods"])
        return "\n".join(lines)


def _describe_plan(target: str, plan: dict[str, Any]) -> str:
    kernels = collections.Counter(step["kernel"] for step in plan["steps"])
    memory = (
        f"{part} {plan[f'{part}_bytes'] / 1e6:.1f} MB" for part in ("weight", "state", "arena")
    )
    return (
        f"{plan['name']} on {target}: {', '.join(memory)}\n"
        f"  kernels: {', '.join(f'{count} {name}' for name, count in kernels.most_common())}"
    )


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
