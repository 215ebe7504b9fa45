"""The columns of a large file, parsed by pandas."""

import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from varsolve.errors import InputError
from varsolve.tables.cells import PLAIN_GAPS, is_word
from varsolve.tables.layout import Layout
from varsolve.tables.source import NO_TABLE, Row, Source


def columns(
    source: Source, layout: Layout, plain: set[int], mark: str | None, path: Path | None
) -> tuple[list[pd.Series], np.ndarray]:
    """Return the columns, as numbers where `plain` ones allow it, and the rows' numbers.

    `path` has the source's very content, if it is given: pandas uses all cores only on what it opens itself.
    """
    content, offset = source.content, source.offset(layout.start)
    if re.search(rb"\r(?!\n)| [\"']", content[:offset]):  # pandas would miscount the rows that it skips
        path = None
    (body := io.BytesIO(content)).seek(offset)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path.absolute() if path else body,
                skiprows=layout.start if path else 0,
                compression=None,
                encoding=source.encoding,
                sep=source.delimiter,
                quotechar=source.quote,
                skipinitialspace=content.find(b" ", offset) >= 0,  # which slows pandas down
                decimal=mark if plain else ".",
                header=None,
                names=range(layout.span),
                skip_blank_lines=False,
                dtype={k: _kind(layout, k) for k in set(range(layout.width)) - plain},
                keep_default_na=False,
                na_values={k: PLAIN_GAPS if k in plain else [""] for k in range(layout.span)},
            )
    except (pd.errors.ParserError, OverflowError) as error:
        layout.empty_rows(source.numbered(layout.start))
        raise InputError(f"{NO_TABLE} ({str(error).strip()})") from None
    rows = np.arange(layout.start + 1, layout.start + 1 + len(frame))
    if empty := layout.empty_rows(_doubtful(source, frame, layout, rows)):
        kept = ~np.isin(rows, empty)
        frame, rows = frame[kept], rows[kept]
    return [frame[k] for k in range(layout.width)], rows


def _kind(layout: Layout, k: int) -> str:
    """Return how to read a column of text. Categories are faster, but pandas converts them unless one is a word."""
    return "category" if layout.repeats(k) and any(is_word(row[k]) for row in layout.body) else "object"


def _doubtful(source: Source, frame: pd.DataFrame, layout: Layout, rows: np.ndarray) -> Iterable[tuple[int, Row]]:
    """Return the rows that may be empty or of another width, with their numbers: pandas fills a short row with gaps."""
    doubtful = frame[layout.width - 1].isna().to_numpy()
    for k in range(layout.width, layout.span):
        doubtful = doubtful | frame[k].notna().to_numpy()
    if not (numbers := rows[doubtful].tolist()):
        return ()
    content = source.content
    ends = np.r_[-1, np.flatnonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n")), len(content)]
    if len(ends) - 1 != rows[-1]:  # rows and lines differ, as where a quoted cell spans lines
        return source.numbered(layout.start)
    lines = (content[ends[k - 1] + 1 : ends[k]].decode(source.encoding) for k in numbers)
    return zip(numbers, source.records(lines), strict=True)
