"""The on-demand cache. A stand-in compiles, so that faults can be placed anywhere."""

import errno
import multiprocessing
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest
from test_tuned import NO_DEFAULT, table

from gemmsmith.libraries import build, cache, folders, location
from gemmsmith_codegen.errors import BuildError

KERNELS = ["pack_8bit", "pack_16bit", "pack_32bit", "upload_list"]


def compile_folder(folder, **options):
    """Like Ninja, it trusts the objects that are there."""
    for source in folder.glob("*/*.hip"):
        if not source.with_suffix(".o").exists():
            source.with_suffix(".o").write_text(source.stem)
    objects = (source.with_suffix(".o").read_text() for source in folder.glob("*/*.hip"))
    (folder / "lib.so").write_text(" ".join(objects))


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GEMMSMITH_TUNED", str(tmp_path / "tuned.yaml"))
    for name in ("_root", "_tuned"):
        monkeypatch.setattr(cache, name, getattr(cache, name).__wrapped__)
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
    [
        "templates/frames/kernel.j2",
        "configs/instructions.yaml",
        "configs/types.def",
        "kernels/gemmsmith/base.hpp",
        "clang",
    ],
)
def test_a_change_starts_a_new_cache(tmp_path, monkeypatch, changed):
    for folder in ("configs", "kernels", "runtime", "templates"):
        shutil.copytree(location.PROJECT / folder, tmp_path / folder)
    (tmp_path / "clang").touch(0o755)
    os.utime(tmp_path / "clang", (0, 0))
    monkeypatch.setattr(location, "PROJECT", tmp_path)
    monkeypatch.setenv("GEMMSMITH_HIP_COMPILER", str(tmp_path / "clang"))
    before = cache._root()
    assert cache._root() == before
    (tmp_path / changed).write_text("new")
    assert cache._root() != before


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff{", None])
@pytest.mark.parametrize("name", ["kernels.json", "lib.so", "manifest.json", "*.o", "*.hip"])
def test_a_damaged_file_is_made_again(tmp_path, name, damage):
    built(KERNELS[0])
    paths = list((tmp_path / "cache").rglob(name))
    assert paths
    for path in paths:
        path.unlink() if damage is None else path.write_bytes(damage)
    assert built(KERNELS[0]) == set(KERNELS[:1])
    assert built(*KERNELS[:2]) == set(KERNELS[:2])


def test_editing_the_tuned_table_keeps_the_compiled_kernels(tmp_path):
    first = cache.library("gfx942", False, KERNELS[:1])
    (compiled,) = (tmp_path / "cache").rglob("*.o")
    before = compiled.stat()
    table(tmp_path / "tuned.yaml", {})
    second = cache.library("gfx942", False, [NO_DEFAULT])
    assert second != first
    assert set((second / "lib.so").read_text().split()) == {KERNELS[0], NO_DEFAULT}
    table(tmp_path / "tuned.yaml", {}, {"architecture": "gfx950"})
    assert cache.library("gfx942", False) == second
    table(tmp_path / "tuned.yaml")
    assert (cache.library("gfx942", False) / "lib.so").read_text() == KERNELS[0]
    assert compiled.stat().st_mtime_ns == before.st_mtime_ns


def test_an_unusable_tuned_entry_is_reported_once(tmp_path, capsys):
    table(tmp_path / "tuned.yaml", {"kernel": "since_removed"})
    for kernel in KERNELS[:2]:
        cache.library("gfx942", False, [kernel])
    assert capsys.readouterr().err.count("is not used: since_removed") == 1


def test_old_versions_go_unless_a_process_uses_them(tmp_path):
    def build_and_exit(kernel):
        cache._versions.clear()
        built(kernel)
        cache._release()

    def versions():
        return {path.parent for path in (tmp_path / "cache").rglob("kernels.json")}

    used = cache.library("gfx908", False)
    for kernel in KERNELS:
        assert in_processes(build_and_exit, [kernel]) == [0]
    (newest,) = versions() - {used}
    assert versions() == {used, newest}
    assert cache.library("gfx908", False, KERNELS) == newest
    cache._release()
    assert versions() == {newest}


def test_old_caches_go_unless_a_process_uses_them(tmp_path):
    def other(name, days, content="gpu", has_lock=True):
        folder = tmp_path / "cache" / (name * 16)
        folder.mkdir(0o700, parents=True)
        (folder / content).mkdir()
        held = folders.hold(folder) if has_lock else None
        for path in (folder, *folder.iterdir()):
            os.utime(path, (time.time() - days * 86400,) * 2)
        return held

    for name, days in zip("12345", (1, 2, 3, 4, 40), strict=True):
        other(name, days).close()
    other("a", 5, has_lock=False)  # of version 0.2, which may be running
    other("b", 40, has_lock=False)
    other("c", 40, content="photos", has_lock=False)
    with other("d", 40):
        own = cache._root()
    assert {path.name[0] for path in own.parent.iterdir() if path != own} == set("123acd")


@pytest.mark.parametrize(
    "error", [PermissionError(errno.EACCES, "denied"), RuntimeError("no home")]
)
@pytest.mark.parametrize("is_named", [True, False])
def test_a_user_without_a_home_folder(tmp_path, monkeypatch, error, is_named):
    def home():
        raise error

    monkeypatch.setattr(Path, "home", home)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    unset = ["GEMMSMITH_TUNED", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"]
    for variable in unset if is_named else [*unset, "GEMMSMITH_CACHE"]:
        monkeypatch.delenv(variable, raising=False)
    assert built(KERNELS[0]) == {KERNELS[0]}
    assert cache._root().parent == tmp_path / ("cache" if is_named else f"gemmsmith-{os.getuid()}")
