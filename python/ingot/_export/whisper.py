"""Exports Whisper. src/tasks/speech/window_transcriber.cpp runs it."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export.cache import KeyValueCache
from ingot._export.features import WHISPER_RANGE, whisper_features
from ingot._export.request import Recipe, Request, transformers
from ingot._export.tokenizer import tokenizer_asset
from ingot._input import Input
from ingot.errors import UnsupportedError

PREFILL = 3  # the start, the language and the task


class _CrossAttention(nn.Module):
    """Keeps one layer's keys and values of the window."""

    keys: Tensor
    values: Tensor

    def __init__(self, attention: Any, positions: int) -> None:
        super().__init__()
        self.attention = attention
        shape = (1, attention.num_heads, positions, attention.head_dim)
        self.register_buffer("keys", attention.k_proj.weight.new_zeros(shape))
        self.register_buffer("values", attention.k_proj.weight.new_zeros(shape))

    def listen(self, encoded: Tensor) -> None:
        self.keys.copy_(self._heads(self.attention.k_proj(encoded)))
        self.values.copy_(self._heads(self.attention.v_proj(encoded)))

    def forward(self, hidden: Tensor) -> Any:
        queries = self._heads(self.attention.q_proj(hidden))
        heard = nn.functional.scaled_dot_product_attention(queries, self.keys, self.values)
        return self.attention.out_proj(heard.transpose(1, 2).flatten(2))

    def _heads(self, rows: Tensor) -> Any:
        return rows.unflatten(2, (self.attention.num_heads, -1)).transpose(1, 2)


class Transcriber(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        decoder, config = model.model.decoder, model.config
        self.cross = nn.ModuleList(
            _CrossAttention(layer.encoder_attn, config.max_source_positions)
            for layer in decoder.layers
        )
        first = torch.zeros(1, dtype=torch.int64, device=model.device)
        self.cache = KeyValueCache(
            decoder, config.max_target_positions, lambda: self._hidden(first, first)
        )

    def encode(self, features: Tensor) -> Tensor:
        """Listens to one window, [frames, bands]."""
        encoder = self.model.model.encoder
        encoded: Tensor = encoder(features.T[None].to(encoder.dtype)).last_hidden_state
        cross: Any
        for cross in self.cross:
            cross.listen(encoded)
        return encoded[0]

    def prefill(self, tokens: Tensor) -> None:
        positions = torch.arange(PREFILL, device=tokens.device)
        with self.cache.at(positions):
            self._hidden(tokens, positions)

    def decode(self, step: Tensor) -> Tensor:
        """From a token and its position, which travel together, to the next token's logits."""
        token, position = step[:1], step[1:]
        with self.cache.at(position):
            logits: Tensor = self.model.proj_out(self._hidden(token, position))
        return logits[0, 0].float()

    def _hidden(self, tokens: Tensor, positions: Tensor) -> Any:
        decoder = self.model.model.decoder
        hidden = (decoder.embed_tokens(tokens) + decoder.embed_positions.weight[positions])[None]
        for layer, cross in zip(decoder.layers, self.cross, strict=True):
            hidden = hidden + layer.self_attn(layer.self_attn_layer_norm(hidden))[0]
            hidden = hidden + cross(layer.encoder_attn_layer_norm(hidden))
            inner = layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))
            hidden = hidden + layer.fc2(inner)
        return decoder.layer_norm(hidden)


def accepts(request: Request) -> bool:
    return bool(request.config.model_type == "whisper")


def prepare(request: Request) -> Recipe:
    request.refuse_context()
    processor = request.load_processor(transformers().AutoProcessor)
    model = request.load_model(transformers().AutoModelForSpeechSeq2Seq)
    extractor, config = processor.feature_extractor, model.config
    settings = {
        "task": "transcribe",
        "kind": "windows",
        "rate": extractor.sampling_rate,
        "features": whisper_features(extractor),
        "range": WHISPER_RANGE,
        "frames_per_timestamp": 2,
        "context": config.max_target_positions,
        **_token_settings(model, processor.tokenizer.get_vocab()),
    }
    transcriber = Transcriber(model).eval()
    window = Input((2 * config.max_source_positions, config.num_mel_bins), dtype=torch.float32)
    methods = {
        "encode": (transcriber.encode, (window,)),
        "prefill": (transcriber.prefill, (Input((PREFILL,), dtype=torch.int64),)),
        "decode": (transcriber.decode, (Input((2,), dtype=torch.int64),)),
    }
    return Recipe(methods, settings, {"tokenizer": tokenizer_asset(processor.tokenizer)})


def _token_settings(model: Any, vocabulary: dict[str, int]) -> dict[str, Any]:
    """Tokens go by their names, because many fine-tuned models' generation settings lack them."""

    def token(name: str) -> int:
        if f"<|{name}|>" not in vocabulary:
            raise UnsupportedError(f"the model's tokenizer has no <|{name}|>")
        return vocabulary[f"<|{name}|>"]

    generation = model.generation_config
    names = importlib.import_module("transformers.models.whisper.tokenization_whisper")
    languages = {code: token(code) for code in names.LANGUAGES if f"<|{code}|>" in vocabulary}
    is_multilingual = getattr(generation, "is_multilingual", model.config.vocab_size != 51864)
    latest = getattr(generation, "max_initial_timestamp_index", None)
    return {
        "start": token("startoftranscript"),
        "end_of_text": token("endoftext"),
        "no_timestamps": token("notimestamps"),
        "transcribe": token("transcribe"),
        "translate": token("translate"),
        "languages": languages if is_multilingual else {},
        "language_codes": names.TO_LANGUAGE_CODE,
        "suppressed": list(generation.suppress_tokens or ()),
        "suppressed_at_first": list(generation.begin_suppress_tokens or ()),
        "latest_first_timestamp": model.config.max_source_positions if latest is None else latest,
        **(_presets(model, languages, token("translate")) if is_multilingual else {}),
    }


def _presets(model: Any, languages: dict[str, int], translate: int) -> dict[str, Any]:
    """The language and the task that a model was saved with, as transformers reads them."""
    language, task, forced = (
        getattr(model.generation_config, name, None)
        for name in ("language", "task", "forced_decoder_ids")
    )
    if language is not None or task is not None:
        return {"language": (language or "").strip("<|>"), "always_translates": task == "translate"}
    prompt = dict(forced or getattr(model.config, "forced_decoder_ids", None) or ())
    codes = {token: code for code, token in languages.items()}
    return {
        "language": codes.get(prompt.get(1, -1), ""),
        "always_translates": prompt.get(2) == translate,
    }
