"""A torch module as a soft classifier, trained on S or ProbS."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit

from varsolve.blocks import slices
from varsolve.errors import InputError
from varsolve.hypotheses import logits
from varsolve.hypotheses.base import Classifier, Scorer
from varsolve.nonconcave.descent import Smoothed

_BLOCK = 2**16  # points in one forward pass
_IMITATION = 300  # iterations of L-BFGS
_WIDTHS = (0.08, 0.04, 0.02, 0.01)  # of the smoothings of Ψ
_STEPS = 40  # at each width
_PROBES = 64  # points whose scores are saved with the weights, which alone do not tell a tanh from a ReLU


class Network(Classifier):
    """A copy of a module that maps points (n, d) to one logit each, or to one for each class; u is their sigmoid.

    A module that ends in a sigmoid or a softmax gives u itself. The copy is `module`, and runs in evaluation mode.
    """

    name = "network"

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = _copied(module).eval()
        self._ending: str | None = None
        self._probes = np.zeros((0, 0))
        self._trained = [weight for weight in self.module.parameters() if weight.requires_grad]
        if not self._trained:
            raise InputError("the hypothesis has no parameter that requires a gradient, so there is nothing to fit")
        if any(weight.is_meta or weight.is_complex() or weight.dtype == torch.half for weight in self._trained):
            raise InputError("the hypothesis must hold weights of type float32, float64 or bfloat16, on a real device")

    def _output(self, X: np.ndarray) -> torch.Tensor:
        like = self._trained[0]
        return logits.output(self.module, torch.tensor(X, dtype=like.dtype, device=like.device), "the hypothesis")

    def _logits(self, X: np.ndarray) -> torch.Tensor:
        self._ending = self._ending or logits.ending(lambda: self._output(X[:2]))
        if self._ending is None:
            raise InputError("the output of the hypothesis has no gradient, so it cannot be fitted")
        return logits.logit(self._output(X), self._ending)

    def scores(self, X: np.ndarray) -> np.ndarray:
        blocks = (_array(self._logits(X[part])) for part in slices(len(X), _BLOCK))
        with torch.no_grad():
            return np.concatenate([np.zeros(0), *blocks])

    def soft(self, X: np.ndarray) -> np.ndarray:
        return expit(self.scores(X))

    def fitted(self, coarse: Scorer, fine: Scorer, target: np.ndarray) -> "Network":
        """Imitate the optimal labels, then descend the soft objective, and keep the stage of least risk.

        S is concave for a concave Ψ, so from a random start its descent tends to end at a constant.
        """
        self._check(coarse.points)
        pupil = Network(self.module)
        with torch.enable_grad(), logits.refusing("the hypothesis cannot be trained", RuntimeError):
            pupil._imitate(coarse, target)
            stages = [self, Network(pupil.module), *(Network(pupil.module) for _ in pupil._descend(coarse))]
        best = min((s for s in stages if np.isfinite(s.scores(coarse.points)).all()), key=fine.risk)
        result = Network(best.module)
        result._probes = np.random.default_rng(0).choice(coarse.points, _PROBES)
        return result

    def _check(self, X: np.ndarray) -> None:
        """Refuse a module that is no function of one point, since `predict` would not be what `risk` scores."""
        if not np.isfinite(scores := self.scores(X)).all():
            raise InputError("the hypothesis gives NaN or an infinite value on the problem's points")
        few, rounding = np.linspace(len(X) - 1, 0, 8).astype(int), 10 * torch.finfo(self._trained[0].dtype).eps
        if abs(self.scores(X[few]) - scores[few]).max() > max(rounding, 0.01) * abs(scores).max():
            raise InputError("the hypothesis's output for a point is random, or depends on the others in its batch")

    def _imitate(self, scorer: Scorer, target: np.ndarray) -> None:
        """Minimise the logistic loss against `target`, weighting each site by the mass that reaches it."""
        X, *rest = scorer.lesson(target)
        label, weight = (torch.tensor(values).to(self._trained[0]) for values in rest)
        optimiser = torch.optim.LBFGS(
            self._trained, max_iter=_IMITATION, history_size=20, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            scores = self._logits(X)
            value = torch.nn.functional.binary_cross_entropy_with_logits(scores, label, weight, reduction="sum")
            value.backward()
            return value.detach()

        optimiser.step(loss)

    def _descend(self, scorer: Scorer) -> Iterator[None]:
        """Take Adam steps on S or ProbS under ever sharper smoothings of Ψ, and yield after each smoothing."""
        for width in _WIDTHS:
            psi = scorer.objective.psi
            smooth = replace(
                scorer.objective, psi=psi if psi.concave and not psi.sees_only_support else Smoothed(psi, width)
            )
            optimiser = torch.optim.Adam(self._trained, lr=width / 10)
            schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
            for _ in range(_STEPS):
                optimiser.zero_grad()
                u = torch.sigmoid(self._logits(scorer.points))
                if not u.isfinite().all():
                    return
                u.backward(torch.tensor(smooth.gradient(scorer.problem, _array(u))).to(u))
                optimiser.step()
                schedule.step()
            yield

    def arrays(self) -> dict[str, np.ndarray]:
        weights = {name: _array(value) for name, value in self.module.state_dict().items() if torch.is_tensor(value)}
        return weights | {".probes": self._probes, ".scores": self.scores(self._probes)}

    def restored(self, arrays: Mapping[str, np.ndarray]) -> "Network":
        result, weights = Network(self.module), dict(arrays)
        result._probes, scores = weights.pop(".probes"), weights.pop(".scores")
        with suppress(RuntimeError):
            state = {name: value for name, value in result.module.state_dict().items() if not torch.is_tensor(value)}
            result.module.load_state_dict(state | {name: torch.tensor(value) for name, value in weights.items()})
            if np.allclose(expit(result.scores(result._probes)), expit(scores), rtol=0, atol=1e-3):
                return result
        raise InputError("the saved weights do not fit this hypothesis; give a module of the same layers")


def _copied(module: torch.nn.Module) -> torch.nn.Module:
    """Return a deep copy that L-BFGS can train."""
    # `deepcopy` refuses results that a module keeps, as `weight_norm` and pruning do.
    kept = (value for part in module.modules() for value in vars(part).values() if torch.is_tensor(value))
    with logits.refusing("the hypothesis cannot be copied"):
        result = deepcopy(module, {id(value): value.detach().clone() for value in kept if not value.is_leaf})
    for weight in result.parameters():
        if not weight.is_leaf:  # in a copy of TorchScript
            weight.detach_().requires_grad_()
        weight.data = weight.data.contiguous()
    return result


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
