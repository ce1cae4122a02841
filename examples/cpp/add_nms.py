"""Gives a detector the outputs that detect.cpp reads.

python add_nms.py yolo.pt2 detector.pt2 && ingot compile detector.pt2
"""

import sys

import torch
from torch import Tensor, nn
from torchvision.ops import nms


class WithNms(nn.Module):
    """`detector` gives [1, 4 + classes, anchors] as YOLOv8 does: centre, size, then scores."""

    def __init__(self, detector: nn.Module, least_score: float = 0.25, overlap: float = 0.45):
        super().__init__()
        self.detector, self.least_score, self.overlap = detector, least_score, overlap

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        anchors = self.detector(image)[0].T
        scores, classes = anchors[:, 4:].max(dim=1)
        centres, sizes = anchors[:, :2], anchors[:, 2:4]
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)

        likely = scores > self.least_score
        boxes, scores, classes = boxes[likely], scores[likely], classes[likely]
        # Each class is moved to a place of its own, so that none suppresses another.
        kept = nms(boxes + classes[:, None] * 4096.0, scores, self.overlap)
        return boxes[kept], scores[kept], classes[kept]


if __name__ == "__main__":
    source, destination = sys.argv[1:]
    program = torch.export.load(source)
    example, _ = program.example_inputs
    torch.export.save(torch.export.export(WithNms(program.module()), example), destination)
