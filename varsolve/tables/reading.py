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
from varsolve.files import read_bytes, require_memory
from varsolve.tables.layout import HEAD, Layout
from varsolve.tables.table import Table

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = [",", ";", "\t", "|"]
_DECODED = 2**16  # the bytes that show the encoding
_SNIFFED = 1024  # the characters that show the dialect, up to the end of their line
_PER_BYTE, _PER_ROW, _PER_CELL, _PER_WORD = 2, 100, 28, 60  # the memory from reading a table to merging its points
_NO_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8"


def read_table(
    path: Path, delimiter: str | None = None, decimal: str | None = None, max_memory: float | None = None
) -> Table:
    """Return the table in a file, without its title and its empty rows. Rows of another width are refused."""
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {checks.shown(decimal)}")
    if delimiter is not None and not (isinstance(delimiter, str) and delimiter in [*_DELIMITERS, " ", ":"]):
        raise InputError(f"the delimiter must be a tab, a space or one of , ; | :, not {checks.shown(delimiter)}")
    content = read_bytes(path, max_memory, _PER_BYTE)
    with concerning(path.name):
        try:
            text = _Text.of(content, delimiter)
            layout = Layout.of(list(islice(text.records(text.lines()), HEAD)))
            mark = decimal or layout.mark(text.delimiter)
            types = _text_columns(layout, None if mark == text.delimiter else mark)
            per_row = _PER_ROW + _PER_CELL * layout.width + _PER_WORD * [*types.values()].count("object")
            require_memory(path, len(content) * (_PER_BYTE + per_row / layout.row_length), max_memory)
            return _parsed(text, layout, mark, types)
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


def _text_columns(layout: Layout, mark: str | None) -> dict[int, str]:
    """Return the types of the columns that stay text: those of words, and all if pandas has no decimal mark to use."""
    positions = set(range(layout.width)) - set(layout.numeric if mark else ())
    return {k: "category" if layout.repeats(k) else "object" for k in positions}


def _parsed(text: _Text, layout: Layout, mark: str | None, types: dict[int, str]) -> Table:
    plain = set(range(layout.width)) - types.keys()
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
