"""Points under `adversarial` or `ess-sup`, solved on the graph of their conflicts.

Two atoms of opposite classes conflict if their balls overlap. The *level* of a class 0 atom is the greatest log-odds η̂
in its ball, and that of a class 1 atom the least; under the 0-1 loss it is ±∞. Levels belong to a classifier if and
only if, in each conflict, class 1's is at most class 0's.
"""

from varsolve.clouds.cloud import Cloud

__all__ = ["Cloud"]
