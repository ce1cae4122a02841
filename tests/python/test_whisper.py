"""Whisper against transformers: pretrained on the CPU, and small and random on each device."""

import copy
import functools
import json
import re
import subprocess
from pathlib import Path

import ingot
import numpy as np
import pytest
import scipy.signal
import speech_models
import torch
import transformers
from helpers import error
from ingot import _native, speech
from recordings import (
    PATHS,
    RATE,
    joined,
    memory_growth,
    needs_recordings,
    pcm,
    pushed_unevenly,
    run,
    samples_of,
    tokens_of,
    write_wav,
)

pytestmark = needs_recordings


class Pair:
    def __init__(self, source, folder, device):
        self.processor = transformers.AutoProcessor.from_pretrained(source)
        self.eager = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(source).eval()
        self.model = ingot.export(source, device=device)
        self.model.save(path := folder / "whisper.ingot")
        self.path = path

    def features(self, samples):
        is_long = len(samples) > self.processor.feature_extractor.n_samples
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        found = self.processor(samples, sampling_rate=RATE, return_tensors="pt", **whole)
        return found.input_features

    def text(self, samples, **options):
        tokens = self.eager.generate(self.features(samples), **options)[0]
        return self.processor.decode(tokens, skip_special_tokens=True).strip()

    def segments(self, samples, **options):
        """The start, end and text tokens of those that have text."""
        options |= {"return_timestamps": True, "return_segments": True}
        found = []
        for segment in self.eager.generate(self.features(samples), **options)["segments"][0]:
            tokens = [int(t) for t in segment["tokens"] if t < self.eager.config.eos_token_id]
            times = (min(float(segment[key]), len(samples) / RATE) for key in ("start", "end"))
            if self.processor.decode(tokens).strip():
                found.append((*(pytest.approx(time) for time in times), tuple(tokens)))
        return found


@pytest.fixture(scope="module")
def pair_of(tmp_path_factory):
    @functools.cache
    def build(name, device="cpu"):
        folder = tmp_path_factory.mktemp("whisper")
        if name == "random":
            torch.manual_seed(0)
            speech_models.whisper(folder).save_pretrained(folder)
        return Pair(str(folder) if name == "random" else f"openai/whisper-{name}", folder, device)

    return build


def spans(*results):
    return [(s.start, s.end, s.tokens) for result in results for s in result.segments]


def test_features_logits_and_tokens(pair_of, device):
    pair, samples = pair_of("random", device), samples_of(PATHS[1])
    features = pair.features(samples)
    ours = speech.Stream(pair.model).features(np.pad(samples, (0, 4 * RATE - len(samples))))
    assert error(ours, features[0].T) < 1e-4

    prompt = torch.tensor([pair.eager.config.decoder_start_token_id, 5, 6, 7])
    session = pair.model.session()
    session.run("encode", ours)
    session.run("prefill", prompt[:3].numpy())
    with torch.no_grad():
        expected = pair.eager(features, decoder_input_ids=prompt[None]).logits[0, -1]
    assert error(session.run("decode", np.array([7, 3])), expected) < 1e-4

    for options in ({"task": "transcribe"}, {"task": "translate", "language": "german"}):
        # One pass: the timestamps that a random model gives unasked would start another.
        expected = pair.eager.generate(features, force_unique_generate_call=True, **options)[0]
        translate = options.pop("task") == "translate"
        result = speech.transcribe(pair.model, samples, translate=translate, **options)
        assert tokens_of(result) == expected[expected < pair.eager.config.eos_token_id].tolist()
    assert result.language == "de"


def test_a_long_recording_in_windows(pair_of, device):
    pair, samples = pair_of("random", device), joined()[: 11 * RATE]
    samples[RATE] = 8  # the peak that the reference takes from the whole is in the first window
    samples[RATE + 1 : RATE + 200] = np.sin(np.arange(199)) * 2
    expected = pair.segments(samples, task="transcribe")
    assert len(expected) > 2
    stream = speech.Stream(pair.model)
    assert spans(*pushed_unevenly(stream, samples)) == expected
    assert spans(stream.run(samples)) == expected


