"""Settings for the log-mel features that src/tasks/audio/log_mel.h computes."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

# Whisper's features go no lower than this far below their peak: 80 dB, on their scale.
WHISPER_RANGE = 2.0


def whisper_features(extractor: Any, floor: float = 1e-10) -> dict[str, Any]:
    """Those of a WhisperFeatureExtractor or its like: (log10(max(energy, floor)) + 4) / 4."""
    return {
        "rate": extractor.sampling_rate,
        "hop": extractor.hop_length,
        "window": torch.hann_window(extractor.n_fft).tolist(),
        "filters": extractor.mel_filters.T.astype("float32").ravel().tolist(),
        "preemphasis": 0,
        "reflects": True,
        "offset": 0,
        "floor": floor,
        "scale": 1 / (4 * math.log(10)),
        "shift": 1,
    }


def nemo_features(
    rate: int, hop: int, window: Tensor, filters: Tensor, preemphasis: float | None, offset: float
) -> dict[str, Any]:
    """ln(energy + offset). `filters` is [bands, frequencies], and `window` may be the shorter."""
    spare = 2 * (filters.shape[1] - 1) - len(window)
    return {
        "rate": rate,
        "hop": hop,
        "window": torch.nn.functional.pad(window, (spare // 2, spare - spare // 2)).tolist(),
        "filters": filters.float().flatten().tolist(),
        "preemphasis": preemphasis or 0,
        "reflects": False,
        "offset": offset,
        "floor": 0,
        "scale": 1,
        "shift": 0,
    }
