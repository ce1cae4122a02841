"""Exports a language model."""

from __future__ import annotations

from ingot._export.decoder import Decoder
from ingot._export.request import Recipe, Request, transformers
from ingot._export.tokenizer import tokenizer_asset

DEFAULT_CONTEXT = 4096


def accepts(request: Request) -> bool:
    return type(request.config) in transformers().MODEL_FOR_CAUSAL_LM_MAPPING


def prepare(request: Request) -> Recipe:
    tokenizer = request.load_processor(transformers().AutoTokenizer)
    model = request.load_model(transformers().AutoModelForCausalLM)
    limit = getattr(model.config, "max_position_embeddings", DEFAULT_CONTEXT)
    decoder = Decoder(model, request.context or min(limit, DEFAULT_CONTEXT))
    return Recipe(
        decoder.methods(), {"task": "generate"}, {"tokenizer": tokenizer_asset(tokenizer)}
    )
