"""Speech models with random weights: small for the tests, and at their real size for timing.

Each builder saves the processor's files in `folder`, as a hub has them, and returns the model.
`python benchmarks/speech_models.py FAMILY FOLDER` saves a small one.
"""

import base64
import functools
import itertools
import json
import math
import string
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.models.whisper.tokenization_whisper import LANGUAGES


def spellings(count, space):
    """Distinct pieces of two or more letters, of which every other one begins a word."""
    letters = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(2))
    words = map("".join, itertools.chain.from_iterable(letters))
    return [space * (i % 2) + word for i, word in zip(range(count), words, strict=False)]


def whisper(folder, real=False):
    """The real size is large-v3-turbo's."""
    pieces = [*bytes_to_unicode().values(), *spellings(50001 if real else 200, "Ġ")]
    names = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe"]
    names += ["startoflm", "startofprev", "nospeech", "notimestamps"]
    specials = [f"<|{name}|>" for name in names]
    ids = {piece: index for index, piece in enumerate(pieces + specials)}
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[], extra_special_tokens=specials)
    bands, width, heads, layers = (128, 1280, 20, (32, 4)) if real else (80, 64, 2, (1, 2))
    extractor = transformers.WhisperFeatureExtractor(bands, chunk_length=30 if real else 4)
    transformers.WhisperProcessor(extractor, tokenizer).save_pretrained(folder)

    positions, end = extractor.nb_max_frames // 2, ids["<|endoftext|>"]
    tokens = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    tokens["decoder_start_token_id"] = ids["<|startoftranscript|>"]
    config = transformers.WhisperConfig(
        vocab_size=len(ids) + positions + 1,
        num_mel_bins=bands,
        d_model=width,
        encoder_layers=layers[0],
        decoder_layers=layers[1],
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        encoder_ffn_dim=4 * width,
        decoder_ffn_dim=4 * width,
        max_source_positions=positions,
        max_target_positions=128 if real else 24,
        init_std=0.02 if real else 0.3,
        begin_suppress_tokens=None,
        **tokens,
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    model.generation_config = transformers.GenerationConfig(
        max_length=config.max_target_positions,
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": ids[f"<|{code}|>"] for code in LANGUAGES},
        task_to_id={task: ids[f"<|{task}|>"] for task in ("translate", "transcribe")},
        no_timestamps_token_id=len(ids) - 1,
        max_initial_timestamp_index=50,
        suppress_tokens=list(range(end + 1, len(ids) - 1)),
        begin_suppress_tokens=[end],
        **tokens,
    )
    return model


def parakeet(folder, kind, real=False):
    """`kind` is "ctc", "rnnt" or "tdt". The real sizes are ctc-0.6b's and tdt-0.6b-v3's."""
    size = (1025 if kind == "ctc" else 8193) if real else 40
    blank = "<pad>" if kind == "ctc" else "<blank>"
    pieces = ["<unk>", ".", ",", *spellings(size - 4, "▁"), blank]
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, [], unk_token="<unk>")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    backend.decoder = tokenizers.decoders.Metaspace()
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=backend, unk_token="<unk>", pad_token=blank
    )
    bands = 128 if kind == "tdt" else 80
    extractor = transformers.ParakeetFeatureExtractor(bands)
    transformers.ParakeetProcessor(extractor, tokenizer, blank, kind).save_pretrained(folder)

    encoder = {"num_mel_bins": bands}
    if not real:
        encoder |= {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        encoder |= {"intermediate_size": 96, "subsampling_conv_channels": 16}
        encoder |= {"initializer_range": 0.15}
    sizes = {"encoder_config": encoder, "vocab_size": size, "pad_token_id": size - 1}
    if kind != "ctc":
        sizes |= {"blank_token_id": size - 1, "decoder_hidden_size": 640 if real else 32}
    config = getattr(transformers, f"Parakeet{kind.upper()}Config")(**sizes)
    model = getattr(transformers, f"ParakeetFor{kind.upper()}")(config).eval()
    if kind != "ctc":
        model.generation_config.decoder_start_token_id = size - 1
    if kind == "tdt":
        model.generation_config.suppress_tokens = list(range(size, size + len(config.durations)))
    return model


def enliven_parakeet(model, features):
    """Makes about two frames in three blanks, and keeps a transducer from staying on one frame."""
    config = model.config
    favour = (config.pad_token_id, 1 + math.log(config.vocab_size) / 2.7)
    if hasattr(model, "ctc_head"):
        centre_scores(model.ctc_head, lambda: model(features), 1, favour)
        return
    tokens = torch.arange(config.vocab_size, device=model.device)[None, -32:]
    run = functools.partial(model, features, decoder_input_ids=tokens)
    centre_scores(model.joint.head, run, 1, favour)
    model.joint.head.bias.data[config.vocab_size : config.vocab_size + 1] -= 5


def voxtral_realtime(folder, real=False):
    """The real size is Voxtral-Mini-4B-Realtime's."""
    size, first = (131072, 1000) if real else (500, 40)
    names = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>", "[AUDIO]", "[BEGIN_AUDIO]"]
    names += ["[TRANSCRIBE]", "[STREAMING_PAD]", "[STREAMING_WORD]"]
    # mistral-common wants these too.
    for name in ("AVAILABLE_TOOLS", "TOOL_RESULTS", "SYSTEM_PROMPT"):
        names += [f"[{name}]", f"[/{name}]"]
    names += ["[TOOL_CALLS]", "[TOOL_CONTENT]", "[ARGS]", "[CALL_ID]", "[PREFIX]", "[SUFFIX]"]
    pieces = [bytes([byte]) for byte in range(256)]
    pieces += [piece.encode() for piece in spellings(size - first - 256, " ")]
    tekken = {
        "config": {
            "pattern": r" ?\p{L}+|.",
            "num_vocab_tokens": len(pieces),
            "default_vocab_size": size,
            "default_num_special_tokens": first,
            "version": "v13",
        },
        "special_tokens": [
            {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)
        ],
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(pieces)
        ],
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "audio_encoding_config": {"num_mel_bins": 128, "hop_length": 160, "window_size": 400},
            "transcription_format": "streaming",
            "transcription_delay_ms": 480,
            "streaming_look_ahead_ms": 2.5,
            "streaming_look_back_ms": 52.5,
            "streaming_n_left_pad_tokens": 32,
        },
    }
    transformers.VoxtralRealtimeFeatureExtractor().save_pretrained(folder)
    Path(folder, "tekken.json").write_text(json.dumps(tekken))

    small = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 32}
    small |= {"num_attention_heads": 2, "sliding_window": 30, "initializer_range": 0.2}
    text = small | {"vocab_size": size, "num_key_value_heads": 1}
    sizes = {} if real else {"audio_config": small, "text_config": text}
    config = transformers.VoxtralRealtimeConfig(**sizes)
    return transformers.VoxtralRealtimeForConditionalGeneration(config).eval()


