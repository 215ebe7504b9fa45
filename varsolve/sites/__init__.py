"""Where the sites of a discrete problem are, and on which of them a point falls.

Each kind is a record of plain arrays, so that a solution can store it.
"""

from varsolve.sites.base import Numbered, Sites
from varsolve.sites.faces import Faces
from varsolve.sites.grid import Grid
from varsolve.sites.intervals import Intervals
from varsolve.sites.samples import Samples
from varsolve.sites.tree import Tree
from varsolve.sites.voronoi import Voronoi

__all__ = ["KINDS", "Faces", "Grid", "Intervals", "Numbered", "Samples", "Sites", "Tree", "Voronoi"]

KINDS: dict[str, type[Sites]] = {
    "numbered": Numbered,
    "voronoi": Voronoi,
    "grid": Grid,
    "intervals": Intervals,
    "faces": Faces,
    "tree": Tree,
    "samples": Samples,
}
