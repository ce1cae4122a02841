"""Exports Voxtral Realtime. src/tasks/speech/live_transcriber.cpp runs it."""

from __future__ import annotations

import base64
import importlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export.features import whisper_features
from ingot._export.processor_files import processor_source
from ingot._export.request import Recipe, Request, transformers
from ingot._export.ring_cache import RingCache
from ingot._export.sampling import best
from ingot._input import Input
from ingot.errors import UnsupportedError

# Steps of 80 ms that are encoded together where the audio is ahead.
BLOCK = 12
# Steps of silence after the delay has run out, in which the last word can be spelled.
SPARE_STEPS = 11


class _Margins(nn.Module):
    """The last inputs of each causal convolution, as transformers' padding cache keeps them."""

    def __init__(self, embedder: nn.Module) -> None:
        super().__init__()
        conv: Any
        for conv in embedder.children():
            margin = conv.weight.new_zeros(1, conv.in_channels, conv.left_pad)
            self.register_buffer(conv.cache_key, margin)

    def update(self, inputs: Tensor, name: str, _conv: nn.Module) -> Tensor:
        margin = self.get_buffer(name)
        padded = torch.cat([margin, inputs], -1)
        margin.copy_(inputs[..., -margin.shape[-1] :])
        return padded


class Transcriber(nn.Module):
    def __init__(self, model: Any, delay: int, context: int | None) -> None:
        super().__init__()
        self.model = model
        parts, config = model.model, model.config
        like = model.lm_head.weight
        with torch.no_grad():
            self.register_buffer("delay", parts.time_embedding(like.new_full((1,), delay))[None])
        self.margins = _Margins(parts.audio_tower.embedder)
        first = torch.zeros(1, dtype=torch.int64, device=model.device)
        self.audio_cache = RingCache(
            parts.audio_tower,
            config.audio_config.sliding_window,
            BLOCK * config.downsample_factor,
            lambda: self._hear(like.new_zeros(1, 1, config.audio_config.hidden_size), first),
        )
        window = config.text_config.sliding_window or config.text_config.max_position_embeddings
        self.text_cache = RingCache(
            parts.language_model,
            min(window, context or window),
            1,
            lambda: self._read(like.new_zeros(1, 1, config.text_config.hidden_size), first),
        )

    def encode(self, features: Tensor) -> Any:
        """From the next whole steps of [frames, bands] to an embedding for each step."""
        parts = self.model.model
        embedded = parts.audio_tower.embedder(features.T[None].to(parts.dtype), self.margins)
        with self.audio_cache.advance(embedded.shape[1]) as positions:
            heard = self._hear(embedded, positions)[0]
        steps = heard.reshape(-1, heard.shape[1] * self.model.config.downsample_factor)
        return parts.multi_modal_projector(steps).float()

    def decode(self, audio: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        """From a step's embedding and the last token to the best next token, and the logits."""
        text = self.model.get_input_embeddings()(token[None])
        with self.text_cache.advance(1) as positions:
            logits = self.model.lm_head(self._read(text + audio.to(text.dtype), positions))[0]
        return best(logits), logits[0]

    def _hear(self, embedded: Tensor, positions: Tensor) -> Any:
        return self.model.model.audio_tower(
            inputs_embeds=embedded, position_ids=positions[None], use_cache=False
        ).last_hidden_state

    def _read(self, embedded: Tensor, positions: Tensor) -> Any:
        return self.model.model.language_model(
            inputs_embeds=embedded, position_ids=positions[None], use_cache=False, t_cond=self.delay
        ).last_hidden_state


def accepts(request: Request) -> bool:
    return bool(request.config.model_type == "voxtral_realtime")


def prepare(request: Request) -> Recipe:
    with processor_source(request) as source:
        extractor = transformers().AutoFeatureExtractor.from_pretrained(source)
        path = transformers().utils.cached_file(source, "tekken.json")
        tekken = json.loads(Path(path).read_bytes())
    audio = tekken.get("audio") or {}
    if audio.get("transcription_format") != "streaming" or extractor.global_log_mel_max is None:
        raise UnsupportedError(f"the processor of {request.name} is not set up for streaming")
    model = request.load_model(transformers().VoxtralRealtimeForConditionalGeneration)

    specials = {token["token_str"]: token["rank"] for token in tekken["special_tokens"]}
    delay = round(audio["transcription_delay_ms"] * audio["frame_rate"] / 1000)
    steps_before, padding = audio["streaming_n_left_pad_tokens"], specials["[STREAMING_PAD]"]
    settings = {
        "task": "transcribe",
        "kind": "live",
        "rate": extractor.sampling_rate,
        "features": whisper_features(extractor, 10 ** max(extractor.global_log_mel_max - 8, -10)),
        "prompt": [specials["<s>"]] + [padding] * (steps_before + delay),
        "end_of_text": specials["</s>"],
        "padding": padding,
        "delay": delay,
        "steps_before": steps_before,
        "steps_after": delay + SPARE_STEPS,
    }
    transcriber = Transcriber(model, delay, request.context).eval()
    frames, bands = model.config.audio_length_per_tok, extractor.feature_size
    embedding = Input((1, model.config.text_config.hidden_size), dtype=torch.float32)
    methods = {
        "encode": (transcriber.encode, (Input((frames, bands), dtype=torch.float32),)),
        "encode_block": (
            transcriber.encode,
            (Input((BLOCK * frames, bands), dtype=torch.float32),),
        ),
        "decode": (transcriber.decode, (embedding, Input((1,), dtype=torch.int64))),
    }
    return Recipe(methods, settings, {"tokenizer": _decoding_tokenizer(tekken)})


def _decoding_tokenizer(tekken: dict[str, Any]) -> bytes:
    """A tokenizer.json with no merges: nothing here encodes text."""
    letters = importlib.import_module("transformers.convert_slow_tokenizer").bytes_to_unicode()
    first, size = (tekken["config"][f"default_{n}"] for n in ("num_special_tokens", "vocab_size"))
    specials = {token["rank"]: token["token_str"] for token in tekken["special_tokens"]}
    vocabulary = {specials.get(rank, f"<SPECIAL_{rank}>"): rank for rank in range(first)}
    added = [{"id": rank, "content": name, "special": True} for name, rank in vocabulary.items()]
    for token in tekken["vocab"][: size - first]:
        name = "".join(letters[byte] for byte in base64.b64decode(token["token_bytes"]))
        vocabulary.setdefault(name, first + token["rank"])
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    described = {
        "added_tokens": added,
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    return json.dumps(described, ensure_ascii=False, separators=(",", ":")).encode()
