"""The methods of a language model's file. src/tasks/text/decoder.h is their caller.

`history` is the runner's int64 [context + 1] tensor of the tokens so far, on the model's device.
Each method gives the FP32 logits of the next token and writes their best into it, so that greedy
steps need nothing from the host.
"""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ingot._export import sampling
from ingot._export.cache import KeyValueCache
from ingot._input import Input

CHUNK = 512


class Decoder(nn.Module):
    position: Tensor  # of the first token that is not in the cache

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        self.model = model
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64, device=model.device))
        tokens = torch.zeros(2, dtype=torch.int64, device=model.device)

        def probe() -> None:
            positions = torch.arange(2, device=model.device)
            self.vocabulary = len(self._logits(self._embed(tokens), positions, self.position))

        self.cache = KeyValueCache(model, context, probe)

    def prefill(self, history: Tensor, positions: Tensor, last: Tensor) -> Tensor:
        """Reads the tokens at `positions`. The rows after row `last` are padding."""
        return self._advance(history, self._embed(history[positions]), positions, None, last)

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
        text = self._embed(torch.where(is_text, history[positions], 0))
        embeddings = torch.where(is_text[:, None], text, media[rows.clamp(min=0)].to(text.dtype))
        return self._advance(history, embeddings, positions, ends, last)

    def decode(self, history: Tensor) -> Tensor:
        position = self.position.clone()
        return self._advance(history, self._embed(history[position]), position, None, None)

    def sample(self, history: Tensor, logits: Tensor, controls: Tensor, noise: Tensor) -> Tensor:
        """Replaces the best token by a drawn one. `noise` has a uniform number per position."""
        logits = sampling.penalize(logits, history, self.position, controls[3])
        token = sampling.draw(logits, controls[0], controls[1], controls[2], noise[self.position])
        history.index_copy_(0, self.position, token)
        return token

    def _embed(self, tokens: Tensor) -> Tensor:
        embeddings: Tensor = self.model.get_input_embeddings()(tokens[None])[0]
        return embeddings

    def _logits(self, embeddings: Tensor, positions: Tensor, row: Tensor | None) -> Tensor:
        picks = row is not None and self._can_skip_logits
        logits: Tensor = self.model(
            inputs_embeds=embeddings[None],
            position_ids=positions[None],
            use_cache=False,
            **{"logits_to_keep": row} if picks else {},
        ).logits[0]
        return (logits if picks or row is None else logits[row])[0].float()

    def _advance(
        self,
        history: Tensor,
        embeddings: Tensor,
        positions: Tensor,
        ends: Tensor | None,
        last: Tensor | None,
    ) -> Tensor:
        with self.cache.at(positions, ends):
            logits = self._logits(embeddings, positions, last)
        following = (positions if last is None else positions[last]) + 1
        history.index_copy_(0, following, logits.argmax(0, keepdim=True))
        self.position.copy_(following)
        return logits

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
