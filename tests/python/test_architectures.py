"""Whole models compile with no fallback, and match eager after being saved and loaded."""

import wave
from pathlib import Path

import architectures
import ingot
import numpy as np
import pytest
import torch
from helpers import dynamic, error, fresh

QUICK = {"test_efficientnet_gn", "test_vit", "squeezenet1_1", "LlamaForCausalLM"}
TEXT_MODELS = [
    "BertModel",
    "DebertaV2Model",
    "ModernBertModel",
    "GPT2LMHeadModel",
    "BloomForCausalLM",
    "LlamaForCausalLM",
    "Gemma2ForCausalLM",
    "MixtralForCausalLM",
]
SENTENCES = ["The quick brown fox jumps over the lazy dog.", "Paris is the capital of France."]
# From Debian's pocketsphinx-testdata.
SPEECH = Path(
    "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0880.wav"
)


@pytest.fixture
def round_trip(device, tmp_path):
    """Compiles for one call and checks another, giving Ingot's outputs."""

    def run(model, example, call):
        model = model.eval().to(device)
        args, kwargs = fresh(example, device)
        path = tmp_path / "model.ingot"
        ingot.compile(model, args, kwargs, require_full_compilation=True).save(path)
        args, kwargs = fresh(call, device)
        with torch.no_grad():
            got, want = ingot.load(path)(*args, **kwargs), model(*args, **kwargs)
        path.unlink()
        assert type(got) is type(want)
        assert error(got, want) < 1e-4
        return got

    return run


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.full)
        for name in architectures.MODELS
    ],
)
def test_architecture(name, round_trip, device):
    model, make_call = architectures.build(name)
    example = make_call()
    got = round_trip(model, example, make_call())
    # A random network can all but ignore its input, and then matching it would show little.
    args, kwargs = fresh(example, device)
    with torch.no_grad():
        assert error(got, model(*args, **kwargs)) > 1e-2


def check_each_call(model, device, args, kwargs, calls):
    model = model.to(device)
    compiled = ingot.compile(model, args, kwargs, require_full_compilation=True)
    for call_args, call_kwargs in fresh(calls, device):
        with torch.no_grad():
            want = model(*call_args, **call_kwargs)
        assert error(compiled(*call_args, **call_kwargs), want) < 1e-4


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "resnest14d",
        "resnetblur18",
        "test_efficientnet_gn",
        "test_nfnet",
        "convnextv2_atto",
        "pvt_v2_b0",
        "squeezenet1_1",
    ],
)
def test_one_compile_serves_any_image_size(name, device):
    model, _ = architectures.build(name)
    images = dynamic((1, 3, 64, 64), (2, 3, 96, 80), (4, 3, 160, 160))
    shapes = [(1, 3, 64, 64), (3, 3, 97, 131), (2, 3, 160, 71)]
    check_each_call(model, device, (images,), {}, [((torch.randn(s),), {}) for s in shapes])


@pytest.mark.full
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_one_compile_serves_any_length(name, device):
    model, _ = architectures.build(name)
    ids = dynamic((1, 2), (2, 12), (4, 40), dtype=torch.int64)
    calls = [((), architectures.padded_text(*shape)) for shape in [(1, 2), (3, 40), (4, 7)]]
    check_each_call(model, device, (), {"input_ids": ids, "attention_mask": ids}, calls)


@pytest.mark.full
def test_yolov8s(round_trip):
    tasks = pytest.importorskip("ultralytics.nn.tasks")

    def make_call(batch=1):
        return (architectures.image(160, batch),), {}

    model = tasks.DetectionModel("yolov8s.yaml", verbose=False)
    round_trip(architectures.unsettle(model, make_call), make_call(), make_call())


def pretrained(kind, name, **options):
    import transformers

    return getattr(transformers, kind).from_pretrained(name, **options)


def keywords(inputs):
    call = (), dict(inputs)
    return call, call


def photo_of_a_cat(name, **options):
    photo = pytest.importorskip("skimage.data").chelsea()
    return pretrained("AutoImageProcessor", name)(photo, return_tensors="pt", **options)


@pytest.mark.full
class TestPretrained:
    def test_bert(self, round_trip):
        name = "google-bert/bert-base-uncased"
        tokenizer = pretrained("AutoTokenizer", name)
        texts = ["Paris is the [MASK] of France.", SENTENCES[0]]
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        logits = round_trip(pretrained("AutoModelForMaskedLM", name), *keywords(inputs)).logits
        assert tokenizer.decode(logits[0, 4].argmax()) == "capital"

    def test_minilm(self, round_trip):
        name = "sentence-transformers/all-MiniLM-L6-v2"
        inputs = pretrained("AutoTokenizer", name)(SENTENCES, padding=True, return_tensors="pt")
        round_trip(pretrained("AutoModel", name), *keywords(inputs))

    def test_gpt2(self, round_trip):
        name = "openai-community/gpt2"
        tokenizer = pretrained("AutoTokenizer", name)
        inputs = tokenizer("The president of the United", return_tensors="pt")
        model = pretrained("AutoModelForCausalLM", name, use_cache=False)
        logits = round_trip(model, *keywords(inputs)).logits
        assert tokenizer.decode(logits[0, -1].argmax()) == " States"

    def test_t5(self, round_trip):
        name = "google-t5/t5-small"
        tokenizer = pretrained("AutoTokenizer", name)
        inputs = tokenizer("translate English to German: The house is small.", return_tensors="pt")
        inputs["decoder_input_ids"] = tokenizer("<pad> Das", return_tensors="pt").input_ids[:, :-1]
        model = pretrained("AutoModelForSeq2SeqLM", name, use_cache=False)
        logits = round_trip(model, *keywords(inputs)).logits
        assert tokenizer.decode(logits[0, -1].argmax()) == "Haus"

    def test_vit(self, round_trip):
        name = "google/vit-base-patch16-224"
        model = pretrained("AutoModelForImageClassification", name)
        logits = round_trip(model, *keywords(photo_of_a_cat(name))).logits
        assert "cat" in model.config.id2label[int(logits.argmax())]

    def test_dinov2(self, round_trip):
        name = "facebook/dinov2-small"
        round_trip(pretrained("AutoModel", name), *keywords(photo_of_a_cat(name)))

    def test_detr(self, round_trip):
        name = "facebook/detr-resnet-50"
        model = pretrained("AutoModelForObjectDetection", name)
        inputs = photo_of_a_cat(name, size={"shortest_edge": 300, "longest_edge": 500})
        scores = round_trip(model, *keywords(inputs)).logits[0].softmax(-1)[:, :-1]
        assert model.config.id2label[int(scores.amax(0).argmax())] == "cat"

    @pytest.mark.skipif(not SPEECH.exists(), reason="needs Debian's pocketsphinx-testdata")
    def test_whisper(self, round_trip):
        name = "openai/whisper-tiny"
        with wave.open(str(SPEECH)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        processor = pretrained("AutoProcessor", name)
        inputs = processor(samples, sampling_rate=16000, return_tensors="pt")
        prompt = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|> He was not"
        inputs["decoder_input_ids"] = torch.tensor(
            [processor.tokenizer.encode(prompt, add_special_tokens=False)]
        )
        model = pretrained("AutoModelForSpeechSeq2Seq", name, use_cache=False)
        logits = round_trip(model, *keywords(inputs)).logits
        assert processor.decode(logits[0, 4:6].argmax(-1)) == " was not"
