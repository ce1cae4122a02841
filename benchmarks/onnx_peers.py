"""ONNX Runtime, in float32 and in its two 8-bit forms."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from case import Call, Subject

FLOAT32 = "ONNX Runtime"
OWN_DOMAIN = "com.microsoft"

Feed = dict[str, Any]


# It lacks bfloat16 kernels for most operators, so every form starts from float32.
def export(subject: Subject, path: Path) -> None:
    torch.onnx.export(subject.original, subject.original_inputs, f"{path}.onnx", verbose=False)


def load(subject: Subject, path: Path) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = subject.case.threads
    session = onnxruntime.InferenceSession(f"{path}.onnx", options, ["CPUExecutionProvider"])
    feed = _feed([wanted.name for wanted in session.get_inputs()], subject)
    return lambda: session.run(None, feed)[0]


def _feed(names: list[str], subject: Subject) -> Feed:
    return {name: x.numpy() for name, x in zip(names, subject.original_inputs, strict=True)}


def _optimized(subject: Subject, folder: Path) -> Any:
    """The float32 model, after the fusions that its makers advise before quantising."""
    import onnx
    from onnxruntime.transformers import optimizer

    source = subject.case.file(folder, FLOAT32)
    if subject.is_cnn:
        return onnx.load(f"{source}.onnx")
    model = optimizer.optimize_model(f"{source}.onnx", model_type="bert", opt_level=0).model
    # The optimiser adds operators of this domain without declaring it.
    if all(opset.domain != OWN_DOMAIN for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid(OWN_DOMAIN, 1))
    return model


def export_static(subject: Subject, path: Path) -> None:
    """Calibrated uint8 by int8, which its guide gives as the quickest on x86."""
    import onnx
    from onnxruntime import quantization

    model = _optimized(subject, path.parent)
    feeds: Iterator[Feed] = iter([_feed([x.name for x in model.graph.input], subject)])

    class Reader:
        def get_next(self) -> Feed | None:
            return next(feeds, None)

    quantization.quantize_static(
        model,
        f"{path}.onnx",
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        # Quantising a transformer's other operators makes it slower as well as less accurate.
        op_types_to_quantize=None if subject.is_cnn else ["MatMul", "Gemm", "Conv"],
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def export_dynamic(subject: Subject, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    quantization.quantize_dynamic(
        _optimized(subject, path.parent),
        f"{path}.onnx",
        per_channel=True,
        # Its dynamic convolution is slower than its float32 one.
        op_types_to_quantize=["MatMul", "Attention"],
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
