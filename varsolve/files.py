"""Reading files within the limit on memory, and writing files whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from varsolve import checks
from varsolve.errors import InputError
from varsolve.limits import Limits, rounded_down

_CHUNK = 2**24


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete, and is removed otherwise."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def read_bytes(path: Path, max_memory: float | None = None, growth: float = 1) -> bytes:
    """Return the content of a file or pipe, if `growth` times its size fits into memory."""
    with reading(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        require_memory(path, growth * size, max_memory)
        chunks = [file.read(size)]
        while chunk := file.read(_CHUNK):  # a pipe has no size
            chunks.append(chunk)
            require_memory(path, growth * (size := size + len(chunk)), max_memory)
    return b"".join(chunks)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read this file as bad input."""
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
