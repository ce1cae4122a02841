"""TorchScript's string formatting."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ingot.errors import UnsupportedError


class Text:
    """A string that is not spelt out yet: spelling a size fixes it, which a message must not."""

    def __init__(self, *values: Any) -> None:
        self.pieces = [piece for value in values for piece in _pieces(value)]

    def message(self) -> str:
        return "".join(map(str, self.pieces))

    def exact(self) -> str:
        return "".join(map(_spell, self.pieces))


def spelt(value: Any) -> Any:
    return value.exact() if isinstance(value, Text) else value


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, Text):
        yield from value.pieces
    elif isinstance(value, (list, tuple)):
        is_list = isinstance(value, list)
        yield "[" if is_list else "("
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _pieces(item)
        yield "]" if is_list else ",)" if len(value) == 1 else ")"
    else:
        yield value


def _spell(value: Any) -> str:
    if isinstance(value, (bool, torch.SymBool)):
        return str(bool(value))
    if isinstance(value, (int, torch.SymInt)):
        return str(int(value))
    if isinstance(value, (float, torch.SymFloat)):  # as c10 prints it, which is not as Python does
        number = float(value)
        return f"{number:.0f}." if number.is_integer() and abs(number) < 2**63 else f"{number:.17g}"
    if value is None or isinstance(value, (str, torch.device)):
        return str(value)
    raise UnsupportedError(
        "the TorchScript computes with the text of a tensor, dict or object, "
        "which only a message may hold"
    )


def _format(template: Any, *values: Any) -> Text:
    first, *rest = spelt(template).split("{}")
    return Text(first, *(Text(*pair) for pair in zip(values[: len(rest)], rest, strict=True)))


def _percent_format(template: Any, *values: Any) -> Text:
    remaining = iter(values[0] if isinstance(values[0], tuple) else values)

    def fill(part: str) -> Any:
        if not part.startswith("%") or part == "%%":
            return part.removeprefix("%")
        if part == "%s":
            return next(remaining)
        return torch.sym_int(next(remaining)) if part in ("%d", "%i") else part % next(remaining)

    return Text(*map(fill, re.split("(%.)", spelt(template))))


# The nodes that take a Text as it is.
ON_TEXT: dict[str, Callable[..., Any]] = {
    "aten::format": _format,
    "aten::percentFormat": _percent_format,
    "aten::str": Text,
    "aten::warn": lambda *_: None,
    "prim::Print": lambda *_: None,
}
