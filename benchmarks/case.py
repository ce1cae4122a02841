"""One model at one batch size, and what the benchmark measures of it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import zoo
from torch import Tensor, nn

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# One call on the case's inputs, giving an output that the caller owns.
Call = Callable[[], object]


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    device: str
    precision: str
    threads: int

    @property
    def name(self) -> str:
        return f"{self.model}-{self.batch}"


@dataclass
class Measurement:
    seconds: float = 0.0  # a call
    error: float = 0.0
    build_seconds: float = 0.0
    failure: str = ""


@dataclass
class Result:
    case: Case
    hardware: str
    eager_error: float
    contenders: dict[str, Measurement] = field(default_factory=dict)
    flops: int = 0
    weight_bytes: int = 0
    session_bytes: int = 0


class Subject:
    """The model and inputs that every contender is given, and the float32 original."""

    def __init__(self, case: Case) -> None:
        self.case = case
        model, inputs = zoo.build(case.model, case.batch)
        self.original = model.to(case.device).requires_grad_(False)
        self.original_inputs = tuple(x.to(case.device) for x in inputs)

        # Channels-last is the peers' best form for a convolutional network on a GPU.
        is_cnn = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
        self.layout = (
            torch.channels_last if is_cnn and case.device == "cuda" else torch.preserve_format
        )
        self.model = copy.deepcopy(self.original).to(DTYPES[case.precision])
        self.model.to(memory_format=self.layout)  # type: ignore[call-overload]
        self.inputs = tuple(self._convert(x) for x in self.original_inputs)

    def _convert(self, x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x
        return x.to(DTYPES[self.case.precision], memory_format=self.layout)

    def reference(self) -> Tensor:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            output: Tensor = self.original(*self.original_inputs)
        return output


def error(output: object, reference: Tensor) -> float:
    ours = torch.as_tensor(output).to(reference)
    if ours.shape != reference.shape:
        raise ValueError(f"the output is {tuple(ours.shape)}, not {tuple(reference.shape)}")
    return float((ours - reference).abs().max() / reference.abs().max())
