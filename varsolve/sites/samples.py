"""The sites of balls that were sampled, and the vote that classifies every other point."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from varsolve.blocks import slices
from varsolve.sites.balls import InBalls
from varsolve.sites.base import find
from varsolve.votes import Voters

_BLOCK = 4_000_000  # coordinates of pairs of a point and an atom, at worst


@dataclass(frozen=True, eq=False)
class Samples(InBalls):
    """The contested sites are `samples`, then the midpoints of `pairs` of atoms, shape (2, m), that barely overlap.

    Any other point x goes by the vote of the balls that hold it, in which atom i counts its weight times
    exp(tilt·z − sharpness·|z|²), for z = (x − xᵢ)/ε. It takes the site among `level_sites` whose logit, in `levels`, is
    nearest to the result.
    """

    samples: np.ndarray
    pairs: np.ndarray
    sharpness: float
    tilt: np.ndarray
    voter_atom: np.ndarray
    voter_label: np.ndarray
    voter_weight: np.ndarray
    voter_threshold: np.ndarray
    levels: np.ndarray  # finite and increasing
    level_sites: np.ndarray

    @property
    def _points(self) -> np.ndarray:
        return self._boxes(np.arange(len(self.samples) + self.pairs.shape[1]))[0]

    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, drawn = np.empty((len(index), self.dimension)), index < len(self.samples)
        points[drawn] = self.samples[index[drawn]]
        points[~drawn] = self.atoms[self.pairs[:, index[~drawn] - len(self.samples)]].mean(axis=0)
        return points, points

    def ruled_by(self, voters: Voters) -> "Samples":
        """Return the same sites with these voters."""
        return replace(self, **{f"voter_{name}": value for name, value in vars(voters).items()})

    def nearest(self, among: np.ndarray, to: np.ndarray) -> None:
        return None  # in many dimensions the nearest sample says little, and the vote decides in the end

    def _contested(self, X: np.ndarray) -> np.ndarray:
        step = max(_BLOCK // self.atoms.size, 64)
        voted = np.concatenate([np.zeros(0, np.intp), *(self._voted(X[part]) for part in slices(len(X), step))])
        sample = find(X, self.samples)
        return np.where(sample >= 0, self.first + sample, voted)

    def _voted(self, X: np.ndarray) -> np.ndarray:
        atom, point = self._holders(X)
        z = (X[point] - self.atoms[atom]) / self.eps
        density = np.exp(np.minimum(z @ self.tilt - self.sharpness * np.square(z).sum(axis=1), 600))
        K = sparse.csr_array((density, (atom, point)), (len(self.atoms), len(X)))
        voters = Voters(self.voter_atom, self.voter_label, self.voter_weight, self.voter_threshold)
        logit = voters.logit(K)
        site = np.where(logit == 0, -1, len(self.atoms) + (logit > 0))
        zero, one = voters.weights(len(self.atoms)) @ K > 0
        if len(self.levels):
            site[zero & one] = self.level_sites[KDTree(self.levels[:, None]).query(_finite(logit[zero & one]))[1]]
        return np.where(zero == one, site, len(self.atoms) + one)


def _finite(logit: np.ndarray) -> np.ndarray:
    return np.clip(logit, -1e3, 1e3)[:, None]
