"""Which points are near which, in any dimension and any of the three norms: exactly, and in blocks of bounded size."""

from varsolve.neighbours.base import Subset
from varsolve.neighbours.budget import Budget
from varsolve.neighbours.closest import greatest_distance, least_distance, nearest
from varsolve.neighbours.pairs import Graph, Pairs, close_pairs, find_pairs

__all__ = [
    "Budget",
    "Graph",
    "Pairs",
    "Subset",
    "close_pairs",
    "find_pairs",
    "greatest_distance",
    "least_distance",
    "nearest",
]
