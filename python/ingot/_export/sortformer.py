"""Exports NeMo's streaming Sortformer. src/tasks/speech/diarizer.cpp runs it."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export.features import nemo_features
from ingot._export.request import Recipe, Request
from ingot._input import Input
from ingot.errors import FileError, InvalidArgumentError, UnsupportedError


class Diarizer(nn.Module):
    """Calls the layers with no masks, since one stream has no padding."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.encoder
        self.transformer = model.transformer_encoder
        self.head = model.sortformer_modules

    def embed(self, features: Tensor) -> Any:
        """From a chunk's [frames, bands] to an embedding for every few frames."""
        subsampling = self.encoder.pre_encode
        hidden = features[None, None].to(subsampling.out.weight.dtype)
        for layer in subsampling.conv:
            hidden = layer(hidden)
        return subsampling.out(hidden[0].transpose(0, 1).flatten(1)).float()

    def classify(self, embeddings: Tensor) -> Any:
        """The probability of each speaker, for each embedding."""
        dtype = self.encoder.pre_encode.out.weight.dtype
        hidden, positions = self.encoder.pos_enc(x=embeddings[None].to(dtype))
        for layer in self.encoder.layers:
            hidden = layer(x=hidden, att_mask=None, pos_emb=positions, pad_mask=None)
        for projection in (self.encoder.out_proj, self.head.encoder_proj):
            hidden = hidden if projection is None else projection(hidden)
        for layer in self.transformer.layers:
            hidden = layer(hidden, None, hidden)
        if self.transformer.final_layer_norm is not None:
            hidden = self.transformer.final_layer_norm(hidden)
        return self.head.forward_speaker_sigmoids(hidden)[0].float()


def accepts(request: Request) -> bool:
    if not isinstance(request.source, str):
        return hasattr(request.source, "sortformer_modules")
    if Path(request.source).is_dir():
        return (
            _archive(request.source) is not None
            and not Path(request.source, "config.json").exists()
        )
    return request.source.endswith(".nemo") or "sortformer" in request.source.lower()


def prepare(request: Request) -> Recipe:
    request.refuse_context()
    model: Any = _load(request.source) if isinstance(request.source, str) else request.source
    if model.training:
        raise InvalidArgumentError("the model is in training mode: call eval() first")
    if not model.streaming_mode:
        raise UnsupportedError(f"{request.name} is an offline Sortformer: use a streaming one")
    head, featurizer = model.sortformer_modules, model.preprocessor.featurizer
    subsampling, bands = model.encoder.subsampling_factor, featurizer.nfilt
    chunk = head.chunk_left_context + head.chunk_len + head.chunk_right_context
    longest = head.spkcache_len + head.fifo_len + chunk
    model.encoder.update_max_seq_length(longest, model.device)
    diarizer = Diarizer(model).eval()
    _check(
        diarizer,
        model,
        torch.randn(min(chunk, 8) * subsampling, bands, generator=torch.Generator()),
    )

    rules = {"threshold": 0.5, "hysteresis": 0, "min_speech": 0, "min_silence": 0, "padding": 0}
    settings = {
        "task": "diarize",
        "kind": "diarizer",
        "rate": featurizer.sample_rate,
        "features": _features(featurizer),
        "frame_samples": featurizer.hop_length * subsampling,
        "subsampling": subsampling,
        "speakers": head.n_spk,
        "width": head.fc_d_model,
        "chunk": head.chunk_len,
        "context_before": head.chunk_left_context,
        "context_after": head.chunk_right_context,
        "cache": _cache_settings(head),
        "rules": rules,
    }
    fewest = subsampling + 1 if head.chunk_left_context else 1
    methods = {
        "embed": (diarizer.embed, (_rows(fewest, chunk * subsampling, bands),)),
        "classify": (diarizer.classify, (_rows(min(2, chunk), longest, head.fc_d_model),)),
    }
    return Recipe(methods, settings)


def _rows(fewest: int, most: int, width: int) -> Input:
    least, full = (fewest, width), (most, width)
    return Input(min_shape=least, opt_shape=full, max_shape=full, dtype=torch.float32)


def _archive(source: str) -> Path | None:
    path = Path(source)
    return min(path.glob("*.nemo"), default=None) if path.is_dir() else path


def _load(source: str) -> Any:
    try:
        kind = importlib.import_module("nemo.collections.asr.models").SortformerEncLabelModel
    except ImportError as error:
        raise UnsupportedError(
            f"exporting Sortformer needs NeMo: pip install 'nemo-toolkit[asr]' ({error})"
        ) from None
    try:
        if Path(source).exists() or source.endswith(".nemo"):
            return kind.restore_from(str(_archive(source)), map_location="cpu").eval()
        return kind.from_pretrained(source, map_location="cpu").eval()
    except Exception as error:  # NeMo passes on whatever tarfile, Hydra or the hub raises
        raise FileError(f"cannot load {source} as a Sortformer: {error}") from error


@torch.no_grad()
def _check(diarizer: Diarizer, model: Any, features: Tensor) -> None:
    """Guards against settings that the masks would have carried, such as limited attention."""
    features = features.to(model.device)
    length = torch.tensor([len(features)], device=model.device)
    is_plain = max(model.encoder.att_context_size) < 0 and model.transformer_encoder.diag is None
    try:
        signal = features.T[None].to(model.encoder.pre_encode.out.weight.dtype)
        expected = model.forward_infer(*model.frontend_encoder(signal, length))[0]
        got = diarizer.classify(diarizer.embed(features))
        tolerance = max(1e-3, 16 * torch.finfo(signal.dtype).eps)
        is_plain &= torch.allclose(got, expected.float(), atol=tolerance, equal_nan=True)
    except (AttributeError, TypeError):
        is_plain = False
    if not is_plain:
        raise UnsupportedError(
            "this Sortformer does not have convolutional subsampling and full attention"
        )


def _features(featurizer: Any) -> dict[str, Any]:
    plain = {"log": True, "log_zero_guard_type": "add", "mag_power": 2, "frame_splicing": 1}
    for name, value in (plain | {"exact_pad": False}).items():
        if getattr(featurizer, name) != value:
            raise UnsupportedError(f"the preprocessor's {name} is {getattr(featurizer, name)!r}")
    if featurizer.normalize not in (None, False, "NA", "None"):
        raise UnsupportedError("the preprocessor normalises over the recording, so cannot stream")
    return nemo_features(
        rate=featurizer.sample_rate,
        hop=featurizer.hop_length,
        window=featurizer.window.float(),
        filters=featurizer.fb[0],
        preemphasis=featurizer.preemph,
        offset=featurizer.log_zero_guard_value_fn(torch.zeros(1)),
    )


def _cache_settings(head: Any) -> dict[str, Any]:
    share = head.spkcache_len // head.n_spk - head.spkcache_sil_frames_per_spk
    return {
        "length": head.spkcache_len,
        "queue_length": head.fifo_len,
        "update_period": head.spkcache_update_period,
        "silent_frames": head.spkcache_sil_frames_per_spk,
        "silence_threshold": head.sil_threshold,
        "least_probability": head.pred_score_threshold,
        "recency_bonus": max(head.scores_boost_latest, 0),
        "strong_boosts": math.floor(share * head.strong_boost_rate),
        "weak_boosts": math.floor(share * head.weak_boost_rate),
        "enough_clear_frames": math.floor(share * head.min_pos_scores_rate),
    }
