"""Language models that take images or audio, against transformers."""

from pathlib import Path

import ingot
import language_zoo
import numpy as np
import pytest
import recordings
import torch
import transformers
from helpers import error, run_program
from language_models import Exported, exported
from language_zoo import randomized
from PIL import ExifTags, Image
from test_cli import call, fail

QUESTION = "What is in this picture?"
IMAGE_FAMILIES = ["gemma3_vision", pytest.param("llava", marks=pytest.mark.full)]


def noise(height, width):
    return Image.fromarray(
        np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    )


def image_inputs(processor, messages):
    def parts(message):
        images = [{"type": "image", "image": image} for image in message.get("images", ())]
        return [*images, {"type": "text", "text": message["content"]}]

    converted = [{"role": message["role"], "content": parts(message)} for message in messages]
    return processor.apply_chat_template(
        converted, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def asking(*images, text=QUESTION):
    return [{"role": "user", "content": text, "images": list(images)}]


@pytest.mark.parametrize("family", IMAGE_FAMILIES)
@pytest.mark.parametrize("name", ["chelsea.png", "rocket.jpg"])
def test_a_photo_gives_the_reply_of_transformers(family, name, device):
    path = Path(pytest.importorskip("skimage").__file__).parent / "data" / name
    subject = exported(family, device)
    inputs = image_inputs(subject.processor, asking(Image.open(path)))
    subject.check(subject.generator(), QUESTION, inputs, 64, images=path)


@pytest.mark.parametrize("family", IMAGE_FAMILIES)
def test_images_of_any_size_in_any_place(family, device):
    subject = exported(family, device)
    generator, wide, tall = subject.generator(), noise(37, 301), noise(200, 45)
    follow_up = [*asking(wide), {"role": "assistant", "content": "A cat."}, *asking(tall)]
    conversations = [asking(wide), asking(tall), asking(tall, wide), asking(), follow_up]
    for messages in conversations:
        subject.check(generator, messages, image_inputs(subject.processor, messages), 8)

    # The image would lie across the end of the first chunk.
    text = "q" * 500 + subject.processor.image_token + QUESTION
    inputs = subject.processor(text=text, images=[tall], return_tensors="pt")
    subject.check(generator, text, inputs, 8, images=tall, raw=True)


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("CLIPImageProcessorPil", {}),
        ("LlavaImageProcessor", {"do_pad": True, "resample": 2}),
    ],
)
def test_other_image_processors(kind, settings, device):
    if kind.endswith("Pil"):
        pytest.importorskip("PIL", minversion="13")  # older ones resize a tall image another way
    config, processor = language_zoo.llava(False)
    sizes = {"size": {"shortest_edge": 77}, "crop_size": 70}
    processor.image_processor = getattr(transformers, kind)(**sizes, **settings)
    reference = randomized(config)
    model = ingot.export(reference, processor=processor, device=device, context=128)
    subject = Exported(None, None, model, reference, processor)
    for messages in (asking(noise(41, 300)), asking(noise(333, 100))):
        subject.check(subject.generator(), messages, image_inputs(processor, messages), 4)


def test_a_pillow_image_is_read_as_its_file_is(tmp_path):
    generator = exported("gemma3_vision", "cpu").generator()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    noise(30, 40).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.asarray(noise(30, 40))[..., 0] * np.uint16(257)).save(tmp_path / "deep.png")
    for path in tmp_path.iterdir():
        expected = generator.logits("a", images=path)
        assert error(generator.logits("a", images=Image.open(path)), expected) < 1e-5


def test_a_chat_encodes_its_image_once(device):
    chat = exported("gemma3_vision", device).generator().chat()
    first = chat.send(QUESTION, images=noise(50, 50), max_new_tokens=3)
    assert chat.send("Why?", max_new_tokens=3).reused_tokens >= first.prompt_tokens


