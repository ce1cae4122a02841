"""Exports a language model that also takes recordings, in windows of Whisper's features."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export import chat, features, text
from ingot._export.request import Recipe, Request, transformers
from ingot._export.tokenizer import standard_form
from ingot.errors import UnsupportedError

_START = "<s>"
_OPENING = "[BEGIN_AUDIO]"
_ROW = "[AUDIO]"
_TURNS = {
    "system": "[SYSTEM_PROMPT]{}[/SYSTEM_PROMPT]",
    "user": "[INST]{}[/INST]",
    "assistant": "{}</s>",
}


def accepts(request: Request) -> bool:
    config = request.config
    return hasattr(config, "audio_token_id") and hasattr(
        getattr(config, "audio_config", None), "max_source_positions"
    )


class Encoder(nn.Module):
    """From float32 [frames, bands] to the rows of embeddings that stand for the window."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, window: Tensor) -> Tensor:
        values = window.T[None].to(self.model.dtype)
        rows: Tensor = self.model.get_audio_features(values, return_dict=True).pooler_output
        return rows


def _render(turns: list[chat.Turn]) -> str:
    """Mistral's format, which its library holds as code rather than as a template."""
    if any(first.role == second.role for first, second in itertools.pairwise(turns)):
        raise ValueError("the library would merge these turns")
    text = _START
    for role, content, count in turns:
        said = content.rstrip(" ") if role == "assistant" else content
        text += _TURNS[role].format(_ROW * count + said)
    return text


def prepare(request: Request) -> Recipe:
    processor = request.load_processor(transformers().AutoProcessor)
    tokenizer = copy.deepcopy(standard_form(processor.tokenizer))
    tokenizer.bos_token, tokenizer.add_bos_token = _START, True  # as in Mistral's library
    extractor = processor.feature_extractor
    if not {_OPENING, _ROW} <= tokenizer.get_added_vocab().keys():
        raise UnsupportedError(f"{request.name} does not mark audio with {_OPENING} and {_ROW}")
    template = chat.reduce(_render, has_media=True) if request.uses_chat_template else None
    recipe = text.begin(tokenizer, template)

    decoder = text.load_decoder(request, transformers().AutoModelForSeq2SeqLM, tokenizer, recipe)
    model, encoder = decoder.model, Encoder(decoder.model)
    frames = 2 * model.config.audio_config.max_source_positions  # the encoder halves them
    noise = torch.Generator().manual_seed(0)
    window = torch.rand(frames, extractor.feature_size, generator=noise).to(model.device)
    with torch.no_grad():
        rows = encoder(window)
    row = model.config.audio_token_id
    tokens = tokenizer.encode("a", add_special_tokens=False)
    sample = {
        "input_ids": torch.tensor([[*tokens, *[row] * len(rows), *tokens]], device=model.device),
        "input_features": window.T[None].to(model.dtype),
    }
    decoder.check_media(sample, row, rows, is_two_way=False)

    recipe.settings["media"] = {
        "audio": {
            "features": features.whisper_features(extractor),
            "frames": frames,
            "range": features.WHISPER_RANGE,
        },
        "placeholder": _ROW,
        "opening": _OPENING,
        "row": _ROW,
        "closing": "",
    }
    recipe.methods = decoder.methods((rows.shape[0], rows.shape[1]))
    recipe.methods["encode"] = (encoder, (window,))
    return recipe
