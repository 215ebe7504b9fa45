"""The ℓ∞ ball around an input: random points of it, and a search for its worst."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.passes import cross_entropy, evaluating, logits

_ROUNDING = 1e-5  # resizing an image can leave its pixels this far outside [0, 1]


@dataclass(frozen=True)
class Cube:
    """The points within `eps` of an input in every coordinate, then clamped to [0, 1] if `clamp` is set.

    Several processes each hold part `rank` of `ranks` of a batch, and draw what one process would draw for that part.
    """

    eps: float
    clamp: bool = True
    generator: torch.Generator | None = None
    rank: int = 0
    ranks: int = 1

    def __post_init__(self) -> None:
        if checks.number(self.eps, "eps", zero=True) > 1 and self.clamp:
            raise InputError(f"eps is in units of pixels in [0, 1], so {self.eps:g} is too large; try {self.eps:g}/255")

    def check(self, x: Tensor) -> None:
        """Refuse inputs that clamping would destroy. This waits for the device."""
        low, high = torch.stack(torch.aminmax(x.detach())).tolist()
        checks.finite([low, high], "the input")
        if self.clamp and (low < -_ROUNDING or high > 1 + _ROUNDING):
            raise InputError(
                f"the inputs range from {low:g} to {high:g}, but pixels must lie in [0, 1]: divide by 255 and "
                "normalise inside the model, or for other data pass clamp=False (--no-clamp)"
            )

    def sample(self, x: Tensor, count: int) -> Tensor:
        """Return uniform draws around each input, of shape (count, *x.shape)."""
        noise = x.new_empty(count, self.ranks, *x.shape).uniform_(-self.eps, self.eps, generator=self.generator)
        return self._clamped(noise[:, self.rank].add_(x))

    def project(self, points: Tensor, x: Tensor) -> Tensor:
        """Return the nearest points of the cubes around x."""
        return self._clamped(points.clamp(x - self.eps, x + self.eps))

    def _clamped(self, points: Tensor) -> Tensor:
        return points.clamp_(0, 1) if self.clamp else points


def worst_draws(share: float, draws: int) -> float:
    """Return share·draws, but no less than one draw. Rounding keeps 0.07·100 from coming to more than 7."""
    return max(round(share * draws, 9), 1)


def pgd(model: nn.Module, x: Tensor, y: Tensor, cube: Cube, steps: int, step: float, *, stop: bool) -> Tensor:
    """Ascend the loss from x by `steps` signed gradient steps of `step`·ε each, within the cube.

    With `stop`, an input stays where it is first misclassified, and takes no more work.
    """
    points, moving = x.detach(), torch.arange(len(x), device=x.device)
    result = points.clone() if stop else points
    with evaluating(model), torch.enable_grad():
        for _ in range(steps):
            output = model(points.requires_grad_())
            (gradient,) = torch.autograd.grad(cross_entropy(output, y).sum(), points)
            points = cube.project(points.detach() + step * cube.eps * gradient.sign(), x)
            if stop:
                right = logits(output).argmax(1) == y
                moving, points, x, y = (values[right] for values in (moving, points, x, y))
                result[moving] = points
                if not len(moving):
                    break
    return result if stop else points
