"""From a delimited text file to a table. chardet decodes it, CleverCSV finds the dialect, and pandas parses it."""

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
_DECODED = 2**16  # the bytes that show the encoding
_SNIFFED = 1024  # the characters that show the dialect, up to the end of their line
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
    """A file's content, in an encoding of which ASCII is a part, and its dialect."""

    content: bytes
    encoding: str
    delimiter: str
    quote: str

    @classmethod
    def of(cls, content: bytes, delimiter: str | None) -> "_Text":
        late = content[:_DECODED].isascii() and not content.isascii()  # then only the rest shows the encoding
        looked_at = len(content) if late else _DECODED
        encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=looked_at)["encoding"]
        if encoding and encoding.lower().startswith(("utf-16", "utf-8-sig")):
            content, encoding = content.decode(encoding).encode(), "utf-8"
        if encoding is None or b"\0" in content:
            raise InputError(_NO_TEXT)
        if b"\n" not in content[:_DECODED]:  # pandas is not reliable on lines that end in \r alone
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        head = content[: content.find(b"\n", _SNIFFED, 4 * _SNIFFED) + 1 or 4 * _SNIFFED].decode(encoding, "ignore")
        if not content or content.isspace():
            raise InputError("it is empty")
        dialect = clevercsv.Sniffer().sniff("\n".join(head.splitlines()), [delimiter] if delimiter else _DELIMITERS)
        if dialect is None:
            raise InputError("its delimiter is not clear; give it with --delimiter")
        quote = "'" if dialect.quotechar == "'" else '"'
        return cls(content.removesuffix(b"\x1a"), encoding, delimiter or dialect.delimiter or ",", quote)

    def lines(self) -> Iterator[str]:
        """Return the lines, with their ends."""
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Return the cells of each row in these lines."""
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True)
        return ([cell.strip() for cell in record] for record in reader)

    def numbered(self, start: int) -> Iterator[tuple[int, list[str]]]:
        """Return the number and the cells of each row after the first `start`."""
        return islice(enumerate(self.records(self.lines()), 1), start, None)

    def after(self, start: int) -> io.BytesIO:
        """Return the bytes after the first `start` rows."""
        file = io.BytesIO(self.content)
        counted = (line for line in self.lines() if file.read(len(line.encode(self.encoding))))
        list(islice(self.records(counted), start))
        return file


def _parsed(text: _Text, decimal: str | None) -> Table:
    layout = Layout.of(list(islice(text.records(text.lines()), HEAD)))
    mark = decimal or layout.mark(text.delimiter)
    # pandas reads the plain numbers. What it cannot read, or might read with the wrong mark, stays text.
    plain = [k for k in layout.numeric if mark and mark != text.delimiter]
    types = {k: "category" if layout.repeats(k) else object for k in range(layout.width) if k not in plain}
    body = text.after(layout.start)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                body,
                encoding=text.encoding,
                sep=text.delimiter,
                quotechar=text.quote,
                skipinitialspace=text.content.find(b" ", body.tell()) >= 0,  # which slows pandas down
                decimal=mark if plain else ".",
                header=None,
                names=range(layout.span),
                skip_blank_lines=False,
                dtype=types,
                keep_default_na=False,
                na_values={k: ["", "NA"] if k in plain else [""] for k in range(layout.span)},
            )
    except (pd.errors.ParserError, OverflowError) as error:
        layout.empty_rows(text.numbered(layout.start))
        raise InputError(f"it is not a table, or a quote is never closed ({str(error).strip()})") from None
    rows = np.arange(layout.start + 1, layout.start + 1 + len(frame))
    if (empty := layout.empty_rows(_doubtful(text, frame, layout, rows))) and layout.width > 1:  # else they are gaps
        kept = ~np.isin(rows, empty)
        frame, rows = frame[kept], rows[kept]
    notes = (*layout.notes, *(["Numbers have a decimal comma."] if mark == "," else []))
    return Table([frame[k] for k in range(layout.width)], layout.header, rows, mark=mark, notes=notes)


def _doubtful(text: _Text, frame: pd.DataFrame, layout: Layout, rows: np.ndarray) -> Iterable[tuple[int, list[str]]]:
    """Return the rows that may be empty or of another width, with their numbers: pandas fills a short row with gaps."""
    doubtful = frame[layout.width - 1].isna().to_numpy()
    for k in range(layout.width, layout.span):
        doubtful = doubtful | frame[k].notna().to_numpy()
    if not (numbers := rows[doubtful].tolist()):
        return ()
    ends = np.r_[-1, np.flatnonzero(np.frombuffer(text.content, np.uint8)[:-1] == ord("\n")), len(text.content)]
    if len(ends) - 1 != rows[-1]:  # rows and lines differ, as where a quoted cell spans lines
        return text.numbered(layout.start)
    lines = (text.content[ends[k - 1] + 1 : ends[k]].decode(text.encoding) for k in numbers)
    return zip(numbers, text.records(lines), strict=True)
