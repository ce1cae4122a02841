"""Finds the arguments whose order of keys matters, by exporting again with another order."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ingot._capture.digest import Digest
from ingot._capture.example import Example
from ingot._capture.root import KEYWORDS
from ingot._capture.sizes import Point
from ingot._capture.trace import Trace
from ingot.errors import UnsupportedError


def record(
    example: Example, traces: list[Trace], trace: Callable[[Point, Collection[str]], Trace]
) -> None:
    """Notes them in the example's structure, for each call to check."""
    numbers: dict[Any, int] = {}

    def summary(each: Trace) -> Any:
        digest = Digest(each.program, numbers)
        return each.results, digest.results, digest.writes

    def matters(paths: list[str]) -> bool:
        try:
            return any(summary(each) != summary(trace(each.point, paths)) for each in traces)
        except UnsupportedError:
            return True

    paths = [*example.mappings, *([KEYWORDS] if len(example.extra_keywords) > 1 else [])]
    # Zipped dicts still pair up if both are rotated, so some group must have one without the other.
    # Grouping by the bits of their numbers does that for every pair in the fewest exports.
    groups = [
        [path for number, path in enumerate(paths, 1) if number >> bit & 1]
        for bit in range(len(paths).bit_length())
    ]
    if not any(map(matters, groups)):
        return
    ordered = [path for path in paths if len(paths) == 1 or matters([path])] or paths
    if KEYWORDS in ordered:
        ordered.remove(KEYWORDS)
        example.structure.context["ordered_keywords"] = example.extra_keywords
    example.structure.context["ordered"] = ordered
