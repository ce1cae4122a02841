"""The native tokenizer."""

from __future__ import annotations

import ctypes
import operator
import weakref
from collections.abc import Iterable
from ctypes import POINTER, byref, c_int32, c_size_t, c_void_p
from typing import Any

from ingot import _native
from ingot._text_native import utf8
from ingot.errors import BadInputError


def token_array(tokens: Iterable[Any]) -> ctypes.Array[c_int32]:
    try:
        values = [operator.index(token) for token in tokens]
    except TypeError:
        raise BadInputError(f"expected token ids, got {tokens!r:.80}") from None
    if any(not 0 <= value < 2**31 for value in values):
        raise BadInputError("a token id is from 0 to 2**31 - 1")
    return (c_int32 * len(values))(*values)


class Tokenizer:
    """Reads the contents of a tokenizer.json. Any number of threads may share one."""

    def __init__(self, json: str | bytes) -> None:
        data = json if isinstance(json, bytes) else utf8(json)
        library, self._handle = _native.library(), c_void_p()
        library.tokenizer_create(data, len(data), byref(self._handle))
        weakref.finalize(self, library.tokenizer_release, self._handle).atexit = False

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        data, tokens, count = utf8(text), POINTER(c_int32)(), c_size_t()
        _native.library().tokenizer_encode(
            self._handle, data, len(data), add_special_tokens, byref(tokens), byref(count)
        )
        return tokens[: count.value]

    def decode(self, tokens: Iterable[int], skip_special_tokens: bool = False) -> str:
        array, text, size = token_array(tokens), c_void_p(), c_size_t()
        _native.library().tokenizer_decode(
            self._handle, array, len(array), skip_special_tokens, byref(text), byref(size)
        )
        return ctypes.string_at(text, size.value).decode()
