"""From a delimited text file to a table."""

import codecs
import csv
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from varsolve import checks
from varsolve.errors import InputError, concerning
from varsolve.files import read_bytes, require_memory
from varsolve.tables.cells import PLAIN_GAPS
from varsolve.tables.layout import HEAD, Layout
from varsolve.tables.source import DELIMITERS, NO_TABLE, NO_TEXT, UNCLEAR, Row, Source
from varsolve.tables.table import Column, Table

_SPELT = {"tab": "\t", "\\t": "\t", "space": " "}
SMALL = 2**18  # the bytes that Python's csv reads in a small part of the time that pandas takes to load
_PER_BYTE, _PER_ROW, _PER_CELL, _PER_WORD = 2, 100, 28, 60  # the memory from reading a table to merging its points


def read_table(
    path: Path, delimiter: str | None = None, decimal: str | None = None, max_memory: float | None = None
) -> Table:
    """Return the table in a file, without its title and its empty rows. Rows of another width are refused."""
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {checks.shown(decimal)}")
    delimiter = _SPELT.get(str(delimiter).lower(), delimiter)
    if delimiter is not None and not (isinstance(delimiter, str) and delimiter in [*DELIMITERS, " ", ":"]):
        raise InputError(f"the delimiter must be a tab, a space or one of , ; | :, not {checks.shown(delimiter)}")
    content = read_bytes(path, max_memory, _PER_BYTE)
    with concerning(path.name):
        try:
            source = Source.of(content, delimiter)
            small = len(content) <= SMALL
            # An empty line follows the last, which only a quote that is never closed takes in.
            records = list(islice(source.records(chain(source.lines(), ["\n"])), None if small else HEAD))
            layout = Layout.of(records[:HEAD], source.names_rows())
            if delimiter is None and source.delimiter == "," and layout.splits_numbers():
                raise InputError(UNCLEAR)
            mark = decimal or layout.mark(source.delimiter)
            plain = set(layout.numeric if mark not in (None, source.delimiter) else ())
            words = sum(k not in plain and not layout.repeats(k) for k in range(layout.width))
            per_row = _PER_ROW + _PER_CELL * layout.width + _PER_WORD * words
            require_memory(path, len(content) * (_PER_BYTE + per_row / layout.row_length), max_memory)
            if small:
                columns, rows = _columns(records, layout, plain, mark)
            else:
                from varsolve.tables import large  # loads pandas

                same = path.is_file() and source.content == content.removeprefix(codecs.BOM_UTF8)
                columns, rows = large.columns(source, layout, plain, mark, path if same else None)
        except UnicodeError:
            raise InputError(NO_TEXT) from None
        except csv.Error as error:
            raise InputError(f"{NO_TABLE} ({error})") from None
    notes = (*layout.notes, *(["Numbers have a decimal comma."] if mark == "," else []))
    return Table(columns, layout.header, rows, mark=mark, notes=notes)


def _columns(records: list[Row], layout: Layout, plain: set[int], mark: str | None) -> tuple[list[Column], np.ndarray]:
    """Return the columns of a small file, as numbers where `plain` ones allow it, and the rows' numbers."""
    body = dict(enumerate(records[layout.start : -1], layout.start + 1))
    for number in layout.empty_rows(body.items()):
        del body[number]
    if records[-1]:
        raise InputError(f"{NO_TABLE} (in row {len(records)})")
    texts = enumerate(islice(zip_longest(*body.values(), fillvalue=""), layout.width))
    return [_numbers(cells, mark) if k in plain else np.array(cells, object) for k, cells in texts], np.array([*body])


def _numbers(cells: Sequence[str], mark: str | None) -> np.ndarray:
    """Return the cells as numbers if they are all written plainly, and else as they are."""
    text = "\0".join(["nan" if cell in PLAIN_GAPS else cell for cell in cells])
    with suppress(ValueError):
        if text.isascii() and "_" not in text and (mark == "." or "." not in text):  # `float` would take these too
            numbers = np.array([*map(float, (text.replace(",", ".") if mark == "," else text).split("\0"))])
            if all(cells[k] in PLAIN_GAPS for k in np.isnan(numbers).nonzero()[0]):
                return numbers
    return np.array(cells, object)
