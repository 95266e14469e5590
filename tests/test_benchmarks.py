"""The parts of the benchmark that need no GPU: its suites, its checks, and a crashing peer."""

import importlib
import os
from concurrent.futures import BrokenExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    names = ("checks", "measure", "suites", "worker", "workloads")
    modules = SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    monkeypatch.setattr(modules.workloads, "DEVICE", "cpu")
    return modules


def test_problems_are_of_their_suites_kind(benchmarks):
    suites = benchmarks.suites
    belongs = {
        "small": lambda w: w.m <= 128 and w.aligned,
        "mid": lambda w: 128 < w.m <= 1024 and w.aligned,
        "large": lambda w: w.m > 1024 and w.aligned,
        "odd": lambda w: not w.aligned,
        "int8": lambda w: w.dtype == "i8",
        "blocks": lambda w: w.fusion == "blocks",
        "batched": lambda w: all(4 <= size <= 300 for size in (w.m, w.n, w.k)),
        "grouped": lambda w: w.groups()[-1][1] == (w.m if w.op == "grouped_m" else w.k),
        "int4": lambda w: w.fusion == "int4" and w.m <= 128,
        "int4-large": lambda w: w.fusion == "int4" and w.m > 128,
        "fused": lambda w: w.fusion,
        "emulated": lambda w: w.dtype == "bf16x3" and min(w.m, w.n, w.k) >= 2048,
        "tf32": lambda w: w.dtype == "tf32" and min(w.m, w.n, w.k) >= 2048,
        "f64": lambda w: w.dtype == "f64" and min(w.m, w.n, w.k) >= 2048,
    }
    for workloads in (suites.fixed(), suites.fresh(0, 100)):
        assert {w.suite for w in workloads} == set(belongs)
        assert [str(w) for w in workloads if not belongs[w.suite](w)] == []
    assert set(suites.fresh(0, 8)) < set(suites.fresh(0, 16))


def test_the_checks_flag_a_lost_k_tile_and_one_wrong_element(benchmarks):
    checks = benchmarks.checks
    torch.manual_seed(0)
    workload = benchmarks.workloads.Workload("small", "gemm", "bf16", "rcr", 1, 16, 16, 65536)
    x = workload.inputs()
    expected = checks.exact(workload, x)
    right = (x.a.float() @ x.b.float()).bfloat16()
    assert checks.every_element(right, expected) < 3e-3
    short = (x.a[:, 64:].float() @ x.b[64:].float()).bfloat16()
    for check in (checks.every_element, checks.relative_error):
        with pytest.raises(ArithmeticError):
            check(short, expected)
    right[3, 5] = torch.nan
    with pytest.raises(ArithmeticError, match="1 wrong"):
        checks.every_element(right, expected)


def test_a_worker_names_who_crashed_and_goes_on(benchmarks):
    worker = benchmarks.worker.Worker()
    worker.run(benchmarks.worker.blame, "peer")
    with pytest.raises(BrokenExecutor):
        worker.run(os._exit, 1)
    assert worker.culprit == "peer"
    assert worker.run(abs, -2) == 2
    worker.close()
