"""From the ways in which Python gives a prompt to the one in which C takes it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ingot import _native
from ingot import _text_native as native
from ingot._tokenizer import token_array
from ingot.errors import BadInputError

_KEYS = {"role", "content", "images", "audio"}


class NativePrompt:
    """`struct` points into memory that this object holds."""

    def __init__(self, prompt: Any, images: Any = (), audio: Any = (), raw: bool = False) -> None:
        self._held: list[Any] = []
        messages = as_messages(prompt, images, audio)
        if messages is None:
            tokens = token_array(prompt)
            self.struct = native.Prompt(tokens=tokens, token_count=len(tokens))
        else:
            array = (native.Message * len(messages))(*map(self._message, messages))
            self.struct = native.Prompt(messages=array, message_count=len(array), is_raw=bool(raw))

    def _message(self, message: Mapping[str, Any]) -> native.Message:
        if not {"role", "content"} <= message.keys() <= _KEYS:
            raise BadInputError(
                f"a message has a role and content, and may have images or audio; got {[*message]}"
            )
        media = [self._image(each) for each in _listed(message.get("images", ()))]
        media += [self._audio(each) for each in _listed(message.get("audio", ()))]
        text, array = native.utf8(message["content"]), (native.Media * len(media))(*media)
        return native.Message(native.utf8(message["role"]), text, len(text), array, len(array))

    def _image(self, image: Any) -> native.Media:
        if isinstance(image, (str, os.PathLike)):
            return self._path(native.IMAGE_FILE, image)
        if isinstance(image, (bytes, bytearray, memoryview)):
            return self._array(native.IMAGE_BYTES, np.frombuffer(image, np.uint8))
        pixels = np.asarray(_upright_rgb(image) if hasattr(image, "getexif") else image)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
            raise BadInputError(
                "an image is a path, a file's bytes, a Pillow image or uint8 [height, width, 3], "
                f"got {pixels.dtype} {list(pixels.shape)}"
            )
        return self._array(native.IMAGE_PIXELS, pixels, width=pixels.shape[1])

    def _audio(self, audio: Any) -> native.Media:
        if isinstance(audio, (str, os.PathLike)):
            return self._path(native.AUDIO_FILE, audio)
        samples = np.asarray(audio[0]) if _is_samples_and_rate(audio) else None
        if samples is None or samples.dtype.kind != "f" or samples.ndim != 1:
            raise BadInputError("a recording is a path, or (floats of one channel, their rate)")
        rate = min(max(audio[1], 0), 2**31 - 1)
        return self._array(native.AUDIO_SAMPLES, samples.astype(np.float32), rate=rate)

    def _path(self, kind: int, path: Any) -> native.Media:
        return self._array(kind, np.frombuffer(_native.encode_path(path) + b"\0", np.uint8))

    def _array(self, kind: int, values: np.ndarray[Any, Any], **fields: int) -> native.Media:
        self._held.append(values := np.ascontiguousarray(values))
        return native.Media(kind, values.ctypes.data, values.size, **fields)


def as_messages(prompt: Any, images: Any, audio: Any) -> list[Mapping[str, Any]] | None:
    """None for token ids."""
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt, "images": images, "audio": audio}]
    if _listed(images) or _listed(audio):
        raise BadInputError("images and audio go with a string, or inside a message")
    if isinstance(prompt, (bytes, Mapping)):
        raise BadInputError(f"a prompt is a string, messages or token ids, got {prompt!r:.80}")
    is_conversation = isinstance(prompt, Sequence) and all(isinstance(x, Mapping) for x in prompt)
    return list(prompt) if is_conversation else None


def _is_samples_and_rate(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], (int, np.integer))


def _listed(media: Any) -> list[Any]:
    if media is None:
        return []
    is_several = isinstance(media, (list, tuple)) and not _is_samples_and_rate(media)
    return list(media) if is_several else [media]


def _upright_rgb(image: Any) -> Any:
    """A Pillow image's pixels, as its file would give them."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith("I;16"):
        return image.convert("RGB")
    return np.stack([(np.asarray(image) >> 8).astype(np.uint8)] * 3, -1)  # Pillow would clip
