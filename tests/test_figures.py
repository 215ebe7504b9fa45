"""Each number on a figure against its closed form, and the command that draws them."""

import math
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from oracles import LENS, cvar, normal, normal_tail
from PIL import Image
from scipy.optimize import minimize_scalar

from varsolve.cli import main
from varsolve.figures import (
    FIGURES,
    example1,
    example4,
    example5,
    figure1,
    limits,
    meta_theorem,
    minimax,
    perimeter,
    transfer,
)

ROOT = Path(__file__).parents[1]
MIDPOINTS = (np.arange(20_000) + 0.5) / 20_000


def step(p):
    return lambda t: 1.0 * (t > p)


def beyond(edge, std, eps, psi, modified):
    """Return the loss of N(0, std²) when all past `edge` is labelled wrongly: by quadrature over the band ±ε."""
    x = edge + eps * (2 * MIDPOINTS - 1)
    loss = np.where(modified & (x > edge), 1, psi(MIDPOINTS))
    past = (1 if modified else psi(1.0)) * normal_tail((edge + eps) / std)
    return 2 * eps * (loss * normal(0, std)(x[:, None])).mean() + past


def test_figure1():
    w, eps = figure1.HALF_WIDTH, 0.75
    share = (math.pi * w**2 / 2 + w * math.sqrt(eps**2 - w**2) + eps**2 * math.asin(w / eps)) / (math.pi * eps**2)
    assert figure1.numbers() == {
        "with_spike": {"original": 0, "modified": 0.5, "share": pytest.approx(share, abs=5e-5)},
        "half_plane": {"original": 0, "modified": 0, "share": 0},
    }


def test_example1():
    *minimisers, superlevel_set, optimum = example1.numbers().values()
    assert pytest.approx(0.9 * LENS) == example1.P
    assert optimum == [0]
    assert minimisers == [pytest.approx([LENS / 2, LENS / 2, 0], abs=5e-5)] * 4
    assert superlevel_set == pytest.approx([LENS, 0, 0.5], abs=5e-5)


def test_example4():
    assert list(example4.numbers().values()) == [0, 0.5, 0.5]


def test_example5():
    assert example5.numbers() == {
        "ball_and_point": pytest.approx([0.2, 0.2, 0.6, 0.6, 0.6]),
        "ball": pytest.approx([0.2] * 5),
        "optimum": pytest.approx([0.2] * 5),
    }


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_limits_along_p(objective):
    found, modified = limits.numbers()[objective], objective == "modified"
    for p, risk, boundary in zip(limits.LEVELS, found["risk"], found["boundary"], strict=True):

        def of_interval(a, p=p):
            psi = cvar(p)
            centre = (1 if modified else psi(1.0)) / 2  # what the second term counts on x < 0
            return beyond(a, 1, 0.25, psi, modified) + beyond(-a, 2, 0.25, psi, modified) - centre

        best = minimize_scalar(of_interval, bounds=(1, 2.5), options={"xatol": 1e-4})
        assert risk == pytest.approx(best.fun, abs=1e-4)
        assert boundary == pytest.approx(best.x, abs=0.01)


def test_limits_at_both_ends():
    bayes = math.sqrt(8 * math.log(2) / 3)
    adversarial = (5 / 4 + math.sqrt(1 + 24 * math.log(2))) / 3  # where φ(a − ε) = φ((a + ε)/2)/2
    for name, a, eps in ("Bayes", bayes, 0), ("adversarial", adversarial, 0.25):
        found = limits.numbers()[name]
        assert found["risk"] == pytest.approx(normal_tail(a - eps) + 0.5 - normal_tail((a + eps) / 2), abs=1e-6)
        assert found["boundary"] == pytest.approx(a, abs=0.005)


def disc_sigma(psi):
    return psi((np.arccos(MIDPOINTS) - MIDPOINTS * np.sqrt(1 - MIDPOINTS**2)) / np.pi).mean()


def disc_perimeter(psi, eps, R=0.5):
    """Return ProbPer of the disc by radial quadrature, from the area that two discs have in common."""
    r = R + eps * (2 * MIDPOINTS - 1)
    near, far = (np.arccos((r**2 + a**2 - b**2) / (2 * r * a)) for a, b in ((eps, R), (R, eps)))
    share = (eps**2 * (near - np.sin(2 * near) / 2) + R**2 * (far - np.sin(2 * far) / 2)) / (np.pi * eps**2)
    loss = np.where(r > R, psi(share) / 8, psi(1 - share) * 2.5 / np.pi * (1 - r**2) ** 4)
    return 2 * eps * (2 * np.pi * r * loss).mean()


def test_perimeter():
    found, local = perimeter.numbers(), math.pi / 8 + 2.5 * 0.75**4
    assert found["local"] == pytest.approx(local)
    for name, psi in zip(perimeter.PSIS, [cvar(0.05), step(0.05), cvar(0.5), cvar(1)], strict=True):
        assert found["sigma"][name] == pytest.approx(disc_sigma(psi), abs=5e-5)
        exact = [disc_perimeter(psi, eps) / eps / local for eps in perimeter.EPS]
        assert found["ratios"][name] == pytest.approx(exact, rel=0.005)
        assert np.polyfit(perimeter.EPS, found["ratios"][name], 2)[-1] == pytest.approx(disc_sigma(psi), rel=0.01)
    for name, psi in ("cvar", cvar), ("step", step):
        assert found["along_p"][name] == pytest.approx([disc_sigma(psi(p)) for p in perimeter.LEVELS], abs=5e-5)


