"""Passing inputs through a user's model."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError

_KEEPING = ("Cat", "Clamp", "Clone", "Reshape", "Select", "Slice", "Squeeze", "ToCopy", "Unsqueeze", "View")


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


def like(model: nn.Module, x: Tensor) -> Tensor:
    """Return a tensor with the model's device and type. A model without weights works where x is, in float32."""
    return next((t for t in chain(model.parameters(), model.buffers()) if t.is_floating_point()), x[:0].float())


def own_random_numbers(device: torch.device) -> AbstractContextManager[None]:
    """Put torch's generators back afterwards."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def logits(output: Tensor) -> Tensor:
    """Return a column for each class, in float32 at least. A single column is the logit of class 1 against class 0."""
    if output.numel() == len(output) and last_operation(output) == "Sigmoid":
        raise InputError("the model must return a logit, but ends in a sigmoid, which would always mean class 1")
    output = output.reshape(len(output), -1).to(torch.promote_types(output.dtype, torch.float32))
    return nn.functional.pad(output, (1, 0)) if output.shape[1] == 1 else output


def last_operation(output: Tensor) -> str | None:
    """Return the name of the last operation that did more than move or clamp values, if gradients were recorded."""
    node = output.grad_fn
    while node and node.name().startswith(_KEEPING) and (before := node.next_functions[0][0]):
        node = before
    return node.name().partition("Backward")[0] if node else None


def class_numbers(y: Tensor) -> Tensor:
    """Return labels of any type and of shape (n,) or (n, 1) as torch wants them. This waits for the device."""
    if not y.ndim or y.numel() != len(y) or ((y != y.long()) | (y < 0)).any():
        values = checks.shown(y.unique().tolist())
        raise InputError(f"each input needs one label 0, 1, ...; y has shape {tuple(y.shape)} and the values {values}")
    return y.flatten().long()


def cross_entropy(output: Tensor, y: Tensor) -> Tensor:
    """Return each example's loss."""
    return nn.functional.cross_entropy(logits(output), y, reduction="none")


def pass_size(x: Tensor) -> int:
    """Return how many such inputs to take in a pass without gradients.

    A GPU should be filled. On a CPU, large passes leave the cache and make the allocator fault in new pages each time.
    """
    numbers = 2**15 if x.device.type == "cpu" else 2**23
    return max(64, min(numbers // math.prod(x.shape[1:]), 8192))
