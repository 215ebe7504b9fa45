"""Values on a lattice as an image, as level lines and as regions.

`imshow` and `contour` draw the same, but spend most of their time on floating-point pixels and colour maps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.image import PcolorImage
from matplotlib.path import Path


def draw_image(ax: Axes, pixels: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    """Draw bytes of RGBA, shape (rows from the bottom, columns, 4), between (left, right, bottom, top)."""
    x, y = np.linspace(*extent[:2], pixels.shape[1] + 1), np.linspace(*extent[2:], pixels.shape[0] + 1)
    ax.add_image(PcolorImage(ax, x, y, pixels, extent=extent))


def draw_lines(ax: Axes, xy: Sequence[np.ndarray], values: np.ndarray, levels: Sequence[float], **style: Any) -> Any:
    """Draw where the values at (xy[0][i], xy[1][j]) cross these levels, and return the points (n, 2) of the lines."""
    contours = contour_generator(xy[0], xy[1], values.T, line_type="Separate")
    lines: list[Any] = [line for level in levels for line in contours.lines(level)]
    ax.add_collection(LineCollection(lines, **style), autolim=False)
    return np.concatenate([np.empty((0, 2)), *lines])


def draw_above(ax: Axes, xy: Sequence[np.ndarray], values: np.ndarray, levels: Sequence[float], **style: Any) -> None:
    """Fill, for each level, the region where the values are above it."""
    contours = contour_generator(xy[0], xy[1], values.T, fill_type="ChunkCombinedCode")
    regions: list[Any] = [contours.filled(level, np.inf) for level in levels]
    paths = [Path(points, codes) for (points,), (codes,) in regions if points is not None]
    ax.add_collection(PathCollection(paths, **style), autolim=False)
