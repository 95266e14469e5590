"""The on-demand cache. A stand-in compiles, so that faults can be placed anywhere."""

import errno
import multiprocessing
import os
import shutil
import signal

import pytest

from gemmsmith import build, cache
from gemmsmith.errors import BuildError

KERNELS = ["pack_8bit", "pack_16bit", "pack_32bit", "upload_list"]


def compile_folder(folder, **options):
    (folder / "lib.so").write_text(" ".join(path.stem for path in folder.glob("*/*.hip")))


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_root", cache._root.__wrapped__)
    monkeypatch.setattr(build, "compile_folder", compile_folder)


def built(*kernels):
    return set((cache.library("gfx908", False, kernels) / "lib.so").read_text().split())


def in_processes(function, arguments):
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=function, args=(each,)) for each in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_several_processes_fill_one_cache(monkeypatch):
    assert in_processes(built, KERNELS) == [0] * len(KERNELS)
    monkeypatch.delattr(build, "compile_folder")
    assert built(*KERNELS) == set(KERNELS)


@pytest.mark.parametrize("fault", ["killed", "disk full"])
def test_a_half_written_library_is_never_trusted(fault):
    def interrupted_copy(source, folder):
        (folder / source.name).write_text("half")
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, "No space left on device")

    def victim(kernel):
        shutil.copy = interrupted_copy
        built(kernel)

    assert in_processes(victim, KERNELS[:1]) != [0]
    assert built(KERNELS[0]) == {KERNELS[0]}


def test_the_cache_is_private():
    root = cache.library("gfx908", False).parents[2]
    assert root.stat().st_mode & 0o777 == 0o700
    root.chmod(0o777)
    with pytest.raises(BuildError, match="not private"):
        built()


@pytest.mark.parametrize(
    "changed",
    ["templates/kernel.j2", "configs/instructions.yaml", "kernels/gemmsmith/base.hpp", "clang"],
)
def test_a_change_starts_a_new_cache(tmp_path, monkeypatch, changed):
    for folder in ("configs", "kernels", "runtime", "templates"):
        shutil.copytree(cache.PROJECT / folder, tmp_path / folder)
    (tmp_path / "clang").touch(0o755)
    os.utime(tmp_path / "clang", (0, 0))
    monkeypatch.setattr(cache, "PROJECT", tmp_path)
    monkeypatch.setenv("GEMMSMITH_HIP_COMPILER", str(tmp_path / "clang"))
    before = cache._root()
    assert cache._root() == before
    (tmp_path / changed).write_text("new")
    assert cache._root() != before
