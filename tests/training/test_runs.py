"""`varsolve net` from start to finish."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import varsolve
from varsolve.training import evaluate_run, load_model, train
from varsolve.training.networks import build
from varsolve.training.run import Run
from varsolve.training.settings import complete

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(varsolve.__file__).parents[1])}
MODELS = """
from torch import nn

class Viewing(nn.Conv2d):
    def __init__(self, num_classes):
        super().__init__(1, 4, 7, stride=7)
        self.head, self.unused = nn.Linear(64, num_classes), nn.Linear(1, 1)

    def forward(self, x):
        return self.head(super().forward(x).tanh().view(len(x), -1))

def one_logit(input_shape):
    return nn.Linear(input_shape[0], 1)

def needy(width):
    return nn.Linear(width, 2)

def blank(model, x, y, eps):
    return 0 * x
"""


@pytest.fixture
def models():
    Path("my_models.py").write_text(MODELS)


@pytest.fixture
def quick(data_dir):
    return ["train", "--dataset", "mnist", "--data-dir", str(data_dir), "--device", "cpu", "--limit", "128"]


@pytest.fixture
def blobs():
    """Two unit normals in the plane, far from [0, 1], whose means are 4 apart."""
    y = np.repeat([0, 1], 500)
    np.savez("blobs.npz", X=np.random.default_rng(0).normal(size=(1000, 2)) + y[:, None] * [4, 0] - [2, 0], y=y)
    return ["train", "--dataset", "blobs.npz", "--no-clamp", "--eps", "0.5", "--device", "cpu"]


def weights(folder):
    return torch.load(Path(folder, "model.pt"), weights_only=True)


def assert_identical(a, b):
    torch.testing.assert_close(weights(a), weights(b), rtol=0, atol=0)


def test_the_papers_network_learns_handwriting(cli, data_dir):
    status, out, err = cli("train", "--dataset", "mnist", "--data-dir", data_dir, "--epochs", 4, "--samples", 10)
    assert status == 0 and "epoch 4/4" in err and ("device cpu" in err or "device cuda" in err)
    folder = Path(out.strip())
    record = json.loads((folder / "run.json").read_text())
    assert (record["settings"]["seed"], record["software"]["varsolve"]) == (0, varsolve.__version__)
    assert [row["epoch"] for row in csv.DictReader((folder / "log.csv").read_text().splitlines())] == list("1234")
    assert torch.load(folder / "checkpoint.pt", weights_only=True)["format"] == 1

    result = json.loads(cli("evaluate", folder, "--json")[1])
    assert result["clean"] > 88 and result["prob_acc"]["0.01"] > 70
    assert result["adv"] < result["prob_acc"]["0.01"] <= result["prob_acc"]["0.1"] < result["aug"]
    assert sum(result["pathological"]["test"]) == round(297 * (1 - result["clean"] / 100))
    assert (folder / "pathological.png").read_bytes().startswith(b"\x89PNG")
    assert cli("evaluate", folder, "--eps", 0, "--no-plot")[1].count(f" {result['clean']:.2f}  ") == 6
    assert f"| {result['adv']:.2f} " in cli("table", folder)[1]  # the run at ε = 0 replaced nothing


def test_the_networks_have_the_published_sizes():
    def size(*arguments):
        return sum(weight.numel() for weight in build(*arguments, 10).parameters())

    assert size("cnn", (1, 28, 28)) == 10 * 32 + (9 * 32 + 1) * 64 + 9217 * 128 + 129 * 10
    assert size("resnet18", (3, 32, 32)) == 11_173_962


def test_the_papers_recipe_has_the_published_settings():
    mnist, cifar = (complete({"dataset": name, "recipe": "paper"}, True) for name in ("mnist", "cifar10"))
    assert (mnist.optimizer, mnist.rate(0.9), mnist.epochs, mnist.batch_size) == ("adadelta", 1, 150, 64)
    assert (mnist.cvar, mnist.warp, mnist.attack_step * mnist.eps) == ("authors", 0, pytest.approx(0.1))
    rates = [cifar.rate((epoch + 0.5) / cifar.epochs) for epoch in (54, 55, 74, 75, 89, 90)]
    assert rates == pytest.approx([1e-2, 1e-3, 1e-3, 1e-4, 1e-4, 1e-5])
    assert (cifar.weight_decay, cifar.shift, cifar.attack_step * cifar.eps) == (3.5e-3, 4, pytest.approx(0.003))


@pytest.mark.parametrize("algorithm", ["m-prl", "prl", "erm", "pgd"])
def test_each_algorithm_finds_the_boundary_between_two_normals(cli, blobs, algorithm):
    assert cli(*blobs, "--algorithm", algorithm, "--epochs", 5, "--out", "run")[0] == 0
    result = evaluate_run("run", plot=False)
    assert result["clean"] == pytest.approx(97.7, abs=3)  # Φ(2)
    assert result["adv"] == pytest.approx(93.3, abs=5)  # Φ(2 − ε)


def test_pgd_training_gives_up_a_fragile_feature():
    rng, y = np.random.default_rng(0), np.repeat([-1, 1], 500)
    np.savez("fragile.npz", X=np.column_stack([rng.normal(2 * y), 0.1 * y]), y=y)
    options = {"eps": 0.3, "clamp": False, "epochs": 5, "attack_steps": 4, "attack_step": 0.5, "verbose": False}
    erm, pgd = (evaluate_run(train("fragile.npz", algorithm=name, **options), plot=False) for name in ("erm", "pgd"))
    assert erm["adv"] < 50 and pgd["adv"] > 85


def test_the_papers_recipe_keeps_the_best_epoch(cli, blobs):
    assert (
        cli(
            *blobs,
            "--recipe",
            "paper",
            "--samples",
            2,
            "--epochs",
            6,
            "--lr",
            30,
            "--precision",
            "fp32",
            "--out",
            "run",
        )[0]
        == 0
    )
    scores = [row["validation"] for row in Run(Path("run")).checkpoint()["log"]]
    assert evaluate_run("run", split="validation", plot=False)["clean"] == max(scores)


def test_a_users_model_and_attack(cli, quick, blobs, models):
    assert cli(*quick, "--arch", "my_models:Viewing", "--classes", "7,3", "--epochs", 1, "--out", "a")[0] == 0
    assert load_model("a")(torch.rand(5, 1, 28, 28)).shape == (5, 2)
    assert "by my_models:blank" in cli("evaluate", "a", "--attack", "my_models:blank", "--no-plot")[1]
    assert cli(*blobs, "--arch", "my_models:one_logit", "--lr", 0.1, "--epochs", 5, "--out", "b")[0] == 0
    assert evaluate_run("b", plot=False)["clean"] > 94


def test_a_killed_run_resumes_to_the_same_weights(cli, quick):
    arguments = [*quick, "--epochs", "20", "--samples", "3"]
    assert cli(*arguments, "--out", "whole")[0] == cli(*arguments, "--out", "other", "--seed", 1)[0] == 0
    assert not torch.equal(weights("whole")["0.weight"], weights("other")["0.weight"])
    command = [sys.executable, "-m", "varsolve", "net", *arguments, "--out", "killed", "--resume"]
    for sign in ("run.json", "checkpoint.pt"):
        with subprocess.Popen(command, env=ENVIRONMENT) as process:
            while process.poll() is None and not Path("killed", sign).exists():
                time.sleep(0.002)
            process.kill()
    assert "--resume" in cli("evaluate", "killed")[2]
    assert "resuming after epoch" in cli("train", "--resume", "--out", "killed", "--device", "cpu")[2]
    assert_identical("whole", "killed")
    assert len(Path("killed/log.csv").read_text().splitlines()) == 21


def test_two_processes_train_as_one_does(cli, quick, models, device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    arguments = [*quick, "--device", device, "--arch", "my_models:Viewing", "--epochs", "3", "--precision", "fp32"]
    assert cli(*arguments, "--out", "one")[0] == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "varsolve", "net", *arguments, "--out", "two"]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stdout) == (0, "two\n"), result.stderr
    assert "in 2 processes" in result.stderr
    torch.testing.assert_close(weights("one"), weights("two"), rtol=0, atol=1e-5 if device == "cpu" else 1e-3)


def test_a_run_never_replaces_another(cli, blobs):
    arguments = [*blobs, "--epochs", 1]
    folder = Path(cli(*arguments)[1].strip())
    before = (folder / "model.pt").stat().st_mtime_ns
    assert "holds a run already" in cli(*arguments)[2]
    assert "finished already" in cli(*arguments, "--resume")[2]
    assert "started with p 0.1, not 0.3" in cli(*arguments, "--resume", "--out", folder, "--p", 0.3)[2]
    assert Path(cli(*arguments, "--samples", 3)[1].strip()) != folder
    assert "holds other files" in cli(*arguments, "--out", ".")[2]
    with Run(Path("busy")).claimed():
        assert "another process" in cli(*arguments, "--out", "busy", "--resume")[2]
    with np.load("blobs.npz") as arrays:
        np.savez("blobs.npz", **{"X": -arrays["X"], "y": arrays["y"]})
    assert "no longer holds the data" in cli("evaluate", folder)[2]
    assert cli("train", "--resume", "--out", folder)[0] == 2
    assert (folder / "model.pt").stat().st_mtime_ns == before


def test_equal_settings_are_one_run(blobs):
    options = {"eps": np.float32(0.5), "clamp": False, "limit": 40, "epochs": 1, "batch_size": 64, "verbose": False}
    folder = train("blobs.npz", p=1, seed=np.int64(1), **options)
    assert train("blobs.npz", p=1.0, seed=1, resume=True, **options) == folder
    Path("moved").mkdir()
    Path("blobs.npz").rename("moved/blobs.npz")
    assert train(out=folder, resume=True, data_dir="moved", **options) == folder


def test_the_table_averages_seeds_beside_the_paper(cli, quick):
    runs = [("--seed", 0), ("--seed", 1), ("--eps", 0.1), ("--algorithm", "erm")]
    folders = [cli(*quick, "--arch", "mlp", "--epochs", 1, *flags)[1].strip() for flags in runs]
    erm, usual, other = json.loads(cli("table", *folders, "--json")[1])["rows"]
    a, b = (json.loads(Path(folder, "evaluation.json").read_text())["aug"] for folder in folders[:2])
    assert (usual["mean"]["Aug"], usual["spread"]["Aug"]) == pytest.approx(((a + b) / 2, abs(a - b) / 2**0.5))
    assert (usual["paper"]["ProbAcc(0.01)"], other["paper"], erm["paper"], erm["p"]) == (97.86, None, None, None)
    assert "eps=0.1" in other["variant"]
    assert cli("table", *folders)[1].count("published") == 1


def test_damaged_and_newer_files_are_named(cli, blobs):
    cli(*blobs, "--epochs", 1, "--out", "run")
    os.truncate("run/model.pt", 500)
    assert "model.pt is damaged" in cli("evaluate", "run")[2]
    Path("run/run.json").write_text('{"format": 2}')
    assert "upgrade varsolve" in cli("evaluate", "run")[2]
    assert "not a run" in cli("table", "nowhere")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--p 0", "p must be"),
        ("--p 1.01", "(0, 1]"),
        ("--eps 8", "8/255"),
        ("--algorithm erm --p 0.1", "no effect"),
        ("--algorithm mprl", "did you mean 'm-prl'"),
        ("--epochs 0", "epochs must be"),
        ("--classes 3,11", "unknown class '11'"),
        ("--arch my_models:needy", "width"),
        ("--arch my_models:one_logit", "does not turn a batch of shape (2, 1, 28, 28)"),
        ("--arch torch.nn:Flatten", "784 classes, but the data has 10"),
        ("--arch my_models:absent", "cannot import"),
        ("--compile graph", "needs a GPU"),
        ("--dataset cifar10", "put cifar-10-binary.tar.gz into"),
        ("--dataset unscaled.npz", "needs --eps"),
        ("--dataset unscaled.npz --eps 0.1", "divide by 255"),
        ("--lr 1e30 --algorithm erm --out nan", "the loss is NaN"),
        pytest.param("--device cuda", "needs a GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="GPU")),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(cli, quick, models, flags, message):
    np.savez("unscaled.npz", X=np.full((40, 8, 8), 255.0), y=[0, 1] * 20)
    status, out, err = cli(*quick, *flags.split())
    assert (status, out) == (2, "") and message in err.splitlines()[-1]
    assert not Path("results").exists() and not Path("nan/run.json").exists()


def python(code):
    return subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True)


def test_a_missing_torch_names_the_extra():
    result = python(
        "import sys; sys.modules['torch'] = None; from varsolve.cli import main; exit(main(['net', 'train']))"
    )
    assert result.returncode == 2 and 'pip install ".[train]"' in result.stderr


def test_training_imports_none_of_the_solver():
    loaded = python("import sys, varsolve.training.table; print(*sys.modules)").stdout.split()
    assert "torch" in loaded and not {"cvxpy", "ortools", "numba", "scipy", "torchvision"} & set(loaded)
