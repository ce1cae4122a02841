"""Makes eager PyTorch compute in true float32, whatever the process has been told."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch


def _older_setting(read: Callable[[], Any], default: Any) -> Any:
    try:
        return read()
    except RuntimeError:  # the newer interface has been used, and the two now disagree
        return default


@contextlib.contextmanager
def exact_float32() -> Iterator[None]:
    """PyTorch has two interfaces for this, and raises if they disagree, so both are set."""
    backends: Any = torch.backends
    matmul = _older_setting(torch.get_float32_matmul_precision, "highest")
    cudnn = _older_setting(lambda: backends.cudnn.allow_tf32, True)
    parts = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    parts += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    before = [part.fp32_precision for part in parts]

    def set_all(matmul: str, cudnn: bool, precisions: list[str]) -> None:
        torch.set_float32_matmul_precision(matmul)
        backends.cudnn.allow_tf32 = cudnn
        for part, precision in zip(parts, precisions, strict=True):
            part.fp32_precision = precision

    set_all("highest", False, ["ieee"] * len(parts))
    try:
        with contextlib.ExitStack() as stack:
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(device, enabled=False))
            stack.enter_context(torch.no_grad())
            yield
    finally:
        set_all(matmul, cudnn, before)
