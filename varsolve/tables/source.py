"""A delimited file as rows of text. chardet decodes it, and CleverCSV finds its dialect."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import chardet
import clevercsv

from varsolve.errors import InputError

DELIMITERS = [",", ";", "\t", "|"]
NO_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8"
NO_TABLE = "it is not a table, or a quote is never closed"
UNCLEAR = "its delimiter is not clear; give it with --delimiter"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DECODED = 2**16  # the bytes that show the encoding
_SNIFFED = 1024  # the characters that show the dialect, up to the end of their line

Row = list[str]


@dataclass(frozen=True)
class Source:
    """A file's content, in an encoding of which ASCII is a part, and its dialect."""

    content: bytes
    encoding: str
    delimiter: str
    quote: str

    @classmethod
    def of(cls, content: bytes, delimiter: str | None) -> "Source":
        """Return the source in these bytes, with this delimiter if it is given."""
        # ASCII shows no more further on, and after a start in ASCII only the rest shows the encoding.
        looked_at = 128 if content.isascii() else len(content) if content[:_DECODED].isascii() else _DECODED
        encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=looked_at)["encoding"]
        if encoding and encoding.lower().startswith(("utf-16", "utf-8-sig")):
            content, encoding = content.decode(encoding).encode(), "utf-8"
        if encoding is None or b"\0" in content:
            raise InputError(NO_TEXT)
        if b"\n" not in content[:_DECODED]:  # pandas is not reliable on lines that end in \r alone
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        head = content[: content.find(b"\n", _SNIFFED, 4 * _SNIFFED) + 1 or 4 * _SNIFFED].decode(encoding, "ignore")
        if not content or content.isspace():
            raise InputError("it is empty")
        dialect = clevercsv.Sniffer().sniff("\n".join(head.splitlines()), [delimiter] if delimiter else DELIMITERS)
        if dialect is None:
            raise InputError(UNCLEAR)
        quote = "'" if dialect.quotechar == "'" else '"'
        return cls(content.removesuffix(b"\x1a"), encoding, delimiter or dialect.delimiter or ",", quote)

    def lines(self) -> Iterator[str]:
        """Return the lines, with their ends."""
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")

    def records(self, lines: Iterable[str]) -> Iterator[Row]:
        """Return the cells of each row in these lines."""
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True)
        return ([*map(str.strip, record)] for record in reader)

    def names_rows(self) -> bool:
        """Whether each of the first lines begins with a quote, as where R writes the names of rows."""
        return all(line.startswith(self.quote) for line in islice(self.lines(), 10) if line.strip())

    def numbered(self, start: int) -> Iterator[tuple[int, Row]]:
        """Return the number and the cells of each row after the first `start`."""
        return islice(enumerate(self.records(self.lines()), 1), start, None)

    def offset(self, start: int) -> int:
        """Return the number of bytes in the first `start` rows."""
        file = io.BytesIO(self.content)
        counted = (line for line in self.lines() if file.read(len(line.encode(self.encoding))))
        list(islice(self.records(counted), start))
        return file.tell()
