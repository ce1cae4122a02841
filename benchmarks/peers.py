"""What Ingot is compared with, each in its fastest form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from case import Call, Subject


@dataclass(frozen=True)
class Peer:
    device: str
    load: Callable[[Subject, Path], Call]
    # Writes the file that `load` reads. It runs in a process of its own, beside the others.
    export: Callable[[Subject, Path], None] | None = None


def _torch_compile(subject: Subject, _path: Path) -> Call:
    on_gpu = subject.case.device == "cuda"
    torch._inductor.config.freezing = True
    compiled = torch.compile(subject.model, mode="reduce-overhead" if on_gpu else None)
    inputs = subject.inputs
    if on_gpu:
        # The graph's next replay overwrites its output.
        return lambda: compiled(*inputs).clone()
    return lambda: compiled(*inputs)


def _export_aotinductor(subject: Subject, path: Path) -> None:
    program = torch.export.export(subject.model, subject.inputs)
    torch._inductor.aoti_compile_and_package(
        program, package_path=f"{path}.pt2", inductor_configs={"freezing": True}
    )


def _aotinductor(subject: Subject, path: Path) -> Call:
    compiled = torch._inductor.aoti_load_package(f"{path}.pt2")
    inputs = subject.inputs
    return lambda: compiled(*inputs)


def _export_onnx(subject: Subject, path: Path) -> None:
    torch.onnx.export(subject.model, subject.inputs, f"{path}.onnx", verbose=False)


def _onnx_runtime(subject: Subject, path: Path) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = subject.case.threads
    session = onnxruntime.InferenceSession(f"{path}.onnx", options, ["CPUExecutionProvider"])
    feed = {
        wanted.name: x.numpy()
        for wanted, x in zip(session.get_inputs(), subject.inputs, strict=True)
    }
    return lambda: session.run(None, feed)[0]


PEERS = {
    "torch.compile": Peer("any", _torch_compile),
    "AOTInductor": Peer("cuda", _aotinductor, _export_aotinductor),
    "ONNX Runtime": Peer("cpu", _onnx_runtime, _export_onnx),
}
