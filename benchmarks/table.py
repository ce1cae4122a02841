"""Turns results into the tables of docs/performance.md."""

from __future__ import annotations

import statistics
from pathlib import Path

from case import Measurement, Result
from ceilings import Ceilings

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


# A peer past this is marked, though its time still counts against Ingot.
WRONG_ERROR = 0.1


def speedup(result: Result) -> float | None:
    """Against the fastest peer."""
    times = {name: m.seconds for name, m in result.contenders.items() if not m.failure}
    ours = times.pop("Ingot", None)
    return min(times.values()) / ours if ours and times else None


def _milliseconds(measurement: Measurement) -> str:
    if measurement.failure:
        return "failed"
    time = measurement.seconds * 1e3
    figure = f"{time:.0f}" if time >= 100 else f"{time:#.3g}".rstrip(".")
    return figure if measurement.error < WRONG_ERROR else f"{figure} (wrong output)"


def _roofline_seconds(result: Result, limits: Ceilings) -> float:
    return max(
        result.flops / limits.flops_per_second, result.weight_bytes / limits.bytes_per_second
    )


def _row(result: Result, names: list[str], limits: Ceilings) -> list[str]:
    ours = result.contenders["Ingot"]
    ratio = speedup(result)
    return [
        result.case.model,
        str(result.case.batch),
        *(_milliseconds(result.contenders[name]) for name in names),
        f"{ratio:.2f}" if ratio else "",
        f"{_roofline_seconds(result, limits) / ours.seconds:.0%}" if ours.seconds else "",
        f"{ours.error:.1e}",
        f"{result.eager_error:.1e}",
        f"{result.weight_bytes / 1e6:.0f} + {result.session_bytes / 1e6:.0f}",
    ]


def render(results: list[Result], limits: Ceilings) -> str:
    first = results[0]
    names = list(first.contenders)
    header = ["Model", "Batch", *(f"{name}, ms" for name in names), "Speed-up", "Of roofline"]
    header += ["Error", "Eager's error", "Weights + session, MB"]
    rows = [header, ["---"] * len(header), *(_row(result, names, limits) for result in results)]
    lines = [f"{first.hardware}, {first.case.precision.upper()}. {limits}", ""]
    lines += ["| " + " | ".join(row) + " |" for row in rows]
    for batch in sorted({result.case.batch for result in results}):
        ratios = [speedup(result) for result in results if result.case.batch == batch]
        if all(ratios):
            mean = statistics.geometric_mean(ratio for ratio in ratios if ratio)
            lines += ["", f"Geometric mean of the speed-ups at batch {batch}: **{mean:.2f}**."]
    return "\n".join(lines)


def write(results: list[Result], limits: Ceilings) -> None:
    """Replaces the page's table for the results' device and precision, or adds one."""
    case = results[0].case
    start, end = f"<!-- {case.device} {case.precision} -->\n", "\n<!-- end -->"
    before, found, rest = PAGE.read_text().partition(start)
    after = rest.partition(end)[2] if found else "\n"
    PAGE.write_text(before + start + render(results, limits) + end + after)
