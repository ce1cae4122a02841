"""Exports Silero VAD from its makers' TorchScript. src/tasks/speech/detector.cpp runs it."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ingot._build import load_torchscript
from ingot._export.request import Recipe, Request
from ingot._input import Input
from ingot.errors import FileError, UnsupportedError

RATE = 16000
FRAME = 512
MOST_FRAMES = 64


class Detector(nn.Module):
    """The original takes one frame a call. Only its recurrent cell has to take them in turn."""

    hidden: Tensor
    cell: Tensor

    def __init__(self, script: Any) -> None:
        super().__init__()
        self.spectrum, self.encoder, self.head = script.stft, script.encoder, script.decoder.decoder
        weights = script.decoder.rnn.state_dict()
        self.lstm = nn.LSTM(weights["weight_ih"].shape[1], weights["weight_hh"].shape[1])
        self.lstm.load_state_dict({f"{name}_l0": weight for name, weight in weights.items()})
        self.register_buffer("hidden", torch.zeros(1, 1, self.lstm.hidden_size))
        self.register_buffer("cell", torch.zeros(1, 1, self.lstm.hidden_size))

    def detect(self, frames: Tensor) -> Tensor:
        """From [frames, context + FRAME] samples to a probability for each frame."""
        encoded = self.encoder(self.spectrum(frames))[:, None, :, 0]
        outputs, (hidden, cell) = self.lstm(encoded, (self.hidden, self.cell))
        self.hidden.copy_(hidden)
        self.cell.copy_(cell)
        probabilities: Tensor = self.head(outputs.transpose(1, 2))[:, 0, 0]
        return probabilities


def accepts(request: Request) -> bool:
    if isinstance(request.source, str):
        return request.source in ("silero-vad", "silero_vad") or request.source.endswith(".jit")
    return isinstance(request.source, torch.jit.ScriptModule)


def prepare(request: Request) -> Recipe:
    request.refuse_context()
    script: Any = _load(request.source) if isinstance(request.source, str) else request.source
    try:
        context = script._model.context_size_samples
        detector = Detector(script._model).eval()
        is_faithful = _agrees(detector, script, context)
    except (AttributeError, KeyError, RuntimeError):
        is_faithful = False
    if not is_faithful:
        raise UnsupportedError(f"{request.name} is not Silero VAD 5 or 6: use ingot.compile")

    width = context + FRAME
    frames = Input(
        min_shape=(1, width), opt_shape=(MOST_FRAMES, width), max_shape=(MOST_FRAMES, width)
    )
    rules = {"threshold": 0.5, "hysteresis": 0.15, "min_speech": 0.25, "min_silence": 0.1}
    settings = {
        "task": "vad",
        "kind": "detector",
        "rate": RATE,
        "frame_samples": FRAME,
        "context_samples": context,
        "rules": rules | {"padding": 0.03},
    }
    return Recipe({"detect": (detector.detect, (frames,))}, settings)


def _load(source: str) -> Any:
    path = Path(source)
    if path.suffix != ".jit":
        package = importlib.util.find_spec("silero_vad")
        if package is None or package.origin is None:
            raise UnsupportedError("Silero VAD comes in a package: pip install silero-vad")
        path = Path(package.origin).parent / "data" / "silero_vad.jit"
    try:
        return load_torchscript(path).eval()
    except OSError as error:
        raise FileError(f"cannot load {path}: {error}") from error


@torch.no_grad()
def _agrees(detector: Detector, script: Any, context: int) -> bool:
    """Guards against a release that puts its parts together in another way."""
    chirp = torch.sin(torch.arange(4.0 * FRAME) ** 2 / 2e4) / 4
    script.reset_states()
    expected = torch.cat([script(frame[None], RATE)[0] for frame in chirp.split(FRAME)])
    script.reset_states()
    got = detector.detect(nn.functional.pad(chirp, (context, 0)).unfold(0, context + FRAME, FRAME))
    detector.hidden.zero_()
    detector.cell.zero_()
    return torch.allclose(got, expected, rtol=1e-3, atol=1e-6)
