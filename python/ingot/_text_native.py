"""The C interface of include/ingot/text.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t
from ctypes import c_void_p as Pointer
from typing import Any, ClassVar

from ingot import _native
from ingot.errors import BadInputError

IMAGE_FILE, IMAGE_BYTES, IMAGE_PIXELS, AUDIO_FILE, AUDIO_SAMPLES = range(5)
FINISHES = (None, "end", "stop", "length", "context", "cancelled")


class Sized(Structure):
    """A struct that begins with its own size."""

    _fields_: ClassVar[Any] = (("struct_size", c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class Media(Structure):
    _fields_ = (
        ("kind", c_int32),
        ("data", Pointer),
        ("size", c_size_t),
        ("width", c_int32),
        ("rate", c_int32),
    )


class Message(Structure):
    _fields_ = (
        ("role", c_char_p),
        ("text", c_char_p),
        ("text_bytes", c_size_t),
        ("media", POINTER(Media)),
        ("media_count", c_size_t),
    )


class Prompt(Sized):
    _fields_ = (
        ("messages", POINTER(Message)),
        ("message_count", c_size_t),
        ("is_raw", c_int32),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
    )


class Info(Sized):
    _fields_ = (
        ("context", c_size_t),
        ("vocabulary", c_size_t),
        ("has_chat_template", c_int32),
        ("takes_images", c_int32),
        ("takes_audio", c_int32),
        ("tokenizer", Pointer),
    )


class Options(Sized):
    _fields_ = (
        ("max_new_tokens", c_int64),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("repetition_penalty", c_double),
        ("seed", ctypes.c_uint64),
        ("stop", POINTER(c_char_p)),
        ("stop_count", c_size_t),
        ("ignore_end", c_int32),
    )


class Piece(Structure):
    _fields_ = (
        ("token", c_int32),
        ("finish", c_int32),
        ("text", Pointer),
        ("text_bytes", c_size_t),
    )


class Stats(Sized):
    _fields_ = (
        ("prompt_tokens", c_size_t),
        ("reused_tokens", c_size_t),
        ("new_tokens", c_size_t),
        ("prefill_seconds", c_double),
        ("decode_seconds", c_double),
    )


_STATUS = _native._STATUS
_native._FUNCTIONS |= {
    "tokenizer_create": (_STATUS, c_char_p, c_size_t, Pointer),
    "tokenizer_release": (None, Pointer),
    "tokenizer_encode": (_STATUS, Pointer, c_char_p, c_size_t, c_int, Pointer, Pointer),
    "tokenizer_decode": (_STATUS, Pointer, Pointer, c_size_t, c_int, Pointer, Pointer),
    "generator_create": (_STATUS, Pointer, Pointer),
    "generator_release": (None, Pointer),
    "generator_get_info": (None, Pointer, Pointer),
    "generator_get_defaults": (None, Pointer, Pointer),
    "generator_get_stats": (None, Pointer, Pointer),
    "generator_start": (_STATUS, Pointer, Pointer, Pointer),
    "generator_next": (_STATUS, Pointer, Pointer),
    "generator_cancel": (None, Pointer),
    "generator_reset": (None, Pointer),
    "generator_tokenize": (_STATUS, Pointer, Pointer, Pointer, Pointer),
    "generator_logits": (_STATUS, Pointer, Pointer, Pointer),
    "generator_score": (_STATUS, Pointer, Pointer, c_size_t, Pointer),
}


def utf8(text: Any) -> bytes:
    if not isinstance(text, str):
        raise BadInputError(f"expected a string, got {text!r:.80}")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise BadInputError(f"the text is not Unicode: {error}") from None
