"""Reading files within the limit on memory and without pickle, and writing files whole."""

import io
import lzma
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from varsolve import checks
from varsolve.errors import InputError, LimitError
from varsolve.limits import Limits, rounded_down

_CHUNK = 2**24
# What zipfile, its codecs and NumPy's parser of headers raise on damaged bytes.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, RuntimeError, OverflowError, SyntaxError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete, and is removed otherwise."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(path: Path, max_memory: float | None = None, growth: float = 1) -> bytes:
    """Return the content of a file or pipe, if `growth` times its size fits into memory."""
    with _reading(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        require_memory(path, growth * size, max_memory)
        chunks = [file.read(size)]
        while chunk := file.read(_CHUNK):  # a pipe has no size
            chunks.append(chunk)
            require_memory(path, growth * (size := size + len(chunk)), max_memory)
    return b"".join(chunks)


def read_npz(path: Path, max_memory: float | None = None, itemsize: int = 0) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file, if their headers say that they fit into memory.

    `itemsize` is the bytes that the caller will need for each entry, beside the arrays themselves.
    """
    try:
        with _reading(path), zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            require_memory(path, sum(member.file_size for member in members), max_memory)
            need = 0
            for member in members:
                with archive.open(member) as file:
                    count, dtype = _header(file)
                need += count * (max(dtype.itemsize, 1) + itemsize)
                require_memory(path, need, max_memory)
                if count * dtype.itemsize > member.file_size:
                    raise ValueError(f"{member.filename} is shorter than its header says")
            arrays = {}
            for member in members:
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
            return arrays
    except (InputError, LimitError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {str(error).partition(chr(10))[0]}") from None


def _header(file: IO[bytes]) -> tuple[int, np.dtype]:
    """Return the number of entries and the type that an .npy file announces."""
    start = io.BytesIO(file.read(2**14))  # NumPy would read a header of any length before it refuses it
    old = np.lib.format.read_magic(start) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(start)
    if dtype.hasobject:
        raise ValueError("it holds Python objects; save text with .astype(str)")
    return math.prod(abs(length) for length in shape), dtype


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def require_memory(path: Path, need: float, max_memory: float | None) -> None:
    """Refuse a file that needs this many bytes, if they are past the limit."""
    limits = Limits() if max_memory is None else Limits(checks.number(max_memory, "max_memory"))
    limits.require(
        lambda share: (
            f"keep {100 * rounded_down(share):g}% of the data in {path}, or raise --max-memory past that need"
        ),
        size=min(need, 1e300),
    )
