"""One model at one batch size, and what the benchmark measures of it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
import zoo
from torch import Tensor, nn

# Of the model that each contender starts from, by precision.
DTYPES = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "int8": torch.float32,
}

# One call on the case's inputs, giving an output that the caller owns.
Call = Callable[[], object]


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    device: str
    precision: str
    threads: int
    rounds: int = 7

    @property
    def name(self) -> str:
        return f"{self.model}-{self.batch}"

    def file(self, folder: Path, contender: str) -> Path:
        """Where a contender keeps what it builds, less the extension."""
        return folder / f"{self.name}-{contender.replace(' ', '-')}"


@dataclass
class Measurement:
    seconds: float = 0.0  # a call
    error: float = 0.0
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


class _PatchesAsProduct(nn.Module):
    """A convolution whose windows tile the image, as the matrix product that it is."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.side = conv.kernel_size[0]
        self.weight = nn.Parameter(conv.weight.flatten(1), requires_grad=False)
        self.bias = conv.bias

    def forward(self, image: Tensor) -> Tensor:
        patches = image.unfold(2, self.side, self.side).unfold(3, self.side, self.side)
        rows = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
        return nn.functional.linear(rows, self.weight, self.bias).permute(0, 3, 1, 2)


def _best_form_for_gpu_peers(model: nn.Module, has_mask: bool) -> nn.Module:
    """The same function, without two things that PyTorch's compilers are slow at."""
    from transformers import AttentionInterface, PreTrainedModel
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    # While it is traced, transformers makes a mask that hides nothing, and attention then falls
    # back to FP32 products. It makes none for an implementation that has no mask function.
    AttentionInterface.register("unmasked", sdpa_attention_forward)
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, PreTrainedModel) and not has_mask:
            module.config._attn_implementation = "unmasked"
        if isinstance(module, nn.Conv2d) and module.kernel_size == module.stride != (1, 1):
            model.set_submodule(name, _PatchesAsProduct(module))
    return model


class Subject:
    """The model and inputs that every contender is given, and the float32 original."""

    def __init__(self, case: Case) -> None:
        self.case = case
        model, inputs = zoo.build(case.model, case.batch)
        self.original = model.to(case.device).requires_grad_(False)
        self.original_inputs = tuple(x.to(case.device) for x in inputs)

        # Channels-last is the peers' best form for a convolutional network on a GPU.
        self.is_cnn = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
        self.layout = (
            torch.channels_last if self.is_cnn and case.device == "cuda" else torch.preserve_format
        )
        is_unchanged = DTYPES[case.precision] == torch.float32 and case.device == "cpu"
        self.model = self.original if is_unchanged else copy.deepcopy(self.original)
        self.model.to(DTYPES[case.precision])
        self.model.to(memory_format=self.layout)  # type: ignore[call-overload]
        self.inputs = tuple(self._convert(x) for x in self.original_inputs)
        self.peer_model = self.model
        if case.device == "cuda":
            self.peer_model = _best_form_for_gpu_peers(self.model, has_mask=len(inputs) > 1)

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
