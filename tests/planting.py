"""Builds a generated kernel for the simulator with a fault planted in its source."""

import re
import shutil

import yaml

import gemmsmith
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.paths import PROJECT
from gemmsmith_codegen.plan import planner


class Planter:
    """All its builds share one folder, so that only the edited kernel is compiled each time."""

    def __init__(self, tmp_path_factory):
        self._new_folder = tmp_path_factory.mktemp
        self._sources = self._new_folder("sources")

    def generate(self, architecture, entry):
        """The source of the config entry's kernel. `kernel` and `manifest` then describe it."""
        config = self._sources / "config.yaml"
        config.write_text(yaml.safe_dump({"kernels": [entry]}))
        (library,) = planner.libraries(planner.Request((architecture,), config))
        self.kernel = library.plans[0].kernel
        helpers = (each.name for each in library.helpers if not each.formula)
        only = {self.kernel.name, *helpers}
        if self.kernel.dtype.is_in_pieces:  # its calls launch a native kernel too
            only |= {each.kernel.name for each in library.plans if each.kernel.is_guarded}
        request = planner.Request((architecture,), config, only=only)
        described = emit.generate(request, self._sources)["architectures"][architecture]
        self.manifest = described["kernels"][0]
        self._path = self._sources / architecture / f"{self.kernel.name}.hip"
        return self._path.read_text()

    def simulator(self, source):
        """One that runs this source as the kernel that was generated last."""
        self._path.write_text(source)
        build.compile_folder(self._sources, simulator=True, code_objects=False, runtime=False)
        architecture = self.kernel.architecture.name
        folder = self._new_folder("library")  # a path is loaded only once
        shutil.copy(self._sources / f"libgemmsmith_{architecture}_simulator.so", folder)
        return gemmsmith.Device(architecture, folder)


def with_headers(source):
    """With the text of the kernel headers in place of their includes, so that it can be edited."""
    seen = set()

    def inlined(match):
        if match[1] in seen:
            return ""
        seen.add(match[1])
        return expand((PROJECT / "kernels" / match[1]).read_text().replace("#pragma once", ""))

    def expand(text):
        return re.sub(r'#include "(gemmsmith/(?!arguments|base|target).*)"', inlined, text)

    return expand(source)
