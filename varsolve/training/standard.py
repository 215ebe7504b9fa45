"""MNIST, Fashion-MNIST and CIFAR-10, read from the layouts that their makers and torchvision use."""

import gzip
import math
import pickle
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from varsolve.errors import InputError
from varsolve.files import replacing
from varsolve.training.download import download

Arrays = tuple[np.ndarray, np.ndarray]  # uint8 images (n, channels, height, width), and their labels


@dataclass(frozen=True)
class Standard:
    """A published data set: where its files come from, and how to read its training and test images."""

    folder: str
    site: str
    checksums: dict[str, str]
    classes: tuple[str, ...]
    read: Callable[["Standard", Path], tuple[Arrays, Arrays]]
    balanced: bool = True


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, LookupError, OSError, ValueError, pickle.UnpicklingError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}); delete it, and it will be downloaded again") from None


def _idx(path: Path) -> np.ndarray:
    """Read an IDX file of bytes: 0, 0, 8, the number of axes, their big-endian lengths, and the values."""
    with _reading(path):
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if raw[:3] != b"\0\0\x08":
            raise ValueError("it is not an IDX file")
        shape = np.frombuffer(raw, ">u4", raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _read_idx_files(dataset: Standard, root: Path) -> tuple[Arrays, Arrays]:
    """Look in torchvision's folder, or in the root itself. Each file may be unzipped."""
    names = list(dataset.checksums)

    def find(folder: Path) -> dict[str, Path]:
        paths = [(name, path) for name in names for path in (folder / name, folder / name.removesuffix(".gz"))]
        return {name: path for name, path in paths if path.is_file()}

    folder = root / dataset.folder
    found = find(folder)
    if len(found) < len(names) and len(loose := find(root)) == len(names):
        # The two MNISTs name their files alike, but only Fashion-MNIST has classes of equal size.
        sizes = np.bincount(_idx(loose[names[1]]).ravel())
        found = loose if (sizes.min() == sizes.max()) == dataset.balanced else found
    if missing := {name: checksum for name, checksum in dataset.checksums.items() if name not in found}:
        download(dataset.site, missing, folder)
    x, y, x_test, y_test = (_idx(found.get(name, folder / name)) for name in names)
    return (x[:, None], y), (x_test[:, None], y_test)


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and nothing else, so that a pickle cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in [("numpy", "ndarray"), ("numpy", "dtype")]:
            return getattr(np, name)
        if (module.replace("_core", "core"), name) == ("numpy.core.multiarray", "_reconstruct"):
            return np.empty(0).__reduce__()[0]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


_CIFAR_SHAPE = (3, 32, 32)
_CIFAR_BATCHES = [*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]


def _cifar_batch(path: Path) -> Arrays:
    with _reading(path), path.open("rb") as file:
        if path.suffix == ".bin":
            records = np.fromfile(file, np.uint8).reshape(-1, 1 + math.prod(_CIFAR_SHAPE))
            return records[:, 1:].reshape(-1, *_CIFAR_SHAPE), records[:, 0]
        batch = _ArrayUnpickler(file, encoding="latin1").load()
        return batch["data"].reshape(-1, *_CIFAR_SHAPE), np.array(batch["labels"])


def _read_cifar(dataset: Standard, root: Path) -> tuple[Arrays, Arrays]:
    """Read the binary batches or the pickled ones. Without either, unpack the binary archive."""
    paths = [root / dataset.folder / f"{name}.bin" for name in _CIFAR_BATCHES]
    pickles = [root / "cifar-10-batches-py" / name for name in _CIFAR_BATCHES]
    if not all(map(Path.is_file, paths)):
        if all(map(Path.is_file, pickles)):
            paths = pickles
        else:
            _unpack(dataset, root, paths)
    *train, test = map(_cifar_batch, paths)
    x, y = map(np.concatenate, zip(*train, strict=True))
    return (x, y), test


def _unpack(dataset: Standard, root: Path, paths: list[Path]) -> None:
    (archive,) = (root / name for name in dataset.checksums)
    if not archive.is_file():
        download(dataset.site, dataset.checksums, root)
    with _reading(archive), tarfile.open(archive) as tar:
        contents = {Path(member.name).name: file.read() for member in tar if (file := tar.extractfile(member))}
        wanted = [contents[path.name] for path in paths]
    paths[0].parent.mkdir(exist_ok=True)
    for path, content in zip(paths, wanted, strict=True):
        with replacing(path) as target:
            target.write(content)


STANDARD = {
    "mnist": Standard(
        "MNIST/raw",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
        tuple("0123456789"),
        _read_idx_files,
        balanced=False,
    ),
    "fashion-mnist": Standard(
        "FashionMNIST/raw",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot"),
        _read_idx_files,
    ),
    "cifar10": Standard(
        "cifar-10-batches-bin",
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        _read_cifar,
    ),
}
