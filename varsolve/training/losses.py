"""The objective (38) of [G] on one batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.passes import class_numbers, cross_entropy, evaluating, pass_size
from varsolve.training.perturbations import Cube, worst_draws

CVARS = ("exact", "algorithm1", "authors")
_ROUNDS = 5  # T in Table 2 of [G]

Loss = Callable[[Tensor, Tensor], Tensor]


def prl_loss(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    eps: float,
    p: float,
    samples: int = 20,
    modified: bool = True,
    cvar: str = "exact",
    loss: Loss = cross_entropy,
    clamp: bool = True,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Return the batch's mean of max(ℓ(x), CVaR_p ℓ(x′)), [G] (38), with x′ uniform on the ℓ∞ ball around x.

    The draws are ranked in evaluation mode, without gradients. The worst ⌈p·samples⌉ of each input, or the input
    itself where it is worse than their mean, then go through the model once, in the mode that it is in. So dropout
    acts, and batch-norm statistics move, exactly as in one ordinary call `model(x)`, and every mode is left as it was.

    Parameters
    ----------
    model : gives a logit for each class, or one logit for class 1 against class 0
    x, y : a batch of inputs in [0, 1], and their labels from 0
    eps : the ball's radius, in the units of x
    p : the share of the worst draws that is averaged, in (0, 1]; any p ≤ 1/samples takes the worst alone
    samples : the draws for each input, M in [G]
    modified : m-PRL; without it the loss is the CVaR alone, as in the original PRL
    cvar : "exact", or for comparison "algorithm1" or "authors", which make all their passes in the model's own mode
    loss : ℓ(output, y), with one value for each example; by default the cross-entropy
    clamp : clamp the draws to [0, 1]; switch it off for data that are not pixels
    generator : the source of the draws, by default torch's own

    Examples
    --------
    >>> model = nn.Linear(4, 3)
    >>> x, y = torch.rand(8, 4), torch.randint(3, (8,))
    >>> value = prl_loss(model, x, y, eps=0.1, p=0.1)
    >>> value.backward()
    >>> bool(value >= nn.functional.cross_entropy(model(x), y) - 1e-6)
    True
    """
    objective = Prl(Cube(eps, clamp, generator), p, samples, modified, cvar, loss)
    if len(x) != len(y) or not len(x):
        raise InputError(f"x holds {len(x)} inputs and y {len(y)} labels; a batch needs as many of each, and some")
    if not (torch.compiler.is_compiling() or (x.is_cuda and torch.cuda.is_current_stream_capturing())):
        objective.cube.check(x)
        if loss is cross_entropy and y.numel() == len(y):  # not rows of probabilities, as mixup makes
            y = class_numbers(y)
    if not x.is_floating_point():
        raise InputError(f"x must hold floating-point numbers, not {x.dtype}")
    return objective(model, x, y)


@dataclass(frozen=True)
class Prl:
    """`prl_loss` with its settings checked once. A call never waits for the device, and its shapes are static."""

    cube: Cube
    p: float
    samples: int
    modified: bool
    cvar: str
    loss: Loss = cross_entropy

    def __post_init__(self) -> None:
        if checks.number(self.p, "p") > 1:
            raise InputError(f"p is a share of the draws, so it must lie in (0, 1], not {self.p:g}")
        object.__setattr__(self, "samples", checks.count(self.samples, "samples"))
        checks.one_of(self.cvar, CVARS, "cvar")

    def __call__(self, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return (self._exact if self.cvar == "exact" else self._algorithm1)(model, x, y).mean()

    @property
    def _tail(self) -> float:
        return worst_draws(self.p, self.samples)

    def _exact(self, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        """The empirical CVaR is the mean of the top pM losses, the last of them counting in part."""
        tail, kept = self._tail, math.ceil(self._tail)
        points = self.cube.sample(x, self.samples)
        if self.modified:
            points = torch.cat([points, x[None]])
        with torch.no_grad(), evaluating(model):
            losses = self._losses(model, points, y, pass_size(x))
        torch.clear_autocast_cache()  # it may now hold casts of the weights that no gradient flows through
        weights = (tail - torch.arange(kept, dtype=losses.dtype, device=x.device)).clamp_(max=1)[:, None] / tail
        worst, chosen = losses[: self.samples].topk(kept, dim=0)  # (kept, batch)
        if self.modified:
            own = losses[-1]
            chosen = chosen.masked_fill((own >= (weights * worst).sum(0)) | own.isnan(), self.samples)
        return (weights * self._losses(model, points[chosen, torch.arange(len(x), device=x.device)], y)).sum(0)

    def _algorithm1(self, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        """Algorithm 1 of [G]: T rounds of M passes, each round a subgradient step on the threshold α of (37).

        The authors' code starts α at 1, and divides its step by the batch size. The text leaves the start open. From 1,
        its full step would carry α above every loss of a new network and leave no gradient, so here it starts at the α
        that is best for the first round.
        """
        rate = 0.1 if self.p <= 0.01 else 1.0  # η_α in Table 2
        if self.cvar == "authors":
            rate /= len(x) * self.cube.ranks
        for done in range(_ROUNDS):
            torch.clear_autocast_cache()
            with torch.set_grad_enabled(torch.is_grad_enabled() and done == _ROUNDS - 1):
                losses = self._losses(model, self.cube.sample(x, self.samples), y, len(x))
            if done == 0:
                best = losses.topk(math.ceil(self._tail), dim=0).values[-1]
                alpha = torch.ones_like(best) if self.cvar == "authors" else best
            alpha = alpha - rate * (1 - (losses >= alpha).to(losses.dtype).mean(0) / self.p)
        cvar = alpha + (losses - alpha).relu().mean(0) / self.p
        return torch.maximum(cvar, self._losses(model, x[None], y)[0]) if self.modified else cvar

    def _losses(self, model: nn.Module, points: Tensor, y: Tensor, size: int | None = None) -> Tensor:
        """Return ℓ at points of shape (draws, batch, ...), taking `size` inputs in a pass."""
        inputs = points.flatten(0, 1)
        output = torch.cat([model(part) for part in inputs.split(size or len(inputs))])
        losses = self.loss(output, y.expand(len(points), *y.shape).flatten(0, 1))
        if losses.numel() != len(inputs):
            raise InputError("loss must return one value for each example, as reduction='none' does")
        return losses.view(points.shape[:2])
