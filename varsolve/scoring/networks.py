"""A torch module, or a run of `varsolve net train`, as a subject. The module is left as it was."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from varsolve.errors import InputError
from varsolve.hypotheses import logits
from varsolve.scoring.inputs import Inputs
from varsolve.scoring.subject import Subject, class_order, one_each
from varsolve.training.passes import evaluating, like, pass_size
from varsolve.training.results import load_model
from varsolve.training.run import Run
from varsolve.training.standard import STANDARD


def of_module(module: nn.Module, inputs: Inputs, name: str | None = None) -> Subject:
    """Return the classifier of a module with one logit, or two, or a final sigmoid or softmax, in evaluation mode."""
    name, weight = name or type(module).__name__, like(module, torch.empty(0))
    if not inputs.dimension:
        raise InputError("a torch module needs coordinates, which a finite space does not have")

    def batches(X: np.ndarray) -> tuple[Tensor, ...]:
        x = torch.from_numpy(inputs.shaped(X))
        return tuple(part.to(weight) for part in x.split(pass_size(weight.new_empty(0, *inputs.shape))))

    def output(x: Tensor) -> Tensor:
        with evaluating(module):
            return logits.output(module, x.clone(), name)  # the module may overwrite its input

    try:
        ending = logits.ending(lambda: output(batches(inputs.probes[:2])[0].requires_grad_()))
    except InputError as error:
        raise InputError(f"{error}{_channels_hint(module, inputs.shape)}") from error

    @torch.no_grad()
    def scores(X: np.ndarray) -> np.ndarray:
        return one_each(torch.cat([logits.logit(output(x), ending or "").double() for x in batches(X)]).cpu(), X)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def gradient(X: np.ndarray) -> np.ndarray:
        slopes: list[Tensor] = []
        for x in batches(X):
            total = logits.logit(output(x.requires_grad_()), ending or "").sum()
            slopes += torch.autograd.grad(total, x, materialize_grads=True)
        return np.nan_to_num(torch.cat(slopes).cpu().double().numpy().reshape(X.shape)) * inputs.scale

    if ending is None:  # it gives labels, or hides how it came by its scores
        return inputs.of_function(name, scores)
    return Subject.of_scores(name, scores, log_odds=ending in logits.TO_LOGITS, gradient=gradient)


def of_run(folder: Path, inputs: Inputs) -> Subject:
    """Return a run's network, which takes the problem's rows as its training took them from a file.

    A network for pixels clamps its input to [0, 1], as its perturbations were clamped.
    """
    record = Run(folder).record()
    shape, classes = tuple(record.data["shape"]), record.data["classes"]
    if len(classes) != 2:
        raise InputError(f"{folder} has {len(classes)} classes, and score takes two; train with --classes A,B")
    if math.prod(shape) != inputs.dimension:
        raise InputError(f"{folder} takes inputs of shape {shape}, but the problem has {inputs.dimension} coordinates")
    if (standard := STANDARD.get(record.settings.dataset)) and not set(classes) & set(map(str, inputs.classes)):
        classes = [standard.classes.index(name) for name in classes]
    sign, top = class_order(classes, inputs.classes), _top(inputs, folder) if record.settings.clamp else None
    channels_last = len(shape) == 3 and shape != inputs.shape == (*shape[1:], shape[0])
    network = _Run(load_model(folder), shape, channels_last, top, sign)
    subject = of_module(network, inputs, f"the run {folder}")
    if top is None:
        return subject
    notes = ("The run takes pixels in [0, 1], so the rows are divided by 255 for it; eps is not.",) * (top > 1)
    return replace(subject, bounds=(-inputs.centre / inputs.scale, (top - inputs.centre) / inputs.scale), notes=notes)


def _channels_hint(module: nn.Module, shape: tuple[int, ...]) -> str:
    """Return the remedy if the module begins with a Conv2d, and the rows are not images with their channels first."""
    first = next((layer for layer in module.modules() if list(layer.parameters(recurse=False))), None)
    if not isinstance(first, nn.Conv2d) or shape[:-2] == (first.in_channels,):
        return ""
    example = ", as X[:, None] has" * (len(shape) == 2 and first.in_channels == 1)
    return f"; a Conv2d needs X of shape (rows, {first.in_channels}, height, width){example}"


def _top(inputs: Inputs, folder: Path) -> float:
    """Return the value of a white pixel in the problem's rows."""
    atoms = inputs.problem.atoms
    pixels = inputs.raw(atoms.points if atoms else inputs.probes)
    for top in 1, 255:
        if pixels.min() > -1e-5 and pixels.max() < top + 1e-5 and (top == 1 or np.allclose(pixels, pixels.round())):
            return top
    raise InputError(f"{folder} takes pixels in [0, 1], but the rows range from {pixels.min():g} to {pixels.max():g}")


class _Run(nn.Module):
    def __init__(
        self, network: nn.Module, shape: tuple[int, ...], channels_last: bool, top: float | None, sign: int
    ) -> None:
        super().__init__()
        self.network, self.shape, self.channels_last, self.top, self.sign = network, shape, channels_last, top, sign

    def forward(self, x: Tensor) -> Tensor:
        x = (x.movedim(-1, 1) if self.channels_last else x).reshape(-1, *self.shape)
        return self.sign * logits.logit(self.network(x if self.top is None else (x / self.top).clamp(0, 1)), "")
