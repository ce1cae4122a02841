"""A tokenizer, as the asset that src/tasks/text/tokenizer.h reads."""

from __future__ import annotations

import json
from typing import Any

from ingot._tokenizer import Tokenizer
from ingot.errors import UnsupportedError

_SAMPLE = " It's 1,234.5°C\tin  Zürich\n\n— 東京, नमस्ते 🙂 "


def standard_form(tokenizer: Any) -> Any:
    """Where mistral-common is installed, transformers prefers it to a tokenizer.json."""
    path = getattr(tokenizer, "_tokenizer_path", None)
    if path is None or path.suffix != ".json":
        return tokenizer
    from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

    converted: Any = convert_tekken_tokenizer(str(path))
    converted.add_bos_token = tokenizer.encode("a")[0] == tokenizer.bos_token_id
    return converted


def tokenizer_asset(tokenizer: Any) -> bytes:
    """Its tokenizer.json, as transformers has set it up. Store it under the name "tokenizer"."""
    backend = getattr(standard_form(tokenizer), "backend_tokenizer", None)
    if backend is None:
        raise UnsupportedError(f"a {type(tokenizer).__name__} has no tokenizer.json")
    described = json.loads(backend.to_str())
    return json.dumps(described, ensure_ascii=False, separators=(",", ":")).encode()


def check_encoding(asset: bytes, tokenizer: Any) -> None:
    """Refuses a feature that the native tokenizer lacks, or a class that adds steps of its own."""
    if Tokenizer(asset).encode(_SAMPLE) != tokenizer.encode(_SAMPLE):
        raise UnsupportedError(
            f"a {type(tokenizer).__name__} does more than its tokenizer.json says"
        )
