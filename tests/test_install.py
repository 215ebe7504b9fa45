"""The built wheel runs the main job outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_main_job_without_compiling(tmp_path):
    def python(*arguments, cwd=tmp_path):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=cwd, env=environment, check=True, capture_output=True, text=True)

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("*.whl"))
    assert Path(python("-c", "import varsolve; print(varsolve.__file__)").stdout).parents[1] == tmp_path / "site"

    result = python("-X", "importtime", "-m", "varsolve", "solve", "--problem", "two_points", "--p", "0.05")
    assert "No classifier can do better than 0.373860." in result.stdout
    assert "numba" not in result.stderr
    (picture,) = tmp_path.glob("results/*/classifier.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
