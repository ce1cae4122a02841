"""Exports Parakeet: CTC, RNN-T and TDT. src/tasks/speech/frame_transcriber.cpp runs it."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export.features import nemo_features
from ingot._export.processor_files import processor_source
from ingot._export.request import Recipe, Request, transformers
from ingot._export.sampling import best
from ingot._export.tokenizer import tokenizer_asset
from ingot._input import Input

_CLASSES = {
    "parakeet_ctc": "ParakeetForCTC",
    "parakeet_rnnt": "ParakeetForRNNT",
    "parakeet_tdt": "ParakeetForTDT",
}
# In the encoder's frames, of 80 ms. Its memory grows with the square of this.
DEFAULT_CONTEXT = 1500
TYPICAL_CONTEXT = 375
# How many frames the joint network scores at once.
BLOCK = 4


class Classifier(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From [frames, bands] to each output frame's best token, and its logits."""
        logits = self.model(features[None].to(self.model.dtype)).logits[0]
        return best(logits), logits


class Transducer(nn.Module):
    hidden: Tensor
    cell: Tensor
    predicted: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        like, config = model.joint.head.weight, model.config
        shape = (config.num_decoder_layers, 1, config.decoder_hidden_size)
        self.register_buffer("hidden", like.new_zeros(shape))
        self.register_buffer("cell", like.new_zeros(shape))
        self.register_buffer("predicted", like.new_zeros(1, config.decoder_hidden_size))

    def encode(self, features: Tensor) -> Any:
        encoded = self.model.get_audio_features(features[None].to(self.model.dtype))
        return encoded.pooler_output[0].float()

    def predict(self, frames: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        """Tells the predictor of a token, then joins."""
        decoder = self.model.decoder
        state = (self.hidden, self.cell)
        output, (hidden, cell) = decoder.lstm(decoder.embedding(token[None]), state)
        self.hidden.copy_(hidden)
        self.cell.copy_(cell)
        self.predicted.copy_(decoder.decoder_projector(output[0]))
        return self.join(frames)

    def join(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's best token and the index of its best duration, and their logits."""
        logits = self.model.joint(self.predicted, frames.to(self.predicted.dtype))
        vocabulary = self.model.config.vocab_size
        tokens = best(logits[:, :vocabulary])
        has_durations = logits.shape[1] > vocabulary
        durations = best(logits[:, vocabulary:]) if has_durations else torch.zeros_like(tokens)
        return torch.stack([tokens, durations], -1), logits


def accepts(request: Request) -> bool:
    return request.config.model_type in _CLASSES


def prepare(request: Request) -> Recipe:
    with processor_source(request) as source:
        tokenizer = transformers().AutoTokenizer.from_pretrained(source)
        extractor = transformers().FeatureExtractionMixin.get_feature_extractor_dict(source)[0]
    model = request.load_model(getattr(transformers(), _CLASSES[request.config.model_type]))
    config, encoder = model.config, model.config.encoder_config
    settings: dict[str, Any] = {
        "task": "transcribe",
        "rate": extractor.get("sampling_rate", 16000),
        "features": _features(extractor),
        "subsampling": encoder.subsampling_factor,
    }
    context = request.context or min(DEFAULT_CONTEXT, encoder.max_position_embeddings)
    least, typical, most = (
        (frames * encoder.subsampling_factor, encoder.num_mel_bins)
        for frames in (2, min(TYPICAL_CONTEXT, context), context)
    )
    features = Input(min_shape=least, opt_shape=typical, max_shape=most, dtype=torch.float32)

    methods: dict[str, Any]
    if config.model_type == "parakeet_ctc":
        settings |= {"kind": "ctc", "blank": config.pad_token_id}
        methods = {"encode": (Classifier(model).eval().encode, (features,))}
    else:
        settings |= {
            "kind": "transducer",
            "blank": config.blank_token_id,
            "durations": list(getattr(config, "durations", ())),
            "most_symbols": config.max_symbols_per_step,
        }
        transducer = Transducer(model).eval()
        frames = Input((BLOCK, config.decoder_hidden_size), dtype=torch.float32)
        methods = {
            "encode": (transducer.encode, (features,)),
            "predict": (transducer.predict, (frames, Input((1,), dtype=torch.int64))),
            "join": (transducer.join, (frames,)),
        }
    return Recipe(methods, settings, {"tokenizer": tokenizer_asset(tokenizer)})


def _features(extractor: dict[str, Any]) -> dict[str, Any]:
    """ParakeetFeatureExtractor's, with its defaults. The class itself needs librosa."""
    rate = extractor.get("sampling_rate", 16000)
    filters = importlib.import_module("transformers.audio_utils").mel_filter_bank(
        num_frequency_bins=extractor.get("n_fft", 512) // 2 + 1,
        num_mel_filters=extractor.get("feature_size", 80),
        min_frequency=0,
        max_frequency=rate / 2,
        sampling_rate=rate,
        norm="slaney",
        mel_scale="slaney",
    )
    return nemo_features(
        rate=rate,
        hop=extractor.get("hop_length", 160),
        window=torch.hann_window(extractor.get("win_length", 400), periodic=False),
        filters=torch.from_numpy(filters.T),
        preemphasis=extractor.get("preemphasis", 0.97),
        offset=2**-24,
    )
