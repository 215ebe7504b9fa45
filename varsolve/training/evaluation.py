"""The figures of Table 1 of [G], for any model."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.intervals import wilson
from varsolve.training.passes import class_numbers, evaluating, like, logits, own_random_numbers, pass_size
from varsolve.training.perturbations import Cube, pgd, worst_draws

RHOS = (0.1, 0.05, 0.01)
Attack = Callable[[nn.Module, Tensor, Tensor, float], Tensor]
Batches = Iterator[tuple[Tensor, Tensor]]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """Accuracies in percent, over `n` inputs.

    `adv` is an upper estimate: a stronger attack may lower it. `intervals` has the 95% confidence interval of each
    figure, under the same keys. `pathological[k]` counts the misclassified inputs with exactly k draws right.
    """

    clean: float
    adv: float
    aug: float
    prob_acc: dict[float, float]
    intervals: dict[str, Any]
    pathological: list[int]
    n: int
    draws: int
    eps: float


@torch.inference_mode(False)  # attacks need gradients
def evaluate(
    model: nn.Module,
    x: Any,
    y: Any,
    *,
    eps: float,
    attack: Attack | None = None,
    attack_steps: int = 20,
    attack_step: float = 0.125,
    draws: int = 100,
    rhos: Sequence[float] = RHOS,
    clamp: bool = True,
    seed: int = 0,
    batch_size: int | None = None,
) -> Evaluation:
    """Return the shares of inputs that the model gets right, [G] section 6.1:

        Clean         as they are
        Adv           as they are, and also after the attack
        Aug           after one uniform draw from the ℓ∞ ball of radius ε, averaged over all `draws`
        ProbAcc(ρ)    after more than 1 − ρ of the draws

    The model runs in evaluation mode, on its own device. Its modes and torch's generator are left as they were.

    Parameters
    ----------
    x, y : inputs in [0, 1] (or any, without `clamp`) and their labels from 0, as tensors or arrays
    attack : `attack(model, x, y, eps)` returns perturbed inputs, which are then projected into the ball
    attack_steps, attack_step : the default attack is PGD from x, with this many steps of this share of ε
    seed : of the draws
    batch_size : the most inputs in one pass, by default chosen from their size and the device

    Examples
    --------
    >>> model = nn.Linear(1, 1)  # class 1 above 0.5
    >>> _ = model.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([-0.5])})
    >>> result = evaluate(model, [[0.1], [0.45], [0.6], [0.9]], [0, 0, 0, 1], eps=0.1)
    >>> result.clean, result.adv, result.prob_acc[0.1]
    (75.0, 50.0, 50.0)
    """
    draws, steps = checks.count(draws, "draws"), checks.count(attack_steps, "attack_steps")
    checks.number(attack_step, "attack_step")
    if any(checks.number(rho, "rho") > 1 for rho in rhos):
        raise InputError(f"each rho must lie in (0, 1], unlike {max(rhos):g}")
    x, y, cube = _checked(model, x, y, eps, clamp, seed)
    size = batch_size and checks.count(batch_size, "batch_size")

    def attacked(x: Tensor, y: Tensor) -> Tensor:
        if attack is None:
            return pgd(model, x, y, cube, steps, attack_step, stop=True)
        with torch.enable_grad():
            points = torch.as_tensor(attack(model, x.clone(), y.clone(), cube.eps)).detach().to(x)
        if points.shape != x.shape:
            raise InputError(
                f"the attack must return the shape of its inputs, {tuple(x.shape)}, not {tuple(points.shape)}"
            )
        return cube.project(points, x)

    clean = _right(model, _batches(model, x, y, "classifying", size))
    robust, right = clean, clean * draws
    if cube.eps > 0:
        weight = like(model, x)
        batches = _batches(model, x, y, "attacking", size or math.ceil(pass_size(x[:0].to(weight)) / 4))
        with own_random_numbers(weight.device):
            robust = clean & _right(model, ((attacked(*batch), batch[1]) for batch in batches))
        right = _right_draws(model, x, y, cube, draws, size)
    shares = {"clean": clean, "adv": robust, "aug": right.double() / draws}
    likely = {rho: draws - right < worst_draws(rho, draws) for rho in rhos}
    return Evaluation(
        **{name: _percent(share) for name, share in shares.items()},
        prob_acc={rho: _percent(share) for rho, share in likely.items()},
        intervals={name: _interval(share) for name, share in shares.items()}
        | {"prob_acc": {rho: _interval(share) for rho, share in likely.items()}},
        pathological=_histogram(right[~clean], draws),
        n=len(y),
        draws=draws,
        eps=cube.eps,
    )


def accuracy(model: nn.Module, x: Tensor, y: Tensor) -> float:
    """Return Clean alone."""
    return _percent(_right(model, _batches(model, x, y, "validating")))


def pathological(model: nn.Module, x: Any, y: Any, *, eps: float, draws: int, clamp: bool, seed: int) -> list[int]:
    """Return `Evaluation.pathological` alone, which needs draws only around the misclassified inputs."""
    x, y, cube = _checked(model, x, y, eps, clamp, seed)
    wrong = ~_right(model, _batches(model, x, y, "classifying"))
    return _histogram(_right_draws(model, x[wrong], y[wrong], cube, draws) if wrong.any() else y[:0].cpu(), draws)


def _checked(model: nn.Module, x: Any, y: Any, eps: float, clamp: bool, seed: int) -> tuple[Tensor, Tensor, Cube]:
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    x, y = (
        values.detach() if torch.is_tensor(values) else torch.tensor(checks.finite(values, name))
        for name, values in [("x", x), ("y", y)]
    )
    y, weight = class_numbers(y), like(model, x)
    if x.shape[:1] != y.shape or not len(y):
        raise InputError(f"each input needs one label 0, 1, ...; x has shape {tuple(x.shape)} and y {tuple(y.shape)}")
    cube = Cube(eps, clamp, torch.Generator(weight.device).manual_seed(seed))
    cube.check(x)
    with evaluating(model), torch.enable_grad():  # only a pass with gradients shows a final sigmoid
        logits(model(x[:1].to(weight, copy=True).requires_grad_()))
    return x, y, cube


def _batches(model: nn.Module, x: Tensor, y: Tensor, doing: str, size: int | None = None, copy: bool = True) -> Batches:
    """Yield batches on the model's device. A model may overwrite a `copy`, and an attack take gradients of it."""
    weight = like(model, x)
    size = size or pass_size(x[:0].to(weight))
    for start in range(0, len(y), size):
        _log.info("%s: %d of %d", doing, start, len(y))
        yield x[start : start + size].to(weight, copy=copy), y[start : start + size].to(weight.device, copy=copy)


