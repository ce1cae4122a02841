"""Notices a change to weights that were compiled in as constants.

PyTorch's version counter misses writes through `.data` and in inference mode. But any write takes a
storage out of the copy-on-write state, so watched storages are put into it, which copies nothing.
Some reads take them out too; a checksum tells the two apart.
"""

from __future__ import annotations

import contextlib
import weakref
import zlib
from collections.abc import Sequence
from typing import Any, ClassVar

import torch

_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_address = torch._C._data_address  # type: ignore[attr-defined]


class WeightWatch:
    # Graphs share weights, so one graph's marking must not hide a write from another.
    _checksums: ClassVar[weakref.WeakKeyDictionary[Any, int]] = weakref.WeakKeyDictionary()
    _markings = 0

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._references = [*map(weakref.ref, weights)]
        self._versions = _versions(weights)
        self._contents = [*map(self._mark, weights)]
        self._marks = [*map(_is_marked, weights)]
        self._seen_markings = WeightWatch._markings

    def is_alive(self) -> bool:
        return all(reference() is not None for reference in self._references)

    def has_changed(self, weights: Sequence[torch.Tensor]) -> bool:
        if not self.is_alive() or _versions(weights) != self._versions:
            return True
        is_untouched = [*map(_is_marked, weights)] == self._marks
        if is_untouched and self._seen_markings == WeightWatch._markings:
            return False
        has_changed = [*map(self._mark, weights)] != self._contents
        self._seen_markings = WeightWatch._markings
        return has_changed

    @classmethod
    def _mark(cls, weight: torch.Tensor) -> int:
        """Gives the checksum of the weight's storage."""
        storage = weight.untyped_storage()
        if not _is_marked(weight) or storage not in cls._checksums:
            contents = torch.empty(0, dtype=torch.uint8, device=weight.device).set_(storage)
            cls._checksums[storage] = zlib.crc32(contents.to("cpu", copy=True).numpy().data)
            # Memory that PyTorch does not own, such as NumPy's, cannot be marked.
            with contextlib.suppress(RuntimeError):
                torch._lazy_clone(contents)
                cls._markings += 1
        return cls._checksums[storage]


def is_shared(weight: torch.Tensor) -> bool:
    """Shared memory cannot be watched: it takes no mark, and other processes write to it."""
    return weight.is_cpu and weight.is_shared()


def _versions(weights: Sequence[torch.Tensor]) -> list[Any]:
    return [(_address(x), x.is_inference() or x._version) for x in weights]
