"""Turns results into the tables of docs/performance.md."""

from __future__ import annotations

import statistics
from pathlib import Path

from case import Measurement, Result
from ceilings import Ceilings
from onnx_peers import FLOAT32

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


# A peer past this is marked, though its time still counts against Ingot.
WRONG_ERROR = 0.1
WRONG_INT8_ERROR = 0.5


def speedup(result: Result) -> float | None:
    """Against the fastest peer."""
    times = {name: m.seconds for name, m in result.contenders.items() if not m.failure}
    ours = times.pop("Ingot", None)
    return min(times.values()) / ours if ours and times else None


def _milliseconds(measurement: Measurement, precision: str) -> str:
    if measurement.failure:
        return "failed"
    time = measurement.seconds * 1e3
    figure = f"{time:.0f}" if time >= 100 else f"{time:#.3g}".rstrip(".")
    limit = WRONG_INT8_ERROR if precision == "int8" else WRONG_ERROR
    return figure if measurement.error < limit else f"{figure} (wrong output)"


def _roofline_seconds(result: Result, limits: Ceilings) -> float:
    return max(
        result.flops / limits.flops_per_second, result.weight_bytes / limits.bytes_per_second
    )


def _row(result: Result, limits: Ceilings) -> dict[str, str]:
    """Cells by their columns' headings."""
    case, contenders = result.case, result.contenders
    ours = contenders["Ingot"]
    ratio = speedup(result)
    row = {"Model": case.model, "Batch": str(case.batch)}
    row |= {f"{name}, ms": _milliseconds(m, case.precision) for name, m in contenders.items()}
    row["Speed-up"] = f"{ratio:.2f}" if ratio else ""

    def over_ours(seconds: float, form: str) -> str:
        return format(seconds / ours.seconds, form) if ours.seconds else ""

    # A CPU's ceiling is measured in FP32 only.
    if case.device == "cuda" or case.precision == "fp32":
        row["Of roofline"] = over_ours(_roofline_seconds(result, limits), ".0%")
    elif FLOAT32 in contenders:
        row[f"Against {FLOAT32}'s FP32"] = over_ours(contenders[FLOAT32].seconds, ".2f")
    row["Error"] = f"{ours.error:.1e}"
    if case.precision != "int8":
        row["Eager's error"] = f"{result.eager_error:.1e}"
    for name in contenders:
        if "INT8" in name:
            row[f"{name}'s error"] = f"{contenders[name].error:.1e}"
    sizes = f"{result.weight_bytes / 1e6:.0f} + {result.session_bytes / 1e6:.0f}"
    return row | {"Weights + session, MB": sizes}


def render(results: list[Result], limits: Ceilings) -> str:
    first = results[0]
    cells = [_row(result, limits) for result in results]
    header = list(cells[0])
    rows = [header, ["---"] * len(header), *([row[name] for name in header] for row in cells)]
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
