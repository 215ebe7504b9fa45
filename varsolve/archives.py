""".npz files of plain arrays: read within the limit on memory and without pickle, and written whole and sealed.

Each array goes straight between its own memory and the archive, since NumPy's functions would copy it on the way.
"""

import hashlib
import io
import json
import lzma
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from varsolve.errors import InputError, LimitError
from varsolve.files import reading, replacing, require_memory

_PIECE = 2**18
_START = 2**14  # holds the header of an .npy file, which NumPy would read at any length before it refuses it
# What zipfile, its codecs and NumPy's parser of headers raise on damaged bytes.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, RuntimeError, OverflowError, SyntaxError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
)


def read_npz(path: Path, max_memory: float | None = None, itemsize: int = 0) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file, if their headers say that they fit into memory.

    `itemsize` is the bytes that the caller will need for each entry, beside the arrays themselves.
    """
    return read_sealed(path, max_memory, itemsize)[0]


def read_sealed(path: Path, max_memory: float | None, itemsize: int = 0) -> tuple[dict[str, np.ndarray], bool]:
    """Return what `read_npz` does, and whether these are the very arrays that `write_sealed` wrote."""
    arrays, need = {}, 0
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            require_memory(path, stored := sum(member.file_size for member in archive.infolist()), max_memory)
            for member in archive.infolist():
                with archive.open(member) as file:
                    start = io.BytesIO(file.read(_START))
                    shape, fortran, dtype = _header(start)
                    count = math.prod(map(abs, shape))
                    if (need := need + count * (max(dtype.itemsize, 1) + itemsize)) > stored:
                        require_memory(path, need, max_memory)
                    if count * dtype.itemsize > member.file_size - start.tell():
                        raise ValueError(f"{member.filename} is shorter than its header says")
                    array = np.ndarray(shape, dtype, order="F" if fortran else "C")
                    _fill(_bytes(array), start, file)
                arrays[member.filename.removesuffix(".npy")] = array
            return arrays, str(arrays.get("seal")) == _seal(archive)
    except (InputError, LimitError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {str(error).partition(chr(10))[0]}") from None


def write_sealed(path: Path, arrays: dict[str, Any]) -> None:
    """Write an .npz file, whole or not at all, with a `seal` that shows any later change to its arrays."""

    def write(name: str, array: np.ndarray) -> None:
        if array.dtype.hasobject:
            raise ValueError(f"{name} holds Python objects")
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
            member.write(_bytes(array))  # `np.save` would copy it first

    with replacing(path) as file:
        stream: Any = SimpleNamespace(write=file.write, flush=file.flush)  # else zipfile seeks back for each member
        with zipfile.ZipFile(stream, "w") as archive:
            for name, value in arrays.items():
                write(name, np.asarray(value))
            write("seal", np.array(_seal(archive)))


def _seal(archive: zipfile.ZipFile) -> str:
    """Return a hash of the other members' names and checksums, which cover their shapes, types and content."""
    members = sorted((member.filename, member.CRC) for member in archive.infolist() if member.filename != "seal.npy")
    return hashlib.sha256(json.dumps(members).encode()).hexdigest()


def _header(start: io.BytesIO) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the type that an .npy file announces."""
    old = np.lib.format.read_magic(start) == (1, 0)
    header = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(start)
    if header[2].hasobject:
        raise ValueError("it holds Python objects; save text with .astype(str)")
    return header


def _bytes(array: np.ndarray) -> memoryview:
    """Return the bytes of an array as an .npy file orders them, with no copy if it is contiguous."""
    return array.ravel("A").view(np.uint8).data if array.nbytes else memoryview(bytearray())


def _fill(target: memoryview, start: io.BytesIO, rest: IO[bytes]) -> None:
    """Read the bytes of an array, of which `start` has the first, in pieces that stay in the cache."""
    done = start.readinto(target)
    while piece := rest.read(_PIECE):  # on to the end, where the checksum is compared
        target[done : done + len(piece)] = piece[: max(len(target) - done, 0)]
        done += len(piece)
    if done < len(target):
        raise ValueError("an array is shorter than its header says")
