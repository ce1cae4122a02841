"""Takes a model from a hub or a folder into one file, with all that its task needs."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Mapping
from typing import Any

from ingot._compile import compile
from ingot._model import Model
from ingot.errors import InvalidArgumentError, UnsupportedError

# Modules of this package, each for one kind of model. The first whose `accepts(request)` is true
# gives the `Recipe`, from its `prepare(request)`.
_KINDS = (
    "silero",  # these two come first, as they have no configuration of transformers'
    "sortformer",
    "audio",
    "images",
    "whisper",
    "parakeet",
    "voxtral_realtime",
    "text",
)  # fmt: skip


def export(
    source: Any,
    *,
    device: Any = None,
    precision: Any = None,
    context: int | None = None,
    processor: Any = None,
    chat_template: bool = True,
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """Compiles a language or speech model, with its tokenizer and preprocessing.

    `source` is a name on the Hugging Face hub, a folder, or a transformers model; a model needs
    its tokenizer or processor as `processor`. `context` is the most tokens that a prompt and its
    reply may have. Without `chat_template` the file takes prompts as they are. Further `options`,
    such as `weights="int4"`, are those of `compile`.
    """
    if importlib.util.find_spec("torch") is None:
        raise UnsupportedError("exporting a model needs PyTorch, which is not installed")
    from ingot._export.request import Request

    if context is not None and (not isinstance(context, int) or context < 4):
        raise InvalidArgumentError(f"context is a number of tokens, at least 4, got {context!r}")
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    request = Request(
        source, device, precision, context, processor, chat_template, options.get("weights")
    )
    for name in _KINDS:
        kind = importlib.import_module(f"{__name__}.{name}")
        if kind.accepts(request):
            recipe = kind.prepare(request)
            break
    else:
        raise UnsupportedError(
            f"{request.name} is a '{request.config.model_type}' model, which no runner serves: "
            "ingot.compile takes any module, to be called on tensors"
        )

    assets = recipe.assets | {"runner": recipe.settings}
    if taken := assets.keys() & dict(metadata or {}).keys():
        raise InvalidArgumentError(f"the metadata names {sorted(taken)} are the runner's own")
    return compile(
        recipe.methods,
        device=request.device,
        precision=request.compile_precision,
        metadata={**(metadata or {}), **assets},
        **{"require_full_compilation": True} | recipe.options | options,
    )
