"""The methods of a language model's file. src/tasks/text/decoder.h is their caller.

`history` is the runner's int64 [context + 1] tensor of the tokens so far, on the model's device.
Each method gives the FP32 logits of the next token and writes their best into it, so that greedy
steps need nothing from the host.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export import sampling
from ingot._export.cache import KeyValueCache
from ingot._input import Input
from ingot.errors import InvalidArgumentError, UnsupportedError

CHUNK = 512


class Decoder(nn.Module):
    position: Tensor  # of the first token that is not in the cache

    def __init__(self, model: Any, context: int, cache_dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.model = model
        kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
        if others := sorted(kinds - {"full_attention", "sliding_attention"}):
            raise UnsupportedError(f"the runner has no cache for layers of the kinds {others}")
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64, device=model.device))
        tokens = torch.zeros(2, dtype=torch.int64, device=model.device)

        def probe() -> None:
            positions = torch.arange(2, device=model.device)
            self.vocabulary = len(self._logits(tokens, positions, self.position))

        try:
            self.cache = KeyValueCache(model, context, probe, cache_dtype)
        except (AttributeError, TypeError) as error:  # it took the stand-in for a mask as a tensor
            raise UnsupportedError(
                f"{type(model).__name__} does not leave its attention and masks to transformers' "
                f"attention interface: {error}"
            ) from error

    def prefill(self, history: Tensor, positions: Tensor, last: Tensor) -> Tensor:
        """Reads the tokens at `positions`. The rows after row `last` are padding."""
        return self._advance(history, history[positions], positions, None, last)

    def prefill_with_media(
        self,
        history: Tensor,
        positions: Tensor,
        last: Tensor,
        ends: Tensor,
        rows: Tensor,
        media: Tensor,
    ) -> Tensor:
        """Row i is `media[rows[i]]`, or its token if that is -1. It sees up to `ends[i]`."""
        is_text = rows < 0
        text = self.model.get_input_embeddings()(torch.where(is_text, history[positions], 0))
        embeddings = torch.where(is_text[:, None], text, media[rows.clamp(min=0)].to(text.dtype))
        return self._advance(history, embeddings, positions, ends, last)

    def decode(self, history: Tensor) -> Tensor:
        position = self.position.clone()
        # Steps that were queued behind a refused token still run.
        return self._advance(history, history[position].clamp(min=0), position, None, None)

    def sample(self, history: Tensor, logits: Tensor, controls: Tensor, noise: Tensor) -> Tensor:
        """Replaces the best token by a drawn one. `noise` has a uniform number per position."""
        logits = sampling.penalize(logits, history, self.position, controls[3])
        token = sampling.draw(logits, controls[0], controls[1], controls[2], noise[self.position])
        token = torch.where(history[self.position] < 0, -1, token)
        history.index_copy_(0, self.position, token)
        return token

    def _logits(self, inputs: Tensor, positions: Tensor, row: Tensor | None) -> Tensor:
        """`inputs` are embeddings or, better, tokens, which some models look up in every layer."""
        picks = row is not None and self._can_skip_logits
        with _fixed_angles(self.model):
            logits: Tensor = self.model(
                **{"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs[None]},
                position_ids=positions[None],
                use_cache=False,
                **{"logits_to_keep": row} if picks else {},
            ).logits[0]
        return (logits if picks or row is None else logits[row])[0].float()

    def _advance(
        self,
        history: Tensor,
        inputs: Tensor,
        positions: Tensor,
        ends: Tensor | None,
        last: Tensor | None,
    ) -> Tensor:
        with self.cache.at(positions, ends):
            logits = self._logits(inputs, positions, last)
        following = (positions if last is None else positions[last]) + 1
        history.index_copy_(0, following, sampling.best(logits[None]))
        self.position.copy_(following)
        return logits

    @torch.no_grad()
    def check_text(self) -> None:
        """Refuses a model that remembers by other means than its attention's keys and values."""
        positions = torch.arange(min(8, self.cache.context - 1), device=self.position.device)
        tokens = (positions * 37 + 11) % self.vocabulary
        history = self._history(tokens)
        self.prefill(history, positions[:-1], positions[-2:-1])
        history[positions[-1]] = tokens[-1]
        self._compare(self.decode(history), {"input_ids": tokens[None]})

    @torch.no_grad()
    def check_media(
        self, inputs: dict[str, Any], row: int, media: Tensor, is_two_way: bool
    ) -> None:
        """As `check_text`, on the model's own `inputs`, whose tokens `row` stand for `media`."""
        tokens = inputs["input_ids"][0]
        if len(tokens) >= self.cache.context:
            raise InvalidArgumentError(f"the context must hold more than {len(tokens)} tokens")
        positions, is_media = torch.arange(len(tokens) - 1).to(tokens), tokens[:-1] == row
        if is_media.sum() != len(media):
            raise UnsupportedError(f"expected {len(media)} tokens for media, got {is_media.sum()}")
        rows = torch.where(is_media, is_media.cumsum(0) - 1, -1)
        ends = torch.where(is_media & is_two_way, positions[is_media][-1], positions) + 1
        history = self._history(tokens)
        self.prefill_with_media(history, positions, positions[-1:], ends, rows, media)
        history[len(positions)] = tokens[-1]
        self._compare(self.decode(history), inputs)

    def _history(self, tokens: Tensor) -> Tensor:
        return nn.functional.pad(tokens, (0, self.cache.context + 1 - len(tokens)))

    def _compare(self, logits: Tensor, inputs: dict[str, Any]) -> None:
        for state in (self.position, *self.cache.buffers()):
            state.zero_()
        last = {"logits_to_keep": 1} if self._can_skip_logits else {}
        expected = self.model(**inputs, **last, use_cache=False).logits[0, -1].float()
        error = (logits - expected).norm() / expected.norm()
        if not error <= _rounding_allowed(self.model.dtype):
            raise UnsupportedError(
                f"with a cache of keys and values, the logits of {type(self.model).__name__} are "
                f"off by {error:.1%}: it keeps other state, or numbers its positions in its own way"
            )

    def methods(self, media_shape: tuple[int, int] | None = None) -> dict[str, Any]:
        """`media_shape` is that of the embeddings of one image, or of one window of audio."""
        context = self.cache.context
        history = Input((context + 1,), dtype=torch.int64)
        last = Input((1,), dtype=torch.int64)
        # A chunk must hold a whole image, whose rows may all see each other.
        longest = min(context, max(CHUNK, media_shape[0] + 128 if media_shape else 0))
        # The runner pads a single row, which saves an export.
        rows = Input(
            min_shape=(2,),
            opt_shape=(longest,),
            max_shape=(longest,),
            dtype=torch.int64,
            shared_dims={0: "rows"},
        )
        prefill: tuple[Any, ...] = (self.prefill, (history, rows, last))
        if media_shape is not None:
            media = Input(media_shape, dtype=self.model.dtype)
            prefill = (self.prefill_with_media, (history, rows, last, rows, rows, media))
        floats = [torch.empty(n, device="meta") for n in (self.vocabulary, 4, context + 1)]
        return {
            "prefill": prefill,
            "decode": (self.decode, (history,)),
            "sample": (self.sample, (history, *floats)),
        }


def _rounding_allowed(dtype: torch.dtype) -> float:
    if dtype != torch.float32:
        return 0.25
    return 0.02 if torch.backends.cuda.matmul.allow_tf32 else 1e-3


@contextlib.contextmanager
def _fixed_angles(model: nn.Module) -> Iterator[None]:
    """Some rotary embeddings test for a position beyond their training, which no context allows."""
    kinds = {module: getattr(module, "rope_type", None) for module in model.modules()}
    varying = {module: kind for module, kind in kinds.items() if kind in ("dynamic", "longrope")}
    try:
        for module in varying:
            vars(module)["rope_type"] = "default"
        yield
    finally:
        for module, kind in varying.items():
            vars(module)["rope_type"] = kind
