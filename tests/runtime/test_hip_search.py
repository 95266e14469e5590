"""Which HIP is loaded, in mock layouts of ROCm, PyTorch and TheRock.

Each copy of HIP has one GPU, whose name says where the copy lies.
"""

import shutil
import sys

import pytest

import builds

SOURCE = """
#define getenv(name) (strcmp(name, "FAKE_HIP_DEVICES") ? NULL : place)
char place[] = "PLACE_OF_THIS_HIP";
"""
OPEN = "import sys; from gemmsmith.calls import gpus; print(gpus.architecture(0)); "
UNIMPORTED = "assert not {'torch', '_rocm_sdk_core'} & set(sys.modules)"
FILES = {
    "system": "system/libamdhip64.so.7",
    "rocm": "rocm/lib/libamdhip64.so.7",
    "torch": "site/torch/lib/libamdhip64.so",
    "rock": "site/_rocm_sdk_core/lib/libamdhip64.so.7",
    "other": "other/libamdhip64.so.8",
}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    (folder / "place.h").write_text(SOURCE)
    builds.fake_hip(folder, "-include", "stdlib.h", "-include", folder / "place.h")
    return (folder / "libamdhip64.so.7").read_bytes()


@pytest.fixture
def lay_out(image, tmp_path):
    def write(*places):
        for place in places:
            path = tmp_path / FILES[place]
            path.parent.mkdir(parents=True)
            marker = b"PLACE_OF_THIS_HIP"
            path.write_bytes(image.replace(marker, place.encode().ljust(len(marker), b"\0")))
        for package in (tmp_path / "site").glob("*"):
            (package / "__init__.py").touch()

    return write


def found(root, before="", after=UNIMPORTED, cwd=None, **variables):
    variables = {
        "LD_LIBRARY_PATH": root / "system",
        "ROCM_PATH": root / "rocm",
        "PYTHONPATH": root / "site",
        "CUDA_VISIBLE_DEVICES": "",
    } | variables
    result = builds.attempt(sys.executable, "-c", before + OPEN + after, cwd=cwd, **variables)
    return result.stdout.strip() if result.returncode == 0 else result.stderr


def loading(path, mode="RTLD_LOCAL"):
    return f"import ctypes; ctypes.CDLL('{path}', ctypes.{mode}); "


@pytest.mark.parametrize("first", range(4))
def test_the_order_of_the_search(lay_out, tmp_path, first):
    places = ("torch", "rock", "rocm", "system")[first:]
    lay_out(*places)
    assert found(tmp_path) == places[0]


def test_pytorch_then_gets_the_same_copy(lay_out, tmp_path):
    lay_out("torch", "rocm", "system")
    (tmp_path / "site/torch/__init__.py").write_text(loading(tmp_path / FILES["torch"]))
    after = (
        "import torch; print(*{x.split()[-1] for x in open('/proc/self/maps') if 'amdhip' in x})"
    )
    assert found(tmp_path, after=after).split() == ["torch", str(tmp_path / FILES["torch"])]


@pytest.mark.parametrize(("for_therock", "place"), [(False, "other"), (True, "rock")])
def test_a_pytorch_that_is_linked_to_some_rocm(lay_out, tmp_path, for_therock, place):
    (folder := tmp_path / "site/torch/lib").mkdir(parents=True)
    lay_out("other", "rock", "rocm", "system")
    other = tmp_path / FILES["other"]
    linked = ("-Wl,--no-as-needed", f"-L{other.parent}", f"-l:{other.name}")
    output = (f"-Wl,-rpath,{other.parent}", "-o", folder / "libc10_hip.so")
    builds.run("cc", "-shared", "-xc", "/dev/null", *linked, *output)
    if for_therock:
        (folder.parent / "_rocm_init.py").touch()
    assert found(tmp_path) == place


def test_the_copy_that_the_process_uses_wins(lay_out, tmp_path):
    lay_out("other", "torch", "rocm", "system")
    other = loading(tmp_path / FILES["other"])
    assert found(tmp_path, other) == "other"
    assert found(tmp_path, other + loading(tmp_path / FILES["torch"], "RTLD_GLOBAL")) == "torch"


def test_the_working_directory_is_never_searched(lay_out, tmp_path):
    lay_out("torch", "rock", "rocm", "system")
    site = tmp_path / "site"
    shutil.copytree(tmp_path / "rocm/lib", site / "lib")
    for root in ("", ".", "../rocm"):
        assert found(tmp_path, cwd=site, ROCM_PATH=root, PYTHONPATH=".") == "system"


def test_a_broken_copy_is_passed_over(lay_out, tmp_path):
    lay_out("torch", "rocm", "system")
    for place in ("torch", "rocm"):
        (tmp_path / FILES[place]).write_text("broken")
    assert found(tmp_path) == "system"


@pytest.mark.parametrize("major", [5, 7])
def test_the_description_names_the_copy(tmp_path, major):
    (folder := tmp_path / "rocm/lib").mkdir(parents=True)
    builds.fake_hip(folder, f"-DMAJOR={major}")
    after = "print(gpus.description(0))"
    lines = found(tmp_path, after=after, FAKE_HIP_DEVICES="gfx90a:xnack-").splitlines()
    path = tmp_path / FILES["rocm"]
    assert lines == ["gfx90a", f"Fake GPU (gfx90a:xnack-), HIP {major}.2.345, {path}"]
