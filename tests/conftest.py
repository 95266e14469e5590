import json
import os
from pathlib import Path

import filelock
import pytest
from hypothesis import HealthCheck, settings

import builds
import harness
from gemmsmith.libraries import build
from gemmsmith_codegen import emit

os.environ.setdefault("GEMMSMITH_CACHE", str(Path(__file__).parents[1] / "build" / "cache"))
os.environ["GEMMSMITH_TUNED"] = str(Path(__file__).with_name("absent.yaml"))  # not the user's table
# For pytest's workers, which already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
    parser.addoption("--quick", action="store_true", help="no slow tests, and most only on gfx942")
    parser.addoption("--full", action="store_true", help="every kernel, and the largest cases")
    parser.addoption("--library", type=Path, help="sweep the kernels built in this folder")


def pytest_configure(config):
    library = config.getoption("library")
    harness.configure(config.getoption("arch"), config.getoption("full"), library)
    harness.RUN.quick = config.getoption("quick")
    if library:
        built = json.loads((library / emit.MANIFEST).read_text())["architectures"]
        if set(harness.RUN.architectures or built) != {harness.gpu()}:
            with filelock.FileLock(library / "simulator.lock"):
                switches = {"code_objects": False, "simulator": True, "runtime": False}
                build.compile_folder(library, **switches, work=library / "simulator")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", harness.case_architectures(), indirect=True, scope="session")


def pytest_runtest_setup(item):
    if harness.RUN.quick and item.get_closest_marker("slow"):
        pytest.skip("left out by --quick")


def pytest_report_header():
    return (
        f"kernels run on: {harness.gpu() or 'no GPU'}, and on the simulator for other architectures"
    )


@pytest.fixture(scope="session")
def device(request):
    return harness.device(request.param)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of a CMake install. The first of pytest's processes to need it builds it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    prefix = shared / "moved prefix"
    with filelock.FileLock(shared / "install.lock"):
        if not prefix.exists():
            builds.install(shared / "install").rename(prefix)
    return prefix


@pytest.fixture(autouse=True)
def _skip_largest(request):
    if request.node.get_closest_marker("full"):
        on_gpu = (
            "device" in request.fixturenames and not request.getfixturevalue("device").simulated
        )
        if not (on_gpu or request.config.getoption("full")):
            pytest.skip("runs with --full, or on a GPU")
