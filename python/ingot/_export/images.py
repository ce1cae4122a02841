"""Exports a language model that also takes images, each at one fixed size."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ingot._export import chat, text
from ingot._export.request import Recipe, Request, transformers
from ingot._input import Input
from ingot.errors import UnsupportedError

_INTERPOLATIONS = {2: "bilinear", 3: "bicubic"}  # by Pillow's numbers


def accepts(request: Request) -> bool:
    config = request.config
    is_listed = type(config) in transformers().MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return is_listed and hasattr(config, "vision_config") and not config.is_encoder_decoder


class Encoder(nn.Module):
    """From uint8 [height, width, 3] to the rows of embeddings that stand for the image."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, model: Any, images: Any) -> None:
        super().__init__()
        self.model = model
        mean, deviation = (images.image_mean, images.image_std) if images.do_normalize else (0, 1)
        scale = images.rescale_factor if images.do_rescale else 1
        for name, value in (("mean", mean), ("deviation", deviation)):
            self.register_buffer(name, torch.tensor(value, device=model.device).float() / scale)

    def normalize(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() - self.mean) / self.deviation).permute(2, 0, 1)[None]

    def forward(self, pixels: Tensor) -> Tensor:
        values = self.normalize(pixels).to(self.model.dtype)
        rows: Tensor = self.model.get_image_features(values, return_dict=True).pooler_output[0]
        return rows


def prepare(request: Request) -> Recipe:
    processor = request.load_processor(transformers().AutoProcessor)
    if not hasattr(processor, "image_processor") or not hasattr(processor, "image_token"):
        raise UnsupportedError(f"{request.name} needs a processor with a token for images")
    tokenizer, framing = processor.tokenizer, _framing(processor.image_processor)
    recipe = text.begin(tokenizer, _chat(processor) if request.uses_chat_template else None)

    photo = _sample_photo()
    sample = processor(text=f"a{processor.image_token}b c", images=[photo], return_tensors="pt")
    size = framing["size"]
    if sample["pixel_values"].shape != (1, 3, size["height"], size["width"]):
        raise UnsupportedError(f"{request.name} cuts an image into tiles or patches of its own")

    auto_class = transformers().AutoModelForImageTextToText
    decoder = text.load_decoder(request, auto_class, tokenizer, recipe)
    model = decoder.model
    encoder = Encoder(model, processor.image_processor)
    pixels = torch.from_numpy(_framed(photo, framing)).to(model.device)
    sample = sample.to(model.device)
    if (encoder.normalize(pixels) - sample["pixel_values"]).abs().mean() > 0.01:
        raise UnsupportedError(f"a {type(processor.image_processor).__name__} has steps of its own")

    sample["pixel_values"] = encoder.normalize(pixels).to(model.dtype)
    with torch.no_grad():
        rows = encoder(pixels)
    is_two_way = _is_two_way(model, rows)
    decoder.check_media(dict(sample), model.config.image_token_id, rows, is_two_way)

    row = tokenizer.convert_ids_to_tokens(model.config.image_token_id)
    # Unless the processor has a longer form, the placeholder is the token that repeats.
    expansion = getattr(processor, "full_image_sequence", row * len(rows))
    opening, _, closing = expansion.partition(row * len(rows))
    expected = tokenizer.encode(f"a{opening}{row * len(rows)}{closing}b c")
    if sample["input_ids"][0].tolist() != expected:
        raise UnsupportedError(f"a {type(processor).__name__} marks an image in a way of its own")

    recipe.settings["media"] = {
        "images": framing,
        "placeholder": processor.image_token,
        "opening": opening,
        "row": row,
        "closing": closing,
        "is_two_way": is_two_way,
    }
    recipe.methods = decoder.methods((rows.shape[0], rows.shape[1]))
    recipe.methods["encode"] = (encoder, (Input(pixels.shape, dtype=torch.uint8),))
    return recipe


def _chat(processor: Any) -> dict[str, Any] | None:
    if processor.chat_template is None:
        return None
    template = chat.reduce(chat.jinja_renderer(processor, "image"), has_media=True)
    start = processor.tokenizer.bos_token
    has_start = start is not None and template["joints"]["start user"].startswith(start)
    return template | {"adds_special_tokens": not has_start}


def _framing(images: Any) -> dict[str, Any]:
    """The settings of src/tasks/vision/framing.h."""
    name = type(images).__name__
    size = {key: value for key, value in dict(images.size).items() if value is not None}
    crop = dict(images.crop_size) if getattr(images, "do_center_crop", None) else None
    is_fixed = size.keys() == {"height", "width"} or (size.keys() == {"shortest_edge"} and crop)
    if not images.do_resize or not is_fixed or getattr(images, "do_pan_and_scan", None):
        raise UnsupportedError(f"a {name} gives images of varying size, or several for each")
    if images.resample not in _INTERPOLATIONS:
        raise UnsupportedError(f"a {name} resizes by {images.resample!r}, not bilinear or bicubic")

    fill = None
    if getattr(images, "do_pad", None) and hasattr(images, "pad_to_square"):
        levels = (int(mean * 255) for mean in images.image_mean)
        fill = dict(zip(("red", "green", "blue"), levels, strict=True))
    return {
        "square_fill": fill,
        "shorter_side": size.get("shortest_edge"),
        "resize": size,
        "size": {side: (crop or size)[side] for side in ("height", "width")},
        "interpolation": _INTERPOLATIONS[images.resample],
        "rounding": "torch" if getattr(images, "backend", None) == "torchvision" else "pillow",
    }


def _sample_photo() -> Any:
    from PIL import Image

    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (13, 21, 3), np.uint8))


def _framed(photo: Any, framing: dict[str, Any]) -> np.ndarray[Any, Any]:
    """What the runner will make of the sample photo, which is wider than it is high."""
    from PIL import Image

    if (fill := framing["square_fill"]) is not None:
        square = Image.new("RGB", (photo.width, photo.width), tuple(fill.values()))
        square.paste(photo, (0, (photo.width - photo.height) // 2))
        photo = square
    height = framing["shorter_side"] or framing["resize"]["height"]
    width = framing["resize"].get("width", photo.width * height // photo.height)
    photo = photo.resize((width, height), Image.Resampling[framing["interpolation"].upper()])
    size = framing["size"]
    top, left = int((height - size["height"]) / 2), int((width - size["width"]) / 2)
    return np.array(photo.crop((left, top, left + size["width"], top + size["height"])))


@torch.no_grad()
def _is_two_way(model: Any, rows: Tensor) -> bool:
    """Whether an image's first row sees the rows after it."""
    if "token_type_ids" not in inspect.signature(model.forward).parameters:
        return False
    kinds = torch.ones(1, 2, dtype=torch.int64, device=rows.device)
    first, second = (
        model(inputs_embeds=torch.stack([rows[0], other])[None], token_type_ids=kinds).logits[0, 0]
        for other in (rows[-1], -rows[-1])
    )
    return not torch.equal(first, second)
