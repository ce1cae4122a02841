"""Language models of real sizes with random weights, and how to check and time a generator."""

from __future__ import annotations

from typing import Any

import ingot
import numpy as np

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
CONTEXT = 4096


def random_llama(name: str, dtype: Any, device: str) -> Any:
    """The same weights on every call. Every format holds them exactly, so checks can be tight."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        **SIZES[name], tie_word_embeddings=True, max_position_embeddings=CONTEXT
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for weight in model.requires_grad_(False).parameters():
        if weight.ndim == 2:
            groups = weight.random_(16).view(-1, 32)
            groups[:, 0], groups[:, 1] = 0, 15
            groups[1::2, :2] = 15 - groups[1::2, :2]
            weight.sub_(7.5).div_(256)
    return model


def export(model: Any, **options: Any) -> ingot.Model:
    import language_zoo

    return ingot.export(model, processor=language_zoo.chatml_tokenizer(), **options)


def random_tokens(count: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(1).integers(10, 500, count)]


def logits_of(model: Any, tokens: list[int]) -> Any:
    """transformers' logits of the token after these."""
    import torch

    with torch.no_grad():
        given = torch.tensor([tokens], device=model.device)
        return model(given, use_cache=False, logits_to_keep=1).logits[0, -1].float().cpu().numpy()


def logits_after_steps(generator: ingot.Generator, prompt: int) -> tuple[list[int], Any]:
    """Some tokens and the logits after them, from a cache that prefill and decode have filled."""
    generator.reset()
    tokens = random_tokens(prompt)
    tokens += generator.generate(tokens, max_new_tokens=8, temperature=0, ignore_end=True).tokens
    return tokens, generator.logits(tokens)


def error(actual: Any, expected: Any) -> float:
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def rates(generator: ingot.Generator, prompt: int, steps: int) -> tuple[float, float]:
    """Tokens a second in prefill, and in the greedy steps after it."""
    generator.reset()
    tokens = random_tokens(prompt)
    reply = generator.generate(tokens, max_new_tokens=steps + 1, temperature=0, ignore_end=True)
    return prompt / reply.prefill_seconds, steps / reply.decode_seconds
