"""Saves one model as the installed PyTorch exports it. It needs no Ingot."""

from pathlib import Path

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Linear(4, 3)
        for index, weight in enumerate([*self.parameters(), self.norm.running_mean]):
            weight.data = (torch.arange(weight.numel()) * (index + 1.0)).sin().view_as(weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.norm(self.conv(x)).relu_().flatten(2).transpose(1, 2)
        tokens = nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)
        return self.head(tokens.reshape(x.shape[0] * 3, -1, 4).mean(1))


if __name__ == "__main__":
    batch = ({0: torch.export.Dim("batch", max=8)},)
    program = torch.export.export(Net().eval(), (torch.zeros(2, 2, 5, 5),), dynamic_shapes=batch)
    for node in program.graph.nodes:  # their traces hold paths on this machine
        node.meta.pop("stack_trace", None)
    release = ".".join(torch.__version__.split(".")[:2])
    torch.export.save(program, Path(__file__).with_name(f"torch-{release}.pt2"))
