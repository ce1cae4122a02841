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
CHECKED_STEPS = 8


def random_llama(name: str, dtype: Any, device: str) -> Any:
    """The same weights on every call. They have 16 levels, so even INT4 can be checked closely."""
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


def reference_logits(model: Any, tokens: list[int]) -> Any:
    """transformers' logits after each of the tokens."""
    import torch

    given = torch.tensor([tokens], device=model.device)
    return model(given, use_cache=False).logits[0].float()


def error(actual: Any, expected: Any) -> float:
    return float((actual - expected).abs().max() / expected.abs().max())


def logit_error(compiled: ingot.Model, tokens: list[int], expected: Any) -> float:
    """Of a prefill of all but the last few tokens, and of a step on each of those."""
    import torch

    prompt = len(tokens) - CHECKED_STEPS
    history = torch.zeros(CONTEXT + 1, dtype=torch.int64, device=expected.device)
    positions = torch.arange(prompt, device=expected.device)
    session, logits = compiled.session(), []
    for step in range(1 + CHECKED_STEPS):
        history[: len(tokens)] = torch.tensor(tokens)  # over the model's own choice
        call = ("decode", history) if step else ("prefill", history, positions, positions[-1:])
        logits.append(session.run(*call))
    return error(torch.stack(logits), expected[prompt - 1 :])


def rates(generator: ingot.Generator, prompt: int, steps: int) -> tuple[float, float]:
    """Tokens a second in prefill, and in the greedy steps after it."""
    generator.reset()
    tokens = random_tokens(prompt)
    reply = generator.generate(tokens, max_new_tokens=steps + 1, temperature=0, ignore_end=True)
    return prompt / reply.prefill_seconds, steps / reply.decode_seconds
