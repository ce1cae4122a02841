"""A tokenizer, as the asset that src/tasks/text/tokenizer.h reads."""

from __future__ import annotations

import json
from typing import Any

from ingot.errors import UnsupportedError


def tokenizer_asset(tokenizer: Any) -> bytes:
    """Its tokenizer.json, as transformers has set it up. Store it under the name "tokenizer"."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise UnsupportedError(f"a {type(tokenizer).__name__} has no tokenizer.json")
    described = json.loads(backend.to_str())
    return json.dumps(described, ensure_ascii=False, separators=(",", ":")).encode()