def _right(model: nn.Module, batches: Batches) -> Tensor:
    """Return whether each input is classified correctly."""
    right = []
    with evaluating(model), torch.no_grad():
        for x, y in batches:
            output = logits(model(x))
            if output.isnan().any():
                raise InputError("the model's output is NaN")
            if y.max() >= output.shape[1]:
                raise InputError(f"y has the label {y.max()}, but the model knows {output.shape[1]} classes")
            right.append(output.argmax(1) == y)
    return torch.cat(right).cpu()


def _right_draws(model: nn.Module, x: Tensor, y: Tensor, cube: Cube, draws: int, size: int | None = None) -> Tensor:
    """Return how many draws around each input are classified correctly. Few inputs take several draws in a pass."""
    counts, size = torch.zeros(len(y), dtype=torch.long), size or pass_size(x[:0].to(like(model, x)))
    together = max(size // len(y), 1)
    for done in range(0, draws, together):
        count = min(together, draws - done)
        batches = _batches(model, x, y, f"draw {done + 1}/{draws}", size, copy=False)  # only the draws reach the model
        drawn = ((cube.sample(inputs, count).flatten(0, 1), labels.repeat(count)) for inputs, labels in batches)
        counts += _right(model, drawn).view(count, -1).sum(0)
    return counts


def _histogram(right: Tensor, draws: int) -> list[int]:
    return np.bincount(right.numpy(), minlength=draws + 1).tolist()


def _percent(shares: Tensor) -> float:
    return 100 * shares.double().sum().item() / len(shares)


def _interval(shares: Tensor) -> tuple[float, float]:
    low, high = wilson(_percent(shares) / 100, len(shares))
    return 100 * low, 100 * high