@pytest.mark.parametrize("by_tokens", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_language_and_task_that_a_model_was_saved_with(pair_of, by_tokens):
    pair, samples = pair_of("random"), samples_of(PATHS[1])
    eager = copy.deepcopy(pair.eager)
    if by_tokens:
        tokens = pair.processor.tokenizer.convert_tokens_to_ids(["<|de|>", "<|translate|>"])
        eager.generation_config.forced_decoder_ids = list(enumerate(tokens, 1))
    else:
        eager.generation_config.language, eager.generation_config.task = "german", "translate"
    model = ingot.export(eager, processor=pair.processor)
    expected = speech.transcribe(pair.model, samples, language="de", translate=True)
    result = speech.transcribe(model, samples)
    assert (result.language, tokens_of(result)) == ("de", tokens_of(expected))
    assert speech.transcribe(model, samples, language="zh").language == "zh"


def test_one_score_that_is_nan_is_an_error(pair_of):
    pair = pair_of("random")
    eager = copy.deepcopy(pair.eager)
    eager.proj_out.weight = torch.nn.Parameter(eager.proj_out.weight.clone())
    eager.proj_out.weight.data[9] = torch.nan
    with pytest.raises(ingot.Error, match="scores are not finite"):
        speech.transcribe(ingot.export(eager, processor=pair.processor), PATHS[1])


def test_a_raw_file_has_the_rate_that_is_given(pair_of, tmp_path):
    model, data = pair_of("random").model, pcm(samples_of(PATHS[1]))
    (path := tmp_path / "call.raw").write_bytes(data)
    expected = speech.transcribe(model, np.frombuffer(data, "<i2"), rate=8000)
    assert spans(speech.transcribe(model, path, rate=8000)) == spans(expected) != []


def test_memory_is_bounded(pair_of):
    assert memory_growth("transcribe", pair_of("random").path, "--threads=1") < 3


def test_bad_requests(pair_of):
    model = pair_of("random").model
    with pytest.raises(ingot.InvalidArgumentError, match=r"no language 'elvish'; it has: en zh"):
        speech.Stream(model, language="elvish")
    with pytest.raises(ingot.InvalidArgumentError, match="is for 'transcribe', not 'diarize'"):
        speech.diarize(model, PATHS[0])
    with pytest.raises(ingot.InvalidArgumentError, match="is for 'transcribe', not 'vad'"):
        speech.Stream(model, vad=model)
    with pytest.raises(ingot.InvalidArgumentError, match="sample rate"):
        speech.Stream(model, rate=7)
    with pytest.raises(ingot.InvalidArgumentError, match="has a fixed context"):
        ingot.export(pair_of("random").eager, context=100)

    stream, samples = speech.Stream(model), samples_of(PATHS[1])
    expected = stream.run(samples).text
    for bad, message in [
        ([], "no audio"),
        ([0, np.inf], "infinity"),
        (np.zeros((2, 99)), "frames"),
    ]:
        with pytest.raises(ingot.BadInputError, match=message):
            stream.run(bad)
    stream.push(samples[:999])
    assert stream.run(np.stack([samples * 32768] * 2, 1).astype(np.int16)).text == expected


@pytest.mark.parametrize("size", ["tiny", pytest.param("base", marks=pytest.mark.full)])
def test_pretrained_text(pair_of, size, full, tmp_path):
    pair = pair_of(size)
    for path in PATHS if full else PATHS[1:2]:
        samples = samples_of(path)
        expected = pair.text(samples)
        high = scipy.signal.resample_poly(samples, 441, 160)
        stereo = write_wav(tmp_path / "stereo.wav", np.stack([high * 1.2, high * 0.8], 1), 44100)
        result = speech.transcribe(pair.model, path)
        assert (result.text, result.language) == (expected, "en")
        assert run("transcribe", pair.path, stereo) == expected + "\n"


@pytest.mark.full
@pytest.mark.parametrize("size", ["tiny", "base"])
def test_pretrained_timestamps(pair_of, size):
    pair, samples = pair_of(size), joined(pause=1, repeats=2)
    assert spans(speech.transcribe(pair.model, samples)) == pair.segments(samples)


def test_output_formats(pair_of, tmp_path):
    pair, samples = pair_of("random"), joined()[: 9 * RATE]
    result = speech.transcribe(pair.model, samples)
    command = ("transcribe", pair.path, "-")
    written = json.loads(run(*command, "--format=json", stdin=pcm(samples)))
    assert (written["text"], written["language"]) == (result.text, result.language)
    assert [(s["start"], s["text"]) for s in written["segments"]] == [
        (pytest.approx(s.start), s.text) for s in result.segments
    ]
    floats = np.repeat(samples, 2).astype("<f4").tobytes()
    lines = run(*command, "--encoding=f32le", "--channels=2", stdin=floats)
    assert lines == "".join(s.text + "\n" for s in result.segments)

    for name, header, point in [("a.srt", "1\n", ","), ("a.vtt", "WEBVTT\n\n", ".")]:
        run(*command, "-o", path := tmp_path / name, stdin=pcm(samples))
        cues = re.findall(
            r"^00:00:(\d\d.\d{3}) --> 00:00:\d\d.\d{3}\n.+\n\n", path.read_text(), re.M
        )
        assert path.read_text().startswith(header)
        assert cues == [f"{s.start:06.3f}".replace(".", point) for s in result.segments]

    before = path.read_bytes()
    cut = write_wav(tmp_path / "a.wav", samples).read_bytes()[:-999]
    assert "standard input is cut short" in run(*command, "-o", path, stdin=cut, fails=True)
    (link := tmp_path / "link.vtt").symlink_to(path)
    assert "cut short" in run(*command, "-o", link, stdin=cut, fails=True)
    assert "would replace" in run("transcribe", pair.path, path, "-o", link, fails=True)
    assert path.read_bytes() == before
    assert "needs --vad" in run(*command, "--threshold=0.3", fails=True)
    assert "from 0 up" in run(*command, "--threshold=-1", fails=True)
    assert "standard input is empty" in run(*command, fails=True)
    assert "srt, vtt or json" in run(*command, "--format=rttm", fails=True)


CPP_PROGRAM = """
#include <ingot/speech.hpp>
#include <iostream>

int main(int, char** argv) {
  const ingot::Model model(argv[1]);
  ingot::SpeechStream stream(model);
  std::cout << stream.run(argv[2]).text;
}
"""


def test_from_c_and_cpp(pair_of, tmp_path):
    pair, root = pair_of("random"), Path(__file__).parents[2]
    library = Path(_native.library().path)

    def printed_by(*compiler):
        flags = [f"-I{root}/include", library, f"-Wl,-rpath,{library.parent}"]
        subprocess.run([*compiler, *flags, "-o", tmp_path / "program"], check=True)
        return subprocess.check_output([tmp_path / "program", pair.path, PATHS[0]]).decode()

    result = speech.transcribe(pair.model, PATHS[0])
    lines = [f"{s.start:.2f} {s.end:.2f} {s.text}\n" for s in result.segments]
    assert printed_by("cc", "-std=c99", root / "examples/c/transcribe.c") == "".join(lines) != ""
    (source := tmp_path / "program.cpp").write_text(CPP_PROGRAM)
    assert printed_by("c++", "-std=c++17", source).strip() == result.text
