"""The part of `ingot doctor` that runs in Python. It reads the last line that this prints."""

from __future__ import annotations

import platform
import sys

import ingot

OLDEST_PYTORCH = (2, 9)


def main() -> None:
    version = ingot.__version__  # which loads the library
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_PYTORCH:
        oldest = ".".join(map(str, OLDEST_PYTORCH))
        sys.exit(f"PyTorch is {torch.__version__}, and Ingot needs {oldest} or later")
    print(f"Python {platform.python_version()}, PyTorch {torch.__version__}, torch-ingot {version}")


if __name__ == "__main__":
    main()
