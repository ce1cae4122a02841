"""Generates text with a language model that `export` made. It needs no PyTorch."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from ctypes import POINTER, byref, c_int32, c_size_t, c_void_p
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingot import _native
from ingot import _text_native as native
from ingot._load import NativeModel, load
from ingot._model import Model
from ingot._prompt import NativePrompt
from ingot._tokenizer import Tokenizer, token_array
from ingot.errors import Error, InvalidArgumentError

_NUMBERS = ("max_new_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed")


@dataclass
class Reply:
    """Iterating over it gives the text as it comes, and fills in the rest."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    finish: str | None = None  # "end", "stop", "length", "context", "cancelled" or "failed"
    prompt_tokens: int = 0
    reused_tokens: int = 0  # of the prompt, found in the cache
    prefill_seconds: float = 0  # up to the first token
    decode_seconds: float = 0
    _generator: Generator | None = field(default=None, repr=False, compare=False)

    def __iter__(self) -> Iterator[str]:
        while self._generator is not None:
            if piece := self._generator._advance(self):
                yield piece

    def __str__(self) -> str:
        return self.text

    def wait(self) -> Reply:
        for _ in self:
            pass
        return self


class Generator:
    """Holds a cache of its last prompt and reply, and reads only what differs in the next.

    `model` is a Model, or the path of its file, which `load_options` then go with. A generator
    makes one reply at a time: for several at once, make one for each from the same Model.

    A prompt is a string, a list of token ids, or a list of messages such as
    `{"role": "user", "content": "What is this?", "images": ["cat.jpg"]}`.
    """

    def __init__(self, model: Model | str | os.PathLike[str] | bytes, **load_options: Any) -> None:
        if isinstance(model, Model) and load_options:
            raise InvalidArgumentError(f"the model is loaded already: got {[*load_options]}")
        self.model = model if isinstance(model, Model) else load(model, **load_options)
        self._library, self._handle = _native.library(), c_void_p()
        self._library.generator_create(self.model._native.handle, byref(self._handle))
        weakref.finalize(self, _release, self._handle, self.model._native).atexit = False
        self._lock = threading.Lock()
        self._reply: weakref.ref[Reply] | None = None

        self._library.generator_get_info(self._handle, byref(info := native.Info()))
        self.context: int = info.context
        self.vocabulary: int = info.vocabulary
        self.has_chat_template = bool(info.has_chat_template)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.model._native.asset("tokenizer") or b"")

    def generate(self, prompt: Any, **options: Any) -> Reply:
        """The whole reply. The options are those of `stream`."""
        return self.stream(prompt, **options).wait()

    def stream(
        self,
        prompt: Any,
        *,
        images: Any = (),
        audio: Any = (),
        raw: bool = False,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Iterable[str] = (),
        ignore_end: bool = False,
    ) -> Reply:
        """A reply to iterate over, which cancels any earlier one. None means the model's own."""
        given = NativePrompt(prompt, images, audio, raw)
        numbers = (max_new_tokens, temperature, top_k, top_p, repetition_penalty, seed)
        options = self._options(dict(zip(_NUMBERS, numbers, strict=True)), stop)
        options.ignore_end = bool(ignore_end)
        with self._lock:
            self._drop_reply()
            self._library.generator_start(self._handle, byref(given.struct), byref(options))
            self._reply = weakref.ref(reply := Reply(_generator=self))
        return reply

    def chat(self, system: str | None = None) -> Chat:
        return Chat(self, [] if system is None else [{"role": "system", "content": system}])

    def cancel(self) -> None:
        """Finishes the present reply soon. Any thread may call this."""
        self._library.generator_cancel(self._handle)

    def reset(self) -> None:
        """Forgets the cache."""
        with self._lock:
            self._drop_reply()
            self._library.generator_reset(self._handle)

    def tokenize(self, prompt: Any, **options: Any) -> list[int]:
        """What the model would read. The options are `images`, `audio` and `raw`."""
        given, tokens, count = NativePrompt(prompt, **options), POINTER(c_int32)(), c_size_t()
        with self._lock:
            self._library.generator_tokenize(
                self._handle, byref(given.struct), byref(tokens), byref(count)
            )
            return tokens[: count.value]

    def logits(self, prompt: Any, **options: Any) -> np.ndarray[Any, Any]:
        """Of the token after `prompt`. The options are `images`, `audio` and `raw`."""
        given, result = NativePrompt(prompt, **options), np.empty(self.vocabulary, np.float32)
        with self._lock:
            self._drop_reply()
            self._library.generator_logits(self._handle, byref(given.struct), result.ctypes.data)
        return result

    def score(self, tokens: Iterable[int]) -> np.ndarray[Any, Any]:
        """The log-probability of each token but the first, given those before it."""
        array = token_array(tokens)
        result = np.empty(max(len(array) - 1, 0), np.float32)
        with self._lock:
            self._drop_reply()
            self._library.generator_score(self._handle, array, len(array), result.ctypes.data)
        return result

    def _options(self, numbers: dict[str, Any], stop: str | Iterable[str]) -> native.Options:
        self._library.generator_get_defaults(self._handle, byref(options := native.Options()))
        for name, value in numbers.items():
            if value is None:
                continue
            try:
                setattr(options, name, value)
            except TypeError:
                raise InvalidArgumentError(f"{name} cannot be {value!r:.80}") from None
        strings = [native.utf8(text) for text in ([stop] if isinstance(stop, str) else stop or ())]
        if any(b"\0" in text for text in strings):
            raise InvalidArgumentError("a stop string cannot hold a NUL")
        options.stop, options.stop_count = (ctypes.c_char_p * len(strings))(*strings), len(strings)
        return options

    def _drop_reply(self) -> None:
        reply = self._reply() if self._reply is not None else None
        if reply is not None and reply._generator is not None:
            reply.finish, reply._generator = "cancelled", None

    def _advance(self, reply: Reply) -> str:
        piece, stats = native.Piece(), native.Stats()
        with self._lock:
            if reply._generator is None:
                return ""
            try:
                self._library.generator_next(self._handle, byref(piece))
            except Error:
                reply.finish, reply._generator = "failed", None
                raise
            self._library.generator_get_stats(self._handle, byref(stats))
            text = ctypes.string_at(piece.text, piece.text_bytes).decode()
            reply.text += text
            reply.tokens += [piece.token] if piece.token >= 0 else []
            reply.finish = native.FINISHES[piece.finish]
            reply._generator = self if reply.finish is None else None
        for name in ("prompt_tokens", "reused_tokens", "prefill_seconds", "decode_seconds"):
            setattr(reply, name, getattr(stats, name))
        return text


def _release(generator: c_void_p, _model: NativeModel) -> None:
    _native.library().generator_release(generator)


class Chat:
    """A conversation, in which each turn reads only what is new."""

    def __init__(self, generator: Generator, messages: list[Mapping[str, Any]]) -> None:
        self._generator = generator
        self._asked = messages
        self._reply: Reply | None = None

    @property
    def messages(self) -> list[Mapping[str, Any]]:
        if self._reply is None:
            return list(self._asked)
        if self._reply.finish == "failed":
            return self._asked[:-1]
        return [*self._asked, {"role": "assistant", "content": self._reply.text}]

    def send(self, text: str, **options: Any) -> Reply:
        return self.stream(text, **options).wait()

    def stream(self, text: str, *, images: Any = None, audio: Any = None, **options: Any) -> Reply:
        """A message that is refused leaves the conversation as it was."""
        media = {k: v for k, v in (("images", images), ("audio", audio)) if v is not None}
        asked = [*self.messages, {"role": "user", "content": text, **media}]
        self._reply = self._generator.stream(asked, **options)
        self._asked = asked
        return self._reply
