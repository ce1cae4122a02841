"""Times `ingot transcribe` beside whisper.cpp on the CPU, at the same bit width and threads.

    python benchmarks/whisper_cpp.py --whisper-cpp PREFIX/bin --threads 2

whisper.cpp's model file is written here from the same Hugging Face weights. Both programs decode
greedily, in English, with timestamps, and each reports its own time, loading aside.
"""

import argparse
import difflib
import re
import statistics
import struct
import subprocess
import wave
from pathlib import Path

RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
# For each width: Ingot's options, and whisper.cpp's type of weights. It cannot run float32.
WIDTHS = {
    "16": ({"precision": "fp16"}, "f16"),
    "8": ({"weights": "int8"}, "q8_0"),
    "4": ({"weights": "int4"}, "q4_1"),
}
RENAMES = {
    "^model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}


def write_ggml(name, path):
    import transformers
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    model = transformers.WhisperModel.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)
    config, filters = model.config, processor.feature_extractor.mel_filters.T
    encoder = (config.d_model, config.encoder_attention_heads, config.encoder_layers)
    decoder = (config.d_model, config.decoder_attention_heads, config.decoder_layers)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}

    def integers(*values):
        return struct.pack(f"<{len(values)}i", *values)

    with path.open("wb") as file:
        file.write(b"lmgg" + integers(config.vocab_size, config.max_source_positions, *encoder))
        file.write(integers(config.max_target_positions, *decoder, config.num_mel_bins, 1))
        file.write(integers(*filters.shape) + filters.astype("<f4").tobytes())
        file.write(integers(config.eos_token_id))
        for piece in processor.tokenizer.convert_ids_to_tokens(range(config.eos_token_id)):
            file.write(integers(len(piece)) + bytes(byte_of[letter] for letter in piece))
        for key, tensor in model.state_dict().items():
            for old, new in RENAMES.items():
                key = re.sub(old, new, key)
            narrows = tensor.ndim > 1 and "positional" not in key
            array = tensor.numpy().astype("<f2" if narrows else "<f4")
            shape = (len(array), 1) if re.search(r"conv\d.bias", key) else array.shape
            file.write(integers(len(shape), len(key), narrows, *shape[::-1]))
            file.write(key.encode() + array.tobytes())


def prepare(size, width, arguments):
    name, (options, kind) = f"openai/whisper-{size}", WIDTHS[width]
    ours = arguments.folder / f"{size}-{width}.ingot"
    theirs, half = (arguments.folder / f"{size}-{each}.bin" for each in (kind, "f16"))
    if not ours.exists():
        import ingot

        ingot.export(name, device="cpu", **options).save(ours)
    if not half.exists():
        write_ggml(name, half)
    if not theirs.exists():
        run([arguments.whisper_cpp / "whisper-quantize", half, theirs, kind])
    return ours, theirs


def join_recordings(path):
    with wave.open(str(path), "wb") as joined:
        joined.setparams((1, 2, 16000, 0, "NONE", ""))
        for part in sorted(RECORDINGS.glob("*.wav")):
            with wave.open(str(part)) as file:
                joined.writeframes(file.readframes(file.getnframes()))
    return path


def run(command):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)


def time_ingot(model, audio, arguments):
    flags = ["--language=en", "--format=vtt", f"--threads={arguments.threads}"]
    done = run(["ingot", "transcribe", model, audio, *flags])
    text = re.sub(r"WEBVTT|.* --> .*", "", done.stdout)
    return float(re.search(r"in ([\d.]+) s", done.stderr)[1]), text


def time_whisper_cpp(model, audio, arguments):
    flags = ["-l", "en", "-bs", 1, "-bo", 1, "--no-fallback", "--no-gpu", "-t", arguments.threads]
    flags += ["--flash-attn" if arguments.flash_attention else "--no-flash-attn"]
    done = run([arguments.whisper_cpp / "whisper-cli", "-m", model, "-f", audio, *flags])
    if "SSE3 = 1" in done.stderr and "AVX2 = 1" not in done.stderr:
        raise SystemExit("this whisper.cpp was built without AVX2, which would flatter Ingot")
    load, total = (
        float(re.search(rf"{n} time = *([\d.]+)", done.stderr)[1]) for n in ("load", "total")
    )
    return (total - load) / 1000, re.sub(r"\[.* --> .*\]", "", done.stdout)


def words(text):
    return re.findall(r"[a-z']+", text.lower())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--whisper-cpp", type=Path, required=True, help="holds whisper-cli")
    parser.add_argument("--sizes", nargs="+", default=["tiny", "base"])
    parser.add_argument("--widths", nargs="+", default=[*WIDTHS], choices=WIDTHS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the models")
    parser.add_argument("--flash-attention", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--folder", type=Path, default=Path("build/whisper"), help="keeps models")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    audio = join_recordings(arguments.folder / "recordings.wav")

    print("| Model | Bits | Ingot, s | whisper.cpp, s | Ratio | Words in common |")
    for size in arguments.sizes:
        for width in arguments.widths:
            ours, theirs = prepare(size, width, arguments)
            rounds = [
                (time_ingot(ours, audio, arguments), time_whisper_cpp(theirs, audio, arguments))
                for _ in range(arguments.rounds)
            ]
            if not rounds:
                continue
            common = difflib.SequenceMatcher(None, *(words(text) for _, text in rounds[0])).ratio()
            if common < 0.8:
                raise SystemExit(f"the transcripts differ: {rounds[0]}")
            a, b = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
            print(f"| {size} | {width} | {a:.2f} | {b:.2f} | {b / a:.2f} | {common:.0%} |")


if __name__ == "__main__":
    main()
