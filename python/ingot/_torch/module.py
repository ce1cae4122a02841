"""A compiled model that can sit inside another nn.Module."""

from __future__ import annotations

from typing import Any

import torch

from ingot._model import Model

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling


class Module(Model, torch.nn.Module):
    """It has no parameters, so `to`, `half` and `train` leave it as it was compiled."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.training = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks:
            return torch.nn.Module.__call__(self, *args, **kwargs)
        if _is_dynamo_compiling():
            return self.forward(*args, **kwargs)
        return self._loaded.call(None, args, kwargs)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        call: Any = Model.__call__
        if _is_dynamo_compiling():
            call = torch.compiler.disable(call)
        return call(self, *args, **kwargs)
