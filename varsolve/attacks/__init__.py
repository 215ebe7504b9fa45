"""The optimal attack, completed from an engine's plan and placed in the data's coordinates."""

from varsolve.attacks.full import FullAttack, Moves, Perturbed

__all__ = ["FullAttack", "Moves", "Perturbed"]
