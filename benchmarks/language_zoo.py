"""Language models with random weights, each with a processor of its family's kind.

They are small for the tests, or of a released model's size for the benchmark.
`python language_zoo.py FAMILY FOLDER` saves a small one as the hub would hold it.
"""

from __future__ import annotations

import base64
import codecs
import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers as tf

with contextlib.redirect_stdout(io.StringIO()):
    import this

CORPUS = [
    *codecs.decode(this.s, "rot13").splitlines(),
    "What is in this picture? Describe what you hear, user and assistant, 12 times in 2024.",
    "Grüße aus Zürich, très élégant. Привет, мир! 東京は晴れです。 नमस्ते दुनिया 🙂🙂  \n\n",
]

# Earlier replies lose their reasoning, as in Qwen3's.
CHATML = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and '</think>' in m.content %}"
    "{{ m.content.split('</think>')[-1].lstrip('\\n') }}{% else %}{{ m.content }}{% endif %}"
    "<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
# The system message opens the first turn, and roles must alternate.
GEMMA = """{{ bos_token }}
{%- macro parts(content) %}{% if content is string %}{{ content | trim }}{% else %}
{%- for part in content %}{{ '<start_of_image>' if part.type == 'image' else part.text | trim }}
{%- endfor %}{% endif %}{% endmacro %}
{%- set has_system = messages[0].role == 'system' %}
{%- for m in (messages[1:] if has_system else messages) %}
{%- if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('alternate') }}{% endif %}
{{- '<start_of_turn>' + ('user' if m.role == 'user' else 'model') + '\\n' }}
{%- if loop.first and has_system %}{{ parts(messages[0].content) + '\\n\\n' }}{% endif %}
{{- parts(m.content) + '<end_of_turn>\\n' }}
{%- endfor %}{{ '<start_of_turn>model\\n' }}"""
VICUNA = (
    "{% for m in messages %}{{ '' if m.role == 'system' else m.role.upper() + ': ' }}"
    "{% for part in m.content %}{{ '<image>\\n' if part.type == 'image' else part.text + ' ' }}"
    "{% endfor %}{% endfor %}ASSISTANT:"
)


