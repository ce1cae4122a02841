"""Silero VAD against its makers' package, and transcription that skips silence with it."""

import functools
import json
from pathlib import Path

import ingot
import numpy as np
import pytest
import speech_models
import torch
from ingot import speech
from ingot._build import load_torchscript
from recordings import RATE, joined, needs_recordings, pcm, pushed_unevenly, run, tokens_of

silero_vad = pytest.importorskip("silero_vad")
pytestmark = needs_recordings


@functools.cache
def exported(device):
    return ingot.export("silero-vad", device=device)


@pytest.fixture(scope="module")
def original():
    """The package's own loader needs torch.jit.load, which recent releases lack."""
    return load_torchscript(Path(silero_vad.__file__).parent / "data/silero_vad.jit").eval()


def test_probabilities(original, device):
    samples = joined(pause=0.7)
    expected = original.audio_forward(torch.from_numpy(samples), RATE)[0].numpy()
    stream = speech.Stream(exported(device), "vad")
    for results in ([stream.run(samples)], pushed_unevenly(stream, samples)):
        got = np.concatenate([result.probabilities for result in results])[:, 0]
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "rules",
    [(0.5, 0.25, 0.1, 0.03), (0.9, 0.5, 0, 0.2), (0.99, 0, 0.032, 0.1), (0.1, 0.1, 0.9, 1.5)],
)
def test_segments(rules):
    samples = joined(pause=0.7)[: -RATE - 7]
    names = ("threshold", "min_speech", "min_silence", "padding")
    result = speech.detect(exported("cpu"), samples, **dict(zip(names, rules, strict=True)))
    expected = silero_vad.utils_vad.get_speech_timestamps_from_probs(
        result.probabilities[:, 0].tolist(),
        threshold=rules[0],
        min_speech_duration_ms=rules[1] * 1000,
        min_silence_duration_ms=rules[2] * 1000,
        speech_pad_ms=rules[3] * 1000,
        audio_length_samples=len(samples),
    )
    assert len(expected) > 1
    got = [{"start": round(s.start * RATE), "end": round(s.end * RATE)} for s in result.segments]
    assert got == expected


def test_the_program(tmp_path):
    exported("cpu").save(path := tmp_path / "vad.ingot")
    samples = joined(pause=1)
    spans = [(round(s.start, 3), round(s.end, 3)) for s in speech.detect(path, samples).segments]
    lines = run("vad", path, "-", stdin=pcm(samples)).splitlines()
    assert [tuple(map(float, line.split())) for line in lines] == spans
    written = json.loads(run("vad", path, "-", "-f", "json", stdin=pcm(samples)))
    assert [(s["start"], s["end"]) for s in written["segments"]] == spans
    assert json.loads(run("vad", path, "-", "-f", "json", stdin=bytes(9999))) == {"segments": []}
    assert "is for 'vad', not 'transcribe'" in run("transcribe", path, "-", fails=True)
    assert "threshold must be from 0 to 1" in run("vad", path, "-", "--threshold=2", fails=True)


def test_skipping_silence_keeps_the_times(tmp_path):
    speech_models.whisper(tmp_path).save_pretrained(tmp_path)
    model = ingot.export(tmp_path)
    stream = speech.Stream(model, vad=exported("cpu"))
    silence = np.zeros(1600 * 512, np.float32)
    assert stream.run(silence).segments == []

    # The detector's state has settled by the end of one such silence.
    talk = np.concatenate([silence, joined()[: 6 * RATE], silence])
    near, far = stream.run(talk), stream.run(np.concatenate([silence, talk]))
    assert tokens_of(far) == tokens_of(near) != []
    for early, late in zip(near.segments, far.segments, strict=True):
        assert -0.5 < early.start - len(silence) / RATE <= early.end - len(silence) / RATE < 6.6
        assert late.start - early.start == pytest.approx(len(silence) / RATE)


@pytest.mark.full
def test_pretrained_whisper_hears_only_the_speech():
    samples = joined(pause=40)
    talk = speech.detect(exported("cpu"), samples, min_silence=2, padding=0.5).segments
    model = ingot.export("openai/whisper-tiny")
    result = speech.transcribe(model, samples, vad=exported("cpu"), timestamps=True)
    assert "Dashwood" in result.text and result.text.endswith("himself.")
    for time in (time for segment in result.segments for time in (segment.start, segment.end)):
        assert any(span.start <= time <= span.end for span in talk)
