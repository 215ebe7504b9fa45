"""Refusing a search whose pairs would not fit, before many are listed."""

from dataclasses import dataclass, field

import numpy as np

from varsolve.limits import BYTES_PER_ARC, Limits, rounded_down
from varsolve.neighbours.base import Points
from varsolve.neighbours.search import search

_SAMPLE = 1000  # points of each set
_MARGIN = 0.8  # a suggested setting uses this share of the room


@dataclass(frozen=True)
class Budget:
    """The caller will hold `each` bytes for a pair, and `fixed` others. `eps` is the setting behind the radius."""

    limits: Limits = field(default_factory=Limits)
    each: float = 2 * BYTES_PER_ARC
    fixed: float = 0
    eps: float | None = None

    def fits(self, count: int) -> bool:
        """Whether this many pairs fit."""
        return self.limits.fits(size=self.fixed + self.each * count)

    def require(self, count: int) -> None:
        """Refuse unless this many pairs fit."""
        self.limits.require("use fewer rows or a smaller eps", size=self.fixed + self.each * count)

    def foresee(self, A: Points, B: Points, radius: float, norm: float) -> None:
        """Refuse if a sample shows that the pairs within the radius do not fit, and say what would."""
        if self.fits(len(A) * len(B)):
            return
        rng = np.random.default_rng(0)
        a, b = (X[np.sort(rng.choice(len(X), min(len(X), _SAMPLE), replace=False))] for X in (A, B))
        blocks = search(a, b, np.array([radius]), norm)
        distance = np.concatenate([block.high[block.high <= radius] for block in blocks])
        each = self.each * len(A) * len(B) / len(a) / len(b)  # what a sampled pair stands for
        size, room = each * max(len(distance) - 3 * len(distance) ** 0.5, 0), _MARGIN * self.limits.room

        def remedy(_: float) -> str:
            # A share s of the rows needs s·fixed + s²·each·pairs.
            share = 2 * room / (self.fixed + (self.fixed**2 + 4 * each * len(distance) * room) ** 0.5)
            rows = f"use {rounded_down(100 * share):g}% of the rows"
            fitting = int((room - self.fixed) / each)
            if not 10 <= fitting < len(distance) or not (shorter := np.sort(distance)[fitting] / radius * 0.999):
                return f"{rows} or a much smaller eps" if fitting >= 0 else rows
            if self.eps is None:
                return f"{rows}, or multiply eps by {rounded_down(shorter):g}"
            return f"{rows}, or eps {rounded_down(shorter * self.eps):g} or less"

        self.limits.require(remedy, size=self.fixed + size)
