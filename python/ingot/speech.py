"""Transcribes speech, finds it, and tells speakers apart. None of this needs PyTorch."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingot import _native, _speech_native
from ingot._load import load
from ingot._model import Model
from ingot.errors import BadInputError, InvalidArgumentError

__all__ = [
    "Result",
    "Segment",
    "Stream",
    "Word",
    "detect",
    "diarize",
    "read_audio",
    "transcribe",
]

_Path = str | os.PathLike[str]
_Floats = NDArray[np.float32]
# Ctrl-C is seen between pushes.
_BLOCK_FRAMES = 1 << 19


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Segment:
    """Times are seconds from the start of the recording."""

    start: float
    end: float
    text: str = ""
    speaker: int | None = None
    words: tuple[Word, ...] = ()
    tokens: tuple[int, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class Result:
    """`probabilities` is [frames, speakers], from `detect` and `diarize`."""

    text: str
    segments: list[Segment]
    language: str | None
    probabilities: _Floats = field(repr=False)
    frame_seconds: float = field(repr=False)


class Stream:
    """Takes audio as it comes, one recording after another. Threads take turns.

    `task` is "transcribe", "vad" or "diarize". `rate` is that of the samples, and by default the
    model's own. `vad` is a model with which to skip silence. docs/speech.md has the other options.
    """

    def __init__(
        self,
        model: Model | _Path,
        task: str = "transcribe",
        *,
        rate: int | None = None,
        language: str | None = None,
        translate: bool = False,
        timestamps: bool = False,
        vad: Model | _Path | None = None,
        threshold: float | None = None,
        min_speech: float | None = None,
        min_silence: float | None = None,
        padding: float | None = None,
    ) -> None:
        if task not in _speech_native.TASKS:
            raise InvalidArgumentError(f"task is one of {_speech_native.TASKS}, got {task!r}")
        rules = (threshold, min_speech, min_silence, padding)
        if any(rule is not None and rule < 0 for rule in rules):
            raise InvalidArgumentError("a threshold or a length of time cannot be negative")
        models = [_loaded(model), *([] if vad is None else [_loaded(vad)])]
        options = _speech_native.Options(
            struct_size=ctypes.sizeof(_speech_native.Options),
            task=_speech_native.TASKS.index(task),
            rate=0 if rate is None else _checked_rate(rate),
            language=(language or "").encode(),
            translate=bool(translate),
            timestamps=bool(timestamps),
            vad=None if vad is None else models[1]._native.handle,
            rules=ctypes.pointer(_speech_native.Rules(*(-1 if r is None else r for r in rules))),
        )
        self._library = _native.library()
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        self._library.speech_create(
            models[0]._native.handle, ctypes.byref(options), ctypes.byref(self._handle)
        )
        weakref.finalize(self, _release, self._handle, [m._native for m in models]).atexit = False
        self._given_rate: int = options.rate
        self.rate: int = rate or self._library.speech_model_rate(self._handle)

    def push(self, samples: Any) -> Result:
        """Takes [frames] or [frames, channels] of floats or integers, and gives what is new."""
        mono = _mono(samples)
        return self._update(self._library.speech_push, mono.ctypes.data, len(mono))

    def finish(self) -> Result:
        """Ends the recording, and gives what is new."""
        return self._update(self._library.speech_finish)

    def reset(self) -> None:
        """Abandons the recording."""
        with self._lock:
            self._library.speech_reset(self._handle)

    def run(self, audio: Any) -> Result:
        """A whole recording: the path of a file, or samples."""
        if isinstance(audio, (str, os.PathLike)):
            is_raw = os.fspath(audio) == "-" or os.fspath(audio).endswith((".raw", ".pcm"))
            blocks = _read_blocks(audio, self.rate, self._given_rate if is_raw else 0)
        else:
            mono = _mono(audio)
            blocks = (mono[i : i + _BLOCK_FRAMES] for i in range(0, len(mono), _BLOCK_FRAMES))
        with self._lock:
            self.reset()
            parts = [*map(self.push, blocks), self.finish()]
        return Result(
            text="".join(part.text for part in parts).strip(),
            segments=sorted((s for part in parts for s in part.segments), key=lambda s: s.start),
            language=parts[-1].language,
            probabilities=np.concatenate([part.probabilities for part in parts]),
            frame_seconds=parts[-1].frame_seconds,
        )

    def features(self, samples: Any) -> _Floats:
        """The model's log-mel features, [frames, bands], of samples at the model's own rate."""
        mono, tensor = _mono(samples), _native.Tensor()
        with self._lock:
            self._library.speech_features(
                self._handle, mono.ctypes.data, len(mono), ctypes.byref(tensor)
            )
            return _copy(tensor.data, *tensor.layout()[0])

    def _update(self, function: Any, *arguments: Any) -> Result:
        lent = ctypes.POINTER(_speech_native.Update)()
        with self._lock:
            function(self._handle, *arguments, ctypes.byref(lent))
            update = lent.contents
            return Result(
                text=update.text.decode(),
                segments=[*map(_segment, update.segments[: update.segment_count])],
                language=update.language.decode() or None,
                probabilities=_copy(update.probabilities, update.frame_count, update.speaker_count),
                frame_seconds=update.frame_seconds,
            )


def transcribe(model: Model | _Path, audio: Any, **options: Any) -> Result:
    """The text of `audio`, which is the path of a file, or samples. `options` are a `Stream`'s."""
    return Stream(model, "transcribe", **options).run(audio)


