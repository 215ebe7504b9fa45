"""The paper's two networks, a perceptron for tables, and users' own."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.passes import evaluating, logits


def cnn(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """The MNIST network of [G], Appendix B.2. Pooling before the ReLU gives the same function with less work."""
    channels, height, width = input_shape
    return nn.Sequential(
        nn.Conv2d(channels, 32, 3),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 64, 3),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(64 * ((height - 4) // 2) * ((width - 4) // 2), 128),
        nn.ReLU(inplace=True),
        nn.Dropout(0.5),
        nn.Linear(128, num_classes),
    )


def _normalised_conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    """Two convolutions and a shortcut. A block that widens also halves the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = _normalised_conv(inputs, outputs, 3, outputs // inputs)
        self.second = _normalised_conv(outputs, outputs, 3)
        self.shortcut = nn.Identity() if inputs == outputs else _normalised_conv(inputs, outputs, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """ResNet-18 with a 3×3 stem and no pooling after it, as is usual for CIFAR-10."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        _normalised_conv(input_shape[0], 64, 3),
        nn.ReLU(inplace=True),
        *map(_Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, num_classes),
    )


def mlp(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """Two hidden layers of 256 units. The first layer standardises the features, whatever their units."""
    features = math.prod(input_shape)
    return nn.Sequential(
        nn.Flatten(),
        nn.BatchNorm1d(features, affine=False),
        nn.Linear(features, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, num_classes),
    )


NETWORKS = {"cnn": cnn, "resnet18": resnet18, "mlp": mlp}


def is_image(shape: Sequence[int]) -> bool:
    """Whether the convolutional networks take inputs of this shape."""
    return len(shape) == 3 and min(shape[1:]) >= 6


def imported(name: str) -> Callable[..., Any]:
    """Return what "module:function" names. As under `python -m`, the module may lie in the current folder."""
    sys.path.insert(0, "")
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name!r} from this folder, as module:function: {error}") from None
    finally:
        sys.path.remove("")
    if not callable(function):
        raise InputError(f"{name!r} must name a function or a class")
    return function


def build(arch: str, shape: Sequence[int], classes: int) -> nn.Module:
    """Return a new network for inputs of this shape."""
    if ":" in arch:
        return _users_network(arch, tuple(shape), classes)
    if checks.one_of(arch, [*NETWORKS, "module:factory"], "arch") != "mlp" and not is_image(shape):
        raise InputError(f"arch {arch!r} takes images of 6×6 pixels or more, not shape {tuple(shape)}; try 'mlp'")
    # Channels-last is two to three times faster, but would break a user's model that flattens with `view`.
    return NETWORKS[arch](shape, classes).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _users_network(arch: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    factory = imported(arch)
    signature = inspect.signature(factory)
    known = {"input_shape": shape, "num_classes": classes}
    arguments = {name: value for name, value in known.items() if name in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"{arch} may ask only for input_shape and num_classes, but is {error}") from None
    model = factory(**arguments)
    if not isinstance(model, nn.Module):
        raise InputError(f"{arch} must return a torch.nn.Module, not {type(model).__name__}")
    try:
        with evaluating(model), torch.enable_grad():
            outputs = logits(model.cpu()(torch.zeros(2, *shape))).shape[1]
    except (RuntimeError, ValueError, AttributeError) as error:
        raise InputError(f"{arch} does not turn a batch of shape {(2, *shape)} into logits: {error}") from None
    if outputs != classes:
        raise InputError(f"{arch} gives logits for {outputs} classes, but the data has {classes}")
    return model
