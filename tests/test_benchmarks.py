"""The benchmark compares like with like, and its harness survives contenders that do not finish."""

import math
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    module = import_module("benchmarks.harness")
    vars(module.OPTIONS).update(seed=0, quick=True, cpu=False)
    return module


@pytest.mark.parametrize("name", ["finite space, local", "2-D mesh, logistic", "cloud, adversarial, norm 1"])
def test_baselines_find_our_risk(name, harness, tmp_path):
    feature = import_module("benchmarks.features").FEATURES[name]
    data = feature.data(round(feature.sizes[0]), tmp_path)
    for baseline in feature.baselines.values():
        assert baseline(data) == pytest.approx(feature.ours(data), abs=1e-3 if "mesh" in name else 1e-6)


def test_jobs_go_on_after_one_is_cut_off_or_fails(harness):
    jobs = [partial(partial, time.sleep, 60), partial(partial, math.sqrt, -1), partial(partial, math.sqrt, 9)]
    slow, failed, done = harness.measure_all(jobs, [0.05, 30, 30])
    assert (slow.time, failed.time, done.value) == ("> 50 ms", "failed", 3)
    assert 0 < done.gigabytes < 100
