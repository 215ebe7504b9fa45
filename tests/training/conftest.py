"""Real handwriting that needs no download: scikit-learn's 1,797 digits, enlarged and laid out as MNIST."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Work in a folder of one's own, and never download from the internet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VARSOLVE_MIRROR", (tmp_path / "no-mirror").as_uri())
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def digits():
    """Bytes of shape (1797, 28, 28), and labels."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    large = torch.nn.functional.interpolate(torch.tensor(data.images)[:, None] / 16, 20, mode="bilinear")
    return (255 * torch.nn.functional.pad(large, (4, 4, 4, 4)))[order, 0].byte().numpy(), data.target[order]


@pytest.fixture(scope="session")
def data_dir(digits, tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "MNIST/raw").mkdir(parents=True)
    for split, rows in ("train", slice(1500)), ("t10k", slice(1500, None)):
        for name, values in zip(("images-idx3", "labels-idx1"), digits, strict=True):
            array = values[rows].astype(np.uint8)
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (root / f"MNIST/raw/{split}-{name}-ubyte").write_bytes(header + array.tobytes())
    return root


@pytest.fixture
def cli(capsys):
    """Run `varsolve net ...`, and return its status, stdout and stderr."""
    from varsolve.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = main(["net", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run
