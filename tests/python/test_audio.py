"""Reading and resampling audio. PyPI's soundfile writes the files and is the oracle."""

import os
import struct
import threading

import ingot
import numpy as np
import pytest
from ingot import speech
from recordings import RATE, pcm, write_wav

soundfile = pytest.importorskip("soundfile")


def tones(rate, frequencies=(440, 3100), seconds=0.5):
    times = np.arange(int(rate * seconds)) / rate
    return sum(0.3 * np.sin(2 * np.pi * frequency * times) for frequency in frequencies)


def through_a_pipe(folder, data):
    path = folder / "pipe"
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(data,), daemon=True).start()
    return speech.read_audio(path)


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize(
    "form",
    [
        *(f"WAV {kind}" for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *("WAV ULAW", "WAVEX PCM_24", "WAVEX FLOAT", "RF64 PCM_16", "AIFF PCM_16"),
        *("FLAC PCM_16", "OGG VORBIS", "OGG OPUS", "MP3 MPEG_LAYER_III"),
    ],
)
def test_formats(tmp_path, form, channels):
    container, encoding = form.split()
    channels = min(channels, 2) if container == "MP3" else channels
    written = np.stack([tones(RATE, [300 * (i + 1)]) for i in range(channels)], 1)
    soundfile.write(path := tmp_path / "a", written, RATE, encoding, format=container)
    expected = soundfile.read(path, always_2d=True)[0].mean(1)
    np.testing.assert_allclose(speech.read_audio(path), expected, atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 44101, 48000, 192000])
def test_resampling_keeps_tones_and_removes_those_too_high(tmp_path, rate):
    written = tones(rate) + (tones(rate, [8200]) if rate > RATE else 0)
    soundfile.write(path := tmp_path / "a.wav", written, rate, "FLOAT")
    got = speech.read_audio(path)
    assert len(got) == -(-len(written) * RATE // rate)
    np.testing.assert_allclose(got[200:7800], tones(RATE)[200:7800], atol=2e-5)


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG", "MP3"])
def test_pipes(tmp_path, container):
    soundfile.write(path := tmp_path / "a", tones(RATE), RATE, format=container)
    assert np.array_equal(through_a_pipe(tmp_path, path.read_bytes()), speech.read_audio(path))


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_of_unknown_length_is_read_to_its_end(tmp_path, size):
    data = bytearray(write_wav(tmp_path / "a.wav", tones(RATE)).read_bytes())
    data[40:44] = struct.pack("<I", size)
    assert np.array_equal(through_a_pipe(tmp_path, data), speech.read_audio(tmp_path / "a.wav"))


def test_other_chunks_are_not_samples(tmp_path):
    data = write_wav(tmp_path / "a.wav", tones(RATE)).read_bytes()
    odd = b"LIST" + struct.pack("<I", 3) + b"abc\0"
    (tmp_path / "b.wav").write_bytes(data[:36] + odd + data[36:] + odd)
    assert np.array_equal(*(speech.read_audio(tmp_path / name) for name in ("a.wav", "b.wav")))


def test_raw_samples_that_begin_like_an_mp3(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(b"\xff\xfb\x90\x00" + pcm(tones(RATE)))
    np.testing.assert_allclose(speech.read_audio(path)[2:], tones(RATE), atol=2e-5)


@pytest.mark.parametrize("start", [b"\0\0\0\x20ftypM4A ", b"\x1aE\xdf\xa3", b"#!AMR\n"])
def test_other_containers_are_not_heard_as_raw_samples(tmp_path, start):
    (path := tmp_path / "a.raw").write_bytes(start + pcm(tones(RATE)))
    with pytest.raises(ingot.BadInputError, match="not audio"):
        speech.read_audio(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:30], "header is cut short"),
        (lambda data: data[:38], "ends before its samples"),
        (lambda data: data[:1000], "cut short: it has 956 of its 16000 bytes"),
        (lambda data: data[:40] + bytes(4), "holds no audio"),
        (lambda data: data[:40] + bytes(4) + b"LIST\4\0\0\0INFO", "holds no audio"),
        (lambda data: data[:22] + bytes(2) + data[24:], "channels, not 0"),
        (lambda data: data[:24] + bytes(4) + data[28:], "Hz, not 0"),
        (lambda data: data[:32] + b"\7\0" + data[34:], "16-bit samples in 7-byte frames"),
        (lambda data: b"This is not audio at all." * 9, "not audio"),
    ],
)
def test_damaged_files(tmp_path, damage, message):
    path = write_wav(tmp_path / "a.wav", tones(RATE))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ingot.BadInputError, match=f"a.wav .*{message}"):
        speech.read_audio(path)


@pytest.mark.parametrize("container", ["FLAC", "OGG"])
def test_compressed_files_cut_short(tmp_path, container):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 5 * RATE)
    soundfile.write(path := tmp_path / "a", noise, RATE, format=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ingot.BadInputError, match=r"damaged|cut short"):
        speech.read_audio(path)


def test_other_failures(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.array([0, np.nan, 0]), RATE, "FLOAT")
    with pytest.raises(ingot.BadInputError, match="NaN"):
        speech.read_audio(path)
    for unreadable in (tmp_path, tmp_path / "missing.wav"):
        with pytest.raises(ingot.FileError, match="cannot"):
            speech.read_audio(unreadable)
