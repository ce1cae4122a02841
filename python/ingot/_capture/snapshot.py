"""Records all that some objects hold, to find what a call changed and to put it back."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ingot._structure import is_record, slot_names

# How far to look into what is not a module, such as a tokenizer or a data set.
_DEPTH_LIMIT = 8
_LENGTH_LIMIT = 10_000
_ITEM_LIMIT = 200_000

_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_NUMBERS = (int, float, complex, np.generic)
_PLAIN = (*_NUMBERS, type(None), str, bytes, enum.Enum, torch.dtype, torch.device)
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
MISSING: Any = object()


def is_plain(value: Any) -> bool:
    """Whether it is a number, a string or the like, or a tuple of them."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return isinstance(value, _PLAIN + _SYMBOLIC)


class _Slots:
    """The attributes of an object that has __slots__, as a table."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __iter__(self) -> Iterator[str]:
        return (name for name in slot_names(type(self._owner)) if hasattr(self._owner, name))

    def values(self) -> list[Any]:
        return [getattr(self._owner, name) for name in self]

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._owner, name, value)

    def clear(self) -> None:
        for name in list(self):
            object.__delattr__(self._owner, name)


class _Elements(_Slots):
    """A NumPy array, as a table that holds its bytes."""

    def __iter__(self) -> Iterator[str]:
        return iter(["data"])

    def values(self) -> list[Any]:
        return [self._owner.tobytes()]

    def __setitem__(self, name: str, value: Any) -> None:
        array = self._owner
        if value != array.tobytes():
            array[...] = np.frombuffer(value, array.dtype).reshape(array.shape)

    def clear(self) -> None:
        pass


class _Contents:
    """A shallow copy, in lists because most are only compared and some have millions of items."""

    def __init__(self, container: Any) -> None:
        is_mapping = isinstance(container, (dict, _Slots))
        self.keys = list(container) if is_mapping or isinstance(container, set) else []
        self.values = list(container.values() if is_mapping else container)

    def is_identical(self, other: _Contents) -> bool:
        return (
            len(self.values) == len(other.values)
            and all(map(operator.is_, self.values, other.values))
            and all(map(operator.is_, self.keys, other.keys))
        )

    @functools.cached_property
    def by_key(self) -> dict[Any, Any]:
        return dict(zip(self.keys or itertools.count(), self.values, strict=False))


@dataclass
class Table:
    """A container, or the attributes of an object, with what it held."""

    container: Any
    name: str  # of the module's attribute that leads here, or of the module
    role: str  # "attributes", "_parameters", "_buffers" or "_modules" of a module, or "nested"
    held: _Contents

    def restore(self) -> None:
        container = self.container
        if isinstance(container, (dict, _Slots)):
            # A subclass may forbid these, as the outputs of Hugging Face's models do.
            kinds = (collections.OrderedDict, dict, _Elements, _Slots)
            kind: Any = next(kind for kind in kinds if isinstance(container, kind))
            kind.clear(container)
            for key, value in self.held.by_key.items():
                kind.__setitem__(container, key, value)
        else:
            container.clear()
            if isinstance(container, set):
                container.update(self.held.values)
            else:
                container.extend(self.held.values)

    def label(self, key: Any) -> str:
        return self.name if self.role == "nested" else f"{self.name}.{key}"


@dataclass
class Change:
    table: Table
    key: Any
    old: Any  # this or `new` may be MISSING
    new: Any

    @property
    def label(self) -> str:
        return self.table.label(self.key)

    @property
    def place(self) -> tuple[int, Any]:
        container = self.table.container
        return id(getattr(container, "_owner", container)), self.key

    def keeps_type(self) -> bool:
        """Sizes are compared as text, which adds no guard."""
        if not (isinstance(self.old, torch.Tensor) and isinstance(self.new, torch.Tensor)):
            return False
        return self.old.dtype == self.new.dtype and str(self.old.shape) == str(self.new.shape)

    def assign(self, value: Any) -> None:
        self.table.container[self.key] = value


class Snapshot:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._tables: list[Table] = []
        # Each tensor, once for each place that holds it.
        self.tensors: dict[tuple[int, Any], torch.Tensor] = {}
        self._seen: set[int] = set()
        self._items = 0
        # Breadth first, so that the limits cut off what is furthest from a module.
        self._queue = collections.deque((root, type(root).__name__, 0) for root in roots)
        while self._queue:
            self._visit(*self._queue.popleft())

    def _visit(self, value: Any, name: str, depth: int) -> None:
        if id(value) in self._seen or isinstance(value, torch.jit.ScriptModule):
            return
        self._seen.add(id(value))
        if isinstance(value, nn.Module):
            name = type(value).__name__
            for role in _MODULE_TABLES:
                table = vars(value).get(role, {})
                self._seen.add(id(table))
                self._record(table, table, name, role, 0)
            self._record(vars(value), vars(value), name, "attributes", 0)
        elif depth <= _DEPTH_LIMIT and self._items <= _ITEM_LIMIT:
            if isinstance(value, (dict, list, tuple, set, collections.deque)):
                self._record(value, value, name, "nested", depth)
            if (
                type(value) is np.ndarray
                and value.size <= _ITEM_LIMIT
                and not value.dtype.hasobject
            ):
                self._record(value, _Elements(value), name, "nested", depth)
            if is_record(value) and not _is_machinery(value):
                if isinstance(fields := getattr(value, "__dict__", None), dict):
                    self._queue.appendleft((fields, name, depth))
                if slot_names(type(value)):
                    self._record(value, _Slots(value), name, "nested", depth)

    def _record(self, value: Any, container: Any, name: str, role: str, depth: int) -> None:
        table = Table(container, name, role, _Contents(container))
        self._tables.append(table)
        if role == "nested":
            self._items += min(len(table.held.values), _LENGTH_LIMIT)
            if len(table.held.values) > _LENGTH_LIMIT:
                return
        for key, item in table.held.by_key.items():
            if _is_unusable(item):
                continue
            if isinstance(item, torch.Tensor):
                self.tensors[id(value), key] = item
            elif not isinstance(item, _PLAIN):
                self._queue.append((item, table.label(key), depth + 1))

    def _changed(self) -> Iterator[tuple[Table, dict[Any, Any], dict[Any, Any]]]:
        """Each table that differs, with what it held and what it holds."""
        for table in self._tables:
            now = _Contents(table.container)
            if not now.is_identical(table.held):
                yield table, table.held.by_key, now.by_key

    def changes(self) -> list[Change]:
        found = (
            Change(table, key, held.get(key, MISSING), now.get(key, MISSING))
            for table, held, now in self._changed()
            for key in held | now
        )
        return [change for change in found if not _is_same(change.old, change.new)]

    def restore(self) -> None:
        for table, _, _ in self._changed():
            table.restore()


@contextlib.contextmanager
def restoring(roots: Iterable[Any]) -> Iterator[Snapshot]:
    snapshot = Snapshot(roots)
    try:
        yield snapshot
    finally:
        snapshot.restore()


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (is_plain(old) and is_plain(new) and repr(old) == repr(new))


def _is_unusable(value: Any) -> bool:
    """A lazy tensor with no values yet, or a weak proxy whose object is gone."""
    try:
        return isinstance(value, (nn.UninitializedParameter, nn.UninitializedBuffer))
    except ReferenceError:
        return True


def _is_machinery(value: Any) -> bool:
    """The tracer's own objects change as it runs."""
    package = type(value).__module__.partition(".")[0]
    return package in ("torch", "sympy")