def voxtral_realtime_inputs(samples):
    """The padded samples and the model's inputs, as its processor gives them."""
    step, before, delay = 1280, 32, 6
    padded = np.pad(samples, (before * step, -len(samples) % step + (delay + 11) * step))
    extractor = transformers.VoxtralRealtimeFeatureExtractor()
    return padded, {
        "input_ids": torch.tensor([[1] + [9] * (before + delay)]),
        "input_features": extractor(
            padded, sampling_rate=16000, return_tensors="pt"
        ).input_features,
        "num_delay_tokens": delay,
    }


def sortformer(real=False, widths=(64, 32), layers=(2, 2), **streaming):
    """Needs NeMo. The real size is diar_streaming_sortformer_4spk-v2's."""
    from nemo.collections.asr.models import SortformerEncLabelModel
    from omegaconf import OmegaConf

    modules = "nemo.collections.asr.modules"
    (wide, narrow), layers = ((512, 192), (17, 18)) if real else (widths, layers)
    if not real:
        streaming = {"spkcache_len": 32, "chunk_len": 20, "spkcache_update_period": 20} | streaming
    config = {
        "sample_rate": 16000,
        "max_num_of_spks": 4,
        "streaming_mode": True,
        "model_defaults": {"fc_d_model": wide, "tf_d_model": narrow},
        "preprocessor": {
            "_target_": f"{modules}.AudioToMelSpectrogramPreprocessor",
            "normalize": "NA",
            "sample_rate": 16000,
            "window_size": 0.025,
            "window_stride": 0.01,
            "window": "hann",
            "features": 128,
            "n_fft": 512,
            "frame_splicing": 1,
            "dither": 1e-5,
        },
        "encoder": {
            "_target_": f"{modules}.ConformerEncoder",
            "feat_in": 128,
            "n_layers": layers[0],
            "d_model": wide,
            "n_heads": 8 if real else 2,
            "subsampling": "dw_striding",
            "subsampling_factor": 8,
            "subsampling_conv_channels": 256 if real else 16,
            "conv_kernel_size": 9,
        },
        "sortformer_modules": {
            "_target_": f"{modules}.sortformer_modules.SortformerModules",
            "fc_d_model": wide,
            "tf_d_model": narrow,
            **streaming,
        },
        "transformer_encoder": {
            "_target_": f"{modules}.transformer.transformer_encoders.TransformerEncoder",
            "num_layers": layers[1],
            "hidden_size": narrow,
            "inner_size": 4 * narrow,
            "num_attention_heads": 8 if real else 2,
        },
        "loss": {"_target_": "nemo.collections.asr.losses.bce_loss.BCELoss"},
    }
    return SortformerEncLabelModel(OmegaConf.create(config)).eval()


@torch.no_grad()
def centre_scores(head, run, spread, favour=None):
    """Rescales a random model's last layer so that its choices change with the audio.

    `run` calls the model. `favour` is an output and what to add to its score.
    """
    scores = []
    with head.register_forward_hook(lambda _, __, out: scores.append(out.flatten(0, -2))):
        run()
    deviation, mean = torch.std_mean(torch.cat(scores), 0)
    scale = spread / deviation
    head.weight.mul_(scale.view(-1, *[1] * (head.weight.ndim - 1)))
    head.bias.sub_(mean).mul_(scale)
    if favour is not None:
        head.bias[favour[0]] += favour[1]


def save_small(family, folder):
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    if family == "sortformer":
        sortformer().save_to(str(folder / "sortformer.nemo"))
    elif family == "voxtral-realtime":
        voxtral_realtime(folder).save_pretrained(folder)
    else:
        model = parakeet(folder, family.removeprefix("parakeet-"))
        enliven_parakeet(model, torch.randn(1, 400, model.config.encoder_config.num_mel_bins))
        model.save_pretrained(folder)


if __name__ == "__main__":
    save_small(sys.argv[1], Path(sys.argv[2]))
