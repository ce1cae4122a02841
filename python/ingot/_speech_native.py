"""The C interface of include/ingot/speech.h, through ctypes."""

from __future__ import annotations

from ctypes import POINTER, Structure, c_char_p, c_double, c_float, c_int32, c_size_t
from ctypes import c_void_p as Pointer

TASKS = ("transcribe", "vad", "diarize")


class AudioOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rate", c_int32),
        ("raw_rate", c_int32),
        ("raw_channels", c_int32),
        ("raw_encoding", c_char_p),
    )


class Rules(Structure):
    _fields_ = (
        ("threshold", c_double),
        ("min_speech", c_double),
        ("min_silence", c_double),
        ("padding", c_double),
    )


class Options(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("task", c_int32),
        ("rate", c_int32),
        ("channels", c_int32),
        ("language", c_char_p),
        ("translate", c_int32),
        ("timestamps", c_int32),
        ("vad", Pointer),
        ("rules", POINTER(Rules)),
    )


class Word(Structure):
    _fields_ = (("start", c_double), ("end", c_double), ("text", c_char_p))


class Segment(Structure):
    _fields_ = (
        ("start", c_double),
        ("end", c_double),
        ("speaker", c_int32),
        ("text", c_char_p),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("words", POINTER(Word)),
        ("word_count", c_size_t),
    )


class Update(Structure):
    _fields_ = (
        ("text", c_char_p),
        ("language", c_char_p),
        ("segments", POINTER(Segment)),
        ("segment_count", c_size_t),
        ("probabilities", POINTER(c_float)),
        ("frame_count", c_size_t),
        ("speaker_count", c_size_t),
        ("frame_seconds", c_double),
    )
