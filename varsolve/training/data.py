"""A data set as three splits of tensors, from a standard name or a user's .npz file."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from varsolve import checks
from varsolve.archives import read_npz
from varsolve.errors import InputError, LimitError
from varsolve.limits import Limits
from varsolve.training.standard import STANDARD, Arrays

_MIN_ROWS = 10  # a tenth of them validates


class Split(NamedTuple):
    """Inputs in float32, images with their channels first, and labels from 0."""

    x: Tensor
    y: Tensor

    def to(self, device: torch.device) -> "Split":
        return Split(self.x.to(device), self.y.to(device))

    def first(self, count: int | None) -> "Split":
        return Split(self.x[:count], self.y[:count])


@dataclass(frozen=True)
class Data:
    """No input is in two splits."""

    train: Split
    validation: Split
    test: Split
    classes: list[str]

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.validation, self.test

    def facts(self) -> dict[str, object]:
        """What a run stores, to rebuild its network and to notice other data."""
        checksum = 0
        for split in self.splits:
            checksum = zlib.crc32(split.y.numpy().data, zlib.crc32(split.x.numpy().data, checksum))
        sizes = [len(split.y) for split in self.splits]
        return {"shape": list(self.train.x.shape[1:]), "classes": self.classes, "sizes": sizes, "crc32": checksum}


def load_data(
    dataset: str, folder: Path, classes: Sequence[str] | None = None, limit: int | None = None, pixels: bool = True
) -> Data:
    """Read a data set, and keep the last tenth of its training rows for validation.

    Only `classes` are kept, numbered in that order, and at most `limit` rows to train and to validate on.
    If the inputs are `pixels`, bytes are divided by 255. A file that has moved is looked for in the folder.
    """
    if standard := STANDARD.get(dataset):
        train, test = standard.read(standard, folder)
        names = list(standard.classes)
        if any(len(x) != len(y) or y.ndim != 1 or y.max(initial=0) >= len(names) for x, y in (train, test)):
            raise InputError(f"the images and labels of {dataset} in {folder} do not belong together")
        classes = classes and [{str(k): name for k, name in enumerate(names)}.get(name, name) for name in classes]
    else:
        path, moved = Path(dataset), folder / Path(dataset).name
        if not (path.exists() or moved.exists()):
            raise InputError(f"there is no file {path}; if it has moved, give its folder as --data-dir")
        train, test, names = _read_file(path if path.exists() else moved)
    chosen = [checks.one_of(name, names, "class") for name in classes] if classes else names
    if len(set(chosen)) != len(chosen) or len(chosen) < 2:
        raise InputError(f"training needs two or more different classes, not {', '.join(chosen)}")
    if (need := 4 * (train[0].size + test[0].size)) > Limits().memory:
        raise LimitError(f"{dataset} takes {need / 1e9:.3g} GB as float32, more than this machine's memory")

    position = {name: k for k, name in enumerate(chosen)}
    number = np.array([position.get(name, -1) for name in names])
    scale = 255 if pixels and train[0].dtype == np.uint8 and (standard or train[0].max() > 1) else 1

    def split(what: str, arrays: Arrays, rows: slice, most: int | None) -> Split:
        x, y = arrays[0][rows], number[arrays[1][rows]]
        if not len(kept := np.flatnonzero(y >= 0)[:most]):
            raise InputError(f"{dataset} has no {what} rows of the classes {', '.join(chosen)}")
        inputs = np.ascontiguousarray(x[kept], np.float32)
        return Split(torch.from_numpy(inputs).div_(scale), torch.from_numpy(y[kept]))

    end = len(train[1]) - len(train[1]) // 10
    return Data(
        split("training", train, slice(end), limit),
        split("validation", train, slice(end, None), limit),
        split("test", test, slice(None), None),
        chosen,
    )


def _read_file(path: Path) -> tuple[Arrays, Arrays, list[str]]:
    """Shuffle the rows, in the same way for every seed. Without X_test and y_test, a fifth of them is the test set."""
    arrays = {name.lower().removesuffix("_train"): array for name, array in read_npz(path).items()}
    if not {"x", "y"} <= set(arrays) or ("x_test" in arrays) != ("y_test" in arrays):
        raise InputError(f"{path} must hold X and y, and may hold X_test and y_test; it holds {', '.join(arrays)}")
    if "weights" in arrays:
        raise InputError(f"{path} holds weights, which training cannot use; save it without them")
    x, y = _checked(arrays["x"], arrays["y"], f"X and y of {path}")
    values, y = np.unique(y, return_inverse=True)
    names = [str(value) for value in values]
    # RandomState's stream is frozen, so a stored run finds the same split under any later NumPy.
    order = np.random.RandomState(0).permutation(len(y))
    held = 0 if "x_test" in arrays else len(y) // 5
    if len(y) - held < _MIN_ROWS:
        raise InputError(f"{path} has only {len(y)} rows, too few to train, validate and test on")
    train = x[order[held:]], y[order[held:]]
    if held:
        return train, (x[order[:held]], y[order[:held]]), names
    x_test, y_test = _checked(arrays["x_test"], arrays["y_test"], f"X_test and y_test of {path}")
    if x_test.shape[1:] != x.shape[1:] or (x_test.dtype == np.uint8) != (x.dtype == np.uint8):
        raise InputError(f"X is {x.dtype} {x.shape} in {path}, but X_test is {x_test.dtype} {x_test.shape}")
    if unknown := set(y_test.tolist()) - set(values.tolist()):
        label, known = checks.shown(unknown.pop()), checks.shown(values.tolist())
        raise InputError(f"y_test of {path} has the label {label}, but y has only {known}")
    return train, (x_test, np.searchsorted(values, y_test)), names


def _checked(x: np.ndarray, y: np.ndarray, what: str) -> Arrays:
    """Return inputs with their channels first, and one whole number or name for each."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1 or x.shape[:1] != y.shape or not x.size:
        raise InputError(f"{what} have shapes {x.shape} and {y.shape}; each row needs one label, not a one-hot vector")
    if x.dtype.kind not in "buif":
        raise InputError(f"{what}: the inputs must be real numbers, not {x.dtype}")
    if y.dtype.kind == "f":
        if not (np.isfinite(y) & (y == y.round())).all():
            raise InputError(f"{what}: the labels must be whole numbers or names, not fractions or NaN")
        y = y.astype(np.int64)
    if x.ndim in (1, 3):  # one feature, or grey images
        x = x[:, None]
    elif x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:
        x = x.transpose(0, 3, 1, 2)
    return x, np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
