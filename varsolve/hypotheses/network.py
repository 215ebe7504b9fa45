"""A torch module as a soft classifier, trained on S or ProbS."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit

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
        self.module = deepcopy(module).eval()
        self._ending: str | None = None
        self._probes = np.zeros((0, 0))
        self._trained = [weight for weight in self.module.parameters() if weight.requires_grad]
        if not self._trained:
            raise InputError("the hypothesis has no parameter that requires a gradient, so there is nothing to fit")

    def _output(self, X: np.ndarray) -> torch.Tensor:
        like = self._trained[0]
        return logits.output(self.module, torch.tensor(X, dtype=like.dtype, device=like.device), "the hypothesis")

    def _logits(self, X: np.ndarray) -> torch.Tensor:
        self._ending = self._ending or logits.ending(lambda: self._output(X[:2]))
        if self._ending is None:
            raise InputError("the output of the hypothesis has no gradient, so it cannot be fitted")
        return logits.logit(self._output(X), self._ending)

    def scores(self, X: np.ndarray) -> np.ndarray:
        blocks = (_array(self._logits(X[first : first + _BLOCK])) for first in range(0, len(X), _BLOCK))
        with torch.no_grad():
            return np.concatenate([np.zeros(0), *blocks])

    def soft(self, X: np.ndarray) -> np.ndarray:
        return expit(self.scores(X))

    def fitted(self, coarse: Scorer, fine: Scorer, target: np.ndarray) -> "Network":
        """Imitate the optimal labels, then descend the soft objective, and keep the stage of least risk.

        S is concave for a concave Ψ, so from a random start its descent tends to end at a constant.
        """
        if not np.isfinite(self.scores(coarse.points)).all():
            raise InputError("the hypothesis gives NaN or an infinite value on the problem's points")
        pupil = Network(self.module)
        with torch.enable_grad():
            pupil._imitate(coarse, target)
            stages = [self, Network(pupil.module), *(Network(pupil.module) for _ in pupil._descend(coarse))]
        best = min((s for s in stages if np.isfinite(s.scores(coarse.points)).all()), key=fine.risk)
        result = Network(best.module)
        result._probes = np.random.default_rng(0).choice(coarse.points, _PROBES)
        return result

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
        weights = {name: _array(value) for name, value in self.module.state_dict().items()}
        return weights | {".probes": self._probes, ".scores": self.scores(self._probes)}

    def restored(self, arrays: Mapping[str, np.ndarray]) -> "Network":
        result, weights = Network(self.module), dict(arrays)
        result._probes, scores = weights.pop(".probes"), weights.pop(".scores")
        with suppress(RuntimeError):
            result.module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
            if np.allclose(expit(result.scores(result._probes)), expit(scores), rtol=0, atol=1e-3):
                return result
        raise InputError("the saved weights do not fit this hypothesis; give a module of the same layers")


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
