"""The LibriVox recordings of Debian's pocketsphinx-testdata, and ways to write audio."""

import os
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(os.environ.get("INGOT_RECORDINGS", "/usr/share/pocketsphinx/test/data/librivox"))
PATHS = sorted(FOLDER.glob("*.wav"))
RATE = 16000

needs_recordings = pytest.mark.skipif(not PATHS, reason="needs pocketsphinx-testdata")


def samples_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def joined(pause=0.0, repeats=1):
    """All the recordings, 25 seconds of speech, with `pause` seconds after each."""
    silence = np.zeros(int(pause * RATE), np.float32)
    return np.concatenate([part for p in PATHS * repeats for part in (samples_of(p), silence)])


def pcm(samples):
    return (samples * 32768).round().astype("<i2").tobytes()


def write_wav(path, samples, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(pcm(samples))
    return path


def program():
    built = Path(os.environ.get("INGOT_LIBRARY", "")).parent.parent / "bin" / "ingot"
    return str(built) if built.exists() else shutil.which("ingot")


def run(*words, stdin=b"", fails=False):
    """The program's standard output, or its standard error if it is meant to fail."""
    done = subprocess.run([program(), *map(str, words)], input=stdin, capture_output=True)
    assert done.returncode == (1 if fails else 0), done.stderr.decode()
    return (done.stderr if fails else done.stdout).decode()


def memory_growth(*words):
    """Megabytes by which the program's peak rises from its second minute of audio to its tenth."""
    command, peaks = [program(), *map(str, words), "-", "--quiet"], []
    minute = pcm(np.resize(joined(pause=1), 60 * RATE))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        for _ in range(10):
            process.stdin.write(minute)
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.append(int(status.partition("VmHWM:")[2].split()[0]))
    assert process.returncode == 0
    return (peaks[-1] - peaks[1]) / 1000


def pushed_unevenly(stream, samples):
    """The updates from pushes of many sizes, down to none."""
    cuts = np.random.default_rng(0).integers(0, len(samples), 40)
    parts = np.split(samples, np.sort([*cuts, 0, 1, 2]))
    return [*map(stream.push, parts), stream.finish()]


def tokens_of(*results):
    return [token for result in results for segment in result.segments for token in segment.tokens]
