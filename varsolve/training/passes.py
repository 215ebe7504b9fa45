"""Passing inputs through a user's model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, then give every submodule its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:  # parents come first, and `train` also sets their children
            if module.training != mode:
                module.train(mode)


def logits(output: Tensor) -> Tensor:
    """Return a column for each class, in float32 at least. A single column is the logit of class 1 against class 0."""
    output = output.reshape(len(output), -1).to(torch.promote_types(output.dtype, torch.float32))
    return nn.functional.pad(output, (1, 0)) if output.shape[1] == 1 else output


def cross_entropy(output: Tensor, y: Tensor) -> Tensor:
    """Return each example's loss."""
    return nn.functional.cross_entropy(logits(output), y, reduction="none")


def pass_size(x: Tensor) -> int:
    """Return how many such inputs to take in a pass without gradients: what fills a GPU, or fits a CPU's cache."""
    numbers = 2**17 if x.device.type == "cpu" else 2**24
    return max(1, min(numbers // math.prod(x.shape[1:]), 8192))
