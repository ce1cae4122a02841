"""Small language models, saved and exported as a hub folder would be, and their references."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ingot
import language_zoo
import torch
import transformers
from helpers import error

_FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Exported:
    folder: Path
    path: Path
    model: Any
    reference: Any
    processor: Any

    def generator(self):
        return ingot.Generator(self.model)

    @torch.no_grad()
    def check(self, generator, prompt, inputs, count=32, **media):
        """Compares the prompt's tokens, its logits and a greedy reply with those from `inputs`."""
        tokens = inputs["input_ids"][0].tolist()
        assert generator.tokenize(prompt, **media) == tokens
        expected = self.reference.generate(
            **inputs,
            max_new_tokens=count,
            do_sample=False,
            eos_token_id=None,
            output_logits=True,
            return_dict_in_generate=True,
        )
        reply = generator.generate(prompt, max_new_tokens=count, ignore_end=True, **media)
        assert error(generator.logits(prompt, **media), expected.logits[0][0]) < 1e-4
        assert reply.tokens == expected.sequences[0, len(tokens) :].tolist()
        return reply


def save(family):
    folder = Path(_FOLDER.name, family)
    if not folder.exists():
        language_zoo.save_small(family, folder)
    return folder


@functools.cache
def exported(family, device, context=700, **options):
    folder = save(family)
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name), "model.ingot")
    ingot.export(folder, device=device, context=context, **options).save(path)
    config = transformers.AutoConfig.from_pretrained(folder)
    reference = language_zoo.model_class(config).from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    return Exported(folder, path, ingot.load(path), reference, processor)
