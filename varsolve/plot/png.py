"""A figure as a PNG file."""

from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from varsolve.files import replacing

DPI = 110


def save_png(figure: Figure, path: str | PathLike[str]) -> None:
    """Write an opaque figure, whole or not at all."""
    (canvas := FigureCanvasAgg(figure)).draw()
    with replacing(Path(path)) as file:
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.save(file, "PNG", compress_level=1, dpi=(figure.dpi, figure.dpi))