def detect(model: Model | _Path, audio: Any, **options: Any) -> Result:
    """The segments of `audio` that hold speech."""
    return Stream(model, "vad", **options).run(audio)


def diarize(model: Model | _Path, audio: Any, **options: Any) -> Result:
    """Who speaks when in `audio`."""
    return Stream(model, "diarize", **options).run(audio)


def read_audio(path: _Path, rate: int = 16000) -> _Floats:
    """A file's samples, in one channel at `rate`."""
    return np.concatenate(list(_read_blocks(path, _checked_rate(rate))))


def _read_blocks(path: _Path, rate: int, raw_rate: int = 0) -> Iterator[_Floats]:
    library, handle = _native.library(), ctypes.c_void_p()
    options = _speech_native.AudioOptions(
        ctypes.sizeof(_speech_native.AudioOptions), rate, raw_rate
    )
    library.audio_open(_native.encode_path(path), ctypes.byref(options), ctypes.byref(handle))
    try:
        samples, count = ctypes.c_void_p(), ctypes.c_size_t(1)
        while count.value > 0:
            library.audio_read(handle, ctypes.byref(samples), ctypes.byref(count))
            yield _copy(samples, count.value)
    finally:
        library.audio_release(handle)


def _loaded(model: Model | _Path) -> Model:
    return model if isinstance(model, Model) else load(model)


def _release(stream: ctypes.c_void_p, _models: object) -> None:
    _native.library().speech_release(stream)


def _checked_rate(rate: Any) -> int:
    if not isinstance(rate, (int, np.integer)) or not 0 < rate < 2**31:
        raise InvalidArgumentError(f"rate is a whole number of samples a second, got {rate!r}")
    return int(rate)


def _mono(samples: Any) -> _Floats:
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32):
        raise BadInputError(f"samples are floats, int16 or int32, got {array.dtype}")
    if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= 64):
        raise BadInputError(f"samples are [frames] or [frames, channels], got {list(array.shape)}")
    scale = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
    mono = array.mean(1) if array.ndim == 2 else array
    return np.ascontiguousarray(mono if scale == 1 else mono / scale, np.float32)


def _copy(address: Any, *shape: int) -> _Floats:
    if 0 in shape:
        return np.empty(shape, np.float32)
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape).copy()


def _segment(raw: _speech_native.Segment) -> Segment:
    return Segment(
        start=raw.start,
        end=raw.end,
        text=raw.text.decode(),
        speaker=None if raw.speaker < 0 else raw.speaker,
        words=tuple(Word(w.start, w.end, w.text.decode()) for w in raw.words[: raw.word_count]),
        tokens=tuple(raw.tokens[: raw.token_count]),
    )
