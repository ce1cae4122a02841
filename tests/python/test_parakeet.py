"""Parakeet against transformers, small and random."""

import copy
import functools
import itertools

import ingot
import numpy as np
import pytest
import speech_models
import torch
import transformers
from helpers import error
from ingot import speech
from recordings import PATHS, RATE, joined, needs_recordings, pushed_unevenly, samples_of, tokens_of

pytestmark = needs_recordings
CONTEXT_SECONDS = 8


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build(kind, device):
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(kind)
        eager = speech_models.parakeet(folder, kind)
        processor = transformers.AutoProcessor.from_pretrained(folder)
        features = processor(samples_of(PATHS[0]), sampling_rate=RATE).input_features
        speech_models.enliven_parakeet(eager, features)
        eager.save_pretrained(folder)
        return (
            eager,
            processor,
            ingot.export(folder, device=device, context=CONTEXT_SECONDS * 25 // 2),
        )

    return build


def timed_ctc_tokens(eager, processor, inputs):
    best = eager.generate(**inputs)[0].tolist()
    tokens, frame = [], 0
    for token, run in itertools.groupby(best):
        start, frame = frame, frame + len(list(run))
        if token not in processor.tokenizer.all_special_ids:
            piece = processor.tokenizer.convert_ids_to_tokens(token).replace("▁", " ")
            tokens.append({"token": piece, "start": start * 0.08, "end": frame * 0.08})
    return processor.decode(best, skip_special_tokens=True), tokens


def timed_transducer_tokens(eager, processor, inputs):
    found = eager.generate(**inputs)
    texts, tokens = processor.decode(
        found.sequences, durations=found.durations, skip_special_tokens=True
    )
    return texts[0], tokens[0]


def timed_words(result):
    return [(w.text, w.start, w.end) for segment in result.segments for w in segment.words]


def words_from(tokens):
    words = []
    for token in tokens:
        if not words or token["token"].startswith(" "):
            words.append([token["token"].strip(), token["start"], token["end"]])
            continue
        words[-1][0] += token["token"]
        if token["token"].isalpha():
            words[-1][2] = token["end"]
    return [(text, pytest.approx(start), pytest.approx(end)) for text, start, end in words]


def check_against_eager(eager, processor, model, kind, samples):
    stream = speech.Stream(model)
    inputs = processor(samples, sampling_rate=RATE)
    features = stream.features(samples)
    assert error(features, inputs.input_features[0, : inputs.attention_mask.sum()]) < 1e-4

    session = model.session()
    if kind == "ctc":
        logits = session.run("encode", features)[1]
        expected = eager(**inputs).logits[0]
    else:
        blank = torch.tensor([eager.config.blank_token_id])
        logits = session.run("predict", session.run("encode", features)[:4], blank.numpy())[1]
        expected = eager(**inputs, decoder_input_ids=blank[None]).logits[0]
    assert error(logits, expected[: len(logits)]) < 1e-4

    timed = timed_ctc_tokens if kind == "ctc" else timed_transducer_tokens
    text, tokens = timed(eager, processor, inputs)
    result = stream.run(samples)
    assert len({token["token"] for token in tokens}) > 3
    assert result.text == text
    assert timed_words(result) == words_from(tokens)


@pytest.mark.parametrize("kind", ["ctc", "tdt", pytest.param("rnnt", marks=pytest.mark.full)])
@torch.no_grad()
def test_features_logits_text_and_word_times(build, kind, device):
    eager, processor, model = build(kind, device)
    for samples in (samples_of(PATHS[0]), samples_of(PATHS[1])[:-123], joined()[: 4 * RATE]):
        check_against_eager(eager, processor, model, kind, samples)


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "name"), [("tdt", "nvidia/parakeet-tdt-0.6b-v3"), ("ctc", "nvidia/parakeet-ctc-0.6b")]
)
@torch.no_grad()
def test_pretrained_text_and_word_times(kind, name, device):
    processor = transformers.AutoProcessor.from_pretrained(name)
    model_class = getattr(transformers, f"ParakeetFor{kind.upper()}")
    eager = model_class.from_pretrained(name, dtype=torch.float32)
    model = ingot.export(name, device=device, precision="fp32")
    for path in PATHS:
        check_against_eager(eager, processor, model, kind, samples_of(path))


@torch.no_grad()
def test_a_duration_of_zero_stays_on_its_frame(build):
    eager, processor, _ = build("tdt", "cpu")
    eager = copy.deepcopy(eager)
    eager.joint.head.bias.data[eager.config.vocab_size] += 6.5
    samples = samples_of(PATHS[0])
    timed = timed_transducer_tokens(eager, processor, processor(samples, sampling_rate=RATE))[1]
    # The reference stays on one frame for a few tokens, and on a later one for good.
    starts = [token["start"] for token in timed]
    stuck = starts.index(starts[-1])
    assert len(set(starts[:stuck])) < stuck
    expected = [token["token"] for token in timed[: stuck + eager.config.max_symbols_per_step]]

    result = speech.transcribe(ingot.export(eager, processor=processor, context=100), samples)
    pieces = processor.tokenizer.convert_ids_to_tokens(tokens_of(result))
    assert "".join(pieces[: len(expected)]).replace("▁", " ").strip() == "".join(expected)
    assert result.segments[-1].end > starts[-1]


@pytest.mark.parametrize("kind", ["ctc", pytest.param("tdt", marks=pytest.mark.full)])
def test_scores_that_are_not_finite_are_an_error(build, kind):
    eager, processor, _ = build(kind, "cpu")
    eager = copy.deepcopy(eager)
    (eager.ctc_head if kind == "ctc" else eager.joint.head).bias.data[9] = torch.nan
    model = ingot.export(eager, processor=processor, context=100)
    with pytest.raises(ingot.Error, match="scores are not finite"):
        speech.transcribe(model, samples_of(PATHS[1]))


def test_a_long_recording_is_cut_at_a_pause(build):
    stream = speech.Stream(build("ctc", "cpu")[2])
    first, second = (np.pad(samples_of(PATHS[i]), 2400) for i in (0, 3))
    samples = np.concatenate([first, second])
    result = stream.run(samples)
    assert tokens_of(*pushed_unevenly(stream, samples)) == tokens_of(result)
    assert result.segments[-1].end > CONTEXT_SECONDS + 3
    alone = tokens_of(stream.run(first))
    assert tokens_of(result)[: len(alone) // 2] == alone[: len(alone) // 2]


def test_short_recordings_and_wrong_options(build):
    model = build("ctc", "cpu")[2]
    for length in (1, 160, 2000):
        assert len(tokens_of(speech.transcribe(model, samples_of(PATHS[0])[:length]))) <= 2
    with pytest.raises(ingot.InvalidArgumentError, match="cannot translate"):
        speech.Stream(model, translate=True)
    with pytest.raises(ingot.InvalidArgumentError, match="cannot be told a language"):
        speech.Stream(model, language="de")
