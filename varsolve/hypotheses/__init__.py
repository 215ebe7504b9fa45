"""The best classifier within a hypothesis class: [G] Example 2, Theorems 3 and 4. Only `network` imports torch."""

import sys
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.hypotheses.base import Classifier

__all__ = ["Classifier", "as_hypothesis"]


def as_hypothesis(hypothesis: Any) -> Classifier:
    """Return a first member of the class that "linear" or a torch module stands for."""
    if (torch := sys.modules.get("torch")) and isinstance(hypothesis, torch.nn.Module):
        from varsolve.hypotheses.network import Network

        return Network(hypothesis)
    if not isinstance(hypothesis, str):
        raise InputError(f"hypothesis must be 'linear' or a torch module, not {checks.shown(hypothesis)}")
    from varsolve.hypotheses.linear import Halfspace

    checks.one_of(hypothesis, [Halfspace.name], "hypothesis")
    return Halfspace(np.zeros(0), 0.0)
