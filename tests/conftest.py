import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import harness

os.environ.setdefault("GEMMSMITH_CACHE", str(Path(__file__).parents[1] / "build" / "cache"))
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--arch", help="only these architectures, separated by commas")
    parser.addoption("--full", action="store_true", help="every kernel, and the largest cases")
    parser.addoption("--library", type=Path, help="sweep the kernels built in this folder")


def pytest_configure(config):
    harness.configure(
        config.getoption("arch"), config.getoption("full"), config.getoption("library")
    )


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", harness.case_architectures(), indirect=True, scope="session")


def pytest_report_header():
    return (
        f"kernels run on: {harness.gpu() or 'no GPU'}, and on the simulator for other architectures"
    )


@pytest.fixture(scope="session")
def device(request):
    return harness.device(request.param)


@pytest.fixture(autouse=True)
def _skip_largest(request):
    if request.node.get_closest_marker("full"):
        on_gpu = (
            "device" in request.fixturenames and not request.getfixturevalue("device").simulated
        )
        if not (on_gpu or request.config.getoption("full")):
            pytest.skip("runs with --full, or on a GPU")
