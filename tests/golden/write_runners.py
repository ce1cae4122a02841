"""Writes golden files for the runners, with their references' answers.

Usage: write_runners.py FOLDER [RUNNER...]. The diarizer needs NeMo, and is written only by name.
Run it once, when the version is released. What it wrote then never changes.
"""

import itertools
import json
import lzma
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import ingot
import torch
import transformers
from PIL import Image
from runner_inputs import QUESTION, RATE, REPLY_TOKENS, buzz, chirp, picture
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import language_zoo
import speech_models

NARROW = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
Case = tuple[ingot.Model, list[Any]]


def coarse(model: Any) -> Any:
    """Weights of few digits make a small file."""
    for weight in model.parameters():
        weight.data = (weight.data * 16).round() / 16
    return model.eval()


def exported(model: Any, **options: Any) -> ingot.Model:
    export = torch.export.export

    def export_without_paths(*args: Any, **kwargs: Any) -> Any:
        program = export(*args, **kwargs)
        for module in program.graph_module.modules():
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)
        return program

    with mock.patch("torch.export.export", export_without_paths):
        return ingot.export(model, refittable=False, **options)


def narrow_model(config: Any, *parts: Any) -> Any:
    for part in parts:
        part.update(NARROW)
    config.get_text_config().update({"head_dim": 8, "tie_word_embeddings": False})
    config.tie_word_embeddings = False
    return coarse(language_zoo.randomized(config))


def reply(model: Any, inputs: Any) -> list[int]:
    tokens = model.generate(
        **inputs, max_new_tokens=REPLY_TOKENS, do_sample=False, eos_token_id=None
    )
    return list(tokens[0, inputs["input_ids"].shape[1] :].tolist())


def asked(processor: Any, content: Any) -> Any:
    return processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def text(_: Path) -> Case:
    config, tokenizer = language_zoo.llama(is_real=False)
    model = narrow_model(config, config)
    answer = reply(model, asked(tokenizer, QUESTION))
    return exported(model, processor=tokenizer, context=64), answer


def images(_: Path) -> Case:
    config, processor = language_zoo.gemma3_vision(is_real=False)
    config.text_config.layer_types = ["sliding_attention"]
    model = narrow_model(config, config.text_config, config.vision_config)
    parts = [{"type": "image", "image": Image.fromarray(picture())}]
    answer = reply(model, asked(processor, [*parts, {"type": "text", "text": QUESTION}]))
    return exported(model, processor=processor, context=128), answer


def audio(_: Path) -> Case:
    config, processor = language_zoo.voxtral(is_real=False)
    config.audio_config.update(NARROW | {"intermediate_size": 64})
    model = narrow_model(config, config.text_config)
    features = processor.feature_extractor(buzz(), sampling_rate=RATE, return_tensors="pt")
    tokens = [1, 3, 25, *[24] * 375, *language_zoo.tekken_tokenizer().encode(QUESTION), 4]
    inputs = {"input_ids": torch.tensor([tokens]), "input_features": features.input_features}
    return exported(model, processor=processor, context=512), reply(model, inputs)


def whisper(folder: Path) -> Case:
    wide = speech_models.whisper(folder)
    wide.config.update({"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16})
    wide.config.decoder_layers = 1
    model = coarse(type(wide)(wide.config))
    model.generation_config = wide.generation_config
    processor = transformers.AutoProcessor.from_pretrained(folder)
    features = processor(chirp(), sampling_rate=RATE, return_tensors="pt").input_features
    # One pass: the timestamps that a random model gives unasked would start another.
    tokens = model.generate(features, language="en", force_unique_generate_call=True)[0]
    answer = tokens[tokens < model.config.eos_token_id].tolist()
    return exported(model, processor=processor), answer


def parakeet(kind: str, folder: Path) -> Case:
    wide = speech_models.parakeet(folder, kind)
    wide.config.encoder_config.update(NARROW | {"subsampling_conv_channels": 4})
    model = coarse(type(wide)(wide.config))
    model.generation_config = wide.generation_config
    processor = transformers.AutoProcessor.from_pretrained(folder)
    inputs = processor(buzz(), sampling_rate=RATE)
    speech_models.enliven_parakeet(model, inputs.input_features)
    if kind == "ctc":
        tokens = [token for token, _ in itertools.groupby(model.generate(**inputs)[0].tolist())]
    else:
        tokens = model.generate(**inputs).sequences[0].tolist()
    answer = [token for token in tokens if token not in processor.tokenizer.all_special_ids]
    return exported(model, processor=processor, context=50), answer


def live(folder: Path) -> Case:
    wide = speech_models.voxtral_realtime(folder)
    for part in wide.config.audio_config, wide.config.text_config:
        part.update(NARROW | {"head_dim": 8})
    model = coarse(type(wide)(wide.config))
    model.save_pretrained(folder)
    tokens = model.generate(**speech_models.voxtral_realtime_inputs(buzz())[1], do_sample=False)
    first_text_token = 40
    return exported(folder), tokens[tokens >= first_text_token].tolist()


class SmallSilero(nn.Module):
    """Silero VAD's parts under their names, with random weights."""

    hidden: Tensor
    cell: Tensor
    context: Tensor

    def __init__(self) -> None:
        super().__init__()
        parts: Any = nn.Module()
        parts.context_size_samples = 64
        parts.stft = nn.Sequential(nn.Unflatten(1, (1, -1)), nn.Conv1d(1, 4, 64, 32), nn.ReLU())
        parts.encoder = nn.Conv1d(4, 8, 17)
        parts.decoder = nn.Module()
        parts.decoder.rnn = nn.LSTMCell(8, 8)
        parts.decoder.decoder = nn.Sequential(nn.Conv1d(8, 1, 1), nn.Sigmoid())
        self._model = parts
        self.reset_states()

    @torch.jit.export
    def reset_states(self) -> None:
        self.hidden, self.cell = torch.zeros(1, 8), torch.zeros(1, 8)
        self.context = torch.zeros(1, 64)

    def forward(self, frame: Tensor, _rate: int) -> Tensor:
        parts = self._model
        encoded = parts.encoder(parts.stft(torch.cat([self.context, frame], 1)))[:, :, 0]
        self.hidden, self.cell = parts.decoder.rnn(encoded, (self.hidden, self.cell))
        self.context = frame[:, -64:]
        return parts.decoder.decoder(self.hidden[:, :, None])[:, 0]


def detector(_: Path) -> Case:
    model = SmallSilero().eval()
    frames = torch.from_numpy(buzz()[: 64 * 512]).split(512)
    answer = [model(frame[None], RATE)[0].tolist() for frame in frames]
    return exported(torch.jit.script(model)), answer


def diarizer(_: Path) -> Case:
    model = coarse(speech_models.sortformer(widths=(16, 8), layers=(1, 1)))
    samples = torch.from_numpy(buzz())[None]
    return exported(model), model(samples, torch.tensor([samples.shape[1]]))[0].tolist()


RUNNERS: dict[str, Callable[[Path], Case]] = {
    "text": text,
    "images": images,
    "audio": audio,
    "whisper": whisper,
    "ctc": partial(parakeet, "ctc"),
    "transducer": partial(parakeet, "tdt"),
    "live": live,
    "detector": detector,
    "diarizer": diarizer,
}


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or [name for name in RUNNERS if name != "diarizer"]:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            model, answer = RUNNERS[name](Path(scratch))
        with (folder / f"{name}.ingot.xz").open("xb") as file:
            file.write(lzma.compress(model.to_bytes(), preset=9 | lzma.PRESET_EXTREME))
        (folder / f"{name}.json").write_text(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