def test_meta_theorem_descent():
    found, psi = meta_theorem.numbers(), cvar(0.25)

    def of_cut(c):
        return (beyond(1 + c, 1, 0.5, psi, False) + beyond(1 - c, 1, 0.5, psi, False)) / 2

    first, *_, last = found["scores"]
    assert [found["optimum"], last["S"], last["T"], *last["R"]] == pytest.approx([of_cut(0)] * 23, abs=5e-5)
    assert first["R"] == pytest.approx([of_cut(6 * t - 3) for t in meta_theorem.LEVELS], abs=5e-5)
    assert first["T"] == pytest.approx(np.mean([of_cut(6 * t - 3) for t in (np.arange(60) + 0.5) / 60]), abs=5e-5)
    x = 14 * MIDPOINTS - 7
    mean_ramp = (
        sum(
            sign * np.maximum(x + shift, 0) ** 2
            for sign, shift in zip([1, -1, -1, 1], [3.5, 2.5, -2.5, -3.5], strict=True)
        )
        / 12
    )
    assert first["S"] == pytest.approx(14 * (psi(mean_ramp) * normal(-1, 1)(x[:, None])).mean(), abs=5e-5)
    assert (np.diff([scores["S"] for scores in found["scores"]]) <= 0).all()
    assert all(scores["T"] <= scores["S"] + 1e-12 for scores in found["scores"])


def test_meta_theorem_on_the_lens():
    found = meta_theorem.numbers()
    concave, stepped = found["lens"].values()
    assert [concave["S"], concave["T"], *concave["R"]] == pytest.approx([10 * LENS] * 22, abs=5e-4)
    assert found["lens optima"] == pytest.approx([10 * LENS, 0], abs=2e-6)
    assert stepped == {"S": 0, "T": 0.5, "R": [0.5] * 20}


def test_minimax():
    """The attack moves N(∓1, 1) to N(∓½, 1), whose log-odds are x."""
    found = minimax.numbers()
    x, grid = found["x"], 20 * MIDPOINTS[:, None] - 10
    assert found["attacked"] == pytest.approx(np.stack([normal(m, 1)(x[:, None]) / 2 for m in (-0.5, 0.5)]), abs=1e-5)
    assert found["eta hat"] == pytest.approx(1 / (1 + np.exp(-x)), abs=1e-4)
    assert found["eta star"] == pytest.approx(found["eta hat"], abs=1e-6)
    for loss, f in {"logistic": x, "exponential": x / 2, "squared": np.tanh(x / 2), "hinge": np.sign(x)}.items():
        assert found["f"][loss] == pytest.approx(f, abs=1e-3)
    weight, margin = 20 * normal(0.5, 1)(grid) / len(grid), grid[:, 0]
    risks = {
        "logistic": weight @ np.logaddexp(0, -margin),
        "exponential": math.exp(-1 / 8),
        "squared": weight @ (1 - np.tanh(margin / 2)) ** 2,
        "hinge": 2 * normal_tail(0.5),
    }
    assert found["risk"] == pytest.approx(risks, abs=2e-5)
    assert found["dual"] == pytest.approx(found["risk"], abs=1e-6)


def test_transfer():
    found = transfer.numbers()
    assert found["attacked"]["optimal"] == pytest.approx(found["bound"], abs=1e-9)
    for name in "5 neighbours", "kernel ridge", "network":
        assert found["clean"][name] < 0.01 < 0.08 < found["bound"] <= found["attacked"][name] < found["bound"] + 0.02
    assert found["bound"] < found["attacked"]["linear"]
    X, _, source = found["draws"]
    assert 0.19 < np.linalg.norm(X - source, axis=1).max() <= 0.2


def test_the_command_draws_every_figure_of_the_gallery(tmp_path, capsys):
    assert main(["figures", "--out", str(tmp_path)]) == 0
    names = [f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")]
    assert capsys.readouterr().out.split() == [str(tmp_path / name) for name in names]
    assert {path.name for path in (ROOT / "figures").iterdir()} == set(names)
    assert all((tmp_path / name).stat().st_size < 200_000 for name in names)
    gallery = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    for name in FIGURES:
        assert f"figures/{name}.png" in gallery
        assert b"/Type3" not in (tmp_path / f"{name}.pdf").read_bytes()
        image = Image.open(tmp_path / f"{name}.png").convert("RGB")
        assert image.getpixel((0, 0)) == (255, 255, 255)
        assert len(image.getcolors()) > 20


def test_another_process_with_other_settings_writes_the_same_bytes(tmp_path):
    """That process has none of the optional libraries."""
    code = "import sys; sys.modules.update(sklearn=None, torch=None); from varsolve.cli import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, "figures", "example4", "transfer", "--out", tmp_path / "a"], check=True)
    with matplotlib.rc_context({"font.size": 30, "savefig.dpi": 20, "axes.grid": True}):
        assert main(["figures", "example4", "transfer", "--out", str(tmp_path / "b")]) == 0
    for name in "example4.png", "example4.pdf", "transfer.png", "transfer.pdf":
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["example4", "limit"], "did you mean 'limits'"), (["--out", "file"], "must be a folder")]
)
def test_a_refusal_comes_before_any_figure(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert main(["figures", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
