"""Writes golden files for the runners, with transformers' answers. Usage: write_runners.py FOLDER

Run it once, when the version is released. What it wrote then never changes.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import ingot
import numpy as np
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import language_zoo
import speech_models

MESSAGES = [{"role": "user", "content": "Why is the sky blue?"}]


def chirp() -> Any:
    return (np.sin(np.arange(32000.0) ** 2 / 4e4) / 4).astype(np.float32)


def text() -> tuple[Any, Any, list[int]]:
    config, tokenizer = language_zoo.llama(is_real=False)
    config.update({"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1})
    config.update({"head_dim": 8, "tie_word_embeddings": False})
    model = language_zoo.randomized(config)
    prompt = tokenizer.apply_chat_template(
        MESSAGES, add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    return model, tokenizer, tokens[0, prompt["input_ids"].shape[1] :].tolist()


def whisper(folder: Path) -> tuple[Any, Any, list[int]]:
    wide = speech_models.whisper(folder)
    wide.config.update({"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16})
    wide.config.decoder_layers = 1
    model = type(wide)(wide.config).eval()
    model.generation_config = wide.generation_config
    processor = transformers.AutoProcessor.from_pretrained(folder)
    features = processor(chirp(), sampling_rate=16000, return_tensors="pt").input_features
    # One pass: the timestamps that a random model gives unasked would start another.
    tokens = model.generate(features, language="en", force_unique_generate_call=True)[0]
    return model, processor, tokens[tokens < model.config.eos_token_id].tolist()


def export_without_paths(*args: Any, _export: Any = torch.export.export, **kwargs: Any) -> Any:
    program = _export(*args, **kwargs)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)
    return program


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        cases = {"text": text(), "whisper": whisper(Path(scratch))}
        for name, (model, processor, _) in cases.items():
            options: dict[str, Any] = {"context": 64} if name == "text" else {}
            with mock.patch("torch.export.export", export_without_paths):
                exported = ingot.export(model, processor=processor, refittable=False, **options)
            exported.save(folder / f"{name}.ingot")
    answers = {name: tokens for name, (_, _, tokens) in cases.items()}
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