def test_wrong_input_for_an_image_model_is_named(device, tmp_path):
    subject = exported("gemma3_vision", device)
    generator = subject.generator()
    noise(90, 90).save(tmp_path / "noise.jpg")
    jpeg = (tmp_path / "noise.jpg").read_bytes()
    cases = [
        ("a", {"audio": (np.zeros(9), 8000)}, "takes text and images, not audio"),
        ("a", {"images": b"GIF89a"}, "not a JPEG or PNG"),
        ("a", {"images": b"\x89PNG\r\n\x1a\n"}, "cannot be decoded"),
        ("a", {"images": jpeg[: len(jpeg) // 2]}, "cannot be decoded"),
        ("a", {"images": tmp_path / "none.png"}, "cannot read"),
        ("a", {"images": np.zeros((4, 4))}, "an image is"),
        ("<start_of_image>", {}, "stands for an image"),
        ("<image_soft_token>", {}, "keeps for images"),
        (generator.tokenize("a", images=jpeg), {}, "keeps for images"),
        ("a", {"images": jpeg.replace(b"\x08\0Z\0Z", b"\x08NNNN")}, "pixels, got 20046 by 20046"),
        ("a", {"images": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0NN\0\0NN"}, "got 20046 by 20046"),
        ("a", {"images": [noise(5, 5)] * 40}, "too long"),
    ]
    for prompt, media, message in cases:
        with pytest.raises(ingot.Error, match=message):
            generator.generate(prompt, **media)

    noise(30, 40).save(path := tmp_path / "noise.png")
    finished = call("generate", subject.path, "--image", path, "--prompt", "a", "-n", 1)
    assert f"prefill: {len(generator.tokenize('a', images=path))} tokens" in finished.stderr
    piped = run_program("generate", subject.path, "--image", path, "-n", 1, input=QUESTION)
    assert f"prefill: {len(generator.tokenize(QUESTION, images=path))} tokens" in piped.stderr
    assert "not audio" in fail("generate", subject.path, "--audio", path, "--prompt", "a")


def audio_inputs(subject, samples, text):
    """As VoxtralProcessor makes them, which needs mistral-common for its chat format."""
    padding = {"padding": True, "truncation": False, "pad_to_multiple_of": 480000}
    features = subject.processor._retrieve_input_features(
        [samples], 3000, sampling_rate=16000, return_tensors="pt", **padding
    )
    text = language_zoo.tekken_tokenizer().encode(text)
    tokens = [1, 3, 25, *[24] * (375 * len(features)), *text, 4]
    return {"input_ids": torch.tensor([tokens]), "input_features": features}


@recordings.needs_recordings
def test_a_recording_gives_the_reply_of_transformers(device):
    subject, path = exported("voxtral", device, context=900), recordings.PATHS[0]
    inputs = audio_inputs(subject, recordings.samples_of(path), "What is said?")
    reply = subject.check(subject.generator(), "What is said?", inputs, 64, audio=path)
    finished = call("generate", subject.path, "--audio", path, "--prompt", "What is said?", "-n", 1)
    assert f"prefill: {reply.prompt_tokens} tokens" in finished.stderr


def test_voxtral_prompts_have_the_form_that_mistral_common_gives(device):
    generator = exported("voxtral", device, context=900).generator()
    a, b = (language_zoo.tekken_tokenizer().encode(text) for text in ("a", " b"))
    turns = [*asking(text="a"), {"role": "assistant", "content": " b  "}, *asking(text="a")]
    assert generator.tokenize(turns) == [1, 3, *a, 4, *b, 2, 3, *a, 4]
    raw = generator.tokenize(
        "[INST][AUDIO][/INST]a[TRANSCRIBE]", audio=(np.zeros(9), 8000), raw=True
    )
    assert raw == [1, 3, 25, *[24] * 375, 4, *a, 34]


def test_audio_of_several_windows_up_to_the_limit(device):
    subject = exported("voxtral", device, context=900)
    generator = subject.generator()
    samples = np.random.default_rng(0).normal(0, 0.1, 16000 * 41).astype("f4")
    samples[:480000] *= 1e-4  # so that the second window's peak sets the floor of the first
    subject.check(generator, "Hm?", audio_inputs(subject, samples, "Hm?"), audio=(samples, 16000))
    cases = [
        ({"audio": (np.zeros(8000 * 61), 8000)}, "too long: the model's context holds 60 seconds"),
        ({"audio": (np.zeros(0), 8000)}, "empty"),
        ({"audio": (samples, 0)}, "sample rate"),
        ({"images": noise(5, 5)}, "takes text and audio, not images"),
    ]
    for media, message in cases:
        with pytest.raises(ingot.Error, match=message):
            generator.generate("a", **media)
