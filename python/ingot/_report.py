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
        lines += self._describe_precision()
        lines += [f"warning: {warning}" for warning in self.get("warnings", ())]
        for engine in self.get("engines", ()):
            lines += (_describe_plan(engine["target"], plan) for plan in engine["methods"])
        return "\n".join(lines)

    def _describe_precision(self) -> list[str]:
        def kind(layer: dict[str, str]) -> str:
            weights = layer.get("weights", layer["precision"])
            own_weights = "" if weights == layer["precision"] else f" with {weights} weights"
            return layer["precision"] + own_weights

        kinds = collections.Counter(map(kind, self.get("precision", {}).get("layers", ())))
        counts = ", ".join(f"{count} in {name}" for name, count in kinds.most_common())
        lines = [f"layers: {counts}"] if kinds else []
        if budget := self.get("budget"):
            error = "error not measured for this build"
            if "error" in budget:
                error = f"error {budget['error']:.3g}, within {budget['max_error']:g}"
            lines.append(f"{error}; raised: {', '.join(budget['raised']) or 'nothing'}")
        return lines


def _describe_plan(target: str, plan: dict[str, Any]) -> str:
    kernels = collections.Counter(step["kernel"] for step in plan["steps"])
    memory = (
        f"{part} {plan[f'{part}_bytes'] / 1e6:.1f} MB" for part in ("weight", "state", "arena")
    )
    return (
        f"{plan['name']} on {target}: {', '.join(memory)}\n"
        f"  kernels: {', '.join(f'{count} {name}' for name, count in kernels.most_common())}"
    )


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
