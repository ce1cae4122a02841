"""What Ingot is compared with, each in its fastest form."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_peers
import torch
from case import DTYPES, Call, Subject


@dataclass(frozen=True)
class Peer:
    device: str
    load: Callable[[Subject, Path], Call]
    # Writes the file that `load` reads. It runs in a process of its own, beside the others.
    export: Callable[[Subject, Path], None] | None = None
    module: str = "torch"
    precisions: tuple[str, ...] = ("fp32", "fp16", "bf16")  # the tables that it is in

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None


def _torch_compile(subject: Subject, _path: Path) -> Call:
    on_gpu = subject.case.device == "cuda"
    torch._inductor.config.freezing = True
    compiled = torch.compile(subject.peer_model, mode="reduce-overhead" if on_gpu else None)
    inputs = subject.inputs
    if on_gpu:
        # The graph's next replay overwrites its output.
        return lambda: compiled(*inputs).clone()
    return lambda: compiled(*inputs)


def _export_aotinductor(subject: Subject, path: Path) -> None:
    program = torch.export.export(subject.peer_model, subject.inputs)
    # Export traces with cuDNN off, and caches the layouts that convolutions then give. Inductor
    # would trust them, and read a channels-last result as contiguous.
    torch._subclasses.FakeTensorMode.cache_clear()
    torch._inductor.aoti_compile_and_package(
        program, package_path=f"{path}.pt2", inductor_configs={"freezing": True}
    )


def _aotinductor(subject: Subject, path: Path) -> Call:
    compiled = torch._inductor.aoti_load_package(f"{path}.pt2")
    inputs = subject.inputs
    return lambda: compiled(*inputs)


def _import_openvino() -> Any:
    # Its converter reports each use over the network, unless this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def _export_openvino(subject: Subject, path: Path) -> None:
    openvino = _import_openvino()
    inputs = subject.original_inputs
    shapes = [tuple(x.shape) for x in inputs]
    model = openvino.convert_model(subject.original, example_input=inputs, input=shapes)
    openvino.save_model(model, f"{path}.xml", compress_to_fp16=False)


def _openvino(subject: Subject, path: Path) -> Call:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": subject.case.threads,
        # Left alone, it picks bfloat16 on some processors.
        "INFERENCE_PRECISION_HINT": subject.case.precision.replace("fp", "f"),
        # Pinning would outlast its calls, and hold the other contenders to one core.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = _import_openvino().Core().compile_model(f"{path}.xml", "CPU", settings)
    request = compiled.create_infer_request()
    inputs = [x.numpy() for x in subject.original_inputs]
    return lambda: request.infer(inputs, share_inputs=True)[0]


# It lacks bfloat16 kernels for most operators, so it always runs float32.
def _export_executorch(subject: Subject, path: Path) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(subject.original, subject.original_inputs)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    Path(f"{path}.pte").write_bytes(lowered.to_executorch().buffer)


def _executorch(subject: Subject, path: Path) -> Call:
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(subject.case.threads)
    module = portable_lib._load_for_executorch(f"{path}.pte")
    inputs = subject.original_inputs
    return lambda: module.forward(inputs)[0]


PEERS = {
    "torch.compile": Peer("any", _torch_compile),
    "AOTInductor": Peer("cuda", _aotinductor, _export_aotinductor),
    onnx_peers.FLOAT32: Peer("cpu", onnx_peers.load, onnx_peers.export, "onnxruntime", (*DTYPES,)),
    # These two start from the file of the one above.
    "ORT static INT8": Peer(
        "cpu", onnx_peers.load, onnx_peers.export_static, "onnxruntime", ("int8",)
    ),
    "ORT dynamic INT8": Peer(
        "cpu", onnx_peers.load, onnx_peers.export_dynamic, "onnxruntime", ("int8",)
    ),
    "OpenVINO": Peer("cpu", _openvino, _export_openvino, "openvino"),
    "ExecuTorch": Peer("cpu", _executorch, _export_executorch, "executorch"),
}
