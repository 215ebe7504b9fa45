"""From a delimited text file to a table. chardet decodes it, CleverCSV finds the dialect, and pandas parses it."""

import codecs
import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd

from varsolve import checks
from varsolve.errors import InputError, concerning
from varsolve.io.files import read_bytes
from varsolve.tables.layout import HEAD, Layout
from varsolve.tables.table import Table

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = [",", ";", "\t", "|"]
_SNIFFED = 2048  # the characters that show the dialect, up to the end of their line
_BYTES_PER_BYTE = 12  # the memory that a table takes to read, for each byte of a file of one-digit numbers
_NO_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8"


def read_table(
    path: Path, delimiter: str | None = None, decimal: str | None = None, max_memory: float | None = None
) -> Table:
    """Return the table in a file, without its title and its empty rows. Rows of another width are refused."""
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {checks.shown(decimal)}")
    if delimiter is not None and not (isinstance(delimiter, str) and delimiter in [*_DELIMITERS, " ", ":"]):
        raise InputError(f"the delimiter must be a tab, a space or one of , ; | :, not {checks.shown(delimiter)}")
    content = read_bytes(path, max_memory, _BYTES_PER_BYTE)
    with concerning(path.name):
        try:
            return _parsed(_Text.of(content, delimiter), decimal)
        except UnicodeError:
            raise InputError(_NO_TEXT) from None
        except csv.Error as error:
            raise InputError(f"it is not a table, or a quote is never closed ({error})") from None


@dataclass(frozen=True)
class _Text:
    """A file's content in UTF-8, with \\n at the end of each line but the last, and its dialect."""

    content: bytes
    delimiter: str
    quote: str

    @classmethod
    def of(cls, content: bytes, delimiter: str | None) -> "_Text":
        looked_at = _SNIFFED if content.isascii() else len(content)
        encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=looked_at)["encoding"]
        if encoding is None:
            raise InputError(_NO_TEXT)
        if codecs.lookup(encoding).name != "utf-8":
            content = content.decode(encoding).encode()
        if b"\0" in content:
            raise InputError(_NO_TEXT)
        if b"\r" in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        head = content[: content.find(b"\n", _SNIFFED) + 1 or None][: 2 * _SNIFFED].decode(errors="ignore")
        if not head.strip():
            raise InputError("it is empty")
        dialect = clevercsv.Sniffer().sniff(head, [delimiter] if delimiter else _DELIMITERS)
        if dialect is None:
            raise InputError("its delimiter is not clear; give it with --delimiter")
        return cls(
            content.rstrip(b"\n\x1a"), delimiter or dialect.delimiter or ",", "'" if dialect.quotechar == "'" else '"'
        )

    def records(self, lines: Iterable[bytes] | None = None) -> Iterator[list[str]]:
        """Return the cells of each row, or of only these lines."""
        texts = (line.decode() for line in (io.BytesIO(self.content) if lines is None else lines))
        reader = csv.reader(texts, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True)
        return ([cell.strip() for cell in record] for record in reader)


def _parsed(text: _Text, decimal: str | None) -> Table:
    layout = Layout.of(list(islice(text.records(), HEAD)))
    mark = decimal or layout.mark(text.delimiter)
    # pandas reads the plain numbers. What it cannot read, or might read with the wrong mark, stays text.
    plain = [k for k in layout.numeric if mark and mark != text.delimiter]
    types = {k: "category" if layout.repeats(k) else object for k in range(layout.width) if k not in plain}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(text.content),
                sep=text.delimiter,
                quotechar=text.quote,
                skipinitialspace=True,
                decimal=mark if plain else ".",
                header=None,
                names=range(layout.span),
                skiprows=layout.start,
                skip_blank_lines=False,
                dtype=types,
                keep_default_na=False,
                na_values={k: ["", "NA"] if k in plain else [""] for k in range(layout.span)},
            )
    except (pd.errors.ParserError, OverflowError) as error:
        layout.empty_rows(islice(enumerate(text.records(), 1), layout.start, None))
        raise InputError(f"it is not a table, or a quote is never closed ({str(error).strip()})") from None
    rows = np.arange(layout.start + 1, layout.start + 1 + len(frame))
    if (empty := layout.empty_rows(_doubtful(text, frame, layout, rows))) and layout.width > 1:  # else they are gaps
        kept = ~np.isin(rows, empty)
        frame, rows = frame[kept], rows[kept]
    notes = (*layout.notes, *(["Numbers have a decimal comma."] if mark == "," else []))
    return Table([frame[k] for k in range(layout.width)], layout.header, rows, mark=mark, notes=notes)


def _doubtful(text: _Text, frame: pd.DataFrame, layout: Layout, rows: np.ndarray) -> Iterable[tuple[int, list[str]]]:
    """Return the rows that may be empty or of another width, with their numbers: pandas fills a short row with gaps."""
    doubtful = frame[layout.width - 1].isna() | frame.iloc[:, layout.width :].notna().any(axis=1)
    numbers = rows[doubtful.to_numpy()].tolist()
    if not numbers:
        return ()
    ends = np.r_[-1, np.flatnonzero(np.frombuffer(text.content, np.uint8) == ord("\n")), len(text.content)]
    if len(ends) - 1 != rows[-1]:  # a quoted cell spans lines
        return islice(enumerate(text.records(), 1), layout.start, None)
    return zip(numbers, text.records(text.content[ends[k - 1] + 1 : ends[k]] for k in numbers), strict=True)
