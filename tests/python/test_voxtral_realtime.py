"""Voxtral Realtime against transformers, small and random, with windows that its rings outrun."""

import copy
import functools
import select
import shutil
import subprocess

import ingot
import numpy as np
import pytest
import speech_models
import torch
import transformers
from helpers import error
from ingot import speech
from recordings import (
    PATHS,
    RATE,
    memory_growth,
    needs_recordings,
    pcm,
    program,
    pushed_unevenly,
    samples_of,
    tokens_of,
)

pytestmark = needs_recordings
FIRST_TEXT_TOKEN = 40


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build(device):
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp("voxtral")
        eager = speech_models.voxtral_realtime(folder)
        eager.save_pretrained(folder)
        return eager, folder, ingot.export(folder, device=device)

    return build


@torch.no_grad()
def test_features_logits_and_tokens(build, device):
    eager, _, model = build(device)
    samples = samples_of(PATHS[1])
    padded, inputs = speech_models.voxtral_realtime_inputs(samples)
    stream = speech.Stream(model)
    features = stream.features(padded)
    assert error(features, inputs["input_features"][0].T) < 1e-4

    tokens = eager.generate(**inputs, do_sample=False)
    expected = [token for token in tokens[0].tolist() if token >= FIRST_TEXT_TOKEN]
    assert len(set(expected)) > 10 and tokens.shape[1] == len(features) // 8
    assert tokens_of(stream.run(samples)) == expected
    assert tokens_of(*pushed_unevenly(stream, samples)) == expected

    session = model.session()
    for frames, token in zip(np.split(features, tokens.shape[1]), tokens.T.numpy(), strict=True):
        logits = session.run("decode", session.run("encode", frames), token)[1]
    assert error(logits, eager(**inputs | {"input_ids": tokens}).logits[0, -1]) < 1e-4


def test_scores_that_are_not_finite_are_an_error(build, tmp_path):
    eager, folder, _ = build("cpu")
    broken = copy.deepcopy(eager)
    broken.get_output_embeddings().weight.data[FIRST_TEXT_TOKEN] = torch.nan
    broken.save_pretrained(shutil.copytree(folder, tmp_path / "broken"))
    with pytest.raises(ingot.Error, match="scores are not finite"):
        speech.transcribe(ingot.export(tmp_path / "broken"), samples_of(PATHS[1]))


def test_the_processor_agrees(build):
    pytest.importorskip("mistral_common", minversion="1.10")
    eager, folder, model = build("cpu")
    processor = transformers.VoxtralRealtimeProcessor(
        transformers.AutoFeatureExtractor.from_pretrained(folder),
        transformers.MistralCommonBackend(folder / "tekken.json"),
    )
    inputs = processor(samples := samples_of(PATHS[1]), return_tensors="pt")
    for name, value in speech_models.voxtral_realtime_inputs(samples)[1].items():
        assert error(value, inputs[name]) == 0
    text = processor.decode(eager.generate(**inputs, do_sample=False)[0], skip_special_tokens=True)
    assert speech.transcribe(model, samples).text == text.strip()


def test_text_comes_while_the_input_is_open(build, tmp_path):
    model, samples = build("cpu")[2], samples_of(PATHS[1])
    model.save(path := tmp_path / "live.ingot")
    command = [program(), "transcribe", path, "-", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(pcm(samples[:RATE]))
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        printed = process.communicate(pcm(samples[RATE:]))[0].decode()
    assert "".join(printed.split()) == "".join(speech.transcribe(model, samples).text.split())


def test_memory_is_bounded(build, tmp_path):
    build("cpu")[2].save(path := tmp_path / "live.ingot")
    assert memory_growth("transcribe", path, "--threads=1") < 3
