"""What an exporter is asked for, and what it gives back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ingot import _options
from ingot.errors import FileError, InvalidArgumentError, UnsupportedError

_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Recipe:
    methods: dict[str, Any]  # as `compile` takes them
    settings: dict[str, Any]  # JSON for the native runner; its "task" names the command
    assets: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # for `compile`; the user's win


class Request:
    def __init__(
        self,
        source: Any,
        device: Any,
        precision: Any,
        context: int | None,
        processor: Any,
        uses_chat_template: bool = True,
        weights: str | None = None,
    ) -> None:
        if not isinstance(source, (str, torch.nn.Module)):
            raise InvalidArgumentError(
                f"expected a model's name, its folder or the model, got a {type(source).__name__}"
            )
        self.source = source
        self.name = source if isinstance(source, str) else type(source).__name__
        self.context = context
        self.weights = weights
        self.uses_chat_template = uses_chat_template
        self.precision = _options.precision(precision, None)
        weight = None if isinstance(source, str) else next(source.parameters(), None)
        self.device = str(device or ("cpu" if weight is None else weight.device))
        self._processor = processor
        self._loaded_dtype: torch.dtype | None = None

    @functools.cached_property
    def config(self) -> Any:
        """transformers' configuration. Raises where the source is not one of its models."""
        if isinstance(self.source, str):
            with self._loading():
                return transformers().AutoConfig.from_pretrained(self.source)
        if not hasattr(self.source, "config"):
            raise UnsupportedError(f"{self.name} is not a transformers model: use ingot.compile")
        return self.source.config

    def load_model(self, auto_class: Any) -> Any:
        """In the dtype of the precision: by default FP32 for a CPU, and its own for a GPU."""
        model: Any = self.source
        if isinstance(model, str):
            keeps_own = self.precision in (None, "as_written") and self.device != "cpu"
            dtype = "auto" if keeps_own else _HALVES.get(self.precision or "", torch.float32)
            with self._loading():
                model = auto_class.from_pretrained(self.source, dtype=dtype)
        elif model.training:
            raise InvalidArgumentError("the model is in training mode: call eval() first")
        self._loaded_dtype = model.dtype
        return model

    def load_processor(self, auto_class: Any) -> Any:
        """A tokenizer or a processor."""
        if self._processor is not None:
            return self._processor
        if not isinstance(self.source, str):
            raise InvalidArgumentError("give the model's tokenizer or processor as processor=")
        with self._loading():
            return auto_class.from_pretrained(self.source)

    def refuse_context(self) -> None:
        if self.context is not None:
            raise InvalidArgumentError(f"{self.name} has a fixed context, so give none")

    @property
    def compile_precision(self) -> str | None:
        """A model that is in half precision already keeps the FP32 parts that its authors chose."""
        is_done = self.precision in _HALVES and _HALVES[self.precision] == self._loaded_dtype
        return None if is_done else self.precision

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(f"cannot load {self.name}: {error}") from error
        except (ValueError, ImportError) as error:
            raise UnsupportedError(f"transformers cannot load {self.name}: {error}") from error


def transformers() -> Any:
    try:
        import transformers as package
    except ImportError:
        raise UnsupportedError("exporting this model needs transformers: pip install it") from None
    return package
