"""Peak memory of Ingot and of ONNX Runtime, each loading a float32 model and calling it.

python benchmarks/memory.py [--keep FOLDER]

Each runs in a new process without PyTorch. The figure is how far that process's peak resident size
rises once NumPy is imported, so it counts the library, its threads and the pages of the file.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CALLS = 3


def _peak_bytes() -> int:
    # getrusage would also count what the parent held before `exec`.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _load_and_call(model: Path, inputs_file: Path, threads: int) -> int:
    inputs = list(np.load(inputs_file).values())
    before = _peak_bytes()
    if model.suffix == ".ingot":
        import ingot

        loaded = ingot.load(model, threads=threads)
        for _ in range(CALLS):
            loaded(*inputs)
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        names = [wanted.name for wanted in session.get_inputs()]
        for _ in range(CALLS):
            session.run(None, dict(zip(names, inputs, strict=True)))
    return _peak_bytes() - before


def _measure(name: str, folder: Path, threads: int) -> list[int]:
    import ingot
    from case import Case, Subject
    from measure import export_peers
    from onnx_peers import FLOAT32

    case = Case(name, 1, "cpu", "fp32", threads)
    export_peers(case, [FLOAT32], folder)
    subject = Subject(case)
    ours, inputs = f"{case.file(folder, 'Ingot')}.ingot", f"{case.file(folder, 'inputs')}.npz"
    ingot.compile(subject.model, subject.inputs, require_full_compilation=True).save(ours)
    np.savez(inputs, *(x.numpy() for x in subject.inputs))
    command = [sys.executable, __file__, "--threads", str(threads), "--child"]
    models = [ours, f"{case.file(folder, FLOAT32)}.onnx"]
    return [int(subprocess.check_output([*command, model, inputs])) for model in models]


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares peak memory with ONNX Runtime's.")
    parser.add_argument("--models", nargs="+", help="default: those of run.py")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, help="as run.py's")
    parser.add_argument("--child", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(_load_and_call(arguments.child[0], arguments.child[1], arguments.threads))
        return

    from run import DEFAULT_MODELS

    print("| Model | Ingot, MB | ONNX Runtime, MB |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.models or DEFAULT_MODELS:
            ours, theirs = _measure(name, folder, arguments.threads)
            print(f"| {name} | {ours / 1e6:.0f} | {theirs / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
