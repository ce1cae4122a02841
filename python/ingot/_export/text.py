"""Exports a language model. The exporters of those that take images or audio build on this."""

from __future__ import annotations

from typing import Any

import torch

from ingot._export import chat
from ingot._export.decoder import Decoder
from ingot._export.request import Recipe, Request, transformers
from ingot._export.tokenizer import check_encoding, standard_form, tokenizer_asset
from ingot.errors import InvalidArgumentError, warn

# A model's own limit may be millions of tokens, each of which costs every generator memory.
DEFAULT_CONTEXT = 4096

# Settings of transformers' that change a reply and that the runner lacks, with their idle values.
_LACKED_SETTINGS = {
    "num_beams": 1,
    "min_p": 0,
    "typical_p": 1,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "stop_strings": [],
    "sequence_bias": [],
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "exponential_decay_length_penalty": None,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "top_h": None,
    "guidance_scale": 1,
}
_SAMPLING_DEFAULTS = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}  # transformers' own


def accepts(request: Request) -> bool:
    is_causal = type(request.config) in transformers().MODEL_FOR_CAUSAL_LM_MAPPING
    return is_causal and not request.config.is_encoder_decoder


def prepare(request: Request) -> Recipe:
    tokenizer = request.load_processor(transformers().AutoTokenizer)
    tokenizer = standard_form(getattr(tokenizer, "tokenizer", tokenizer))
    has_chat = request.uses_chat_template and tokenizer.chat_template is not None
    recipe = begin(tokenizer, chat.reduce(chat.jinja_renderer(tokenizer)) if has_chat else None)
    decoder = load_decoder(request, transformers().AutoModelForCausalLM, tokenizer, recipe)
    decoder.check_text()
    recipe.methods = decoder.methods()
    return recipe


def begin(tokenizer: Any, template: dict[str, Any] | None) -> Recipe:
    """All that can be refused without the weights, which are slow to get."""
    asset = tokenizer_asset(tokenizer)
    check_encoding(asset, tokenizer)
    settings = {"task": "generate", "chat": template, "start_token": tokenizer.bos_token_id}
    return Recipe({}, settings, {"tokenizer": asset})


def load_decoder(request: Request, auto_class: Any, tokenizer: Any, recipe: Recipe) -> Decoder:
    context = _context(request)
    model = request.load_model(auto_class)
    generation = model.generation_config
    if (ends := generation.eos_token_id) is None:
        ends = tokenizer.eos_token_id
    recipe.settings["end_tokens"] = [ends] if isinstance(ends, int) else list(ends or ())
    recipe.settings["defaults"] = _defaults(generation)
    # Beside narrow weights, a long float32 cache would be most of what a step reads.
    narrows = request.weights and request.device == "cpu" and model.dtype == torch.float32
    return Decoder(model, context, torch.float16 if narrows else None)


def _context(request: Request) -> int:
    config = request.config.get_text_config()
    limit = getattr(config, "max_position_embeddings", None)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # beyond this, every position's angles change
        limit = rope["original_max_position_embeddings"]
    if request.context is None:
        return min(limit or DEFAULT_CONTEXT, DEFAULT_CONTEXT)
    if limit is not None and request.context > limit:
        raise InvalidArgumentError(
            f"{request.name} takes a context of at most {limit} tokens, got {request.context}"
        )
    return request.context


def _defaults(generation: Any) -> dict[str, Any]:
    given = {name: value for name, value in generation.to_dict().items() if value is not None}
    if lacked := [name for name, idle in _LACKED_SETTINGS.items() if given.get(name, idle) != idle]:
        warn(f"the runner ignores these of the model's generation settings: {', '.join(lacked)}")
    kept = {"repetition_penalty": 1.0} | (_SAMPLING_DEFAULTS if generation.do_sample else {})
    return {name: given.get(name, usual) for name, usual in kept.items()}