def _trained(pre_tokenizer: Any, special: list[str], alphabet: list[str]) -> dict[str, Any]:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(  # type: ignore[no-untyped-call]
        vocab_size=500, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def byte_level_tables(special: list[str]) -> dict[str, Any]:
    words = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    return _trained(words, special, words.alphabet())


def sentencepiece_tables(special: list[str]) -> dict[str, Any]:
    fallbacks = [f"<0x{byte:02X}>" for byte in range(256)]
    return _trained(tokenizers.pre_tokenizers.Metaspace(), special + fallbacks, [])


def chatml_tokenizer() -> Any:
    turns = ["<|im_start|>", "<|im_end|>"]
    tables = byte_level_tables(["<|endoftext|>", *turns])
    return tf.Qwen2Tokenizer(**tables, extra_special_tokens=turns, chat_template=CHATML)


def llama_tokenizer() -> Any:
    tables = sentencepiece_tables(["<unk>", "<s>", "</s>", "<image>"])
    marks = {"image_token": "<image>"}
    return tf.LlamaTokenizer(**tables, add_bos_token=True, extra_special_tokens=marks)


def gemma_tokenizer() -> Any:
    marks = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
        "sot_token": "<start_of_turn>",
        "eot_token": "<end_of_turn>",
    }
    tables = sentencepiece_tables(["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *marks.values()])
    return tf.GemmaTokenizer(
        **tables, add_bos_token=True, extra_special_tokens=marks, chat_template=GEMMA
    )


def write_tekken(path: Path) -> None:
    """Mistral's own kind of tokenizer file."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    named = {0: "<unk>", 1: "<s>", 2: "</s>", 3: "[INST]", 4: "[/INST]", 11: "<pad>"}
    named |= {5: "[AVAILABLE_TOOLS]", 6: "[/AVAILABLE_TOOLS]", 7: "[TOOL_RESULTS]"}
    named |= {8: "[/TOOL_RESULTS]", 9: "[TOOL_CALLS]", 14: "[PREFIX]", 16: "[SUFFIX]"}
    named |= {17: "[SYSTEM_PROMPT]", 18: "[/SYSTEM_PROMPT]", 19: "[TOOL_CONTENT]"}
    named |= {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    special = [named.get(rank, f"<SPECIAL_{rank}>") for rank in range(40)]
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    merged = [bytes(map(byte_of.__getitem__, a + b)) for a, b in byte_level_tables([])["merges"]]
    pieces = [bytes([byte]) for byte in range(256)] + list(dict.fromkeys(merged))[:200]
    capitals, small = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    lead = r"[^\r\n\p{L}\p{N}]?"
    contents = {
        "config": {
            "pattern": rf"{lead}{capitals}*{small}+|{lead}{capitals}+{small}*|\p{{N}}"
            r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            "num_vocab_tokens": len(pieces),
            "default_vocab_size": len(pieces) + len(special),
            "default_num_special_tokens": len(special),
            "version": "v7",
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(pieces)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": name, "is_control": True}
            for rank, name in enumerate(special)
        ],
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "audio_encoding_config": {"num_mel_bins": 128, "hop_length": 160, "window_size": 400},
            "chunk_length_s": 30.0,
        },
    }
    path.write_text(json.dumps(contents))


def tekken_tokenizer() -> Any:
    from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

    with tempfile.TemporaryDirectory() as folder:
        write_tekken(path := Path(folder, "tekken.json"))
        return convert_tekken_tokenizer(str(path), chat_template="")


def _stack(width: int, inner: int, layers: int, heads: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }


def _decoder(is_real: bool, *real: int) -> dict[str, Any]:
    vocabulary, *stack, groups, head = real if is_real else (520, 64, 128, 2, 4, 2, 32)
    sizes = {"vocab_size": vocabulary, "num_key_value_heads": groups, "head_dim": head}
    return _stack(*stack) | sizes | {"max_position_embeddings": 4096}


def llama(is_real: bool) -> tuple[Any, Any]:
    """Llama 3.2 1B."""
    sizes = _decoder(is_real, 128256, 2048, 8192, 16, 32, 8, 64)
    return tf.LlamaConfig(**sizes, tie_word_embeddings=True), chatml_tokenizer()


def qwen2(is_real: bool) -> tuple[Any, Any]:
    """Qwen2.5 0.5B."""
    return tf.Qwen2Config(**_decoder(is_real, 151936, 896, 4864, 24, 14, 2, 64)), chatml_tokenizer()


def qwen3(is_real: bool) -> tuple[Any, Any]:
    """Qwen3 0.6B."""
    sizes = _decoder(is_real, 151936, 1024, 3072, 28, 16, 8, 128)
    return tf.Qwen3Config(**sizes), chatml_tokenizer()


def gpt2(is_real: bool) -> tuple[Any, Any]:
    small = {"vocab_size": 520, "n_embd": 64, "n_layer": 2, "n_head": 2}
    config = tf.GPT2Config(**{} if is_real else small, bos_token_id=0, eos_token_id=0)
    return config, tf.GPT2Tokenizer(**byte_level_tables(["<|endoftext|>"]))


def _gemma_text(is_real: bool, window: int, *real: int) -> Any:
    small = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
    windows: dict[str, Any] = {"sliding_window": window} if is_real else small
    return tf.Gemma3TextConfig(**_decoder(is_real, *real), **windows)


def gemma3(is_real: bool) -> tuple[Any, Any]:
    """Gemma 3 1B."""
    return _gemma_text(is_real, 512, 262144, 1152, 6912, 26, 4, 1, 256), gemma_tokenizer()


def gemma3_vision(is_real: bool) -> tuple[Any, Any]:
    """Gemma 3 4B."""
    tokenizer = gemma_tokenizer()
    side, rows = (896, 256) if is_real else (112, 16)
    stack = _stack(1152, 4304, 27, 16) if is_real else _stack(48, 96, 1, 2)
    config = tf.Gemma3Config(
        text_config=_gemma_text(is_real, 1024, 262208, 2560, 10240, 34, 8, 4, 256),
        vision_config=tf.SiglipVisionConfig(
            **stack, image_size=side, patch_size=14, vision_use_head=False
        ),
        mm_tokens_per_image=rows,
        image_token_index=tokenizer.image_token_id,
    )
    images = tf.Gemma3ImageProcessor(size={"height": side, "width": side})
    return config, tf.Gemma3Processor(images, tokenizer, GEMMA, image_seq_length=rows)


def llava(is_real: bool) -> tuple[Any, Any]:
    """LLaVA 1.5 7B."""
    tokenizer, side = llama_tokenizer(), 336 if is_real else 70
    stack = _stack(1024, 4096, 24, 16) if is_real else _stack(48, 96, 3, 2)
    config = tf.LlavaConfig(
        text_config=tf.LlamaConfig(**_decoder(is_real, 32064, 4096, 11008, 32, 32, 32, 128)),
        vision_config=tf.CLIPVisionConfig(**stack, image_size=side, patch_size=14),
        image_token_index=tokenizer.image_token_id,
    )
    images = tf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size=side)
    processor = tf.LlavaProcessor(
        images, tokenizer, 14, "default", VICUNA, num_additional_image_tokens=1
    )
    return config, processor


def voxtral(is_real: bool) -> tuple[Any, Any]:
    """Voxtral Mini 3B."""
    stack = _stack(1280, 5120, 32, 20) if is_real else _stack(32, 128, 1, 1)
    config = tf.VoxtralConfig(
        text_config=tf.LlamaConfig(**_decoder(is_real, 131072, 3072, 8192, 30, 32, 8, 128)),
        audio_config=tf.VoxtralEncoderConfig(**stack),
        audio_token_id=24,
    )
    extractor = tf.WhisperFeatureExtractor(feature_size=128)
    return config, tf.VoxtralProcessor(extractor, tekken_tokenizer())


FAMILIES: dict[str, Callable[[bool], tuple[Any, Any]]] = {
    family.__name__: family
    for family in (llama, qwen2, qwen3, gpt2, gemma3, gemma3_vision, llava, voxtral)
}


def model_class(config: Any) -> Any:
    if hasattr(config, "vision_config"):
        return tf.AutoModelForImageTextToText
    return tf.AutoModelForSeq2SeqLM if hasattr(config, "audio_config") else tf.AutoModelForCausalLM


def randomized(config: Any) -> Any:
    """Its weights are large enough that a reply depends on all of the prompt, and none is zero."""
    torch.manual_seed(0)
    model = model_class(config).from_config(config).eval()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.add_(torch.randn_like(weight), alpha=0.03 if "embed_tokens" in name else 0.12)
    return model


def save_small(family: str, folder: Path) -> None:
    config, processor = FAMILIES[family](False)
    randomized(config).save_pretrained(folder)
    if hasattr(processor, "feature_extractor"):  # Mistral's folders have no tokenizer.json
        processor.feature_extractor.save_pretrained(folder)
        write_tekken(folder / "tekken.json")
    else:
        processor.save_pretrained(folder)


if __name__ == "__main__":
    save_small(sys.argv[1], Path(sys.argv[2]))
