"""Sortformer against NeMo, small and random. `make test-nemo` runs this where NeMo is."""

import json

import ingot
import numpy as np
import pytest
import speech_models
import torch
from helpers import error
from ingot import speech
from recordings import RATE, joined, needs_recordings, pushed_unevenly, run, write_wav

pytest.importorskip("nemo")
pytestmark = needs_recordings

STREAMING = {
    "no-queue": {},
    "queue": {"chunk_len": 6, "chunk_right_context": 7, "fifo_len": 25},
    "no-context": {"chunk_left_context": 0, "chunk_right_context": 0, "fifo_len": 9},
}


@pytest.fixture(autouse=True)
def _earlier_wins_a_tie(monkeypatch):
    """A frame of two speakers is cached twice, and torch.topk may take either copy."""

    def topk(scores, count, dim, **_):
        ranked = scores.sort(dim=dim, descending=True, stable=True)
        return tuple(part.narrow(dim, 0, count).clone() for part in ranked)

    monkeypatch.setattr(torch, "topk", topk)


def call(eager, samples):
    with torch.no_grad():
        return eager(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))[0]


def lively(samples, **streaming):
    """It hears silence, single speakers and overlaps, so every rule of the cache counts."""
    eager = speech_models.sortformer(**streaming)
    head = eager.sortformer_modules.single_hidden_to_spks
    for _ in range(3):  # each change alters what the cache keeps
        low, high = call(eager, samples).logit().quantile(torch.tensor([0.25, 0.75]), 0)
        scale = 3 / (high - low)
        head.weight.data *= scale[:, None]
        head.bias.data = (head.bias.data - high) * scale
    return eager


@pytest.mark.parametrize("streaming", STREAMING)
def test_features_and_probabilities(streaming, device):
    samples = joined()
    eager = lively(samples, **STREAMING[streaming])
    stream = speech.Stream(ingot.export(eager, device=device), "diarize")
    signal, length = torch.from_numpy(samples)[None], torch.tensor([len(samples)])
    features, frames = eager.preprocessor(input_signal=signal, length=length)
    assert error(stream.features(samples), features[0, :, : frames[0]].T) < 1e-4

    expected = call(eager, samples)
    assert (expected > 0.5).any(0).all() and (expected.sum(1) < 0.2).any()
    updates = pushed_unevenly(stream, samples)
    assert error(np.concatenate([update.probabilities for update in updates]), expected) < 1e-4
    for count in (1500, RATE, 161 * 160):
        assert error(stream.run(samples[:count]).probabilities, call(eager, samples[:count])) < 1e-4
    assert stream.run(samples[:1]).probabilities.shape == (2, 4)


def test_scores_that_are_not_finite_are_an_error():
    eager = speech_models.sortformer()
    eager.sortformer_modules.single_hidden_to_spks.bias.data[2] = torch.nan
    with pytest.raises(ingot.Error, match="scores are not finite"):
        speech.Stream(ingot.export(eager), "diarize").run(joined()[:RATE])


def test_segments_from_a_saved_model(tmp_path):
    eager = lively(samples := joined())
    eager.save_to(str(tmp_path / "model.nemo"))
    ingot.export(tmp_path).save(path := tmp_path / "diarizer.ingot")
    audio = write_wav(tmp_path / "a meeting.wav", samples)
    lines = eager.diarize(str(audio), verbose=False)[0]
    expected = sorted((float(a), float(b), who) for a, b, who in map(str.split, lines))
    assert len(expected) > 10

    rows = [line.split() for line in run("diarize", path, audio).splitlines()]
    assert {(*row[:3], len(row)) for row in rows} == {("SPEAKER", "a_meeting", "1", 10)}
    assert (
        sorted((float(r[3]), round(float(r[3]) + float(r[4]), 2), r[7]) for r in rows) == expected
    )
    written = json.loads(run("diarize", path, audio, "--format=json"))["segments"]
    assert sorted((s["start"], s["end"], f"speaker_{s['speaker']}") for s in written) == expected


def test_what_cannot_stream_is_refused():
    eager = speech_models.sortformer()
    eager.preprocessor.featurizer.normalize = "per_feature"
    with pytest.raises(ingot.UnsupportedError, match="normalises over the recording"):
        ingot.export(eager)
    eager.encoder.att_context_size = [70, 13]
    with pytest.raises(ingot.UnsupportedError, match="full attention"):
        ingot.export(eager)
    eager.streaming_mode = False
    with pytest.raises(ingot.UnsupportedError, match="offline"):
        ingot.export(eager)
