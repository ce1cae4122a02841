"""Language models of real sizes with random weights, and their check against transformers."""

from __future__ import annotations

from typing import Any

import ingot
import torch
import transformers
from ingot._export.decoder import Decoder
from torch import Tensor

SIZES: dict[str, dict[str, int]] = {
    "llama-3.2-1b": {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
    "smollm2-135m": {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
    },
}
CHECKED_STEPS = 8


def random_llama(sizes: dict[str, int], dtype: torch.dtype, device: str) -> Any:
    """The same weights on every call."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**sizes, tie_word_embeddings=True)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def compile_decoder(model: Any, context: int, **options: Any) -> ingot.Model:
    """The prefill and decode methods that `ingot export` makes."""
    methods = Decoder(model, context).methods()
    del methods["sample"]
    return ingot.compile(methods, device=model.device, require_full_compilation=True, **options)


class Conversation:
    """Drives a compiled decoder as the runner does."""

    def __init__(self, compiled: ingot.Model, device: str) -> None:
        self.session = compiled.session(check="deferred")
        length = int(compiled.inputs("decode")[0].shape[0])
        generator = torch.Generator().manual_seed(1)
        self.history = torch.randint(100, (length,), generator=generator).to(device)
        self._positions = torch.arange(length, device=device)

    def prefill(self, count: int, chunk: int = 512) -> Tensor:
        """Starts afresh on the first `count` tokens of the history."""
        for start in range(0, count, chunk):
            positions = self._positions[start : min(start + chunk, count)]
            last = self._positions[len(positions) - 1 : len(positions)]
            following = self.history[start + len(positions)].clone()
            logits: Tensor = self.session.run("prefill", self.history, positions, last)
            self.history[start + len(positions)] = following
        return logits

    def decode(self) -> Tensor:
        logits: Tensor = self.session.run("decode", self.history)
        return logits


def logit_error(conversation: Conversation, model: Any, prompt: int) -> float:
    """The worst error of a prefill's and some steps' logits, against one pass of `model`."""
    ours = [conversation.prefill(prompt)]
    ours += [conversation.decode() for _ in range(CHECKED_STEPS)]
    tokens = conversation.history[None, : prompt + CHECKED_STEPS]
    with torch.no_grad():
        expected = model(tokens, use_cache=False, logits_to_keep=len(ours)).logits[0].float()
    return float((torch.stack(ours) - expected).abs().max() / expected.abs().max())
