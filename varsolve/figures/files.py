"""Writing a figure as small files that carry no date or version, so that a second run gives the same bytes."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from varsolve.files import replacing


def save(figure: Figure, stem: Path) -> tuple[Path, Path]:
    """Write `stem`.png and `stem`.pdf."""
    png, pdf, full_colour = stem.with_suffix(".png"), stem.with_suffix(".pdf"), io.BytesIO()
    figure.savefig(full_colour, format="png", pil_kwargs={"compress_level": 0})
    with replacing(png) as file:
        _with_palette(Image.open(full_colour).convert("RGB")).save(file, "png", optimize=True, dpi=(figure.dpi,) * 2)
    with replacing(pdf) as file:
        figure.savefig(file, format="pdf", metadata=dict.fromkeys(["Creator", "Producer", "CreationDate"]))
    return png, pdf


def _with_palette(image: Image.Image) -> Image.Image:
    """Return the image in 256 colours. Each is the commonest of those that it replaces, so that white stays white."""
    result = image.quantize(256, Image.Quantize.MAXCOVERAGE)
    pixels, entry = np.asarray(image).reshape(-1, 3), np.asarray(result).ravel()
    _, first, counts = np.unique(pixels @ [2**16, 2**8, 1], return_index=True, return_counts=True)
    palette = np.zeros((256, 3), np.uint8)
    for pixel in first[np.argsort(counts, kind="stable")]:
        palette[entry[pixel]] = pixels[pixel]
    result.putpalette(palette.tobytes())
    return result
