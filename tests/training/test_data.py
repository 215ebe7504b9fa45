"""Reading, downloading, splitting and augmenting."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from varsolve import InputError
from varsolve.training.augmentation import augment
from varsolve.training.data import load_data
from varsolve.training.standard import STANDARD

BATCHES = [f"data_batch_{k}" for k in range(1, 6)] + ["test_batch"]
PIXELS = np.random.default_rng(0).integers(256, size=(6, 10, 3072), dtype=np.uint8)
LABELS = np.arange(10, dtype=np.uint8)


def as_bytes(data):
    return (torch.cat([split.x for split in data.splits]) * 255).round().byte().numpy()


@pytest.fixture
def site(tmp_path, monkeypatch, data_dir):
    """A local server with both kinds of download, and their checksums in place of the published ones."""
    (folder := tmp_path / "site").mkdir()
    for path in (data_dir / "MNIST/raw").iterdir():
        (folder / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as tar:
        for name, pixels in zip(BATCHES, PIXELS, strict=True):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 10 * 3073
            tar.addfile(member, io.BytesIO(np.column_stack([LABELS, pixels]).tobytes()))
    for checksums in (STANDARD["mnist"].checksums, STANDARD["cifar10"].checksums):
        for name in checksums:
            monkeypatch.setitem(checksums, name, hashlib.md5((folder / name).read_bytes()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("VARSOLVE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_missing_data_is_downloaded_once(site, digits):
    for _ in range(2):
        mnist, cifar = load_data("mnist", Path("data")), load_data("cifar10", Path("data"))
        assert np.array_equal(as_bytes(mnist)[:, 0], digits[0])
        assert [len(split.y) for split in mnist.splits] == [1350, 150, 297]
        assert np.array_equal(as_bytes(cifar), PIXELS.reshape(60, 3, 32, 32))
        for path in site.iterdir():
            path.unlink()


@pytest.mark.parametrize(("damage", "cause"), [(Path.unlink, "404"), (lambda path: os.truncate(path, 99), "checksum")])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(site, damage, cause):
    damage(site / "t10k-images-idx3-ubyte.gz")
    with pytest.raises(InputError, match=rf"{cause}.*put t10k-images\S+, t10k-labels\S+ into .*MNIST.raw"):
        load_data("mnist", Path("data"))
    assert {path.name[:5] for path in Path("data/MNIST/raw").iterdir()} == {"train"}


def test_files_may_lie_in_the_folder_itself_and_damage_is_named(site):
    assert len(load_data("mnist", site).test.y) == 297
    with pytest.raises(InputError, match="cannot download"):  # these are not its files, though their names are
        load_data("fashion-mnist", site)
    os.truncate(site / "t10k-images-idx3-ubyte.gz", 99)
    with pytest.raises(InputError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        load_data("mnist", site)


def test_cifar_pickles_are_read_but_cannot_run_code():
    (folder := Path("cifar-10-batches-py")).mkdir()
    for name, pixels in zip(BATCHES, PIXELS, strict=True):
        (folder / name).write_bytes(pickle.dumps({"data": pixels, "labels": LABELS.tolist()}, protocol=4))
    data = load_data("cifar10", Path(), classes=["truck", "5"])
    assert (data.classes, data.test.y.tolist()) == (["truck", "dog"], [1, 0])
    assert np.array_equal(as_bytes(data)[-1].ravel(), PIXELS[5, 9])
    (folder / "test_batch").write_bytes(b"cos\nmkdir\n(S'made'\ntR.")
    with pytest.raises(InputError, match=r"asks for os\.mkdir"):
        load_data("cifar10", Path())
    assert not Path("made").exists()


IMAGES = PIXELS.reshape(60, 3, 32, 32)
NAMES = np.array(["a", "b", "c"] * 20)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": IMAGES.transpose(0, 2, 3, 1), "y": NAMES},
        {"x": np.asfortranarray(IMAGES / 255), "Y": NAMES.astype("S")},
        {"X": IMAGES, "y": np.array([-1.0, 3.0, 10.0] * 20)[:, None]},
    ],
)
def test_files_as_users_save_them_give_the_same_data(arrays):
    np.savez("clean.npz", X=IMAGES, y=[0, 1, 2] * 20)
    np.savez("other.npz", **arrays)
    clean, other = (load_data(name, Path()) for name in ("clean.npz", "other.npz"))
    torch.testing.assert_close(other.splits, clean.splits)
    assert sorted(map(bytes, as_bytes(other))) == sorted(map(bytes, IMAGES))  # each image is in exactly one split


def test_a_files_own_test_set_is_kept():
    np.savez("keras.npz", x_train=IMAGES[:50, 0], y_train=NAMES[:50], x_test=IMAGES[58:, 0], y_test=NAMES[58:])
    data = load_data("keras.npz", Path())
    assert (data.test.x.shape, data.test.y.tolist(), len(data.train.y)) == ((2, 1, 32, 32), [1, 2], 45)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES, "y": NAMES}, "must hold X and y"),
        ({"X": IMAGES, "y": np.eye(60)}, "one-hot"),
        ({"X": IMAGES, "y": np.linspace(0, 1, 60)}, "whole numbers"),
        ({"X": IMAGES, "y": np.zeros(60)}, "two or more"),
        ({"X": IMAGES[:6], "y": NAMES[:6]}, "too few"),
        ({"X": IMAGES, "y": NAMES, "weights": np.ones(60)}, "weights"),
        ({"X": IMAGES, "y": NAMES, "X_test": IMAGES[:1], "y_test": ["d"]}, "label 'd'"),
        ({"X": IMAGES, "y": NAMES, "X_test": IMAGES / 255, "y_test": NAMES}, "X_test is float64"),
    ],
)
def test_bad_files_are_named(arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data("bad.npz", Path())


def test_shifts_and_flips_are_the_crops_of_a_padded_image(device):
    image = torch.rand(1, 2, 6, 8, device=device)
    padded = torch.nn.functional.pad(image, (1, 1, 1, 1))
    crops = torch.cat([padded[..., i : i + 6, j : j + 8] for i in range(3) for j in range(3)])
    results = augment(image.expand(400, -1, -1, -1), shift=1, flip=True, warp=0)
    errors = (results[:, None] - torch.cat([crops, crops.flip(3)])).abs().flatten(2).amax(2)
    assert errors.amin(1).max() < 1e-5  # every result is a crop
    assert errors.amin(0).max() < 1e-5  # and every crop occurs
