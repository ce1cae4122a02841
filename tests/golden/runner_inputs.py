"""What the runners' golden files are asked. Their answers are stored, so this never changes."""

from typing import Any

import numpy as np

RATE = 16000
QUESTION = "Why is the sky blue?"
REPLY_TOKENS = 12


def chirp() -> Any:
    return (np.sin(np.arange(2.0 * RATE) ** 2 / 4e4) / 4).astype(np.float32)


def buzz() -> Any:
    """It has energy in every band, where rounding would decide the logarithm of a chirp's."""
    time = np.arange(3 * RATE)
    noise = (time * time * 7919 % 10007) / 10007 - 0.5
    return (noise * np.sin(time / 900) / 4 + np.sin(time**2 / 9e4) / 8).astype(np.float32)


def picture() -> Any:
    return (np.arange(23 * 37 * 3) ** 2 // 97 % 256).astype(np.uint8).reshape(23, 37, 3)
