"""Times a speech family at its real size, with random weights, beside its reference.

    python benchmarks/speech_families.py parakeet-tdt --device cuda

Both sides go from samples on the host to tokens or probabilities on the host, in BF16, except
Sortformer, whose reference runs in FP32 with TF32 on. Random weights make near ties everywhere, so
what is checked first is the scores of one step rather than the tokens: against FP32, Ingot's error
must be under twice the reference's own.
"""

import argparse
import contextlib
import statistics
import tempfile
import time

import ingot
import numpy as np
import speech_models
import torch
import transformers
from ingot import speech

RATE = 16000


def babble(seconds):
    """Noise whose loudness and colour change as speech's do."""
    random = np.random.default_rng(0)
    syllables = [
        np.convolve(random.normal(size=2000), random.normal(size=16), "same") * random.random() / 40
        for _ in range(8 * seconds)
    ]
    return np.concatenate(syllables).astype(np.float32)


def on_device_of(model, inputs):
    return transformers.BatchFeature(dict(inputs)).to(model.device, model.dtype)


class Whisper:
    task, seconds, options = "transcribe", 30, {"language": "en"}

    def __init__(self, folder):
        self.eager = speech_models.whisper(folder, real=True).bfloat16()
        # Timestamps would send the reference round again, and an end of text would stop one side.
        config = self.eager.config
        self.eager.generation_config.suppress_tokens = [
            *range(config.eos_token_id, config.vocab_size)
        ]
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)

    def inputs(self, samples):
        found = self.extractor(samples, sampling_rate=RATE, device=str(self.eager.device))
        return torch.from_numpy(found.input_features).to(self.eager.device, self.eager.dtype)

    def reference(self, samples):
        return self.eager.generate(self.inputs(samples), language="en").cpu()

    def scores(self, session, features, samples):
        session.run("encode", features)
        token = torch.tensor([[7]], device=self.eager.device)
        expected = self.eager(self.inputs(samples), decoder_input_ids=token).logits[0, 0]
        return session.run("decode", torch.tensor([7, 0], device=token.device)), expected


class Parakeet:
    task, seconds, options = "transcribe", 30, {}

    def __init__(self, folder, kind):
        self.eager = speech_models.parakeet(folder, kind, real=True).bfloat16()
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        self.kind = kind
        if kind == "tdt":
            # About three frames a step and a token at most steps, as in speech.
            self.eager.joint.head.bias.data[-2] += 10

    def inputs(self, samples):
        with torch.device("cpu"):
            found = self.extractor(samples, sampling_rate=RATE, return_tensors="pt")
        return on_device_of(self.eager, found)

    def reference(self, samples):
        found = self.eager.generate(**self.inputs(samples))
        return getattr(found, "sequences", found).cpu()

    def scores(self, session, features, samples):
        encoded, inputs = session.run("encode", features), self.inputs(samples)
        if self.kind == "ctc":
            return encoded[1], self.eager(**inputs).logits[0, : len(encoded[1])]
        return encoded, self.eager.get_audio_features(**inputs).pooler_output[0, : len(encoded)]


class VoxtralRealtime:
    task, seconds, options = "transcribe", 3, {}

    def __init__(self, folder):
        self.eager = speech_models.voxtral_realtime(folder, real=True).bfloat16()
        self.eager.generation_config.eos_token_id = None

    def reference(self, samples):
        inputs = on_device_of(self.eager, speech_models.voxtral_realtime_inputs(samples)[1])
        return self.eager.generate(**inputs, do_sample=False).cpu()

    def scores(self, session, features, samples):
        token, step = torch.tensor([1], device=self.eager.device), features[:8]
        heard = step.T[None].to(self.eager.dtype)
        expected = self.eager(token[None], heard, num_delay_tokens=6).logits[0, 0]
        return session.run("decode", session.run("encode", step), token)[1], expected


class Sortformer:
    task, seconds, options = "diarize", 120, {}

    def __init__(self, folder):
        with torch.device("cpu"):
            self.eager = speech_models.sortformer(real=True)
        self.eager.to(torch.get_default_device())
        torch.backends.cuda.matmul.allow_tf32 = True

    def reference(self, samples):
        return self.eager(torch.from_numpy(samples)[None], torch.tensor([len(samples)])).cpu()

    def scores(self, session, features, samples):
        chunk = features[: 8 * self.eager.sortformer_modules.chunk_len]
        length = torch.tensor([len(chunk)], device=chunk.device)
        expected = self.eager.forward_infer(*self.eager.frontend_encoder(chunk.T[None], length))[0]
        return session.run("classify", session.run("embed", chunk)), expected


FAMILIES = {
    "whisper": Whisper,
    "parakeet-ctc": lambda folder: Parakeet(folder, "ctc"),
    "parakeet-tdt": lambda folder: Parakeet(folder, "tdt"),
    "voxtral-realtime": VoxtralRealtime,
    "sortformer": Sortformer,
}


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@contextlib.contextmanager
def in_float32(model):
    flags = (torch.backends.cuda.matmul, torch.backends.cudnn)
    dtype, allowed = next(model.parameters()).dtype, [flag.allow_tf32 for flag in flags]
    model.float()
    for flag in flags:
        flag.allow_tf32 = False
    yield
    model.to(dtype)
    for flag, was in zip(flags, allowed, strict=True):
        flag.allow_tf32 = was


class Contest:
    """Exports a family, checks its scores and warms up both sides."""

    @torch.no_grad()
    def __init__(self, name, device):
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            with torch.device(device):
                family = FAMILIES[name](folder)
            options = {"precision": "tf32"} if name == "sortformer" else {"processor": folder}
            self.model = ingot.export(family.eager, device=device, **options)
        samples = babble(family.seconds)
        stream = speech.Stream(self.model, family.task, **family.options)

        features = torch.from_numpy(stream.features(samples)).to(device)
        ours, theirs = family.scores(self.model.session(), features, samples)
        with in_float32(family.eager):
            exact = family.scores(self.model.session(), features, samples)[1]
        self.errors = [float((x - exact).abs().max() / exact.abs().max()) for x in (ours, theirs)]
        if not self.errors[0] < max(2 * self.errors[1], 1e-3):
            raise SystemExit(f"{name}: Ingot's and the reference's errors are {self.errors}")

        self.name, self.seconds = name, family.seconds
        self.calls = (lambda: stream.run(samples), lambda: family.reference(samples))
        self.results = [call() for call in self.calls]

    @torch.no_grad()
    def row(self, rounds):
        times = [[seconds_of(call) for call in self.calls] for _ in range(rounds)]
        a, b = (1000 * statistics.median(side) for side in zip(*times, strict=True))
        errors = " | ".join(f"{error:.2g}" for error in self.errors)
        return f"| {self.name} | {self.seconds} | {a:.1f} | {b:.1f} | {b / a:.1f} | {errors} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="+", choices=FAMILIES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Family | Audio, s | Ingot, ms | Reference, ms | Ratio | Error | Reference's |")
    for name in arguments.families:
        print(Contest(name, arguments.device).row(arguments.rounds))


if __name__ == "__main__":
    main()
